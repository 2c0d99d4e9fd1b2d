"""Progress reporting to the terminal and to TensorBoard."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from torch.utils.tensorboard import SummaryWriter

from gaitway.cli.terminal import create_progress_bar, print_message
from gaitway_training.training.trainer import ReportCallback

_MAX_LOG_LINES = 50


@contextmanager
def report_progress(run_directory: Path, stage: str, step_count: int) -> Iterator[ReportCallback]:
    """Yield a callback that updates a progress bar, writes to TensorBoard and logs mean metrics."""
    recent_values: dict[str, list[float]] = defaultdict(list)
    interval, next_log_step = -(-step_count // _MAX_LOG_LINES), 0
    with (
        create_progress_bar() as progress,
        SummaryWriter(run_directory / "tensorboard" / stage) as writer,
    ):
        bar = progress.add_task(stage, total=step_count)

        def report_metrics(step: int, metrics: dict[str, float]) -> None:
            nonlocal next_log_step
            progress.update(bar, completed=step)
            for name, value in metrics.items():
                writer.add_scalar(name, value, step)
                recent_values[name].append(value)
            if step == step_count or step >= next_log_step:
                next_log_step = (step // interval + 1) * interval
                means = (f"{name} {fmean(values):.3f}" for name, values in recent_values.items())
                print_message(f"{stage} {step}/{step_count}: {', '.join(means)}")
                recent_values.clear()

        yield report_metrics

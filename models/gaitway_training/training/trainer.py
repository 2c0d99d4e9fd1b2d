"""The training loop of one stage."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from gaitway_models.errors import UserError
from gaitway_training.training.batches import HostBatches
from gaitway_training.training.checkpoints import Checkpoints
from gaitway_training.training.device.gait_batches import GaitBatches
from gaitway_training.training.distributed import DistributedContext
from gaitway_training.training.optimizers import build_optimizers, set_learning_rates
from gaitway_training.training.tasks import Task, Tensors

_CHECKPOINT_SECONDS = 120
_VALIDATION_COUNT = 10
_MAX_STATISTICS_CLIPS = 6400
_GPU_REPORT_INTERVAL = 50  # steps; reading a loss synchronizes with the device

ReportCallback = Callable[[int, dict[str, float]], None]


@dataclass(frozen=True)
class Trainer:
    """Runs the training loop. None of its settings affects what is learned.

    Attributes:
        worker_count: Processes that load and render data; 0 uses this process.
        deadline: The `time.monotonic` value at which to save and stop.
        uses_compile: Whether training steps run through `torch.compile`.
    """

    process: DistributedContext
    worker_count: int = 0
    deadline: float = float("inf")
    uses_compile: bool = False

    def train_stage(
        self,
        task: Task,
        batches: HostBatches | GaitBatches,
        validation_batches: HostBatches | GaitBatches | None,
        checkpoints: Checkpoints,
        report_metrics: ReportCallback,
    ) -> bool:
        """Resume from the last checkpoint, and return whether the schedule was completed."""
        schedule = batches.stage.schedule
        task.to(self.process.device)
        for module in task.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)
        optimizers = build_optimizers(task, schedule)
        steps = range(checkpoints.restore_state(task, optimizers), schedule.steps)
        model = task if self.process.world_size == 1 else DistributedDataParallel(task)
        forward = torch.compile(model, dynamic=False) if self.uses_compile else model
        report_interval = _GPU_REPORT_INTERVAL if self.process.device.type == "cuda" else 1
        validation_interval = math.ceil(schedule.steps / _VALIDATION_COUNT)
        max_batch_count = math.ceil(_MAX_STATISTICS_CLIPS / math.prod(batches.stage.sampling.batch))
        saved_at = time.monotonic()
        for step, batch in zip(steps, batches.iterate_steps(steps), strict=True):
            set_learning_rates(optimizers, schedule, step)
            losses = self._run_step(forward, optimizers, batch)
            completed_steps, now = step + 1, time.monotonic()
            is_complete = completed_steps == schedule.steps
            should_stop = self.process.reduce_any(now > self.deadline) or is_complete
            should_validate = should_stop or completed_steps % validation_interval == 0
            should_save = should_stop or now - saved_at > _CHECKPOINT_SECONDS
            if not (should_validate or should_save or completed_steps % report_interval == 0):
                continue
            metrics = {f"loss/{name}": loss.item() for name, loss in losses.items()}
            if not math.isfinite(sum(metrics.values())):
                raise UserError(f"The loss is not finite at step {step + 1}. Lower schedule.rate.")
            if self.process.is_main:
                if validation_batches and should_validate:
                    with self._enter_inference_mode(task):
                        results = task.compute_metrics(validation_batches.get_batch(0))
                    metrics |= {f"held_out/{name}": x.item() for name, x in results.items()}
                if should_save:
                    count = min(completed_steps // 10 + 1, max_batch_count if should_stop else 4)
                    next_steps = range(completed_steps, completed_steps + count)
                    with self._enter_inference_mode(task):
                        task.fit_statistics(map(batches.get_batch, next_steps))
                    checkpoints.save_state(completed_steps, task, optimizers)
                report_metrics(completed_steps, metrics)
            if should_save:
                saved_at = now
            if should_stop:
                self.process.wait_for_all()
                return is_complete
        return True

    def _run_step(
        self,
        forward: Callable[[Tensors], Tensors],
        optimizers: list[torch.optim.Optimizer],
        batch: Tensors,
    ) -> Tensors:
        with self._enable_autocast():
            losses = forward(batch)
        torch.autograd.backward(torch.stack(list(losses.values())).sum())
        with self._enable_autocast():  # for Muon's matrix products
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return losses

    @contextmanager
    def _enter_inference_mode(self, task: Task) -> Iterator[None]:
        task.eval()
        with torch.no_grad(), self._enable_autocast():
            yield
        task.train()

    def _enable_autocast(self) -> torch.autocast:
        device = self.process.device.type
        return torch.autocast(device, torch.bfloat16, enabled=self.process.has_fast_bfloat16)

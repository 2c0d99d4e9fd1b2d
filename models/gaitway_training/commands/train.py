"""`gaitway train`."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from gaitway.cli.terminal import exit_on_errors, print_message, print_warning
from gaitway_models.errors import UserError

if TYPE_CHECKING:
    from gaitway_training.run_record import RunRecord

app = typer.Typer(add_completion=False)


@app.command()
def train(
    config: Annotated[Path, Argument(help="The recipe, in YAML or TOML.")],
    data: Annotated[Path, Option(help="A directory with one subdirectory per subject.")],
    out: Annotated[Path, Option(help="The run directory. An unfinished run there resumes.")],
    steps: Annotated[int | None, Option(min=1, help="Override each stage's step count.")] = None,
    batch: Annotated[str | None, Option(help="Subjects x clips, as in 8x4.")] = None,
    held_out: Annotated[
        int | None, Option(min=0, help="Override the recipe's number of held-out subjects.")
    ] = None,
    partition: Annotated[Path | None, Option(help="Default: DATA/partition.json.")] = None,
    only: Annotated[list[str] | None, Option(help="Train only this stage; repeatable.")] = None,
    start_from: Annotated[Path | None, Option(help="A run or bundle to fine-tune.")] = None,
    detector: Annotated[
        Path | None, Option(help="A run or bundle whose detector and locator to use.")
    ] = None,
    minutes: Annotated[float | None, Option(min=0, help="Save and stop after this time.")] = None,
    workers: Annotated[int, Option(min=0, help="Processes that load and render data.")] = 0,
    uses_compile: Annotated[
        bool, Option("--compile", help="Run training steps through torch.compile.")
    ] = False,
) -> None:
    """Train the networks of a recipe. For several GPUs, start it with torchrun."""
    from gaitway_training.calibration.fit import MIN_SUBJECTS
    from gaitway_training.data import open_dataset
    from gaitway_training.provenance import TrainingData
    from gaitway_training.recipe import load_recipe
    from gaitway_training.run_record import (
        RunRecord,
        read_license_terms,
        read_provenances,
        read_saved_provenances,
        read_training_subject_ids,
    )
    from gaitway_training.training.distributed import init_distributed
    from gaitway_training.training.reporting import report_progress
    from gaitway_training.training.run import TrainingRun
    from gaitway_training.training.subject_sources import split_subjects
    from gaitway_training.training.trainer import Trainer

    deadline = float("inf") if minutes is None else time.monotonic() + 60 * minutes
    with exit_on_errors(UserError, OSError), init_distributed() as process:
        recipe = load_recipe(config).apply_overrides(steps, batch)
        if held_out is not None:
            recipe = recipe.model_copy(update={"held_out": held_out})
        if detector and (recipe.gait or recipe.rgb):
            recipe = recipe.model_copy(update={"detector": None, "locator": None})
        stages = recipe.get_stages()
        if unknown_stages := set(only or ()).difference(stages):
            raise UserError(
                f"The recipe has no stage {unknown_stages.pop()!r}. "
                f"Its stages are: {', '.join(stages)}."
            )
        if start_from and not (start_from / "weights").is_dir():
            raise UserError(f"--start-from {start_from} is not a run or a bundle with weights.")
        dataset = open_dataset(data, partition)
        trainer = Trainer(process, workers, deadline, uses_compile)
        training_ids, validation_ids = split_subjects(dataset, recipe.held_out)
        training_data = TrainingData.scan_dataset(dataset)
        recipe = training_data.adapt_recipe(recipe, training_ids)
        run = TrainingRun(
            out, recipe, dataset, trainer, start_from, detector, training_data.color_subjects
        )
        previous_training_ids = read_training_subject_ids(
            out, *([start_from] if start_from else [])
        )
        record = RunRecord(
            name=config.stem,
            recipe=recipe,
            data=data.resolve(),
            partition=partition and partition.resolve(),
            held_out=validation_ids,
            trained_on=sorted(previous_training_ids.union(training_ids)),
            inherited_terms=[
                terms
                for source in run.list_weight_sources()
                for terms in read_license_terms(source)
            ],
            provenance=read_provenances(run.find_frozen_sources()) | read_saved_provenances(out),
        )
        if process.is_main and recipe.held_out and len(record.unseen_subjects) < MIN_SUBJECTS:
            print_warning(
                f"Thresholds need {MIN_SUBJECTS} unseen subjects, and this run will have "
                f"{len(record.unseen_subjects)}. The recipe's held_out selects up to half of the "
                f"{len(dataset.train_subjects)} subjects in {data}."
            )
        is_complete = True
        for name, stage in recipe.get_stages().items():
            if is_complete and (not only or name in only):
                provenance = training_data.describe_stage(name, stage, training_ids)
                record = record.add_stage(name, provenance, start_from)
                with report_progress(out, name, stage.schedule.steps) as report_metrics:
                    is_complete = run.train_stage(
                        name, report_metrics, partial(record.write_json, out)
                    )
        if process.is_main and is_complete:
            options = _format_export_options(record, out, start_from) if start_from else ""
            print_message(f"Done. Create a bundle with: gaitway export {out}{options} --out BUNDLE")
        elif process.is_main:
            print_message("Stopped and saved. Run the same command to resume.")


def _format_export_options(record: RunRecord, run_directory: Path, start_from: Path) -> str:
    """Return the export options that take missing networks and thresholds from `start_from`."""
    from gaitway_training.calibration.transfer import HoldoutRun
    from gaitway_training.recipe import STAGES
    from gaitway_training.weights import get_weights_path

    source_stages = (stage for stage in STAGES if get_weights_path(start_from, stage).exists())
    is_complete = all(get_weights_path(run_directory, stage).exists() for stage in source_stages)
    options = "" if is_complete else f" --with {start_from}"
    if not record.unseen_subjects:
        with suppress(UserError):
            options += f" --twin {HoldoutRun.load_run(record, start_from).directory}"
    return options

"""`gaitway export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gaitway.cli.terminal import exit_on_errors, print_message, print_warning
from gaitway_models.errors import UserError
from gaitway_training.commands._output_directory import create_bundle_directory

app = typer.Typer(add_completion=False)


@app.command()
def export(
    run: Annotated[Path, Argument(help="The output directory of `gaitway train`.")],
    out: Annotated[Path, Option(help="A new directory for the bundle.")],
    extra_sources: Annotated[
        list[Path] | None,
        Option("--with", help="A run or bundle that supplies the networks that RUN lacks."),
    ] = None,
    twin: Annotated[
        Path | None,
        Option(help="A similar run with held-out subjects, to transfer thresholds from."),
    ] = None,
    calibrate: Annotated[bool, Option(help="Fit thresholds to the held-out subjects.")] = True,
) -> None:
    """Export a training run as a bundle, with ONNX networks that are verified against PyTorch."""
    from gaitway_training.calibration.fit import MIN_SUBJECTS
    from gaitway_training.calibration.transfer import HoldoutRun
    from gaitway_training.commands._calibration import calibrate_in_place
    from gaitway_training.commands._holdout_calibration import calibrate_from_holdout
    from gaitway_training.data import open_dataset
    from gaitway_training.export.bundle import gather_weights, write_bundle
    from gaitway_training.run_record import RunRecord
    from gaitway_training.weights import get_weights_path

    with exit_on_errors(UserError, OSError), create_bundle_directory(out) as directory:
        record, extra_sources = RunRecord.read_json(run), extra_sources or []
        for source in extra_sources:
            if not (source / "weights").is_dir():
                raise UserError(f"--with {source} is not a run or a bundle with weights.")
        holdout_run = twin and HoldoutRun.load_run(record, twin)
        origins = gather_weights(directory, run, *extra_sources)
        imported = {stage: source for stage, source in origins.items() if source != run}
        if not get_weights_path(directory, "gait").exists():
            raise UserError(f"{run} has no gait network. Name a run or bundle with one in --with.")
        bundle = write_bundle(directory, record.build_manifest_metadata(imported))
        # An imported gait network may have been trained on this run's held-out subjects.
        subject_ids = record.unseen_subjects if get_weights_path(run, "gait").exists() else []
        if calibrate and len(subject_ids) >= MIN_SUBJECTS and not holdout_run:
            dataset = open_dataset(record.data, record.partition)
            subject_ids = record.find_unseen_subjects(dataset)
        if calibrate and holdout_run:
            calibrate_from_holdout(bundle, holdout_run)
        elif calibrate and len(subject_ids) >= MIN_SUBJECTS:
            calibrate_in_place(bundle, dataset, subject_ids)
        else:
            print_warning(
                "The bundle has no thresholds: it will rank candidates but report no match. Run "
                f"`gaitway calibrate` on {MIN_SUBJECTS} or more subjects outside its training set."
            )
    print_message(f"Wrote bundle {bundle.id}. Serve it with: gaitway serve --bundle {out}")

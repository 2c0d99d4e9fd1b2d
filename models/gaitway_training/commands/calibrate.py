"""`gaitway calibrate`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gaitway.cli.terminal import exit_on_errors, print_message
from gaitway_models.errors import UserError
from gaitway_training.commands._output_directory import create_bundle_directory

app = typer.Typer(add_completion=False)


@app.command()
def calibrate(
    data: Annotated[Path, Option(help="Samples from `gaitway prepare`, or silhouettes.")],
    out: Annotated[Path, Option(help="A new directory for the calibrated bundle.")],
    bundle: Annotated[Path | None, Option(help="Default: the shipped bundle.")] = None,
    people: Annotated[str, Option(help="Subject ids or ranges, as in 065-074.")] = "all",
) -> None:
    """Fit a bundle's thresholds to a site's subjects, excluding any that it was trained on."""
    from gaitway_models.bundles.bundle import Bundle
    from gaitway_training.commands._calibration import calibrate_in_place
    from gaitway_training.data import open_dataset
    from gaitway_training.data.fingerprints import find_training_subjects
    from gaitway_training.evaluation.subject_selection import select_subjects

    with exit_on_errors(UserError, OSError):
        source, dataset = Bundle.load_directory(bundle), open_dataset(data)
        subject_ids = select_subjects(people, [sequence.subject for sequence in dataset.walks])
        trained = find_training_subjects(source.manifest, dataset.walks)
        if excluded := trained.intersection(subject_ids):
            print_message(
                f"Excluding {len(excluded)} of {len(subject_ids)} subjects used in training."
            )
            subject_ids = [subject_id for subject_id in subject_ids if subject_id not in excluded]
        if out.resolve().is_relative_to(source.directory.resolve()):
            raise UserError(f"--out {out} is inside the bundle. Give a directory outside it.")
        with create_bundle_directory(out) as directory:
            shutil.copytree(source.directory, directory, dirs_exist_ok=True)
            calibrate_in_place(Bundle.load_directory(directory), dataset, subject_ids)
    print_message(f"Templates stay valid. Activate the bundle with: gaitway upgrade --bundle {out}")

"""`gaitway import-opengait`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from gaitway.cli.terminal import exit_on_errors, print_message
from gaitway_models.errors import UserError
from gaitway_training.commands._output_directory import create_bundle_directory

app = typer.Typer(add_completion=False)


@app.command()
def import_opengait(
    checkpoint: Annotated[Path, Argument(help="A .pt file that was trained on silhouettes.")],
    out: Annotated[Path, Option(help="A new directory for the bundle.")],
    embedding: Annotated[
        Literal["head", "neck"] | None,
        Option(help="Compare the feature before or after the neck. Default: as published."),
    ] = None,
    full_width: Annotated[bool, Option(help="It was trained on 64 columns, not 44.")] = False,
) -> None:
    """Convert a GaitSet, GaitPart, GaitGL, GaitBase or DeepGaitV2 checkpoint to a bundle."""
    from gaitway_training.export.bundle import write_bundle
    from gaitway_training.export.opengait import read_checkpoint
    from gaitway_training.weights import save_network

    with exit_on_errors(UserError, OSError), create_bundle_directory(out) as directory:
        branch = read_checkpoint(checkpoint, embedding, full_width)
        save_network(directory, "gait", branch, branch.settings)
        metadata = {
            "name": checkpoint.stem,
            "description": f"An imported {branch.settings.backbone} checkpoint.",
            "training_data": "Not stated.",
            "terms": "Those of the checkpoint.",
        }
        write_bundle(directory, metadata)
    print_message(
        f"Imported {branch.settings.backbone}. Run `gaitway calibrate` to enable matching."
    )

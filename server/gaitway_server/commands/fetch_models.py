"""`gaitway fetch-models`."""

from pathlib import Path
from typing import Annotated

import typer

from gaitway.cli.terminal import exit_on_errors, print_message

app = typer.Typer()


@app.command()
def fetch_models(
    models_dir: Annotated[
        Path | None,
        typer.Option(
            envvar="GAITWAY_MODELS_DIR",
            help="The destination directory. Default: the user's cache.",
        ),
    ] = None,
) -> None:
    """Download the person detector and the segmenter ahead of time, and verify them.

    For a site with no network, copy the directory there and set GAITWAY_MODELS_DIR to it.
    """
    from gaitway_models import pretrained

    with exit_on_errors(pretrained.ModelsError):
        directory = pretrained.fetch_models(models_dir)
        registry = pretrained.ModelRegistry.read_directory(directory)
        for model in registry.models:
            model.verify_file(directory)
    print_message(f"The detector and the segmenter are ready in {directory}")

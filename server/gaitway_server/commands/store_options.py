"""Options and helpers shared by the commands that open the database directly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from gaitway.cli.terminal import (
    ExitCode,
    create_progress_bar,
    exit_on_errors,
    exit_with_error,
    print_message,
)
from gaitway.local import get_default_data_dir
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.errors import UserError
from gaitway_models.inference.devices import Device
from gaitway_models.inference.runtime import Runtime
from gaitway_server.store import StoreLocation, StoreUnavailableError
from gaitway_server.store.maintenance.upgrade import EmbedFunction
from gaitway_server.store.maintenance.verification import VerificationReport
from gaitway_server.store.records import ProgressCallback

DataDirOption = Annotated[
    Path | None,
    typer.Option("--data-dir", envvar="GAITWAY_DATA_DIR", help="The server's data directory."),
]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--database",
        envvar="GAITWAY_DATABASE",
        metavar="URL",
        help="The database, if it is not the SQLite file in the data directory.",
    ),
]
KeyFileOption = Annotated[
    Path | None,
    typer.Option(
        "--encryption-key-file",
        envvar="GAITWAY_ENCRYPTION_KEY_FILE",
        help="The encryption key, if it is not in the data directory.",
    ),
]
BackupKeyFileOption = Annotated[
    Path | None,
    typer.Option("--backup-key-file", help="The backup's key, if the key was rotated after it."),
]
DeviceOption = Annotated[
    Device, typer.Option("--device", envvar="GAITWAY_DEVICE", help="The device for embedding.")
]


def resolve_location(
    data_dir: Path | None, database: str | None, key_file: Path | None
) -> StoreLocation:
    """Return the store location for the command-line options, with `~` expanded."""
    return StoreLocation(
        data_dir.expanduser() if data_dir else get_default_data_dir(),
        database,
        key_file and key_file.expanduser(),
    )


def create_embedder_cache(device: Device) -> Callable[[Bundle], EmbedFunction]:
    """Return a function that loads each bundle's networks on `device` once."""
    embedders: dict[str, EmbedFunction] = {}

    def get_embedder(bundle: Bundle) -> EmbedFunction:
        if bundle.id not in embedders:
            embedders[bundle.id] = Embedder(bundle, Runtime(device)).embed_sample
        return embedders[bundle.id]

    return get_embedder


def fail_if_corrupt(report: VerificationReport, name: str, hint: str) -> None:
    """Print each error in `report`, and exit with `ExitCode.FAILED` if there is any."""
    for error in report.errors:
        print_message(f"Corrupt: {error}")
    if report.errors:
        exit_with_error(f"Corrupt items in {name}: {len(report.errors):,}. {hint}", ExitCode.FAILED)


@contextmanager
def report_progress(description: str) -> Iterator[ProgressCallback]:
    """Show a progress bar, and exit with a message and an exit code on a UserError."""
    with exit_on_errors(UserError):
        try:
            with create_progress_bar() as bar:
                task = bar.add_task(description, total=None)
                yield lambda completed, total: bar.update(task, completed=completed, total=total)
        except StoreUnavailableError as error:
            exit_with_error(error, ExitCode.UNAVAILABLE)

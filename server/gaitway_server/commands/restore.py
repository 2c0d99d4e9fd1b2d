"""`gaitway restore`"""

from pathlib import Path
from typing import Annotated

import typer

from gaitway.cli.terminal import ExitCode, exit_with_error, print_message
from gaitway.local import get_api_key_path
from gaitway_server.commands.store_options import (
    BackupKeyFileOption,
    DatabaseOption,
    DataDirOption,
    DeviceOption,
    KeyFileOption,
    create_embedder_cache,
    report_progress,
    resolve_location,
)
from gaitway_server.store.maintenance.restore import restore_backup

app = typer.Typer(add_completion=False)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `gaitway backup` wrote.")],
    data_dir: DataDirOption = None,
    database: DatabaseOption = None,
    encryption_key_file: KeyFileOption = None,
    backup_key_file: BackupKeyFileOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Merge a backup into a new or running store. Deletions on either side are preserved."""
    location = resolve_location(data_dir, database, encryption_key_file)
    with report_progress("Restoring") as progress:
        counts = restore_backup(
            location, file.expanduser(), create_embedder_cache(device), progress, backup_key_file
        )
    print_message(f"Restored {file}. Templates added: {counts.added:,}.")
    for count, description in (
        (counts.repaired, "Repaired, as they were corrupt in the store"),
        (counts.already_present, "Already in the store"),
        (counts.deleted_or_expired, "Skipped, as they have since been deleted or have expired"),
        (counts.erased, "Erased from the store, as the backup records their deletion"),
        (counts.dropped_calibrations, "Gallery calibrations dropped, as the bundle differs"),
    ):
        if count:
            print_message(f"{description}: {count:,}.")
    if not get_api_key_path(location.data_dir).exists():
        print_message(
            "A backup holds no admin.key. Give clients a key that you kept, in GAITWAY_API_KEY."
        )
    if counts.corrupt or counts.corrupt_rows:
        exit_with_error(
            f"Templates skipped, as they are corrupt in the backup: {counts.corrupt:,}. "
            f"Other corrupt items: {counts.corrupt_rows:,}. `gaitway check {file}` lists them. "
            "Restore another backup on top of this one, or enroll those subjects again.",
            ExitCode.FAILED,
        )

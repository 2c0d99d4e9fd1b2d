"""`gaitway check`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from gaitway.cli.terminal import print_message
from gaitway_server.commands.store_options import (
    BackupKeyFileOption,
    DatabaseOption,
    DataDirOption,
    KeyFileOption,
    fail_if_corrupt,
    report_progress,
    resolve_location,
)
from gaitway_server.store.initialization import open_database
from gaitway_server.store.maintenance.backup import open_backup
from gaitway_server.store.maintenance.verification import verify_database

app = typer.Typer(add_completion=False)


@app.command()
def check(
    file: Annotated[
        Path | None,
        typer.Argument(help="A file that `gaitway backup` wrote.", show_default="the store"),
    ] = None,
    data_dir: DataDirOption = None,
    database: DatabaseOption = None,
    encryption_key_file: KeyFileOption = None,
    backup_key_file: BackupKeyFileOption = None,
) -> None:
    """Verify a store or a backup, and list its corrupt rows. Servers can keep running."""
    location = resolve_location(data_dir, database, encryption_key_file)
    with report_progress("Checking") as progress:
        if file:
            name = str(file)
            with open_backup(file.expanduser(), location, backup_key_file) as backup:
                report = verify_database(backup, progress)
        else:
            encrypted_database = open_database(location, create=False)
            name = encrypted_database.backend.name
            with (
                closing(encrypted_database.backend),
                encrypted_database.begin_read() as transaction,
            ):
                report = verify_database(transaction, progress)
    hint = (
        "A restore skips them; restore another backup on top to fill the gaps."
        if file
        else "Restore a backup to repair them, or delete them."
    )
    fail_if_corrupt(report, name, hint)
    print_message(f"{name} is intact. Templates: {report.template_count:,}.")

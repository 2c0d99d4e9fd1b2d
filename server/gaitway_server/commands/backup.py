"""`gaitway backup`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from gaitway.cli.terminal import print_message
from gaitway_server.commands.store_options import (
    DatabaseOption,
    DataDirOption,
    KeyFileOption,
    fail_if_corrupt,
    report_progress,
    resolve_location,
)
from gaitway_server.store.initialization import get_key_file, open_database
from gaitway_server.store.maintenance.backup import open_backup, write_backup
from gaitway_server.store.maintenance.verification import verify_database

app = typer.Typer(add_completion=False)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The new file to write.")],
    data_dir: DataDirOption = None,
    database: DatabaseOption = None,
    encryption_key_file: KeyFileOption = None,
) -> None:
    """Copy the database to one encrypted file, and verify it. Servers can keep running."""
    location = resolve_location(data_dir, database, encryption_key_file)
    with report_progress("Backing up") as progress:
        encrypted_database = open_database(location, create=False)
        with closing(encrypted_database.backend):
            template_count = write_backup(encrypted_database, file.expanduser(), progress)
    with (
        report_progress("Checking") as progress,
        open_backup(file.expanduser(), location) as snapshot,
    ):
        report = verify_database(snapshot, progress)
    print_message(f"Wrote {file}. Templates: {template_count:,}.")
    print_message(
        f"It cannot be restored without the encryption key, {get_key_file(location)}. "
        "Keep a copy of that key, separately from your backups."
    )
    hint = "The rest of it restores. Keep an earlier backup: restoring that repairs the store."
    fail_if_corrupt(report, str(file), hint)

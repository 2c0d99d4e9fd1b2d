"""`gaitway rotate-key`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from gaitway.cli.terminal import print_message, print_warning
from gaitway_server.commands.store_options import (
    DatabaseOption,
    DataDirOption,
    KeyFileOption,
    report_progress,
    resolve_location,
)
from gaitway_server.store.initialization import get_key_file, open_database
from gaitway_server.store.maintenance import rotation

app = typer.Typer(add_completion=False)


@app.command()
def rotate_key(
    new_key_file: Annotated[Path, typer.Argument(help="The new key file to write.")],
    data_dir: DataDirOption = None,
    database: DatabaseOption = None,
    encryption_key_file: KeyFileOption = None,
) -> None:
    """Re-encrypt the store with a new key, in one transaction.

    Running servers return UNAVAILABLE from then on, until they are restarted with the new key.
    Templates that Embed returned earlier are rejected afterwards.
    """
    location = resolve_location(data_dir, database, encryption_key_file)
    with report_progress("Re-encrypting"):
        encrypted_database = open_database(location, create=False)
        with closing(encrypted_database.backend):
            corrupt_count = rotation.rotate_key(encrypted_database, new_key_file.expanduser())
    print_message(
        f"The store is now encrypted with {new_key_file}. Keep a copy outside your backups."
    )
    print_message(
        f"Restart every server with --encryption-key-file {new_key_file}, then make a backup."
    )
    print_message(
        f"Earlier backups need the old key, {get_key_file(location)}, in --backup-key-file."
    )
    if corrupt_count:
        print_warning(f"Corrupt values: {corrupt_count:,}. Run `gaitway check` to list them.")

"""Writing and opening backups: encrypted SQLite files in the store's format, without the key."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlalchemy import select

from gaitway_server.store.db import schema
from gaitway_server.store.db.cipher import load_matching_cipher
from gaitway_server.store.db.sqlite_database import SqliteDatabase
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.db.versioning import migrate_database, read_format
from gaitway_server.store.errors import StoreError, UnknownFormatError
from gaitway_server.store.files import replace_private_file, translate_write_errors
from gaitway_server.store.initialization import get_key_file, read_fingerprint
from gaitway_server.store.maintenance.verification import count_templates
from gaitway_server.store.records import ProgressCallback, StoreLocation, ignore_progress

_BATCH_SIZE = 64


def write_backup(
    database: EncryptedDatabase, path: Path, progress: ProgressCallback = ignore_progress
) -> int:
    """Copy one snapshot of `database` to `path`, without blocking writers.

    Corrupt rows are copied unchanged, for `verify_database` to report. Returns the template count.
    """
    if path.exists():
        raise StoreError(f"{path} already exists. Give the name of a new file.")
    with (
        replace_private_file(path) as temporary_path,
        closing(SqliteDatabase(temporary_path, is_private=True)) as target,
        target.begin_write() as connection,
        database.begin_read() as snapshot,
    ):
        migrate_database(connection)
        completed, total = 0, count_templates(snapshot)
        for table in schema.metadata.sorted_tables:
            # Values go to the driver unconverted, since a corrupt one may have another type.
            statement = str(target.build_insert_ignore(table).compile(connection))
            for rows in snapshot.iterate_batches(select(table), _BATCH_SIZE):
                connection.exec_driver_sql(statement, [tuple(row.values()) for row in rows])
                if table is schema.samples:
                    completed += len(rows)
                    progress(completed, total)
    return total


@contextmanager
def open_backup(
    path: Path, location: StoreLocation, backup_key_file: Path | None = None
) -> Iterator[Transaction]:
    """Read a backup without changing it. An older format is migrated in a temporary copy.

    Args:
        location: Gives the directory for that copy, and the key if `backup_key_file` is None.
    """
    if not path.is_file():
        raise StoreError(f"There is no backup file at {path}. Check the path.")
    with ExitStack() as stack:
        source = stack.enter_context(closing(SqliteDatabase(path, read_only=True)))
        with source.begin_read() as connection:
            format_version = read_format(connection, source.name)
            if format_version is None:
                raise UnknownFormatError(
                    f"{path} is empty. Give a file that `gaitway backup` wrote."
                )
            fingerprint = read_fingerprint(connection)
        key_path = backup_key_file.expanduser() if backup_key_file else get_key_file(location)
        options = "--encryption-key-file, or with --backup-key-file if it was rotated since"
        cipher = load_matching_cipher(key_path, fingerprint, source.name, options)
        if format_version != schema.FORMAT:
            with translate_write_errors(location.data_dir / path.name):
                source = stack.enter_context(source.open_temporary_copy(location.data_dir))
            with source.begin_write() as connection:
                migrate_database(connection, cipher)
        with EncryptedDatabase(source, cipher).begin_read() as backup:
            yield backup

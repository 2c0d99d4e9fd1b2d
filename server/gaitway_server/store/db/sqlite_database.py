"""Transactions on a SQLite file."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import cast

import filelock
from sqlalchemy import Connection, Insert, QueuePool, Table, create_engine, exc
from sqlalchemy.dialects import sqlite

from gaitway_server.store.db.backend import (
    LOCK_TIMEOUT_SECONDS,
    POOL_SIZE,
    SCRUB_TIMEOUT_SECONDS,
    DatabaseBackend,
)
from gaitway_server.store.errors import CorruptPageError, StoreUnavailableError
from gaitway_server.store.files import replace_private_file, translate_write_errors

_LOCK_POLL_SECONDS = 0.002
_SQLITE_MIN_PAGE_BYTES = 512


class SqliteDatabase(DatabaseBackend):
    """A SQLite file.

    Args:
        is_private: No other process opens the file, and it may hold copies of corrupt rows. So
            there is no lock file, and foreign keys are not enforced.
    """

    scrubs_after_each_erasure = True

    def __init__(self, path: Path, read_only: bool = False, is_private: bool = False) -> None:
        self._path = path.resolve()
        self._uri = f"{self._path.as_uri()}?mode={'ro' if read_only else 'rw'}"
        self._is_private = is_private
        self._thread_lock = threading.Lock()
        self._process_lock = filelock.FileLock(
            f"{self._path}.lock", mode=0o600, poll_interval=_LOCK_POLL_SECONDS
        )
        engine = create_engine(
            "sqlite://",
            creator=self._open_connection,
            poolclass=QueuePool,
            pool_size=POOL_SIZE,
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        super().__init__(engine, str(path))

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        with self._begin_transaction("BEGIN") as connection:
            yield connection
            # SQLite refuses to commit a transaction in which a statement read a corrupt page.
            connection.rollback()

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        with self._lock_writers(), self._begin_transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def begin_create(self) -> Iterator[Connection]:
        with self._lock_writers():
            if self.exists():
                with self._begin_transaction("BEGIN IMMEDIATE") as connection:
                    yield connection
                return
            # The file is created atomically, so a crash never leaves an empty one.
            with (
                replace_private_file(self._path) as temporary_path,
                closing(SqliteDatabase(temporary_path, is_private=True)) as new_database,
                new_database.begin_write() as connection,
            ):
                # SQLite would apply the log of a deleted database to the new one.
                for suffix in ("-wal", "-shm", "-journal"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                yield connection

    def build_insert_ignore(self, table: Table) -> Insert:
        return sqlite.insert(table).on_conflict_do_nothing()

    def exists(self) -> bool:
        return self._path.exists()

    def is_truncated(self) -> bool:
        return self.exists() and self._path.stat().st_size < _SQLITE_MIN_PAGE_BYTES

    @contextmanager
    def open_temporary_copy(self, directory: Path) -> Iterator[SqliteDatabase]:
        """Yield a copy in an unlinked file in `directory`, so a killed process leaves nothing.

        The copy belongs to one pooled connection, so its transactions must not overlap. No other
        thread may use SQLite during this call: `temp_store_directory` is process-wide.
        """
        with closing(SqliteDatabase(directory, is_private=True)) as copy:
            copy._uri = ""  # https://sqlite.org/inmemorydb.html#temp_db
            with copy._translate_errors(), closing(copy._engine.raw_connection()) as pooled:
                target = cast("sqlite3.Connection", pooled.driver_connection)
                escaped_path = str(copy._path).replace("'", "''")
                target.execute(f"PRAGMA temp_store_directory = '{escaped_path}'")
                with self._translate_errors(), closing(self._open_connection()) as source:
                    source.backup(target)
            yield copy

    def enable_concurrent_reads(self) -> None:
        with self._translate_errors(), closing(self._open_connection()) as connection:
            if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                with self._lock_writers():
                    connection.execute("PRAGMA journal_mode = WAL")

    def scrub_files(self) -> bool:
        try:
            with (
                self._lock_writers(),
                closing(self._open_connection(SCRUB_TIMEOUT_SECONDS)) as connection,
            ):
                is_blocked, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except sqlite3.OperationalError, StoreUnavailableError:
            return False
        return not is_blocked

    @contextmanager
    def _lock_writers(self) -> Iterator[None]:
        """Exclude the commits and checkpoints of every other thread and process.

        SQLite's own locks let a checkpoint overlap another connection's commit, which loses
        commits in versions before 3.51.3 (https://sqlite.org/wal.html#walresetbug).
        """
        with self._thread_lock, ExitStack() as stack:
            if not self._is_private:
                with translate_write_errors(self._path):
                    try:
                        stack.enter_context(self._process_lock.acquire(LOCK_TIMEOUT_SECONDS))
                    except filelock.Timeout as error:
                        raise self._create_busy_error() from error
            yield

    def _open_connection(self, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._uri,
            timeout=timeout_seconds,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        connection.executescript(
            "PRAGMA page_size = 4096; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
            f"PRAGMA foreign_keys = {'OFF' if self._is_private else 'ON'};"
        )
        # Invalid UTF-8 in one corrupt row must not fail the query for the other rows.
        connection.text_factory = partial(str, encoding="utf-8", errors="replace")
        return connection


def find_structure_errors(connection: Connection) -> list[str]:
    """Return the errors that SQLite finds in its own pages and indexes."""
    if connection.dialect.name != "sqlite":
        return []
    try:
        with translate_corruption():
            messages = connection.exec_driver_sql("PRAGMA integrity_check").scalars().all()
    except CorruptPageError as error:
        return [str(error)]
    return [message for message in messages if message != "ok"]


@contextmanager
def translate_corruption() -> Iterator[None]:
    """Raise SQLite's corruption errors as CorruptPageError, without ending the transaction."""
    try:
        yield
    except exc.DatabaseError as error:
        if getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT:
            raise CorruptPageError(f"A database page is corrupt ({error.orig}).") from error
        raise

"""The interface of the SQLite and PostgreSQL backends, and the translation of driver errors."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection, Engine, Insert, Table, exc

from gaitway_server.store.errors import (
    StorageFullError,
    StoreCorruptError,
    StoreError,
    StoreUnavailableError,
)

LOCK_TIMEOUT_SECONDS = 60
SCRUB_TIMEOUT_SECONDS = 1
POOL_SIZE = 16

_POSTGRES_DISK_FULL = "53100"
_SQLITE_DISK_FULL_CODES = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR_WRITE,
    sqlite3.SQLITE_IOERR_FSYNC,
    sqlite3.SQLITE_IOERR_SHMSIZE,
}


class DatabaseBackend(ABC):
    scrubs_after_each_erasure = False

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine = engine
        self.name = name

    @abstractmethod
    def begin_read(self) -> AbstractContextManager[Connection]:
        """Begin a read-only transaction on one snapshot. It does not block writers."""

    @abstractmethod
    def begin_write(self) -> AbstractContextManager[Connection]:
        """Begin a transaction that excludes every other writer, in any process."""

    @abstractmethod
    def build_insert_ignore(self, table: Table) -> Insert:
        """Return an INSERT statement that skips rows which conflict with existing ones."""

    def begin_append(self) -> AbstractContextManager[Connection]:
        """Begin a transaction for inserts that need not be serialized with other writes."""
        return self.begin_write()

    def begin_create(self) -> AbstractContextManager[Connection]:
        """Begin a write transaction, after creating the database if it does not exist."""
        return self.begin_write()

    def exists(self) -> bool:
        return True

    def is_truncated(self) -> bool:
        """Return whether the database is a file that is too short to hold any table."""
        return False

    def block_appends(self, connection: Connection, table: Table) -> None:  # noqa: B027
        """Block `begin_append` inserts into `table` until the write on `connection` ends."""

    def enable_concurrent_reads(self) -> None:  # noqa: B027
        """Allow reads concurrent with a write. Call it only after validating the format."""

    @abstractmethod
    def scrub_files(self) -> bool:
        """Make deleted rows unreadable in the database's files. False if it must be retried."""

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _begin_transaction(self, first_statement: str) -> Iterator[Connection]:
        with self._translate_errors(), self._engine.begin() as connection:
            connection.exec_driver_sql(first_statement)
            yield connection

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except exc.TimeoutError as error:
            raise self._create_busy_error() from error
        except exc.IntegrityError, exc.DataError:
            raise
        except exc.DBAPIError as error:
            raise self._translate_error(error.orig or error) from error
        except sqlite3.DatabaseError as error:
            raise self._translate_error(error) from error

    def _create_busy_error(self) -> StoreUnavailableError:
        return StoreUnavailableError(f"The database {self.name} is busy. Try again.")

    def _translate_error(self, error: BaseException) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0)
        cause = str(error).partition("\n")[0]
        if code in _SQLITE_DISK_FULL_CODES or getattr(error, "sqlstate", "") == _POSTGRES_DISK_FULL:
            return StorageFullError(
                f"Cannot write to {self.name}: its disk is full or failing ({cause}). "
                "Nothing was changed. Free some space and try again."
            )
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return StoreCorruptError(
                f"{self.name} is corrupt or is not Gaitway's ({cause}). "
                "Check the path, or restore a valid backup into an empty store."
            )
        return StoreUnavailableError(f"The database {self.name} is unavailable ({cause}).")

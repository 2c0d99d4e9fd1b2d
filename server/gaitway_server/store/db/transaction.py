"""Transactions on a database backend, with the store's cipher and revision."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Executable, RowMapping, bindparam, select, update

from gaitway_server.store.db.backend import DatabaseBackend
from gaitway_server.store.db.cipher import Cipher
from gaitway_server.store.db.schema import (
    FORMAT,
    BundleState,
    bundles,
    get_current_micros,
    store_state,
    stored_format,
)
from gaitway_server.store.db.versioning import create_format_error
from gaitway_server.store.errors import StorageFullError, StoreCorruptError, StoreUnavailableError

_SELECT_STATE = select(
    select(stored_format).scalar_subquery(),
    select(store_state.c.key_fingerprint).scalar_subquery(),
    select(store_state.c.revision).scalar_subquery(),
    bundles.c.id,
    bundles.c.files_digest,
).where(bundles.c.state == BundleState.ACTIVE.value)
_UPDATE_REVISION = update(store_state).values(revision=bindparam("next"))
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Transaction:
    """An open transaction, with the bundle that is active in it.

    Attributes:
        now: The start time, in microseconds since 1970.
        revision: In a read, that of the last visible change; in a write, that of this change.
    """

    connection: Connection
    cipher: Cipher
    now: int
    revision: int
    bundle_id: str
    bundle_digest: str

    def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> None:
        self.connection.execute(statement, values)

    def fetch_first(
        self, statement: Executable, values: Mapping[str, Any] | None = None
    ) -> RowMapping | None:
        return self.connection.execute(statement, values).mappings().first()

    def fetch_one(
        self, statement: Executable, values: Mapping[str, Any] | None = None
    ) -> RowMapping:
        return self.connection.execute(statement, values).mappings().one()

    def fetch_all(
        self, statement: Executable, values: Mapping[str, Any] | None = None
    ) -> list[RowMapping]:
        return list(self.connection.execute(statement, values).mappings())

    def iterate_batches(self, statement: Executable, batch_size: int) -> Iterator[list[RowMapping]]:
        """Stream a result that may not fit in memory, in lists of up to `batch_size` rows."""
        options = {"stream_results": True, "max_row_buffer": batch_size}
        with self.connection.execute(statement, execution_options=options) as result:
            yield from map(list, result.mappings().partitions(batch_size))


class EncryptedDatabase:
    """A backend with its cipher. Each transaction checks the stored format and key fingerprint."""

    def __init__(self, backend: DatabaseBackend, cipher: Cipher) -> None:
        self.backend = backend
        self.cipher = cipher

    @contextmanager
    def begin_read(self) -> Iterator[Transaction]:
        """Begin a read-only transaction on one snapshot."""
        with self.backend.begin_read() as connection:
            yield Transaction(
                connection, self.cipher, get_current_micros(), *self._read_state(connection)
            )

    @contextmanager
    def begin_write(self, after_revision: int = 0) -> Iterator[Transaction]:
        """Begin a write whose revision exceeds all earlier ones and `after_revision`."""
        with self.backend.begin_write() as connection:
            last_revision, bundle_id, bundle_digest = self._read_state(connection)
            now = get_current_micros()
            revision = max(last_revision + 1, after_revision + 1, now)
            connection.execute(_UPDATE_REVISION, {"next": revision})
            yield Transaction(connection, self.cipher, now, revision, bundle_id, bundle_digest)

    @contextmanager
    def begin_append(self) -> Iterator[Connection]:
        """Begin a transaction for rows that need no revision."""
        with self.backend.begin_append() as connection:
            yield connection
            # Checked last: a key rotation that this transaction waited for has committed by now.
            self._read_state(connection)

    @contextmanager
    def begin_erase(self) -> Iterator[Transaction]:
        """Begin a write whose deleted bytes are then scrubbed from the database's files."""
        with self.begin_write() as transaction:
            yield transaction
            transaction.execute(update(store_state), {"unscrubbed_revision": transaction.revision})
        if self.backend.scrubs_after_each_erasure:
            self.backend.scrub_files()

    def scrub_deleted_data(self) -> None:
        """Scrub the erasures of any process. A long reader, such as a backup, postpones this."""
        with self.backend.begin_read() as connection:
            revision = connection.scalar(select(store_state.c.unscrubbed_revision))
        if not revision:
            return
        if not self.backend.scrub_files():
            _log.warning("Deleted data stays in the database files until the next sweep")
            return
        statement = update(store_state).where(store_state.c.unscrubbed_revision == revision)
        with suppress(StorageFullError), self.backend.begin_write() as connection:
            connection.execute(statement, {"unscrubbed_revision": 0})

    def _read_state(self, connection: Connection) -> tuple[int, str, str]:
        state = connection.execute(_SELECT_STATE).first()
        if state is None:
            raise StoreCorruptError(
                f"{self.backend.name} is corrupt: it has no active bundle. "
                "Restore a valid backup into an empty store."
            )
        format_version, fingerprint, revision, bundle_id, bundle_digest = state
        if format_version != FORMAT:
            raise create_format_error(self.backend.name, format_version)
        if fingerprint != self.cipher.fingerprint:
            raise StoreUnavailableError(
                f"The encryption key of {self.backend.name} was rotated. "
                "Restart with the new key in --encryption-key-file."
            )
        return revision, bundle_id, bundle_digest

"""Transactions on PostgreSQL."""

import time
from contextlib import AbstractContextManager

from sqlalchemy import URL, Connection, Insert, Table, create_engine, exc, text
from sqlalchemy.dialects import postgresql

from gaitway_server.store.db.backend import (
    LOCK_TIMEOUT_SECONDS,
    POOL_SIZE,
    SCRUB_TIMEOUT_SECONDS,
    DatabaseBackend,
)
from gaitway_server.store.db.schema import DATA_KEY_TABLES, galleries
from gaitway_server.store.errors import StoreError

SNAPSHOT_TIMEOUT_SECONDS = 3
_SNAPSHOT_POLL_SECONDS = 0.05
_POSTGRES_LOCK_TIMEOUT = "55P03"
_WRITE_LOCK_ID = int.from_bytes(b"gaitway")
_HAS_OLDER_SNAPSHOT = text(
    "SELECT bool_or(greatest(age(backend_xmin), age(backend_xid)) > age(CAST(:xid AS xid))) "
    "FROM pg_stat_activity WHERE datname = current_database()"
)
# VACUUM FULL copies the dead tuples that an older snapshot can see, and sets relfrozenxid to that
# snapshot's xmin. relfrozenxid is unchanged if it skips a table that the role does not own.
_IS_REWRITTEN = text(
    "SELECT bool_and(age(relfrozenxid) <= age(CAST(:xid AS xid))) FROM pg_class "
    "WHERE oid = ANY(CAST(CAST(:tables AS text[]) AS regclass[]))"
)
# A recycled log segment keeps its bytes, so a checkpoint would not erase them.
_CAN_REMOVE_LOG = text(
    "SELECT current_setting('wal_recycle') = 'off' AND current_setting('is_superuser') = 'on'"
)


class PostgresDatabase(DatabaseBackend):
    def __init__(self, url: URL) -> None:
        timeouts = {"connect_timeout": "5", "tcp_user_timeout": "30000", "keepalives_idle": "30"}
        try:
            engine = create_engine(
                url.set(drivername="postgresql+psycopg", query={**timeouts, **url.query}),
                isolation_level="READ COMMITTED",
                pool_size=POOL_SIZE,
                max_overflow=0,
                pool_pre_ping=True,
                pool_use_lifo=True,
                hide_parameters=True,
            )
        except ImportError as error:
            raise StoreError(
                "PostgreSQL requires psycopg. Run: pip install 'gaitway[postgres]'"
            ) from error
        name = URL.create("postgresql", host=url.host, port=url.port, database=url.database)
        super().__init__(engine, str(name))

    def begin_read(self) -> AbstractContextManager[Connection]:
        return self._begin_transaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def begin_write(self) -> AbstractContextManager[Connection]:
        # A stalled replica loses the lock before the other replicas' lock_timeout expires.
        return self._begin_transaction(
            f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s';"
            f"SET LOCAL idle_in_transaction_session_timeout = '{LOCK_TIMEOUT_SECONDS // 2}s';"
            f"SELECT pg_advisory_xact_lock({_WRITE_LOCK_ID})"
        )

    def build_insert_ignore(self, table: Table) -> Insert:
        return postgresql.insert(table).on_conflict_do_nothing()

    def begin_append(self) -> AbstractContextManager[Connection]:
        return self._begin_transaction(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'")

    def block_appends(self, connection: Connection, table: Table) -> None:
        connection.exec_driver_sql(f"LOCK TABLE {table.name} IN EXCLUSIVE MODE")

    def scrub_files(self) -> bool:
        """Rewrite the tables of data keys, without which dead tuples cannot be decrypted."""
        tables = [table.name for table in (*DATA_KEY_TABLES, galleries)]
        with self._translate_errors(), self._engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            start_xid = connection.scalar(text("SELECT pg_current_xact_id()::xid::text"))
            if not _wait_for_snapshots(connection, start_xid):
                return False
            # Searches queue behind a VACUUM FULL that waits for its lock, so the timeout is short.
            connection.exec_driver_sql(f"SET lock_timeout = '{SCRUB_TIMEOUT_SECONDS}s'")
            try:
                connection.exec_driver_sql(f"VACUUM FULL {', '.join(tables)}")
            except exc.OperationalError as error:
                if getattr(error.orig, "sqlstate", "") == _POSTGRES_LOCK_TIMEOUT:
                    return False
                raise
            finally:
                if not connection.invalidated:
                    connection.exec_driver_sql("RESET lock_timeout")
            if not connection.scalar(_IS_REWRITTEN, {"xid": start_xid, "tables": tables}):
                return False
            if connection.scalar(_CAN_REMOVE_LOG):
                connection.exec_driver_sql("SELECT pg_switch_wal()")
                connection.exec_driver_sql("CHECKPOINT")
        return True


def _wait_for_snapshots(connection: Connection, xid: str) -> bool:
    """Wait until every PostgreSQL transaction older than `xid` has ended. False on timeout."""
    deadline = time.monotonic() + SNAPSHOT_TIMEOUT_SECONDS
    while connection.scalar(_HAS_OLDER_SNAPSHOT, {"xid": xid}):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_SNAPSHOT_POLL_SECONDS)
    return True

"""Opening a database: checking its format and key, and creating or migrating it."""

from pathlib import Path

from sqlalchemy import Connection, exc, insert, make_url, select

from gaitway_models.bundles.bundle import Bundle
from gaitway_server.store.bundles import save_bundle
from gaitway_server.store.db.backend import DatabaseBackend
from gaitway_server.store.db.cipher import Cipher, load_matching_cipher, load_or_create_cipher
from gaitway_server.store.db.postgres_database import PostgresDatabase
from gaitway_server.store.db.schema import FORMAT, BundleState, store_state
from gaitway_server.store.db.sqlite_database import SqliteDatabase
from gaitway_server.store.db.transaction import EncryptedDatabase
from gaitway_server.store.db.versioning import migrate_database, read_format
from gaitway_server.store.errors import StoreCorruptError, StoreError
from gaitway_server.store.records import StoreLocation

DATABASE_FILE = "gaitway.db"
KEY_FILE = "encryption.key"


def create_backend(location: StoreLocation) -> DatabaseBackend:
    """Return the backend for `location`. It opens no connection until the first transaction."""
    if not location.database:
        return SqliteDatabase(location.data_dir / DATABASE_FILE)
    invalid_url_error = StoreError(
        "The database URL is invalid. "
        "Write postgresql://USER:PASSWORD@HOST:PORT/NAME or sqlite:///PATH."
    )
    try:
        url = make_url(location.database)
    except exc.ArgumentError, ValueError:
        raise invalid_url_error from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        # The rest of such a password would be parsed as the host, resolved and logged.
        if location.database.count("@") > 1:
            raise StoreError("The database URL has several @. Write one in a password as %40.")
        return PostgresDatabase(url)
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return SqliteDatabase(Path(url.database))
    raise invalid_url_error


def get_key_file(location: StoreLocation) -> Path:
    return location.key_file or location.data_dir / KEY_FILE


def read_fingerprint(connection: Connection) -> str:
    return str(connection.execute(select(store_state.c.key_fingerprint)).scalar_one())


def _load_stored_cipher(
    connection: Connection, location: StoreLocation, database_name: str
) -> Cipher:
    return load_matching_cipher(get_key_file(location), read_fingerprint(connection), database_name)


def open_database(
    location: StoreLocation, initial_bundle: Path | None = None, create: bool = True
) -> EncryptedDatabase:
    """Open the database at `location`, migrating it if necessary.

    Args:
        initial_bundle: The bundle directory for a new database. None is the default bundle.
        create: Whether to create a missing database. If False, raises StoreError.
    """
    backend = create_backend(location)
    try:
        # Checked before connecting, because SQLite deletes the log of an empty file.
        if backend.is_truncated() and get_key_file(location).exists():
            raise StoreCorruptError(
                f"The database file {backend.name} is empty, but its encryption key "
                f"{get_key_file(location)} exists, so the file was truncated. Move the file away, "
                "then run `gaitway restore`, or start again to create an empty store."
            )
        format_version = _read_format_if_exists(backend)
        if format_version is None and not create:
            raise StoreError(
                f"There is no Gaitway store at {backend.name}. Check --data-dir and --database."
            )
        if format_version != FORMAT:
            _initialize_database(backend, location, initial_bundle)
        with backend.begin_read() as connection:
            cipher = _load_stored_cipher(connection, location, backend.name)
        backend.enable_concurrent_reads()
    except BaseException:
        backend.close()
        raise
    return EncryptedDatabase(backend, cipher)


def _read_format_if_exists(backend: DatabaseBackend) -> str | None:
    if not backend.exists():
        return None
    with backend.begin_read() as connection:
        return read_format(connection, backend.name)


def _initialize_database(
    backend: DatabaseBackend, location: StoreLocation, initial_bundle: Path | None
) -> None:
    with backend.begin_create() as connection:
        # Read again under the lock: another replica may have created it.
        if read_format(connection, backend.name) is not None:
            migrate_database(connection, _load_stored_cipher(connection, location, backend.name))
            return
        bundle = Bundle.load_directory(initial_bundle)
        cipher = load_or_create_cipher(get_key_file(location))
        migrate_database(connection)
        connection.execute(
            insert(store_state), {"key_fingerprint": cipher.fingerprint, "revision": 0}
        )
        save_bundle(connection, cipher, bundle, BundleState.ACTIVE)

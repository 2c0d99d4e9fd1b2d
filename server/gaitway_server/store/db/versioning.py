"""Reading a database's format version, and migrating it to the current one."""

from pathlib import Path

from sqlalchemy import Connection, inspect, select

from gaitway_server.store.db.cipher import Cipher
from gaitway_server.store.db.schema import FORMAT, stored_format
from gaitway_server.store.errors import UnknownFormatError


def read_format(connection: Connection, database_name: str) -> str | None:
    """Return the format version, or None if the database is empty.

    Raises UnknownFormatError if the database cannot be migrated.
    """
    tables = inspect(connection).get_table_names()
    if not tables:
        return None
    if stored_format.name not in tables:
        raise UnknownFormatError(
            f"{database_name} holds tables that are not Gaitway's. Check the path or URL."
        )
    format_version: str = connection.execute(select(stored_format)).scalar_one()
    if not (format_version.isdecimal() and int(format_version) <= int(FORMAT)):
        raise create_format_error(database_name, format_version)
    return format_version


def create_format_error(database_name: str, format_version: str) -> UnknownFormatError:
    return UnknownFormatError(
        f"{database_name} is in format {format_version}, and this version of Gaitway reads "
        f"up to format {FORMAT}. Nothing was changed. Install a newer version."
    )


def migrate_database(connection: Connection, cipher: Cipher | None = None) -> None:
    """Migrate the database to `FORMAT`. `cipher` is its key, or None if the database is empty."""
    # Imported here because most starts have nothing to migrate, and Alembic is slow to load.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "cipher": cipher})
    migrations_directory = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(migrations_directory).replace("%", "%%"))
    command.upgrade(config, FORMAT)

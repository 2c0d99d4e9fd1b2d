"""The Alembic environment. It runs inside the transaction given to `migrate_database`."""

from alembic import context

from gaitway_server.store.db.schema import stored_format

context.configure(
    connection=context.config.attributes["connection"], version_table=stored_format.name
)
context.run_migrations()

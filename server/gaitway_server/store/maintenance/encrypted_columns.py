"""The columns that are encrypted directly with the store's key."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Column, RowMapping, Select, select, tuple_

from gaitway_server.store.api_keys import get_api_key_context
from gaitway_server.store.audit_log import get_audit_context
from gaitway_server.store.bundles import get_bundle_file_context
from gaitway_server.store.db import data_keys, schema
from gaitway_server.store.db.calibrations import get_calibration_context
from gaitway_server.store.db.cipher import ERASABLE_BYTES, Context
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.queries import get_gallery_context
from gaitway_server.store.db.transaction import Transaction

BATCH_SIZE = 256


@dataclass(frozen=True)
class EncryptedColumn:
    """A column of ciphertexts.

    Attributes:
        get_context: Returns the associated data for a row of `query`.
        query: Selects the column, its primary key and what `get_context` reads. None selects the
            column's table.
    """

    column: Column[Any]
    get_context: Callable[[Row], Context]
    query: Select[*tuple[Any, ...]] | None = None
    pad_to: int = 0

    def iterate_batches(self, transaction: Transaction) -> Iterator[list[RowMapping]]:
        """Yield the rows that have a value. The caller may update rows between batches."""
        primary_key = self.column.table.primary_key.columns.values()
        query = select(self.column.table) if self.query is None else self.query
        query = query.where(self.column.is_not(None)).order_by(*primary_key).limit(BATCH_SIZE)
        rows = transaction.fetch_all(query)
        while rows:
            yield rows
            last_key = tuple(rows[-1][column.name] for column in primary_key)
            rows = transaction.fetch_all(query.where(tuple_(*primary_key) > last_key))


DATA_KEY_COLUMNS = (
    EncryptedColumn(
        schema.template_data_keys.c.data_key,
        data_keys.get_template_context,
        data_keys.TEMPLATE_ROWS.add_columns(schema.template_data_keys.c.template_key),
    ),
    EncryptedColumn(
        schema.subject_data_keys.c.data_key,
        data_keys.get_subject_context,
        data_keys.SUBJECT_ROWS.add_columns(schema.subject_data_keys.c.subject_key),
    ),
    EncryptedColumn(schema.block_data_keys.c.data_key, data_keys.get_block_context),
)
BUNDLE_FILE_COLUMN = EncryptedColumn(schema.bundle_files.c.content, get_bundle_file_context)


def list_detail_columns(bundle_id: str) -> list[EncryptedColumn]:
    """Return the columns other than data keys and bundle files, for the active `bundle_id`."""
    get_context = partial(get_calibration_context, bundle_id=bundle_id)
    return [
        EncryptedColumn(schema.galleries.c.details, get_gallery_context, pad_to=ERASABLE_BYTES),
        EncryptedColumn(schema.galleries.c.calibration, get_context),
        EncryptedColumn(schema.api_keys.c.details, get_api_key_context),
        EncryptedColumn(schema.audit.c.details, get_audit_context),
    ]

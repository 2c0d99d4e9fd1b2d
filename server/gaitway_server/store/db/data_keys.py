"""Envelope encryption: each template, subject and index block has a random data key.

The store's key wraps the data key, with the row's parents, expiry and creation time as
associated data. A row with altered columns, such as a template that references another subject,
does not decrypt. Data keys are stored in narrow tables, so that erasure on PostgreSQL and key
rotation rewrite those tables only.
"""

import secrets
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Table, delete, insert, select

from gaitway_server.store.db.cipher import KEY_BYTES, Cipher, Context, Encryptor
from gaitway_server.store.db.schema import (
    galleries,
    subject_data_keys,
    subjects,
    template_data_keys,
    templates,
)
from gaitway_server.store.db.transaction import Transaction

type Row = Mapping[Any, Any]

# Outer joins, so that a row with a dangling reference is reported as corrupt and not skipped.
SUBJECT_ROWS = (
    select(subjects, galleries.c.digest.label("gallery_digest"), subject_data_keys.c.data_key)
    .outerjoin_from(subjects, galleries)
    .outerjoin_from(subjects, subject_data_keys)
)
TEMPLATE_ROWS = (
    select(
        *(column for column in templates.c if column.name not in ("details", "is_restored")),
        galleries.c.digest.label("gallery_digest"),
        subjects.c.digest.label("subject_digest"),
        template_data_keys.c.data_key,
    )
    .outerjoin_from(templates, galleries, templates.c.gallery_key == galleries.c.key)
    .outerjoin_from(templates, subjects)
    .outerjoin_from(templates, template_data_keys)
)


def get_subject_context(row: Row) -> Context:
    """Return the associated data of the data key in a row of `SUBJECT_ROWS`."""
    columns = "digest", "gallery_digest", "created_at"
    return "data key of subject", *(str(row[column]) for column in columns)


def get_template_context(row: Row) -> Context:
    """Return the associated data of the data key in a row of `TEMPLATE_ROWS`."""
    identity = "id", "subject_digest", "gallery_digest"
    times = "expires_at", "created_at", "created_revision"
    return "data key of template", *(str(row[column]) for column in (*identity, *times))


def get_block_context(row: Row) -> Context:
    """Return the associated data of the data key for a row's `gallery_key` and block `number`."""
    return "data key of index block", f"{row['gallery_key']}/{row['number']}"


def generate_data_key(cipher: Cipher, context: Context) -> bytes:
    """Return a new random data key, wrapped by `cipher`."""
    return cipher.encrypt(secrets.token_bytes(KEY_BYTES), context, pad_to=0)


def unwrap_data_key(cipher: Cipher, wrapped_key: bytes, context: Context) -> Encryptor:
    """Decrypt a data key. Raises StoreCorruptError if it is corrupt or has another `context`."""
    return Encryptor(cipher.decrypt(wrapped_key, context))


def unwrap_template_key(cipher: Cipher, row: Row) -> Encryptor:
    return unwrap_data_key(cipher, row["data_key"], get_template_context(row))


def replace_data_key(transaction: Transaction, table: Table, wrapped_key: bytes, row: Row) -> None:
    """Store `wrapped_key` under the primary key values in `row`, in place of any earlier key."""
    primary_key = {column.name: row[column.name] for column in table.primary_key}
    transaction.execute(delete(table).filter_by(**primary_key))
    transaction.execute(insert(table), {**primary_key, "data_key": wrapped_key})

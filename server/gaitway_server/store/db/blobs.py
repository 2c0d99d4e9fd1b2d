"""Reading and writing a template's two large values: its sample and its embedding."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, insert, select

from gaitway_models.embedding.template import Template
from gaitway_server.store.db.cipher import Context
from gaitway_server.store.db.data_keys import TEMPLATE_ROWS, Row, unwrap_template_key
from gaitway_server.store.db.schema import embeddings, samples, templates
from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import StoreCorruptError

_KEYS_PER_QUERY = 500
_SELECT_EMBEDDINGS = (
    TEMPLATE_ROWS.add_columns(embeddings.c.content)
    .outerjoin_from(
        templates,
        embeddings,
        (embeddings.c.template_key == templates.c.key)
        & (embeddings.c.bundle_id == bindparam("bundle_id")),
    )
    .where(templates.c.key.in_(bindparam("keys", expanding=True)))
)
_SELECT_SAMPLE = select(samples.c.content).where(samples.c.template_key == bindparam("key"))
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredTemplate:
    """A decrypted embedding. `subject_key` is the subject that it was authenticated for."""

    template_id: str
    subject_key: int
    template: Template


def save_sample(transaction: Transaction, row: Row, sample: bytes) -> None:
    """Store the sample of a row of `TEMPLATE_ROWS`."""
    encryptor = unwrap_template_key(transaction.cipher, row)
    content = encryptor.encrypt(sample, ("sample of template", row["id"]))
    transaction.execute(insert(samples), {"template_key": row["key"], "content": content})


def load_sample(transaction: Transaction, row: Row) -> bytes:
    """Return the sample of a row of `TEMPLATE_ROWS`. Raises StoreCorruptError if it is corrupt."""
    content = transaction.connection.scalar(_SELECT_SAMPLE, {"key": row["key"]})
    encryptor = unwrap_template_key(transaction.cipher, row)
    return encryptor.decrypt(content or b"", ("sample of template", row["id"]))


def save_embedding(transaction: Transaction, row: Row, template: Template) -> None:
    """Store `template` for a row of `TEMPLATE_ROWS`, under the bundle that computed it."""
    encryptor = unwrap_template_key(transaction.cipher, row)
    content = encryptor.encrypt(
        template.to_bytes(), _get_embedding_context(row, template.bundle_id)
    )
    values = {"template_key": row["key"], "bundle_id": template.bundle_id, "content": content}
    transaction.execute(insert(embeddings), values)


def load_embedding(transaction: Transaction, key: int) -> Template:
    """Return a template under the active bundle. Raises StoreCorruptError if it is corrupt."""
    values = {"keys": [key], "bundle_id": transaction.bundle_id}
    return _decrypt_embedding(transaction, transaction.fetch_one(_SELECT_EMBEDDINGS, values))


def load_embeddings(transaction: Transaction, keys: Sequence[int]) -> dict[int, StoredTemplate]:
    """Return the active bundle's templates by key. Corrupt ones are logged and omitted."""
    templates_by_key = {}
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        values = {"keys": keys[start : start + _KEYS_PER_QUERY], "bundle_id": transaction.bundle_id}
        for row in transaction.fetch_all(_SELECT_EMBEDDINGS, values):
            try:
                template = _decrypt_embedding(transaction, row)
            except StoreCorruptError as error:
                _log.error("Skipping a template: %s", error)
            else:
                templates_by_key[row["key"]] = StoredTemplate(
                    row["id"], row["subject_key"], template
                )
    return templates_by_key


def _decrypt_embedding(transaction: Transaction, row: Row) -> Template:
    encryptor = unwrap_template_key(transaction.cipher, row)
    context = _get_embedding_context(row, transaction.bundle_id)
    return Template.from_bytes(encryptor.decrypt(row["content"], context))


def _get_embedding_context(row: Row, bundle_id: str) -> Context:
    return "embedding of template", row["id"], bundle_id

"""Inserting a template's rows, with its gallery and subject if they are new.

Nothing is validated here: a restore inserts whatever an earlier enrollment accepted. A corrupt
gallery name or subject id is also repaired, since the caller supplies it.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import RowMapping, bindparam, insert, update

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.template import Template
from gaitway_server.store.db import blobs, data_keys, queries
from gaitway_server.store.db.data_keys import SUBJECT_ROWS, Row
from gaitway_server.store.db.schema import (
    galleries,
    subject_data_keys,
    subjects,
    template_data_keys,
    templates,
)
from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import StoreCorruptError
from gaitway_server.store.index.base import CandidateIndex

_SELECT_SUBJECT = SUBJECT_ROWS.where(subjects.c.digest == bindparam("digest"))
_INSERT_SUBJECT = insert(subjects).returning(subjects.c.key)
_INSERT_TEMPLATE = insert(templates).returning(templates.c.key)
_INCREMENT_COUNTS = (
    update(galleries)
    .where(galleries.c.key == bindparam("gallery_key"))
    .values(
        subject_count=galleries.c.subject_count + bindparam("new_subjects"),
        template_count=galleries.c.template_count + 1,
        next_position=galleries.c.next_position + 1,
        changed_revision=bindparam("revision"),
    )
)


@dataclass(frozen=True)
class NewSubject:
    subject_id: str
    digest: str
    created_at: int


@dataclass(frozen=True)
class NewTemplate:
    """The plaintext of a template's rows. A restored template keeps its id, revision and times."""

    template_id: str
    subject: NewSubject
    revision: int
    created_at: int
    expires_at: int | None
    details: dict[str, Any]
    sample: bytes
    template: Template
    is_restored: bool = False


def ensure_gallery(
    transaction: Transaction, digest: str, name: str | None, revision: int, created_at: int
) -> RowMapping:
    """Return the gallery's row, after inserting or repairing it if necessary.

    Args:
        name: None if it is corrupt in a backup. The gallery is still found by its digest.
    """
    cipher = transaction.cipher
    row = queries.find_gallery_by_digest(transaction, digest)
    if row is not None:
        with suppress(StoreCorruptError):
            queries.read_gallery_record(cipher, row)
            return row
        if name is None:
            return row
    context = queries.get_gallery_context({"digest": digest})
    details = b"" if name is None else cipher.encrypt_fields({"name": name}, context)
    values = {"details": details, "created_at": created_at}
    if row is not None:
        statement = update(galleries).where(galleries.c.key == row["key"])
        return transaction.fetch_one(statement.returning(galleries), values)
    values |= {
        "digest": digest,
        "subject_count": 0,
        "template_count": 0,
        "next_position": 0,
        "changed_revision": transaction.revision,
        "created_revision": revision,
    }
    return transaction.fetch_one(insert(galleries).returning(galleries), values)


def ensure_subject(transaction: Transaction, gallery: Row, subject: NewSubject) -> tuple[int, bool]:
    """Insert or repair the subject's row if necessary. Return its key, and whether it is new."""
    row = transaction.fetch_first(_SELECT_SUBJECT, {"digest": subject.digest})
    if row is not None:
        with suppress(StoreCorruptError):
            queries.read_subject_id(transaction.cipher, row)
            return row["key"], False
    values = {
        "gallery_key": gallery["key"],
        "digest": subject.digest,
        "created_at": subject.created_at,
    }
    context = data_keys.get_subject_context({**values, "gallery_digest": gallery["digest"]})
    wrapped_key = data_keys.generate_data_key(transaction.cipher, context)
    encryptor = data_keys.unwrap_data_key(transaction.cipher, wrapped_key, context)
    fields = {"id": subject.subject_id}
    values["details"] = encryptor.encrypt_fields(fields, ("subject", subject.digest))
    if row is None:
        key = transaction.fetch_one(_INSERT_SUBJECT, values)["key"]
        transaction.execute(
            insert(subject_data_keys), {"subject_key": key, "data_key": wrapped_key}
        )
        return key, True
    transaction.execute(update(subjects).where(subjects.c.key == row["key"]), values)
    primary_key = {"subject_key": row["key"]}
    data_keys.replace_data_key(transaction, subject_data_keys, wrapped_key, primary_key)
    return row["key"], False


def insert_template(
    transaction: Transaction,
    index: CandidateIndex,
    bundle: Bundle,
    gallery: Row,
    new_template: NewTemplate,
) -> None:
    """Append a template to `gallery`, a row that was read after the gallery's last change."""
    subject_key, is_new_subject = ensure_subject(transaction, gallery, new_template.subject)
    values = {
        "id": new_template.template_id,
        "gallery_key": gallery["key"],
        "subject_key": subject_key,
        "position": gallery["next_position"],
        "expires_at": new_template.expires_at,
        "created_revision": new_template.revision,
        "created_at": new_template.created_at,
        "is_restored": int(new_template.is_restored),
    }
    row = {
        **values,
        "gallery_digest": gallery["digest"],
        "subject_digest": new_template.subject.digest,
    }
    context = data_keys.get_template_context(row)
    row["data_key"] = data_keys.generate_data_key(transaction.cipher, context)
    encryptor = data_keys.unwrap_template_key(transaction.cipher, row)
    details = encryptor.encrypt_fields(
        new_template.details, ("details of template", new_template.template_id)
    )
    row["key"] = transaction.fetch_one(_INSERT_TEMPLATE, {**values, "details": details})["key"]
    key_row = {"template_key": row["key"], "data_key": row["data_key"]}
    transaction.execute(insert(template_data_keys), key_row)
    blobs.save_sample(transaction, row, new_template.sample)
    blobs.save_embedding(transaction, row, new_template.template)
    index.add_template(transaction, bundle, row, new_template.template)
    increments = {"gallery_key": gallery["key"], "new_subjects": int(is_new_subject)}
    transaction.execute(_INCREMENT_COUNTS, {**increments, "revision": transaction.revision})

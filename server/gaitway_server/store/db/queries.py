"""Queries for galleries, subjects and templates, and decryption of their rows."""

import re
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    RowMapping,
    Select,
    bindparam,
    func,
    or_,
    select,
    update,
)

from gaitway_models.occlusion.kinds import Occlusion, OcclusionKind
from gaitway_server.store.db import data_keys
from gaitway_server.store.db.cipher import Cipher, Context
from gaitway_server.store.db.data_keys import SUBJECT_ROWS, TEMPLATE_ROWS, Row
from gaitway_server.store.db.schema import (
    from_micros,
    galleries,
    subject_data_keys,
    subjects,
    templates,
)
from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import (
    GalleryNotFoundError,
    StoreCorruptError,
    SubjectNotFoundError,
    TemplateNotFoundError,
)
from gaitway_server.store.names import normalize_gallery_name, normalize_name
from gaitway_server.store.records import GalleryRecord, SubjectRecord, TemplateRecord


@dataclass(frozen=True)
class SubjectName:
    """A gallery name and a subject id, both normalized."""

    gallery: str
    subject_id: str

    @classmethod
    def parse(cls, gallery: str, subject_id: str) -> SubjectName:
        return cls(normalize_gallery_name(gallery), normalize_name(subject_id, "subject id"))

    def compute_digest(self, cipher: Cipher) -> str:
        return cipher.compute_digest("subject", self.gallery, self.subject_id)


def is_unexpired(now: int | BindParameter[int]) -> ColumnElement[bool]:
    return or_(templates.c.expires_at.is_(None), templates.c.expires_at > now)


def select_unexpired_subjects(transaction: Transaction) -> Select[Any]:
    """Select the subjects that have an unexpired template, with the count of those."""
    count = (
        select(func.count())
        .where(templates.c.subject_key == subjects.c.key, is_unexpired(transaction.now))
        .scalar_subquery()
    )
    return SUBJECT_ROWS.add_columns(count.label("template_count")).where(count > 0)


def select_templates() -> Select[Any]:
    """Select `TEMPLATE_ROWS` with the details of each template and of its subject."""
    return TEMPLATE_ROWS.add_columns(
        templates.c.details,
        subjects.c.created_at.label("subject_created_at"),
        subjects.c.details.label("subject_details"),
        subject_data_keys.c.data_key.label("subject_data_key"),
    ).outerjoin_from(subjects, subject_data_keys)


def select_unexpired_templates(transaction: Transaction) -> Select[Any]:
    return select_templates().where(is_unexpired(transaction.now))


_SELECT_TEMPLATE = select_templates().where(templates.c.key == bindparam("key"))
_SELECT_GALLERY = select(galleries).where(galleries.c.digest == bindparam("digest"))


def get_stored_template(transaction: Transaction, key: int) -> RowMapping:
    """Return the row of `select_templates` for a key that this transaction has read."""
    row = transaction.fetch_first(_SELECT_TEMPLATE, {"key": key})
    if row is None:
        raise StoreCorruptError(f"The key {key} of a stored template is corrupt.")
    return row


def find_gallery_by_digest(transaction: Transaction, digest: str) -> RowMapping | None:
    return transaction.fetch_first(_SELECT_GALLERY, {"digest": digest})


def find_gallery(transaction: Transaction, gallery: str) -> RowMapping:
    """Return the row of the gallery with this name. Raises GalleryNotFoundError."""
    digest = transaction.cipher.compute_digest("gallery", normalize_gallery_name(gallery))
    row = find_gallery_by_digest(transaction, digest)
    if row is None:
        raise GalleryNotFoundError(gallery)
    return row


def find_subject(
    transaction: Transaction, name: SubjectName, include_expired: bool = False
) -> RowMapping:
    """Return a row of `SUBJECT_ROWS`. Raises GalleryNotFoundError or SubjectNotFoundError."""
    query = SUBJECT_ROWS if include_expired else select_unexpired_subjects(transaction)
    row = transaction.fetch_first(
        query.where(subjects.c.digest == name.compute_digest(transaction.cipher))
    )
    if row is None:
        find_gallery(transaction, name.gallery)
        raise SubjectNotFoundError(name.gallery, name.subject_id)
    return row


def find_template(
    transaction: Transaction, gallery: str, template_id: str, include_expired: bool = False
) -> RowMapping:
    """Return a row of `select_templates`. Raises GalleryNotFoundError or TemplateNotFoundError."""
    gallery_key = find_gallery(transaction, gallery)["key"]
    if re.fullmatch("[0-9a-f]{32}", template_id):
        query = select_templates() if include_expired else select_unexpired_templates(transaction)
        row = transaction.fetch_first(query.where(templates.c.id == template_id))
        if row is not None and row["gallery_key"] == gallery_key:
            return row
    raise TemplateNotFoundError(gallery, template_id[:64])


def count_gallery_rows(transaction: Transaction, gallery_key: int) -> dict[str, int]:
    """Return the correct values of a gallery's `subject_count` and `template_count`."""
    return {
        column: transaction.connection.execute(
            select(func.count()).where(table.c.gallery_key == gallery_key)
        ).scalar_one()
        for column, table in (("subject_count", subjects), ("template_count", templates))
    }


def recount_gallery(transaction: Transaction, gallery_key: int) -> dict[str, int]:
    """Store and return the correct values of a gallery's counts."""
    counts = count_gallery_rows(transaction, gallery_key)
    transaction.execute(update(galleries).where(galleries.c.key == gallery_key), counts)
    return counts


def get_gallery_context(row: Row) -> Context:
    return "gallery", row["digest"]


def read_gallery_name(cipher: Cipher, row: Row) -> str:
    return str(cipher.decrypt_fields(row["details"], get_gallery_context(row))["name"])


def read_gallery_record(cipher: Cipher, row: Row) -> GalleryRecord:
    name, created_at = read_gallery_name(cipher, row), from_micros(row["created_at"])
    return GalleryRecord(name, row["subject_count"], row["template_count"], created_at)


def read_subject_id(cipher: Cipher, row: Row) -> str:
    """Decrypt the subject id in a row of `SUBJECT_ROWS`."""
    context = data_keys.get_subject_context(row)
    encryptor = data_keys.unwrap_data_key(cipher, row["data_key"], context)
    return str(encryptor.decrypt_fields(row["details"], ("subject", row["digest"]))["id"])


def read_template_subject_id(cipher: Cipher, row: Row) -> str:
    """Decrypt the subject id in a row of `select_templates`."""
    columns = "digest", "created_at", "details", "data_key"
    subject = {column: row[f"subject_{column}"] for column in columns}
    return read_subject_id(cipher, {**subject, "gallery_digest": row["gallery_digest"]})


def read_template_details(cipher: Cipher, row: Row) -> dict[str, Any]:
    """Decrypt the details in a row of `select_templates`."""
    encryptor = data_keys.unwrap_template_key(cipher, row)
    return encryptor.decrypt_fields(row["details"], ("details of template", row["id"]))


def read_subject_record(cipher: Cipher, gallery: str, row: RowMapping) -> SubjectRecord:
    return SubjectRecord(
        gallery=normalize_gallery_name(gallery),
        subject_id=read_subject_id(cipher, row),
        pseudonym=row["digest"],
        template_count=row["template_count"],
        created_at=from_micros(row["created_at"]),
    )


def read_template_record(transaction: Transaction, gallery: str, row: RowMapping) -> TemplateRecord:
    fields = read_template_details(transaction.cipher, row)
    return TemplateRecord(
        gallery=normalize_gallery_name(gallery),
        subject_id=read_template_subject_id(transaction.cipher, row),
        template_id=row["id"],
        bundle_id=transaction.bundle_id,
        frames=fields["frames"],
        has_color=fields["has_colour"],
        occlusion=Occlusion(OcclusionKind(fields["occlusion"]), fields["hidden"]),
        metadata=fields["metadata"],
        consent_reference=fields["consent_reference"],
        expires_at=None if row["expires_at"] is None else from_micros(row["expires_at"]),
        created_at=from_micros(row["created_at"]),
    )

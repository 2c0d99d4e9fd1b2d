"""Permanent deletion: removes rows and index entries, and writes tombstones for later restores."""

import logging
from collections import Counter, defaultdict
from typing import NamedTuple

from sqlalchemy import ColumnElement, RowMapping, delete, exists, select, update

from gaitway_server.store.db.data_keys import TEMPLATE_ROWS, unwrap_template_key
from gaitway_server.store.db.queries import read_gallery_name
from gaitway_server.store.db.schema import TombstoneKind, galleries, subjects, templates
from gaitway_server.store.db.tombstones import Tombstone, has_tombstone, save_tombstone
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.errors import StoreCorruptError
from gaitway_server.store.index.base import CandidateIndex

_BATCH_SIZE = 256
_log = logging.getLogger(__name__)


class AuditSubject(NamedTuple):
    """A subject as the audit log identifies it."""

    gallery: str
    pseudonym: str


def erase_item(
    transaction: Transaction, index: CandidateIndex, kind: TombstoneKind, name: str
) -> None:
    """Delete a gallery, subject or template without decrypting it, and write its tombstone.

    Args:
        name: The digest of the gallery or subject, or the template id.
    """
    save_tombstone(transaction, Tombstone(kind.value, name, transaction.revision))
    if kind is TombstoneKind.GALLERY:
        transaction.execute(delete(galleries).where(galleries.c.digest == name))
    elif kind is TombstoneKind.TEMPLATE:
        erase_templates(transaction, index, templates.c.id == name)
    elif subject := transaction.fetch_first(select(subjects).where(subjects.c.digest == name)):
        erase_templates(transaction, index, templates.c.subject_key == subject["key"])
        # The row remains if corruption had detached all its templates.
        _erase_empty_subjects(transaction, subject["gallery_key"], {subject["key"]})


def apply_tombstone(transaction: Transaction, index: CandidateIndex, tombstone: Tombstone) -> int:
    """Apply a deletion that a backup records. Return the number of erased templates.

    Templates enrolled in this store are ordered against it by revision. A template restored from
    another backup is concurrent with the deletion, so it is erased regardless of its revision,
    unless its gallery or subject was itself created after the deletion.
    """
    is_known = has_tombstone(transaction, tombstone)
    save_tombstone(transaction, tombstone)
    if is_known:
        return 0
    if tombstone.kind == TombstoneKind.TEMPLATE:
        return erase_templates(transaction, index, templates.c.id == tombstone.name)
    is_gallery = tombstone.kind == TombstoneKind.GALLERY
    table = galleries if is_gallery else subjects
    parent = transaction.fetch_first(select(table).where(table.c.digest == tombstone.name))
    if parent is None:
        return 0
    is_child = templates.c["gallery_key" if is_gallery else "subject_key"] == parent["key"]
    is_deleted = templates.c.created_revision <= tombstone.revision
    is_older = parent["created_revision" if is_gallery else "created_at"] <= tombstone.revision
    if is_older:
        is_deleted |= templates.c.is_restored == 1
    erased_count = erase_templates(transaction, index, is_child & is_deleted)
    if is_gallery and is_older:
        is_empty = ~exists().where(is_child)
        transaction.execute(delete(galleries).where(galleries.c.key == parent["key"], is_empty))
    return erased_count


def erase_expired(database: EncryptedDatabase, index: CandidateIndex) -> Counter[AuditSubject]:
    """Erase expired templates, in batches to limit lock time. Return the counts by subject."""
    erased_counts: Counter[AuditSubject] = Counter()
    query = TEMPLATE_ROWS.order_by(templates.c.expires_at, templates.c.key).limit(_BATCH_SIZE)
    corrupt_count = 0
    while True:
        with database.begin_read() as transaction:
            expired = query.where(templates.c.expires_at <= transaction.now)
            rows = transaction.fetch_all(expired.offset(corrupt_count))
            keys = [row["key"] for row in rows if _verify_expiry(transaction, row)]
        if not rows:
            return erased_counts
        corrupt_count += len(rows) - len(keys)
        if keys:
            with database.begin_erase() as transaction:
                erased_counts.update(_list_audit_subjects(transaction, templates.c.key.in_(keys)))
                erase_templates(transaction, index, templates.c.key.in_(keys))


def _verify_expiry(transaction: Transaction, row: RowMapping) -> bool:
    """Return whether `expires_at` in a row of `TEMPLATE_ROWS` authenticates and has passed."""
    try:
        unwrap_template_key(transaction.cipher, row)
    except StoreCorruptError as error:
        _log.error("Skipping template %s in the expiry sweep: %s", row["id"], error)
        return False
    # Compared again, because a corrupt entry in the SQL index can select an unexpired row.
    return row["expires_at"] is not None and row["expires_at"] <= transaction.now


def _list_audit_subjects(
    transaction: Transaction, condition: ColumnElement[bool]
) -> list[AuditSubject]:
    query = (
        select(galleries, subjects.c.digest.label("pseudonym"))
        .join_from(templates, galleries, templates.c.gallery_key == galleries.c.key)
        .join(subjects, templates.c.subject_key == subjects.c.key)
    )
    audit_subjects = []
    for row in transaction.fetch_all(query.where(condition)):
        try:
            gallery = read_gallery_name(transaction.cipher, row)
        except StoreCorruptError:  # An unreadable name must not block the erasure.
            gallery = ""
        audit_subjects.append(AuditSubject(gallery, row["pseudonym"]))
    return audit_subjects


def erase_templates(
    transaction: Transaction, index: CandidateIndex, condition: ColumnElement[bool]
) -> int:
    """Delete the templates that match `condition`, and subjects left empty. Return the count."""
    columns = templates.c.key, templates.c.gallery_key, templates.c.subject_key
    query = select(*columns, templates.c.position).where(condition).limit(_BATCH_SIZE)
    erased_count = 0
    while batch := transaction.fetch_all(query):
        rows_by_gallery = defaultdict(list)
        for row in batch:
            rows_by_gallery[row["gallery_key"]].append(row)
        for gallery_key, rows in rows_by_gallery.items():
            _erase_rows(transaction, index, gallery_key, rows)
        erased_count += len(batch)
    return erased_count


def _erase_rows(
    transaction: Transaction, index: CandidateIndex, gallery_key: int, rows: list[RowMapping]
) -> None:
    transaction.execute(delete(templates).where(templates.c.key.in_([row["key"] for row in rows])))
    statement = (
        update(galleries)
        .where(galleries.c.key == gallery_key)
        .values(
            template_count=galleries.c.template_count - len(rows),
            changed_revision=transaction.revision,
        )
    )
    # No gallery is found if `gallery_key` is corrupt.
    if transaction.connection.execute(statement).rowcount:
        index.remove_templates(transaction, gallery_key, rows)
    _erase_empty_subjects(transaction, gallery_key, {row["subject_key"] for row in rows})


def _erase_empty_subjects(transaction: Transaction, gallery_key: int, keys: set[int]) -> None:
    is_empty = ~exists().where(templates.c.subject_key == subjects.c.key)
    statement = delete(subjects).where(subjects.c.key.in_(keys), is_empty)
    if deleted_count := transaction.connection.execute(statement).rowcount:
        gallery = update(galleries).where(galleries.c.key == gallery_key)
        transaction.execute(gallery.values(subject_count=galleries.c.subject_count - deleted_count))

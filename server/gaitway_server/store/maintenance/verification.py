"""Verifying a store or a backup, by decrypting and authenticating every row.

The index is not verified: a search rebuilds it from the templates when it is corrupt.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from sqlalchemy import bindparam, func, select

from gaitway_server.store.bundles import load_bundle_files
from gaitway_server.store.db import blobs, queries
from gaitway_server.store.db.data_keys import SUBJECT_ROWS, TEMPLATE_ROWS, Row
from gaitway_server.store.db.schema import galleries, subjects, templates, tombstones
from gaitway_server.store.db.sqlite_database import find_structure_errors, translate_corruption
from gaitway_server.store.db.tombstones import verify_tombstone
from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import StoreCorruptError
from gaitway_server.store.maintenance.encrypted_columns import list_detail_columns
from gaitway_server.store.records import ProgressCallback, ignore_progress

_BATCH_SIZE = 256
_UNREADABLE_TABLE = "file: a table cannot be read to its end"
_SELECT_SUBJECT = SUBJECT_ROWS.where(subjects.c.key == bindparam("key"))


@dataclass
class VerificationReport:
    """`errors` has one message for each corrupt item."""

    template_count: int
    errors: list[str] = field(default_factory=list)

    @contextmanager
    def record_corruption(self, item: str) -> Iterator[None]:
        try:
            with translate_corruption():
                yield
        except StoreCorruptError:
            self.errors.append(item)


def count_templates(transaction: Transaction) -> int:
    return transaction.connection.execute(select(func.count()).select_from(templates)).scalar_one()


def verify_template(transaction: Transaction, key: int) -> None:
    """Raise StoreCorruptError if a template's subject, details, sample or embedding is corrupt."""
    row = queries.get_stored_template(transaction, key)
    queries.read_template_details(transaction.cipher, row)
    subject = transaction.fetch_one(_SELECT_SUBJECT, {"key": row["subject_key"]})
    queries.read_subject_id(transaction.cipher, subject)
    blobs.load_sample(transaction, row)
    blobs.load_embedding(transaction, key)


def verify_database(
    transaction: Transaction, progress: ProgressCallback = ignore_progress
) -> VerificationReport:
    """Authenticate every row, and report the corrupt items."""
    report = VerificationReport(count_templates(transaction))
    report.errors += [f"file: {error}" for error in find_structure_errors(transaction.connection)]
    with report.record_corruption(f"bundle {transaction.bundle_id}"):
        load_bundle_files(transaction)
    for verify_table in (_verify_details, _verify_counts, _verify_subjects, _verify_tombstones):
        with report.record_corruption(_UNREADABLE_TABLE):
            verify_table(transaction, report)
    with report.record_corruption(_UNREADABLE_TABLE):
        _verify_templates(transaction, report, progress)
    return report


def _verify_templates(
    transaction: Transaction, report: VerificationReport, progress: ProgressCallback
) -> None:
    completed = 0
    for batch in transaction.iterate_batches(TEMPLATE_ROWS, _BATCH_SIZE):
        for row in batch:
            try:
                with translate_corruption():
                    verify_template(transaction, row["key"])
            except StoreCorruptError:
                report.errors.append(_describe_template(transaction, row))
        completed += len(batch)
        progress(completed, report.template_count)


def _verify_details(transaction: Transaction, report: VerificationReport) -> None:
    for encrypted_column in list_detail_columns(transaction.bundle_id):
        for batch in transaction.iterate_batches(
            select(encrypted_column.column.table), _BATCH_SIZE
        ):
            for row in batch:
                if (ciphertext := row[encrypted_column.column.name]) is not None:
                    context = encrypted_column.get_context(row)
                    with report.record_corruption(f"{context[0]} {row.get('id', context[1])}"):
                        transaction.cipher.decrypt(ciphertext, context)


def _verify_counts(transaction: Transaction, report: VerificationReport) -> None:
    for gallery in transaction.fetch_all(select(galleries)):
        expected = queries.count_gallery_rows(transaction, gallery["key"])
        if any(gallery[column] != count for column, count in expected.items()):
            report.errors.append(f"counts of {_describe_gallery(transaction, gallery['digest'])}")


def _verify_subjects(transaction: Transaction, report: VerificationReport) -> None:
    for batch in transaction.iterate_batches(SUBJECT_ROWS, _BATCH_SIZE):
        for row in batch:
            with report.record_corruption(f"subject with pseudonym {row['digest']}"):
                queries.read_subject_id(transaction.cipher, row)


def _verify_tombstones(transaction: Transaction, report: VerificationReport) -> None:
    for batch in transaction.iterate_batches(select(tombstones), _BATCH_SIZE):
        for row in batch:
            with report.record_corruption(f"tombstone of {row['kind']} {row['name']}"):
                verify_tombstone(transaction.cipher, row)


def _describe_gallery(transaction: Transaction, digest: str) -> str:
    with suppress(StoreCorruptError), translate_corruption():
        if gallery := queries.find_gallery_by_digest(transaction, digest):
            return f"gallery {queries.read_gallery_name(transaction.cipher, gallery)!r}"
    return f"gallery {digest}"


def _describe_template(transaction: Transaction, row: Row) -> str:
    description = f"template {row['id']} in {_describe_gallery(transaction, row['gallery_digest'])}"
    with suppress(StoreCorruptError), translate_corruption():
        stored = queries.get_stored_template(transaction, row["key"])
        subject_id = queries.read_template_subject_id(transaction.cipher, stored)
        description += f", stored under subject {subject_id!r}"
    return description

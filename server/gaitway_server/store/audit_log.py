"""The audit log. Entries are encrypted, and indexed by key id, gallery digest and pseudonym."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, RowMapping, Table, delete, insert, select, tuple_

from gaitway_server.store.db.cipher import Context
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.pagination import DEFAULT_PAGE_SIZE, fetch_page
from gaitway_server.store.db.schema import audit, audit_subjects, from_micros, to_micros
from gaitway_server.store.db.transaction import EncryptedDatabase
from gaitway_server.store.errors import InvalidValueError
from gaitway_server.store.names import normalize_gallery_name, normalize_name
from gaitway_server.store.records import AuditEntry, Page

_TIMESTAMP_HEX_DIGITS = 16


def get_audit_context(row: Row) -> Context:
    return "audit entry", row["id"], row["key_id"]


class AuditLog:
    def __init__(self, database: EncryptedDatabase) -> None:
        self._database = database
        self._cipher = database.cipher

    def append(self, entries: Sequence[AuditEntry]) -> None:
        """Insert `entries` in one transaction."""
        entries_by_id = {
            _format_id_prefix(entry.time) + secrets.token_hex(8): entry for entry in entries
        }
        rows = [self._encrypt_entry(row_id, entry) for row_id, entry in entries_by_id.items()]
        subject_rows = [
            {"pseudonym": pseudonym, "audit_id": row_id}
            for row_id, entry in entries_by_id.items()
            for pseudonym in set(entry.pseudonyms)
        ]
        with self._database.begin_append() as connection:
            for table, values in ((audit, rows), (audit_subjects, subject_rows)):
                if values:
                    connection.execute(insert(table), values)

    def append_command(self, operation: str, outcome: str, gallery: str = "") -> None:
        """Log a command that accesses the database directly, and so has no API key."""
        self.append([AuditEntry(datetime.now(UTC), "", operation, outcome, gallery)])

    def list(
        self,
        page_size: int = DEFAULT_PAGE_SIZE,
        page_token: str = "",
        galleries: Sequence[str] = (),
        key_id: str = "",
        pseudonym: str = "",
        since: datetime | None = None,
    ) -> Page[AuditEntry]:
        """List the entries that match every given filter, newest first."""
        query = select(audit)
        if digests := [self._compute_gallery_digest(gallery) for gallery in galleries]:
            query = query.where(audit.c.gallery_digest.in_(digests))
        if key_id:
            query = query.where(audit.c.key_id == normalize_name(key_id, "key id"))
        if pseudonym:
            has_pseudonym = audit_subjects.c.pseudonym == normalize_name(pseudonym, "pseudonym")
            query = query.where(
                audit.c.id.in_(select(audit_subjects.c.audit_id).where(has_pseudonym))
            )
        if since:
            query = query.where(audit.c.id >= _format_id_prefix(since))
        with self._database.begin_read() as transaction:
            order_column = audit.c.id
            return fetch_page(
                transaction,
                query,
                order_column,
                self._decrypt_entry,
                page_size,
                page_token,
                descending=True,
            )

    def prune(self, before: datetime, batch_size: int = 2000) -> int:
        """Delete the entries older than `before`, and return their count.

        Each batch of `batch_size` rows is one transaction, so enrollments are not blocked for long.
        """
        cutoff_id = _format_id_prefix(before)
        with self._database.begin_read() as transaction:
            if not transaction.fetch_first(
                select(audit.c.id).where(audit.c.id < cutoff_id).limit(1)
            ):
                return 0
        # Entries are deleted last, so that the check above resumes an interrupted run.
        self._delete_rows(audit_subjects, audit_subjects.c.audit_id < cutoff_id, batch_size)
        return self._delete_rows(audit, audit.c.id < cutoff_id, batch_size)

    def _delete_rows(self, table: Table, condition: ColumnElement[bool], batch_size: int) -> int:
        primary_key = table.primary_key.columns
        statement = delete(table).where(
            tuple_(*primary_key).in_(select(*primary_key).where(condition).limit(batch_size))
        )
        deleted_count = 0
        while True:
            with self._database.begin_erase() as transaction:
                row_count = transaction.connection.execute(statement).rowcount
            deleted_count += row_count
            if row_count < batch_size:
                return deleted_count

    def _compute_gallery_digest(self, gallery: str) -> str:
        # A call that was rejected for an invalid gallery name is also logged.
        with suppress(InvalidValueError):
            gallery = normalize_gallery_name(gallery)
        return self._cipher.compute_digest("gallery", gallery)

    def _encrypt_entry(self, row_id: str, entry: AuditEntry) -> dict[str, str | bytes]:
        fields = {
            "operation": entry.operation,
            "outcome": entry.outcome,
            "gallery": entry.gallery,
            "pseudonyms": entry.pseudonyms,
            "request_id": entry.request_id,
        }
        context = get_audit_context({"id": row_id, "key_id": entry.key_id})
        return {
            "id": row_id,
            "key_id": entry.key_id,
            "gallery_digest": self._compute_gallery_digest(entry.gallery),
            "details": self._cipher.encrypt_fields(fields, context, pad_to=0),
        }

    def _decrypt_entry(self, row: RowMapping) -> AuditEntry:
        fields = self._cipher.decrypt_fields(row["details"], get_audit_context(row))
        return AuditEntry(
            time=from_micros(int(row["id"][:_TIMESTAMP_HEX_DIGITS], 16)),
            key_id=row["key_id"],
            operation=fields["operation"],
            outcome=fields["outcome"],
            gallery=fields["gallery"],
            pseudonyms=tuple(fields["pseudonyms"]),
            request_id=fields["request_id"],
        )


def _format_id_prefix(time: datetime) -> str:
    return f"{max(to_micros(time), 0):0{_TIMESTAMP_HEX_DIGITS}x}"

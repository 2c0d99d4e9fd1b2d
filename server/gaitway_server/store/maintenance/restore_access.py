"""Merging a backup's API keys, request ids and audit log. Each function counts the corrupt rows."""

from sqlalchemy import Table, delete, insert, select, update

from gaitway_server.store.api_keys import get_api_key_context, read_api_key_fields
from gaitway_server.store.audit_log import get_audit_context
from gaitway_server.store.db.cipher import Cipher
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.schema import api_keys, audit, audit_subjects, requests
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.errors import StoreCorruptError

_BATCH_SIZE = 256


def merge_api_keys(backup: Transaction, database: EncryptedDatabase) -> int:
    """Merge API keys. A key that is revoked on either side is revoked, even if it is corrupt."""
    corrupt_count = 0
    backup_rows = backup.fetch_all(select(api_keys).order_by(api_keys.c.key))
    with database.begin_write() as target:
        for row in backup_rows:
            fields = read_api_key_fields(backup.cipher, row)
            corrupt_count += fields is None
            if not _is_storable(api_keys, row) or (fields is None and row["revoked_at"] is None):
                corrupt_count += fields is not None
                continue
            values = {name: row[name] for name in ("id", "digest", "created_at", "revoked_at")}
            values["details"] = b""
            if fields:
                values["details"] = target.cipher.encrypt_fields(
                    fields, get_api_key_context(row), 0
                )
            is_same = (api_keys.c.digest == row["digest"]) | (api_keys.c.id == row["id"])
            stored = target.fetch_first(select(api_keys).where(is_same))
            if stored is None:
                target.execute(insert(api_keys), values)
                continue
            if fields is None or read_api_key_fields(target.cipher, stored):
                values = {}
            values["revoked_at"] = stored["revoked_at"] or row["revoked_at"]
            target.execute(update(api_keys).filter_by(key=stored["key"]), values)
    return corrupt_count


def merge_requests(backup: Transaction, database: EncryptedDatabase) -> int:
    return _insert_missing_rows(backup, database, requests)


def merge_audit_log(backup: Transaction, database: EncryptedDatabase) -> int:
    corrupt_count = 0
    for batch in backup.iterate_batches(select(audit), _BATCH_SIZE):
        entries = {
            row["id"]: {**row, "details": database.cipher.encrypt(data, get_audit_context(row), 0)}
            for row in batch
            if (data := _decrypt_audit_entry(backup.cipher, row)) and _is_storable(audit, row)
        }
        corrupt_count += len(batch) - len(entries)
        with database.begin_write() as target:
            for stored in target.fetch_all(select(audit).where(audit.c.id.in_(entries))):
                if _decrypt_audit_entry(target.cipher, stored):
                    del entries[stored["id"]]
                else:
                    target.execute(delete(audit).filter_by(id=stored["id"]))
            if entries:
                target.connection.execute(insert(audit), list(entries.values()))
    return corrupt_count + _insert_missing_rows(backup, database, audit_subjects)


def _decrypt_audit_entry(cipher: Cipher, row: Row) -> bytes | None:
    try:
        return cipher.decrypt(row["details"], get_audit_context(row))
    except StoreCorruptError:
        return None


def _insert_missing_rows(backup: Transaction, database: EncryptedDatabase, table: Table) -> int:
    corrupt_count = 0
    for batch in backup.iterate_batches(select(table), _BATCH_SIZE):
        values = [dict(row) for row in batch if _is_storable(table, row)]
        corrupt_count += len(batch) - len(values)
        if values:
            with database.begin_write() as target:
                target.connection.execute(database.backend.build_insert_ignore(table), values)
    return corrupt_count


def _is_storable(table: Table, row: Row) -> bool:
    """Return whether each value has its column's type, which SQLite does not guarantee."""
    return all(
        column.nullable
        if (value := row[column.name]) is None
        else isinstance(value, column.type.python_type)
        and not (isinstance(value, str) and "\0" in value)
        for column in table.columns
    )

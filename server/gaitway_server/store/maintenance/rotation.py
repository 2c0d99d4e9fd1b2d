"""Rotating the master key. Samples and embeddings keep their data keys, which are rewrapped."""

from pathlib import Path

from sqlalchemy import bindparam, delete, insert, update

from gaitway_server.store.audit_log import AuditLog
from gaitway_server.store.db import schema
from gaitway_server.store.db.cipher import Cipher, load_or_create_cipher
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.errors import EncryptionKeyError, StoreCorruptError
from gaitway_server.store.maintenance.encrypted_columns import (
    BUNDLE_FILE_COLUMN,
    DATA_KEY_COLUMNS,
    EncryptedColumn,
    list_detail_columns,
)


def rotate_key(database: EncryptedDatabase, new_key_file: Path) -> int:
    """Write a new key to `new_key_file` and re-encrypt the store with it, in one transaction.

    Afterwards `database`, like any other process with the old key, raises StoreUnavailableError.

    Returns:
        The number of corrupt values, which stay corrupt.
    """
    if new_key_file.exists():
        raise EncryptionKeyError(f"{new_key_file} already exists. Give the name of a new file.")
    # The file is durable before the commit, so no crash leaves a store without its key.
    cipher = load_or_create_cipher(new_key_file, database.cipher.digest_key)
    with database.begin_write() as transaction:
        database.backend.block_appends(transaction.connection, schema.audit)
        rotator = _KeyRotator(transaction, cipher)
        for encrypted_column in DATA_KEY_COLUMNS:
            rotator.rewrite_table(encrypted_column)
        for encrypted_column in (BUNDLE_FILE_COLUMN, *list_detail_columns(transaction.bundle_id)):
            rotator.update_column(encrypted_column)
        values = {
            "key_fingerprint": cipher.fingerprint,
            "unscrubbed_revision": transaction.revision,
        }
        transaction.execute(update(schema.store_state), values)
    rotated_database = EncryptedDatabase(database.backend, cipher)
    outcome = f"ROTATED {database.cipher.fingerprint[:8]} TO {cipher.fingerprint[:8]}"
    AuditLog(rotated_database).append_command("RotateKey", outcome)
    rotated_database.scrub_deleted_data()
    return rotator.corrupt_count


class _KeyRotator:
    def __init__(self, transaction: Transaction, new_cipher: Cipher) -> None:
        self._transaction = transaction
        self._new_cipher = new_cipher
        self.corrupt_count = 0

    def rewrite_table(self, encrypted_column: EncryptedColumn) -> None:
        """Empty and refill a table of data keys, so that SQLite zeroes the pages of old keys."""
        table = encrypted_column.column.table
        batches = [
            [
                {column.name: row[column.name] for column in table.primary_key}
                | {encrypted_column.column.name: self._reencrypt_value(encrypted_column, row)}
                for row in rows
            ]
            for rows in encrypted_column.iterate_batches(self._transaction)
        ]
        for statement, values in [
            (delete(table), None),
            *((insert(table), batch) for batch in batches),
        ]:
            self._transaction.connection.execute(statement, values)

    def update_column(self, encrypted_column: EncryptedColumn) -> None:
        table = encrypted_column.column.table
        statement = update(table).where(
            *(column == bindparam(f"old_{column.name}") for column in table.primary_key)
        )
        for rows in encrypted_column.iterate_batches(self._transaction):
            values = [
                {f"old_{column.name}": row[column.name] for column in table.primary_key}
                | {encrypted_column.column.name: self._reencrypt_value(encrypted_column, row)}
                for row in rows
            ]
            self._transaction.connection.execute(statement, values)

    def _reencrypt_value(self, encrypted_column: EncryptedColumn, row: Row) -> bytes:
        context = encrypted_column.get_context(row)
        try:
            data = self._transaction.cipher.decrypt(row[encrypted_column.column.name], context)
        except StoreCorruptError:
            self.corrupt_count += 1
            return b""
        return self._new_cipher.encrypt(data, context, encrypted_column.pad_to)

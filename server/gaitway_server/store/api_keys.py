"""API keys, stored as keyed hashes. The caller enforces their permissions."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sqlalchemy import RowMapping, bindparam, insert, select, update

from gaitway_server.store.db.cipher import Cipher, Context
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.pagination import DEFAULT_PAGE_SIZE, fetch_page
from gaitway_server.store.db.schema import api_keys, from_micros
from gaitway_server.store.db.transaction import EncryptedDatabase
from gaitway_server.store.errors import ApiKeyNotFoundError, LastAdminKeyError, StoreCorruptError
from gaitway_server.store.names import normalize_gallery_name, normalize_name
from gaitway_server.store.records import ApiKeyRecord, Page

_SELECT_BY_DIGEST = select(api_keys).where(api_keys.c.digest == bindparam("digest"))
_CORRUPT_FIELDS: dict[str, Any] = {"name": "(corrupt)", "operations": (), "galleries": ()}
_log = logging.getLogger(__name__)


def get_api_key_context(row: Row) -> Context:
    return "api key", row["digest"]


def read_api_key_fields(cipher: Cipher, row: Row) -> dict[str, Any] | None:
    """Return the key's name, operations and galleries, or None if they are corrupt."""
    with suppress(StoreCorruptError):
        return cipher.decrypt_fields(row["details"], get_api_key_context(row))
    return None


class ApiKeys:
    def __init__(self, database: EncryptedDatabase) -> None:
        self._database = database
        self._cipher = database.cipher

    def create(
        self, secret: str, name: str, operations: Iterable[str], galleries: Iterable[str]
    ) -> ApiKeyRecord:
        """Store a key. If `secret` is already stored, return its row, even if it is revoked.

        The arguments replace the details of a stored key only if those are corrupt.
        """
        digest = self._cipher.compute_digest("api key", secret)
        fields = {
            "name": normalize_name(name, "key name"),
            "operations": list(operations),
            "galleries": [normalize_gallery_name(gallery) for gallery in galleries],
        }
        details = self._cipher.encrypt_fields(fields, get_api_key_context({"digest": digest}), 0)
        with self._database.begin_write() as transaction:
            row = transaction.fetch_first(_SELECT_BY_DIGEST, {"digest": digest})
            if row is None:
                values = {
                    "id": self._cipher.compute_digest("api key id", secret)[:16],
                    "digest": digest,
                    "created_at": transaction.now,
                    "details": details,
                }
                row = transaction.fetch_one(insert(api_keys).returning(api_keys), values)
            elif read_api_key_fields(self._cipher, row) is None:
                statement = update(api_keys).where(api_keys.c.key == row["key"])
                row = transaction.fetch_one(statement.returning(api_keys), {"details": details})
        return self._convert_row(row)

    def find(self, secret: str) -> ApiKeyRecord | None:
        """Return the key with `secret`, or None if it is unknown, revoked or corrupt."""
        with self._database.backend.begin_read() as connection:
            values = {"digest": self._cipher.compute_digest("api key", secret)}
            row = connection.execute(_SELECT_BY_DIGEST, values).mappings().first()
        if row is None or row["revoked_at"] is not None:
            return None
        if fields := read_api_key_fields(self._cipher, row):
            return self._convert_row(row, fields)
        # This raises StoreUnavailableError if the cause is a rotated encryption key.
        with self._database.begin_read():
            _log.error("Rejecting the corrupt API key %s", row["id"])
        return None

    def list(self, page_size: int = DEFAULT_PAGE_SIZE, page_token: str = "") -> Page[ApiKeyRecord]:
        """List keys, oldest first, including revoked ones. A corrupt key has no operations."""
        with self._database.begin_read() as transaction:
            query, order_column = select(api_keys), api_keys.c.key
            return fetch_page(
                transaction, query, order_column, self._convert_row, page_size, page_token
            )

    def revoke(self, key_id: str, keep_one_with: str | None = None) -> ApiKeyRecord:
        """Revoke a key, unless it is the last unrevoked key with the operation `keep_one_with`."""
        with self._database.begin_write() as transaction:
            rows = {row["id"]: row for row in transaction.fetch_all(select(api_keys))}
            if key_id not in rows:
                raise ApiKeyNotFoundError(key_id[:64])
            required_ids = [
                key.key_id
                for key in map(self._convert_row, rows.values())
                if key.revoked_at is None and keep_one_with in key.operations
            ]
            if required_ids == [key_id]:
                raise LastAdminKeyError(
                    f"Key {key_id} is the last key that can manage keys. "
                    "Create another before revoking it."
                )
            row = rows[key_id]
            if row["revoked_at"] is None:
                statement = update(api_keys).where(api_keys.c.key == row["key"]).returning(api_keys)
                row = transaction.fetch_one(statement, {"revoked_at": transaction.now})
        return self._convert_row(row)

    def _convert_row(self, row: RowMapping, fields: dict[str, Any] | None = None) -> ApiKeyRecord:
        fields = fields or read_api_key_fields(self._cipher, row) or _CORRUPT_FIELDS
        return ApiKeyRecord(
            key_id=row["id"],
            name=fields["name"],
            operations=tuple(fields["operations"]),
            galleries=tuple(fields["galleries"]),
            created_at=from_micros(row["created_at"]),
            revoked_at=None if row["revoked_at"] is None else from_micros(row["revoked_at"]),
        )

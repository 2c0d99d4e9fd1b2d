"""Data keys, authenticated tombstones, request ids with their API key, and gallery calibrations.

The contexts are spelled out here, so that a later format cannot change what this migration writes.
A corrupt ciphertext is left as it is: it stays corrupt, and `gaitway check` reports it.
"""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op

from gaitway_server.store.db.cipher import ERASABLE_BYTES, KEY_BYTES, Cipher, Context, Encryptor
from gaitway_server.store.errors import StoreCorruptError

revision = "2"
down_revision = "1"

_Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_BATCH_SIZE = 64
_NEVER = np.iinfo(np.int64).max
_REENCRYPTED_COLUMNS = {
    "subjects": "details",
    "templates": "details",
    "samples": "content",
    "embeddings": "content",
    "index_blocks": "content",
}


def upgrade() -> None:
    _create_schema()
    # There is no cipher, and no row, when an empty database is being created.
    if cipher := op.get_context().config.attributes["cipher"]:  # type: ignore[union-attr]
        _migrate_tombstones(cipher)
        _migrate_index_blocks(cipher)
        _migrate_subjects(cipher)
        _migrate_templates(cipher)
        _execute_sql("UPDATE record SET unscrubbed_revision = revision")
        if op.get_bind().dialect.name == "postgresql":
            # A USING expression rewrites the table, without the dead tuples that have no data key.
            for table, column in _REENCRYPTED_COLUMNS.items():
                op.alter_column(
                    table, column, type_=sa.LargeBinary, postgresql_using=f"{column} || ''::bytea"
                )
    op.drop_table("tombstones_1")


def _create_schema() -> None:
    op.add_column("record", _create_counter("unscrubbed_revision"))
    op.add_column("templates", _create_counter("is_restored"))
    op.add_column("galleries", _create_counter("calibration_revision"))
    op.add_column("galleries", sa.Column("calibration", sa.LargeBinary))
    _create_data_key_table("template_data_keys", "template_key", "templates.key")
    _create_data_key_table("subject_data_keys", "subject_key", "subjects.key")
    number = sa.Column("number", sa.BigInteger, primary_key=True)
    _create_data_key_table("block_data_keys", "gallery_key", "galleries.key", number)

    op.rename_table("requests", "requests_1")
    op.create_table(
        "requests",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("template_id", sa.Text, nullable=False),
        sa.Column("subject_digest", sa.Text, nullable=False),
        sa.Column("key_id", sa.Text),
        sa.PrimaryKeyConstraint("digest", "template_id", name="requests_by_digest"),
    )
    columns = "digest, template_id, subject_digest"
    op.execute(f"INSERT INTO requests ({columns}) SELECT {columns} FROM requests_1")
    op.drop_table("requests_1")

    op.rename_table("tombstones", "tombstones_1")
    op.create_table(
        "tombstones",
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("is_cumulative", sa.BigInteger, nullable=False),
        sa.Column("tag", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("kind", "name", "revision", name="tombstones_by_name"),
    )


def _create_counter(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def _create_data_key_table(name: str, parent: str, target: str, *columns: sa.Column[int]) -> None:
    op.create_table(
        name,
        sa.Column(parent, _Key, sa.ForeignKey(target, ondelete="CASCADE"), primary_key=True),
        *columns,
        sa.Column("data_key", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # ANALYZE would copy sampled keys to pg_statistic, where erasure does not reach them.
        op.execute(f"ALTER TABLE {name} ALTER COLUMN data_key SET STATISTICS 0")


def _migrate_tombstones(cipher: Cipher) -> None:
    for kind, name, deleted_at in _execute_sql(
        "SELECT kind, name, revision FROM tombstones_1"
    ).all():
        _execute_sql(
            "INSERT INTO tombstones VALUES (:kind, :name, :revision, 1, :tag)",
            kind=kind,
            name=name,
            revision=deleted_at,
            tag=cipher.compute_digest("tombstone", kind, name, str(deleted_at), "1"),
        )


def _migrate_index_blocks(cipher: Cipher) -> None:
    query = (
        "SELECT DISTINCT gallery_key, number FROM index_blocks "
        "WHERE gallery_key IN (SELECT key FROM galleries)"
    )
    for gallery_key, number in _execute_sql(query).all():
        block = {"gallery_key": gallery_key, "number": number}
        name = f"{gallery_key}/{number}"
        context: Context = "data key of index block", name
        encryptor = _insert_data_key(cipher, "block_data_keys", context, block)
        for row in _select_rows("index_blocks", block):
            context = "index block", name, row["bundle_id"], str(row["revision"])
            where = {**block, "bundle_id": row["bundle_id"]}
            if data := _reencrypt_column(cipher, encryptor, "index_blocks", row, context, where):
                _correct_template_columns(gallery_key, data)


def _correct_template_columns(gallery_key: int, block: bytes) -> None:
    """Set each template's gallery, subject and expiry from `block`, the authenticated copy."""
    integer_fields = [(name, "<i8") for name in ("template", "subject", "expires_at")]
    entry_dtype = np.dtype(
        [*integer_fields, ("sketch", np.void, int.from_bytes(block[:4], "little"))]
    )
    for key, subject_key, expires_at, _ in np.frombuffer(block, entry_dtype, offset=4).tolist():
        _execute_sql(
            "UPDATE templates SET gallery_key = :gallery_key, subject_key = :subject_key, "
            "expires_at = nullif(CAST(:expires_at AS BIGINT), :never) "
            "WHERE key = :key AND EXISTS (SELECT 1 FROM subjects WHERE key = :subject_key) "
            "AND (gallery_key <> :gallery_key OR subject_key <> :subject_key "
            "OR coalesce(expires_at, :never) <> :expires_at)",
            gallery_key=gallery_key,
            subject_key=subject_key,
            expires_at=expires_at,
            key=key,
            never=_NEVER,
        )


def _migrate_subjects(cipher: Cipher) -> None:
    query = (
        "SELECT s.*, g.digest AS gallery_digest FROM subjects s "
        "LEFT JOIN galleries g ON g.key = s.gallery_key WHERE s.key > :last ORDER BY s.key"
    )
    for row in _iterate_rows(query):
        associated_data = (str(row[name]) for name in ("digest", "gallery_digest", "created_at"))
        context = "data key of subject", *associated_data
        parent = {"subject_key": row["key"]}
        encryptor = _insert_data_key(cipher, "subject_data_keys", context, parent)
        where = {"key": row["key"]}
        _reencrypt_column(cipher, encryptor, "subjects", row, ("subject", row["digest"]), where)


def _migrate_templates(cipher: Cipher) -> None:
    query = (
        "SELECT t.*, s.digest AS subject_digest, g.digest AS gallery_digest FROM templates t "
        "LEFT JOIN subjects s ON s.key = t.subject_key "
        "LEFT JOIN galleries g ON g.key = t.gallery_key WHERE t.key > :last ORDER BY t.key"
    )
    associated_data = (
        "id",
        "subject_digest",
        "gallery_digest",
        "expires_at",
        "created_at",
        "created_revision",
    )
    for row in _iterate_rows(query):
        parent = {"template_key": row["key"]}
        context: Context = "data key of template", *(str(row[name]) for name in associated_data)
        encryptor = _insert_data_key(cipher, "template_data_keys", context, parent)
        context = "details of template", row["id"]
        _reencrypt_column(cipher, encryptor, "templates", row, context, {"key": row["key"]})
        for sample in _select_rows("samples", parent):
            context = "sample of template", row["id"]
            _reencrypt_column(cipher, encryptor, "samples", sample, context, parent)
        for embedding in _select_rows("embeddings", parent):
            context = "embedding of template", row["id"], embedding["bundle_id"]
            where = {**parent, "bundle_id": embedding["bundle_id"]}
            _reencrypt_column(cipher, encryptor, "embeddings", embedding, context, where)


def _insert_data_key(
    cipher: Cipher, table: str, context: Context, parent: dict[str, Any]
) -> Encryptor:
    data_key = secrets.token_bytes(KEY_BYTES)
    values = {**parent, "data_key": cipher.encrypt(data_key, context, pad_to=0)}
    _execute_sql(
        f"INSERT INTO {table} ({', '.join(values)}) VALUES (:{', :'.join(values)})", **values
    )
    return Encryptor(data_key)


def _reencrypt_column(
    cipher: Cipher,
    encryptor: Encryptor,
    table: str,
    row: sa.RowMapping,
    context: Context,
    where: dict[str, Any],
) -> bytes | None:
    """Move the row's ciphertext from `cipher` to `encryptor`. Return its plaintext if valid."""
    column = _REENCRYPTED_COLUMNS[table]
    with suppress(StoreCorruptError):
        data = cipher.decrypt(row[column], context)
        value = encryptor.encrypt(data, context, ERASABLE_BYTES)
        statement = f"UPDATE {table} SET {column} = :value WHERE {_format_condition(where)}"
        _execute_sql(statement, value=value, **where)
        return data
    return None


def _iterate_rows(query: str) -> Iterator[sa.RowMapping]:
    last_key = 0
    while rows := _execute_sql(f"{query} LIMIT {_BATCH_SIZE}", last=last_key).mappings().all():
        yield from rows
        last_key = rows[-1]["key"]


def _select_rows(table: str, where: dict[str, Any]) -> list[sa.RowMapping]:
    query = f"SELECT * FROM {table} WHERE {_format_condition(where)}"
    return list(_execute_sql(query, **where).mappings())


def _format_condition(where: dict[str, Any]) -> str:
    return " AND ".join(f"{name} = :{name}" for name in where)


def _execute_sql(statement: str, /, **values: object) -> sa.CursorResult[*tuple[Any, ...]]:
    return op.get_bind().execute(sa.text(statement), values)

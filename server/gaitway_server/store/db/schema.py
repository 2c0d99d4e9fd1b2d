"""The tables. Change them only together with a migration and a new FORMAT.

Times are microseconds since 1970. A `digest` is a keyed hash of a name. Each binary column is a
ciphertext. Those of subjects, templates and index blocks are encrypted with data keys.
"""

from datetime import UTC, datetime, timedelta
from enum import StrEnum

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    column,
    table,
)

from gaitway_server.store.errors import StoreCorruptError

FORMAT = "2"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_Key = BigInteger().with_variant(Integer(), "sqlite")


def to_micros(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    try:
        return _EPOCH + micros * _MICROSECOND
    except OverflowError, TypeError:
        raise StoreCorruptError(f"The stored time {micros!r} is corrupt.") from None


def get_current_micros() -> int:
    return to_micros(datetime.now(UTC))


class BundleState(StrEnum):
    ACTIVE = "active"
    PENDING = "pending"
    RETIRED = "retired"


class TombstoneKind(StrEnum):
    GALLERY = "gallery"
    SUBJECT = "subject"
    TEMPLATE = "template"


def _create_foreign_key(name: str, target: str, primary_key: bool = False) -> Column[int]:
    return Column(
        name, _Key, ForeignKey(target, ondelete="CASCADE"), primary_key=primary_key, nullable=False
    )


def _create_bundle_id_column() -> Column[str]:
    return Column("bundle_id", Text, ForeignKey("bundles.id", ondelete="CASCADE"), primary_key=True)


def _create_counter(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _create_data_key_table(name: str, *primary_key: Column[int]) -> Table:
    return Table(name, metadata, *primary_key, Column("data_key", LargeBinary, nullable=False))


metadata = MetaData()

# Alembic manages this table.
stored_format = table("gaitway_format", column("version_num", Text))

# One row. Writes are serialized and each increases the revision, so revisions are in commit
# order. A revision is never behind the clock, which orders changes across a store and its backups.
store_state = Table(
    "record",
    metadata,
    Column("key_fingerprint", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    # The latest erasure whose bytes may still be in the database's files, or 0.
    _create_counter("unscrubbed_revision"),
)

bundles = Table(
    "bundles",
    metadata,
    Column("id", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("files_digest", Text, nullable=False),
    # While pending: every template up to this key has been embedded.
    Column("embedded_through", BigInteger, nullable=False),
)

bundle_files = Table(
    "bundle_files",
    metadata,
    _create_bundle_id_column(),
    Column("path", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# The keys of galleries, subjects and templates are never reused, so caches can use them as keys.
galleries = Table(
    "galleries",
    metadata,
    Column("key", _Key, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("subject_count", BigInteger, nullable=False),
    Column("template_count", BigInteger, nullable=False),
    Column("next_position", BigInteger, nullable=False),
    Column("changed_revision", BigInteger, nullable=False),
    Column("created_revision", BigInteger, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("details", LargeBinary, nullable=False),
    _create_counter("calibration_revision"),
    Column("calibration", LargeBinary),
    Index("galleries_by_digest", "digest", unique=True),
    sqlite_autoincrement=True,
)

subjects = Table(
    "subjects",
    metadata,
    Column("key", _Key, primary_key=True),
    _create_foreign_key("gallery_key", "galleries.key"),
    Column("digest", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("details", LargeBinary, nullable=False),
    Index("subjects_by_digest", "digest", unique=True),
    Index("subjects_by_gallery", "gallery_key", "key"),
    sqlite_autoincrement=True,
)

templates = Table(
    "templates",
    metadata,
    Column("key", _Key, primary_key=True),
    Column("id", Text, nullable=False),
    _create_foreign_key("gallery_key", "galleries.key"),
    _create_foreign_key("subject_key", "subjects.key"),
    Column("position", BigInteger, nullable=False),
    Column("expires_at", BigInteger),
    Column("created_revision", BigInteger, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("details", LargeBinary, nullable=False),
    # 1 if a restore added it, 0 if it was enrolled in this store.
    _create_counter("is_restored"),
    Index("templates_by_id", "id", unique=True),
    Index("templates_by_position", "gallery_key", "position", unique=True),
    Index("templates_by_subject", "subject_key", "position"),
    Index("templates_by_expiry", "expires_at"),
    sqlite_autoincrement=True,
)

samples = Table(
    "samples",
    metadata,
    _create_foreign_key("template_key", "templates.key", primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

embeddings = Table(
    "embeddings",
    metadata,
    _create_foreign_key("template_key", "templates.key", primary_key=True),
    _create_bundle_id_column(),
    Column("content", LargeBinary, nullable=False),
    Index("embeddings_by_bundle", "bundle_id", "template_key"),
)

# The persistent index. It can be rebuilt from the embeddings.
index_blocks = Table(
    "index_blocks",
    metadata,
    _create_foreign_key("gallery_key", "galleries.key", primary_key=True),
    _create_bundle_id_column(),
    Column("number", BigInteger, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index("index_blocks_by_revision", "gallery_key", "bundle_id", "revision"),
)

template_data_keys = _create_data_key_table(
    "template_data_keys", _create_foreign_key("template_key", "templates.key", primary_key=True)
)
subject_data_keys = _create_data_key_table(
    "subject_data_keys", _create_foreign_key("subject_key", "subjects.key", primary_key=True)
)
# The blocks of all bundles with this number share the key.
block_data_keys = _create_data_key_table(
    "block_data_keys",
    _create_foreign_key("gallery_key", "galleries.key", primary_key=True),
    Column("number", BigInteger, primary_key=True),
)
DATA_KEY_TABLES = template_data_keys, subject_data_keys, block_data_keys

# These outlive their templates, so that a late retry cannot enroll again. A replacement adds a row.
requests = Table(
    "requests",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("template_id", Text, primary_key=True),
    Column("subject_digest", Text, nullable=False),
    # The API key that may read the template in a replay. NULL in rows from format 1.
    Column("key_id", Text),
)

tombstones = Table(
    "tombstones",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("revision", BigInteger, primary_key=True),
    Column("is_cumulative", BigInteger, nullable=False),
    Column("tag", Text, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("key", _Key, primary_key=True),
    Column("id", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("revoked_at", BigInteger),
    Column("details", LargeBinary, nullable=False),
    Index("api_keys_by_id", "id", unique=True),
    Index("api_keys_by_digest", "digest", unique=True),
)

# An id starts with the time, so ids sort by it and the logs of two stores can be merged.
audit = Table(
    "audit",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key_id", Text, nullable=False),
    Column("gallery_digest", Text, nullable=False),
    Column("details", LargeBinary, nullable=False),
    Index("audit_by_key", "key_id", "id"),
    Index("audit_by_gallery", "gallery_digest", "id"),
)

audit_subjects = Table(
    "audit_subjects",
    metadata,
    Column("pseudonym", Text, primary_key=True),
    Column("audit_id", Text, primary_key=True),
)

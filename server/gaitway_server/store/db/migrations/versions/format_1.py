"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table("record", _define_text("key_fingerprint", True), _define_integer("revision"))
    op.create_table(
        "bundles",
        _define_text("id", True),
        _define_text("state"),
        _define_text("files_digest"),
        _define_integer("embedded_through"),
    )
    op.create_table(
        "bundle_files", _define_bundle_id(), _define_text("path", True), _define_binary("content")
    )
    _create_galleries()
    _create_templates()
    op.create_table(
        "requests",
        _define_text("digest", True),
        _define_text("subject_digest"),
        _define_text("template_id"),
    )
    op.create_table(
        "tombstones",
        _define_text("kind", True),
        _define_text("name", True),
        _define_integer("revision"),
    )
    _create_access_tables()


def _create_galleries() -> None:
    op.create_table(
        "galleries",
        sa.Column("key", _Key, primary_key=True),
        _define_text("digest"),
        _define_integer("subject_count"),
        _define_integer("template_count"),
        _define_integer("next_position"),
        _define_integer("changed_revision"),
        _define_integer("created_revision"),
        _define_integer("created_at"),
        _define_binary("details"),
        sa.Index("galleries_by_digest", "digest", unique=True),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "subjects",
        sa.Column("key", _Key, primary_key=True),
        _define_foreign_key("gallery_key", "galleries.key"),
        _define_text("digest"),
        _define_integer("created_at"),
        _define_binary("details"),
        sa.Index("subjects_by_digest", "digest", unique=True),
        sa.Index("subjects_by_gallery", "gallery_key", "key"),
        sqlite_autoincrement=True,
    )


def _create_templates() -> None:
    op.create_table(
        "templates",
        sa.Column("key", _Key, primary_key=True),
        _define_text("id"),
        _define_foreign_key("gallery_key", "galleries.key"),
        _define_foreign_key("subject_key", "subjects.key"),
        _define_integer("position"),
        sa.Column("expires_at", sa.BigInteger),
        _define_integer("created_revision"),
        _define_integer("created_at"),
        _define_binary("details"),
        sa.Index("templates_by_id", "id", unique=True),
        sa.Index("templates_by_position", "gallery_key", "position", unique=True),
        sa.Index("templates_by_subject", "subject_key", "position"),
        sa.Index("templates_by_expiry", "expires_at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "samples",
        _define_foreign_key("template_key", "templates.key", True),
        _define_binary("content"),
    )
    op.create_table(
        "embeddings",
        _define_foreign_key("template_key", "templates.key", True),
        _define_bundle_id(),
        _define_binary("content"),
        sa.Index("embeddings_by_bundle", "bundle_id", "template_key"),
    )
    op.create_table(
        "index_blocks",
        _define_foreign_key("gallery_key", "galleries.key", True),
        _define_bundle_id(),
        sa.Column("number", sa.BigInteger, primary_key=True),
        _define_integer("revision"),
        _define_binary("content"),
        sa.Index("index_blocks_by_revision", "gallery_key", "bundle_id", "revision"),
    )


def _create_access_tables() -> None:
    op.create_table(
        "api_keys",
        sa.Column("key", _Key, primary_key=True),
        _define_text("id"),
        _define_text("digest"),
        _define_integer("created_at"),
        sa.Column("revoked_at", sa.BigInteger),
        _define_binary("details"),
        sa.Index("api_keys_by_id", "id", unique=True),
        sa.Index("api_keys_by_digest", "digest", unique=True),
    )
    op.create_table(
        "audit",
        _define_text("id", True),
        _define_text("key_id"),
        _define_text("gallery_digest"),
        _define_binary("details"),
        sa.Index("audit_by_key", "key_id", "id"),
        sa.Index("audit_by_gallery", "gallery_digest", "id"),
    )
    op.create_table(
        "audit_subjects", _define_text("pseudonym", True), _define_text("audit_id", True)
    )


def _define_text(name: str, primary_key: bool = False) -> sa.Column[str]:
    return sa.Column(name, sa.Text, primary_key=primary_key, nullable=False)


def _define_integer(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False)


def _define_binary(name: str) -> sa.Column[bytes]:
    return sa.Column(name, sa.LargeBinary, nullable=False)


def _define_foreign_key(name: str, target: str, primary_key: bool = False) -> sa.Column[int]:
    foreign_key = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, _Key, foreign_key, primary_key=primary_key, nullable=False)


def _define_bundle_id() -> sa.Column[str]:
    foreign_key = sa.ForeignKey("bundles.id", ondelete="CASCADE")
    return sa.Column("bundle_id", sa.Text, foreign_key, primary_key=True)

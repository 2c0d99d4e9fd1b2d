import random
import resource
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from gaitway_server.store import (
    AuditEntry,
    EncryptionKeyError,
    InvalidTemplateError,
    StorageFullError,
    Store,
    StoreCorruptError,
    StoreError,
    StoreLocation,
    StoreUnavailableError,
    UnknownFormatError,
)
from gaitway_server.store.db import schema
from gaitway_server.store.index.encoder import SketchEncoder
from gaitway_server.store.initialization import create_backend
from gaitway_server.store.maintenance.backup import write_backup
from testing.stores import (
    GALLERY,
    create_enrollment,
    create_probe,
    enroll_pattern,
    execute_sql,
    postgres_only,
    read_sqlite_files,
    search_subject_ids,
    sqlite_only,
)


def read_salts(store):
    """Return the salt of each ciphertext of personal data, which is required to decrypt it."""
    columns = {"details": ["galleries", "subjects", "templates"]}
    columns["content"] = ["samples", "embeddings", "index_blocks"]
    return {
        value[-16:]
        for column, tables in columns.items()
        for table in tables
        for (value,) in execute_sql(
            store, f"SELECT {column} FROM {table} WHERE length({column}) > 100"
        )
    }


@contextmanager
def limit_file_size():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_backup_file_contains_no_plaintext(store, tmp_path):
    attributes = {"metadata": {"private-key": "private-value"}, "consent_reference": "private-form"}
    enrollment = create_enrollment(
        store, "private-id", 1, 0, "private-gallery", **attributes, request_id="private"
    )
    store.enroll_template(enrollment)
    store.keys.create("private-secret", "private-name", ["identify"], ["private-gallery"])
    store.audit.append([AuditEntry(datetime.now(UTC), "k", "Enroll", "OK", "private-gallery")])
    write_backup(store.database, tmp_path / "copy")

    code = (
        SketchEncoder(store.get_active_bundle().bundle)
        .encode_template(enrollment.template)[:32]
        .tobytes()
    )
    backup_bytes = (tmp_path / "copy").read_bytes()
    for secret in (b"private", enrollment.sample[-32:], enrollment.template.to_bytes()[-64:], code):
        assert secret not in backup_bytes


def test_store_files_are_readable_only_by_their_owner(store, location):
    enroll_pattern(store, "alice", 1)
    write_backup(store.database, location.data_dir / "backups" / "copy")
    for path in [location.key_file, location.data_dir, *location.data_dir.rglob("*")]:
        assert path.stat().st_mode & 0o077 == 0, path


@sqlite_only
def test_delete_erases_ciphertexts_from_the_database_files(store, location, clock):
    seeds = list(range(60))
    for seed in seeds:
        enroll_pattern(
            store, f"p{seed}", seed, consent_reference="form", expires_at=clock.add_hours(1)
        )
    random.Random(0).shuffle(seeds)
    deletions = [lambda n=n: store.subjects.delete(GALLERY, f"p{n}") for n in seeds[:25]]
    expire_and_sweep = lambda: (clock.advance_hours(1), store.erase_expired())  # noqa: E731
    for delete in [*deletions, expire_and_sweep, lambda: store.galleries.delete(GALLERY)]:
        before = read_salts(store)
        delete()
        erased, remaining = before - read_salts(store), read_sqlite_files(location)
        assert erased
        assert not [salt for salt in erased if salt in remaining]


@sqlite_only
def test_sweep_after_a_blocking_reader_completes_the_erasure(store, replica, location):
    enroll_pattern(store, "alice", 1)
    before = read_salts(store)
    with replica.database.begin_read():
        store.galleries.delete(GALLERY)
        assert any(salt in read_sqlite_files(location) for salt in before)
    store.erase_expired()
    assert not any(salt in read_sqlite_files(location) for salt in before)


def test_open_with_a_wrong_or_missing_key_names_the_file(store, location, tmp_path):
    other_location = replace(location, key_file=tmp_path / "other.key")
    with pytest.raises(EncryptionKeyError, match=r"other\.key is missing"):
        Store.open(other_location)
    assert not other_location.key_file.exists()
    for content, message in [(b"A" * 44, "is the wrong one"), (b"\xff", "not an encryption key")]:
        other_location.key_file.write_bytes(content)
        with pytest.raises(EncryptionKeyError, match=message):
            Store.open(other_location)
    other_location.key_file.write_text(location.key_file.read_text(), "utf-8-sig", newline="\r\n")
    Store.open(other_location).close()


@sqlite_only
def test_unseal_altered_or_foreign_template_is_rejected(store, open_store, bundle, tmp_path):
    template = create_probe(store, 1)
    sealed = store.seal_template(template)
    assert store.unseal_template(sealed).to_bytes() == template.to_bytes()
    assert bundle.id.encode() not in sealed
    flipped = [sealed[:n] + bytes([sealed[n] ^ 1]) + sealed[n + 1 :] for n in range(len(sealed))]
    foreign = open_store(StoreLocation(tmp_path), bundle.directory).seal_template(template)
    for altered in [*flipped, sealed[:-1], sealed + b"\0", b"", b"\1", foreign]:
        with pytest.raises(InvalidTemplateError):
            store.unseal_template(altered)


@sqlite_only
def test_enroll_on_a_full_disk_leaves_the_gallery_valid(store):
    enroll_pattern(store, "alice", 1)
    large_enrollment = replace(create_enrollment(store, "bob", 2), sample=bytes(8 << 20))
    with limit_file_size():
        with pytest.raises(StorageFullError, match="Free some space"):
            store.enroll_template(large_enrollment)
        assert search_subject_ids(store, 2) == ["alice"]
    store.enroll_template(large_enrollment)
    assert search_subject_ids(store, 2) == ["bob", "alice"]
    assert execute_sql(store, "PRAGMA integrity_check") == [("ok",)]


@sqlite_only
def test_backup_on_a_full_disk_leaves_no_file(store, tmp_path):
    store.enroll_template(replace(create_enrollment(store, "bob", 2), sample=bytes(8 << 20)))
    with limit_file_size(), pytest.raises(StorageFullError):
        write_backup(store.database, tmp_path / "backup")
    assert list(tmp_path.iterdir()) == []


@postgres_only
def test_enroll_on_a_full_postgres_disk_raises_storage_full(store):
    body = "BEGIN RAISE disk_full; END"
    execute_sql(store, f"CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS '{body}'")
    execute_sql(store, "CREATE TRIGGER no_room BEFORE INSERT ON samples EXECUTE FUNCTION no_room()")
    with pytest.raises(StorageFullError):
        enroll_pattern(store, "alice", 1)
    assert store.galleries.list().items == []


@postgres_only
def test_search_after_a_database_restart_succeeds(store, postgres, location):
    enroll_pattern(store, "alice", 1)
    postgres.crash()
    try:
        with pytest.raises(StoreUnavailableError):
            store.galleries.list()
        with pytest.raises(StoreUnavailableError) as raised:
            Store.open(replace(location, database=location.database.replace("@", ":hunter2@")))
        assert "hunter2" not in str(raised.value)
    finally:
        postgres.start()
    assert search_subject_ids(store, 1) == ["alice"]


def test_open_concurrently_creates_one_database(location, open_store, bundle):
    with ThreadPoolExecutor(3) as pool:
        stores = list(pool.map(lambda _: open_store(location, bundle.directory), range(3)))
    enroll_pattern(stores[0], "alice", 1)
    assert [search_subject_ids(store, 1) for store in stores] == [["alice"]] * 3


def test_migrations_produce_the_declared_schema(store):
    with store.database.backend.begin_read() as connection:
        options = {"version_table": schema.stored_format.name}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []


def test_open_newer_format_is_rejected_unmodified(store, location):
    enrollment = create_enrollment(store, "alice", 1)
    execute_sql(store, "UPDATE gaitway_format SET version_num = '99'")
    with pytest.raises(UnknownFormatError, match="format 99"):
        store.enroll_template(enrollment)
    store.close()
    before = {path: path.read_bytes() for path in location.data_dir.glob("gaitway.db*")}
    with pytest.raises(UnknownFormatError, match="Install a newer version"):
        Store.open(location)
    assert {path: path.read_bytes() for path in location.data_dir.glob("gaitway.db*")} == before


def test_open_foreign_file_or_invalid_url_is_rejected_unmodified(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE recipes (name)")
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for database, error in [
        (f"sqlite:///{tmp_path}/other.db", UnknownFormatError),
        (f"sqlite:///{tmp_path}/notes.txt", StoreCorruptError),
        ("sqlite://", StoreError),
        ("no url", StoreError),
    ]:
        with pytest.raises(error):
            Store.open(StoreLocation(tmp_path, database))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_database_url_with_an_at_sign_in_the_password_is_rejected_without_leaking_it(tmp_path):
    for password in ("a@hunter2", "a@hunter2/b", "a?b@hunter2", "a@hunter2?b"):
        with pytest.raises(StoreError, match="%40") as raised:
            create_backend(
                StoreLocation(tmp_path, f"postgresql://gaitway:{password}@localhost/gaitway")
            )
        assert "hunter2" not in str(raised.value)

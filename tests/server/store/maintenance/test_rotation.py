import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from sqlalchemy import LargeBinary

from gaitway_server.store import (
    AuditEntry,
    EncryptionKeyError,
    EnrollmentDeletedError,
    InvalidTemplateError,
    StoreLocation,
    StoreUnavailableError,
)
from gaitway_server.store.db import schema
from gaitway_server.store.db.cipher import load_or_create_cipher
from gaitway_server.store.maintenance import encrypted_columns
from gaitway_server.store.maintenance.rotation import rotate_key
from testing.stores import (
    GALLERY,
    create_enrollment,
    create_probe,
    enroll_pattern,
    execute_sql,
    find_errors,
    flip_bit,
    list_audit_outcomes,
    read_sqlite_files,
    run_store_command,
    search_candidates,
    search_subject_ids,
    sqlite_only,
)


@pytest.fixture
def rotated_location(location, tmp_path):
    return replace(location, key_file=tmp_path / "new.key")


@pytest.fixture(autouse=True)
def _populate_store(store):
    enroll_pattern(store, "alice", 1, request_id="first")
    enroll_pattern(store, "bob", 2)
    enroll_pattern(store, "deleted", 3, request_id="third")
    store.subjects.delete(GALLERY, "deleted")
    store.keys.create("secret", "door", ["identify"], [GALLERY])
    store.audit.append([create_audit_entry(store)])


def create_audit_entry(store):
    pseudonyms = (store.compute_pseudonym(GALLERY, "alice"),)
    return AuditEntry(datetime.now(UTC), "key", "Enroll", "OK", GALLERY, pseudonyms)


def test_rotate_key_preserves_all_data_under_only_the_new_key(
    store, location, rotated_location, open_store, monkeypatch
):
    monkeypatch.setattr(encrypted_columns, "BATCH_SIZE", 1)
    expected, sealed = search_candidates(store, 1), store.seal_template(create_probe(store, 1))
    run_store_command("rotate_key", location, rotated_location.key_file)
    with pytest.raises(EncryptionKeyError, match="wrong one"):
        open_store(location)

    shutil.rmtree(location.data_dir / "bundles")
    rotated = open_store(rotated_location)
    assert (search_candidates(rotated, 1), find_errors(rotated)) == (expected, [])
    assert rotated.keys.find("secret").name == "door"
    assert len(rotated.audit.list(pseudonym=rotated.compute_pseudonym(GALLERY, "alice")).items) == 1
    assert len(list_audit_outcomes(rotated, "RotateKey")) == 1
    assert enroll_pattern(rotated, "alice", 1, request_id="first").replayed
    with pytest.raises(EnrollmentDeletedError):
        enroll_pattern(rotated, "deleted", 3, request_id="third")
    with pytest.raises(InvalidTemplateError):
        rotated.unseal_template(sealed)
    assert rotated_location.key_file.stat().st_mode & 0o077 == 0


def test_rotate_key_stops_processes_that_have_the_old_key(store, location, rotated_location):
    new_enrollment = create_enrollment(store, "carol", 4)
    run_store_command("rotate_key", location, rotated_location.key_file)
    for call in (
        lambda: store.enroll_template(new_enrollment),
        lambda: store.audit.append([create_audit_entry(store)]),
        lambda: store.keys.find("secret"),
    ):
        with pytest.raises(StoreUnavailableError, match="rotated"):
            call()
    run_store_command("check", rotated_location)


def test_restore_of_a_backup_from_before_a_rotation_takes_the_old_key(
    location, rotated_location, new_location, open_store, tmp_path
):
    run_store_command("backup", location, backup := tmp_path / "backup")
    run_store_command("rotate_key", location, rotated_location.key_file)
    (rotated := open_store(rotated_location)).subjects.delete(GALLERY, "bob")
    old_key = "--backup-key-file", location.key_file
    assert "--backup-key-file" in run_store_command(
        "restore", rotated_location, backup, exit_code=2
    )
    run_store_command("restore", rotated_location, backup, *old_key)
    assert search_subject_ids(rotated, 1) == ["alice"]

    target = replace(new_location(), key_file=rotated_location.key_file)
    run_store_command("restore", target, backup, *old_key)
    restored = open_store(target)
    assert (search_subject_ids(restored, 1), find_errors(restored)) == (["alice", "bob"], [])
    assert restored.keys.find("secret").name == "door"

    load_or_create_cipher(tmp_path / "unrelated.key")
    unrelated = StoreLocation(tmp_path / "unrelated", key_file=tmp_path / "unrelated.key")
    assert "installations" in run_store_command("restore", unrelated, backup, *old_key, exit_code=2)


@sqlite_only
def test_rotate_key_leaves_no_old_data_key_in_the_file(store, location, tmp_path):
    for seed in range(10, 90):
        enroll_pattern(store, f"p{seed}", seed)
    for seed in range(10, 90, 3):
        store.subjects.delete(GALLERY, f"p{seed}")
    tables = [table.name for table in schema.DATA_KEY_TABLES]
    old_keys = [
        key for table in tables for (key,) in execute_sql(store, f"SELECT data_key FROM {table}")
    ]
    rotate_key(store.database, tmp_path / "new.key")
    content = read_sqlite_files(location)
    assert not [key for key in old_keys if key[-16:] in content]


@sqlite_only
def test_rotate_key_with_an_existing_file_or_a_corrupt_row_loses_nothing_else(
    store, location, rotated_location, open_store
):
    old_key = location.key_file.read_bytes()
    assert "already exists" in run_store_command(
        "rotate_key", location, location.key_file, exit_code=2
    )
    assert location.key_file.read_bytes() == old_key
    flip_bit(store, "template_data_keys", "data_key", "template_key = 1")
    assert "Corrupt values: 1" in run_store_command(
        "rotate_key", location, rotated_location.key_file
    )
    assert search_subject_ids(open_store(rotated_location), 1) == ["bob"]


@sqlite_only
def test_rotate_key_covers_every_encrypted_column():
    columns = [
        *encrypted_columns.DATA_KEY_COLUMNS,
        encrypted_columns.BUNDLE_FILE_COLUMN,
        *encrypted_columns.list_detail_columns(""),
    ]
    under_data_keys = {"subjects", "templates", "samples", "embeddings", "index_blocks"}
    assert {encrypted.column for encrypted in columns} == {
        column
        for name, table in schema.metadata.tables.items()
        for column in table.columns
        if isinstance(column.type, LargeBinary) and name not in under_data_keys
    }

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from gaitway_server.store import (
    AuditEntry,
    EncryptionKeyError,
    EnrollmentDeletedError,
    StoreCorruptError,
    StoreError,
    StoreLocation,
    UnknownFormatError,
)
from gaitway_server.store.maintenance.backup import write_backup
from gaitway_server.store.maintenance.restore import RestoreCounts, restore_backup
from gaitway_server.store.maintenance.upgrade import upgrade_bundle
from testing.stores import (
    GALLERY,
    enroll_pattern,
    get_embed_function,
    list_all_items,
    list_audit_outcomes,
    search_candidates,
    search_subject_ids,
    sqlite_only,
)


@pytest.fixture
def backup(store, tmp_path, clock):
    enroll_pattern(
        store, "alice", 1, metadata={"desk": "4"}, consent_reference="form", request_id="r1"
    )
    clock.advance_hours(1)
    enroll_pattern(store, "alice", 1, sequence_seed=1)
    enroll_pattern(store, "bob", 2, expires_at=clock.add_hours(1))
    enroll_pattern(store, "carol", 3)
    enroll_pattern(store, "dave", 4, gallery="visitors")
    key = store.keys.create("secret", "door", ["identify"], [GALLERY])
    store.audit.append([AuditEntry(clock.now, key.key_id, "Enroll", "OK", GALLERY, ("p",))])
    assert write_backup(store.database, tmp_path / "backup") == 5
    return tmp_path / "backup"


def read_contents(store):
    return [
        store.get_active_bundle().digest,
        search_candidates(store, 1),
        list_all_items(store.galleries.list),
        list_all_items(store.subjects.list, GALLERY),
        list_all_items(store.templates.list, GALLERY),
        list_all_items(store.keys.list),
        store.audit.list(pseudonym="p"),
    ]


def test_restore_into_the_other_backend_preserves_all_contents(
    store, backup, location, open_store, postgres, tmp_path
):
    other = None if location.database else postgres.create_database()
    target = StoreLocation(tmp_path / "moved", other, location.key_file)
    assert restore_backup(target, backup, get_embed_function) == RestoreCounts(added=5)
    assert restore_backup(target, backup, get_embed_function) == RestoreCounts(already_present=5)

    moved = open_store(target)
    assert read_contents(moved) == read_contents(store)
    assert enroll_pattern(moved, "alice", 1, request_id="r1").replayed
    enroll_pattern(moved, "erin", 5)
    assert moved.subjects.get(GALLERY, "erin").template_count == 1


def test_backup_during_an_enrollment_holds_one_snapshot(
    store, replica, new_location, open_store, tmp_path
):
    enroll_pattern(store, "alice", 1)

    def enroll_concurrently(completed, total):
        enroll_pattern(replica, "bob", 2)

    write_backup(store.database, tmp_path / "backup", enroll_concurrently)
    restore_backup(target := new_location(), tmp_path / "backup", get_embed_function)
    assert (search_subject_ids(open_store(target), 1), search_subject_ids(store, 1)) == (
        ["alice"],
        ["alice", "bob"],
    )


def test_restore_of_an_older_backup_preserves_deletions(store, backup, location, clock):
    store.subjects.delete(GALLERY, "alice")
    enroll_pattern(store, "alice", 7)
    store.templates.delete(GALLERY, store.templates.list(GALLERY, "carol").items[0].template_id)
    store.galleries.delete("visitors")
    store.keys.revoke(store.keys.find("secret").key_id)
    clock.advance_hours(1)
    store.erase_expired()
    before = read_contents(store)

    assert restore_backup(location, backup, get_embed_function) == RestoreCounts(
        deleted_or_expired=5
    )
    assert read_contents(store) == before
    with pytest.raises(EnrollmentDeletedError):
        enroll_pattern(store, "alice", 1, request_id="r1")


def test_restore_of_a_newer_backup_applies_its_deletions(
    store, backup, new_location, open_store, clock
):
    restore_backup(standby_location := new_location(), backup, get_embed_function)
    standby = open_store(standby_location)
    store.subjects.delete(GALLERY, "alice")
    store.galleries.delete("visitors")
    store.keys.revoke(store.keys.find("secret").key_id)
    clock.advance_hours(0.1)
    enroll_pattern(standby, "erin", 5, gallery="visitors")
    write_backup(store.database, newer := backup.with_name("newer"))

    assert restore_backup(standby_location, newer, get_embed_function) == RestoreCounts(
        already_present=2, erased=3
    )
    assert search_subject_ids(standby, 2) == ["bob", "carol"]
    assert search_subject_ids(standby, 4, gallery="visitors") == ["erin"]
    assert standby.keys.find("secret") is None


def test_restore_into_a_store_with_another_bundle_reembeds(
    store, backup, new_location, open_store, next_bundle
):
    other = open_store(target := new_location(), next_bundle.directory)
    enroll_pattern(other, "erin", 5, gallery="others")
    assert restore_backup(target, backup, get_embed_function) == RestoreCounts(added=5)
    upgrade_bundle(store, next_bundle, get_embed_function(next_bundle))
    assert search_candidates(other, 1) == search_candidates(store, 1)


def test_restore_during_an_upgrade_completes_with_the_new_bundle(
    backup, new_location, open_store, next_bundle, bundle
):
    other = open_store(target := new_location(), next_bundle.directory)
    enroll_pattern(other, "erin", 5, gallery="others")

    def upgrade_then_get_embedder(requested):
        upgrade_bundle(other, bundle, get_embed_function(bundle))
        return get_embed_function(requested)

    assert restore_backup(target, backup, upgrade_then_get_embedder) == RestoreCounts(added=5)
    assert search_subject_ids(other, 1, top_k=1) == ["alice"]


def test_restore_writes_audit_events(store, backup, location):
    restore_backup(location, backup, get_embed_function)
    outcomes = [outcome for outcome, _ in list_audit_outcomes(store, "Restore")]
    assert outcomes == ["STARTED", "ADDED 0 REPAIRED 0 ERASED 0"]


@sqlite_only
def test_restore_of_an_invalid_backup_creates_nothing(store, backup, new_location):
    target, valid_content = new_location(), backup.read_bytes()
    with pytest.raises(StoreError, match="already exists"):
        write_backup(store.database, backup)
    with pytest.raises(StoreError, match="no backup file"):
        restore_backup(target, backup.with_name("absent"), get_embed_function)
    with pytest.raises(EncryptionKeyError, match=r"encryption\.key is missing"):
        restore_backup(replace(target, key_file=None), backup, get_embed_function)
    with closing(sqlite3.connect(backup)) as connection, connection:
        connection.execute("UPDATE gaitway_format SET version_num = '99'")
    for content, error in [
        (backup.read_bytes(), UnknownFormatError),
        (b"", UnknownFormatError),
        (valid_content[: len(valid_content) // 2], StoreCorruptError),
        (b"text " * 1000, StoreCorruptError),
    ]:
        backup.write_bytes(content)
        with pytest.raises(error):
            restore_backup(target, backup, get_embed_function)
        assert backup.read_bytes() == content
    assert not target.data_dir.exists()

"""A corrupt row is reported, can be deleted or repaired, and affects no other row."""

import random
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from gaitway_server.store import AuditEntry, IndexConfig, StoreCorruptError, StoreLocation
from gaitway_server.store.db.schema import to_micros
from gaitway_server.store.galleries import erasure
from gaitway_server.store.maintenance.backup import write_backup
from gaitway_server.store.maintenance.restore import RestoreCounts, restore_backup
from testing.stores import (
    GALLERY,
    create_probe,
    enroll_pattern,
    execute_sql,
    find_errors,
    flip_bit,
    get_embed_function,
    list_all_items,
    run_store_command,
    search_subject_ids,
    sqlite_only,
)

# Each of these makes a row of alice, whose keys are all 1, unreadable.
CORRUPT_ALICE = {
    "subject details": lambda store: flip_bit(store, "subjects", "details", "key = 1"),
    "subject key": lambda store: flip_bit(
        store, "subject_data_keys", "data_key", "subject_key = 1"
    ),
    "template key": lambda store: execute_sql(
        store, "DELETE FROM template_data_keys WHERE template_key=1"
    ),
    "embedding": lambda store: flip_bit(store, "embeddings", "content", "template_key = 1"),
    "expiry": lambda store: execute_sql(
        store, "UPDATE templates SET expires_at = 9e15 WHERE key = 1"
    ),
}
CORRUPT_ANY = {
    **CORRUPT_ALICE,
    "template details": lambda store: flip_bit(store, "templates", "details", "key = 1"),
    "sample": lambda store: flip_bit(store, "samples", "content", "template_key = 1"),
    "subject of template": lambda store: execute_sql(
        store, "UPDATE templates SET subject_key = 2 WHERE key = 1"
    ),
    "gallery of template": lambda store: execute_sql(
        store, "UPDATE templates SET gallery_key = 2, position = 9 WHERE key = 1"
    ),
    "gallery of subject": lambda store: execute_sql(
        store, "UPDATE subjects SET gallery_key=2 WHERE key=1"
    ),
    "gallery details": lambda store: flip_bit(store, "galleries", "details", "key = 1"),
    "gallery count": lambda store: execute_sql(store, "UPDATE galleries SET template_count = 7"),
    "api key": lambda store: flip_bit(store, "api_keys", "details"),
    "audit entry": lambda store: flip_bit(store, "audit", "details"),
    "tombstone": lambda store: execute_sql(store, "UPDATE tombstones SET tag = 'x'"),
    "bundle": lambda store: flip_bit(store, "bundle_files", "content"),
}


@pytest.fixture
def backup(store, tmp_path):
    enroll_pattern(store, "alice", 1, request_id="first")
    enroll_pattern(store, "bob", 2)
    enroll_pattern(store, "carol", 3, gallery="visitors")
    enroll_pattern(store, "deleted", 4)
    store.subjects.delete(GALLERY, "deleted")
    store.keys.create("secret", "door", ["identify"], [GALLERY])
    store.audit.append([AuditEntry(datetime.now(UTC), "key", "Enroll", "OK", GALLERY, ("p",))])
    write_backup(store.database, tmp_path / "backup")
    return tmp_path / "backup"


def list_templates(store):
    return {
        template.template_id: template
        for name in (GALLERY, "visitors")
        for template in list_all_items(store.templates.list, name)
    }


@pytest.mark.parametrize("corrupt", CORRUPT_ALICE.values(), ids=CORRUPT_ALICE)
def test_corrupt_subject_is_skipped_and_can_be_deleted(
    store, backup, corrupt, open_store, location
):
    corrupt(store)
    assert search_subject_ids(store, 1) == ["bob"]
    with pytest.raises(StoreCorruptError):
        store.compare_with_subject(GALLERY, "alice", create_probe(store, 1))
    enroll_pattern(store, "dave", 5)
    assert {"bob", "dave"} <= {item.subject_id for item in store.templates.list(GALLERY).items}
    indexed = open_store(location, config=IndexConfig(max_exact_templates=0))
    execute_sql(store, "DELETE FROM index_blocks")
    assert search_subject_ids(indexed, 5) == ["dave", "bob"]

    store.subjects.delete(GALLERY, "alice")
    assert find_errors(store) == []
    assert store.galleries.get(GALLERY).subject_count == 2


def test_sweep_with_a_corrupt_expiry_keeps_the_template_repairable_and_deletable(
    store, backup, location, clock, monkeypatch
):
    expected = store.templates.list(GALLERY, "alice").items
    enroll_pattern(store, "expiring", 5, expires_at=clock.add_hours(1))
    clock.advance_hours(2)
    execute_sql(store, "UPDATE templates SET expires_at = 1 WHERE key IN (1, 2)")
    monkeypatch.setattr(erasure, "_BATCH_SIZE", 1)  # Corrupt rows fill the first two batches.
    assert store.erase_expired() == {(GALLERY, store.compute_pseudonym(GALLERY, "expiring")): 1}
    assert len(find_errors(store)) == 2

    store.subjects.delete(GALLERY, "bob")
    assert restore_backup(location, backup, get_embed_function).repaired == 1
    assert store.templates.list(GALLERY, "alice").items == expected
    assert (search_subject_ids(store, 1), find_errors(store)) == (["alice"], [])


@sqlite_only
@pytest.mark.parametrize("find_offset", [bytes.index, bytes.rindex])
def test_sweep_with_a_flipped_expiry_bit_in_the_table_or_its_index_erases_nothing(
    store, location, open_store, clock, find_offset
):
    enroll_pattern(store, "alice", 1, expires_at=clock.add_hours(1))
    store.close()
    content = (path := location.data_dir / "gaitway.db").read_bytes()
    expiry = to_micros(clock.add_hours(1))
    assert content.count(expiry.to_bytes(8)) == 2
    with path.open("r+b") as file:
        file.seek(find_offset(content, expiry.to_bytes(8)))
        file.write((expiry ^ 1 << expiry.bit_length() - 1).to_bytes(8))
    reopened = open_store(location)
    assert reopened.erase_expired() == {}
    assert find_errors(reopened)


def test_delete_with_every_ciphertext_corrupt_succeeds(store, backup):
    template_id = store.templates.list(GALLERY, "bob").items[0].template_id
    for table in ("galleries", "subjects", "templates"):
        execute_sql(store, f"UPDATE {table} SET details = :empty", empty=b"")
    execute_sql(store, "UPDATE block_data_keys SET data_key = :empty", empty=b"")
    store.subjects.delete(GALLERY, "alice")
    store.templates.delete(GALLERY, template_id)
    store.galleries.delete("visitors")
    assert (
        execute_sql(store, "SELECT key FROM subjects")
        == execute_sql(store, "SELECT key FROM templates")
        == []
    )


def test_revoke_with_a_corrupt_key_revokes_either_key(store):
    corrupt, valid, admin = (store.keys.create(name, name, ["admin"], []) for name in "abc")
    flip_bit(store, "api_keys", "details", "key = 1")
    assert store.keys.find("a") is None
    assert [key.name for key in store.keys.list().items] == ["(corrupt)", "b", "c"]
    for key in (valid, corrupt):
        assert store.keys.revoke(key.key_id, keep_one_with="admin").revoked_at
    assert (store.keys.find("b"), store.keys.find("c")) == (None, admin)


def test_search_with_an_altered_subject_key_never_returns_the_wrong_subject(store, backup):
    alice = store.search_gallery(GALLERY, create_probe(store, 1), 1).candidates[0]
    CORRUPT_ANY["subject of template"](store)
    (candidate,) = store.search_gallery(GALLERY, create_probe(store, 1), 5).candidates
    assert (candidate.subject_id, candidate.template_id != alice.template_id) == ("bob", True)


def test_restore_of_a_good_backup_repairs_each_corruption(store, backup, location):
    expected = list_templates(store)
    for name, corrupt in CORRUPT_ANY.items():
        # A repair inserts new rows, so alice's are renumbered for the next corruption.
        execute_sql(store, "DELETE FROM galleries")
        for table in ("galleries", "subjects", "templates"):
            if location.database:
                execute_sql(store, f"SELECT setval('{table}_key_seq', 1, false)")
            else:
                execute_sql(store, "DELETE FROM sqlite_sequence WHERE name = :table", table=table)
        execute_sql(store, "DELETE FROM audit WHERE key_id = ''")
        restore_backup(location, backup, get_embed_function)
        execute_sql(store, "DELETE FROM audit WHERE key_id = ''")

        corrupt(store)
        assert find_errors(store), name
        counts = restore_backup(location, backup, get_embed_function)
        assert counts.repaired + counts.already_present == 3, name
        assert (find_errors(store), list_templates(store)) == ([], expected), name
    assert search_subject_ids(store, 1) == ["alice", "bob"]
    assert store.keys.find("secret").name == "door"


def test_restore_with_a_detached_template_keeps_its_deleted_subject_deleted(
    store, backup, location
):
    CORRUPT_ANY["subject of template"](store)
    store.subjects.delete(GALLERY, "alice")
    counts = restore_backup(location, backup, get_embed_function)
    assert counts == RestoreCounts(already_present=2, deleted_or_expired=1)
    assert search_subject_ids(store, 1) == ["bob"]


def test_backup_of_a_corrupt_store_fails_and_restores_the_rest(
    store, backup, location, new_location, open_store, tmp_path
):
    assert "is intact. Templates: 3" in run_store_command("check", location)
    template_id = store.templates.list(GALLERY, "alice").items[0].template_id
    for name in ("sample", "gallery details", "api key", "audit entry", "tombstone"):
        CORRUPT_ANY[name](store)
    file, target = tmp_path / "corrupt", new_location()
    for command, *arguments in (["check"], ["backup", file], ["check", file]):
        output = " ".join(run_store_command(command, location, *arguments, exit_code=7).split())
        assert f"template {template_id}" in output and "subject 'alice'" in output
        assert output.count("Corrupt: ") == 5

    assert "Other corrupt items: 4" in " ".join(
        run_store_command("restore", target, file, exit_code=7).split()
    )
    restored = open_store(target)
    assert (
        search_subject_ids(restored, 2),
        search_subject_ids(restored, 3, gallery="visitors"),
    ) == (["bob"], ["carol"])
    run_store_command("restore", target, backup)
    assert (search_subject_ids(restored, 1), find_errors(restored)) == (["alice", "bob"], [])


@sqlite_only
@pytest.mark.parametrize("assignment", ["subject_key = 2", "subject_key = 65", "gallery_key = 65"])
def test_restore_with_an_altered_parent_key_skips_the_template(
    backup, new_location, open_store, assignment
):
    with closing(sqlite3.connect(backup)) as connection, connection:
        connection.execute(f"UPDATE templates SET {assignment} WHERE key = 1")
    assert restore_backup(target := new_location(), backup, get_embed_function) == RestoreCounts(
        added=2, corrupt=1
    )
    assert search_subject_ids(open_store(target), 1) == ["bob"]


@sqlite_only
def test_restore_with_a_corrupt_embedding_embeds_the_sample(store, new_location, tmp_path):
    enroll_pattern(store, "alice", 1)
    CORRUPT_ANY["embedding"](store)
    write_backup(store.database, tmp_path / "backup")
    assert restore_backup(new_location(), tmp_path / "backup", get_embed_function) == RestoreCounts(
        added=1
    )


@sqlite_only
def test_open_with_a_corrupt_bundle_uses_the_unpacked_copy_until_repaired(
    store, backup, location, open_store, bundle
):
    CORRUPT_ANY["bundle"](store)
    assert search_subject_ids(open_store(location), 1) == ["alice", "bob"]
    shutil.rmtree(location.data_dir / "bundles")
    with pytest.raises(StoreCorruptError, match="gaitway upgrade --bundle"):
        open_store(location)
    run_store_command("upgrade", location, "--bundle", bundle.directory)
    assert search_subject_ids(open_store(location), 1) == ["alice", "bob"]


@sqlite_only
def test_restore_with_any_flipped_bit_adds_only_authentic_templates(
    store, backup, location, open_store, tmp_path
):
    expected, content = list_templates(store), backup.read_bytes()
    # The bytes around a template's id are the record header and the unencrypted columns.
    start = content.index(next(iter(expected)).encode())
    offsets = range(start - 14, start + 48)
    generator = random.Random(0)
    for offset in generator.sample(offsets, 16):
        flipped = bytearray(content)
        flipped[offset] ^= 1 << generator.randrange(8)
        backup.write_bytes(flipped)
        target = StoreLocation(tmp_path / str(offset), key_file=location.key_file)
        counts = restore_backup(target, backup, get_embed_function)
        restored = list_templates(open_store(target))
        assert restored.items() <= expected.items()
        assert restored == expected or counts.corrupt or counts.corrupt_rows

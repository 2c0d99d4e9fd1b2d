"""Erasure is independent of clock skew, and removes data from the database's files."""

from contextlib import ExitStack

import pytest

from gaitway_server.store import GalleryNotFoundError
from gaitway_server.store.db import postgres_database
from gaitway_server.store.db.schema import DATA_KEY_TABLES
from gaitway_server.store.maintenance.backup import write_backup
from gaitway_server.store.maintenance.restore import RestoreCounts, restore_backup
from testing.stores import (
    GALLERY,
    enroll_pattern,
    execute_sql,
    get_embed_function,
    postgres_only,
    search_subject_ids,
)

DELETIONS = {
    "gallery": lambda store: store.galleries.delete(GALLERY),
    "subject": lambda store: store.subjects.delete(GALLERY, "alice"),
}


def count_templates(store):
    return execute_sql(store, "SELECT count(*) FROM templates")[0][0]


def list_data_keys(store):
    tables = [table.name for table in DATA_KEY_TABLES]
    return {
        key for table in tables for (key,) in execute_sql(store, f"SELECT data_key FROM {table}")
    }


@pytest.mark.parametrize("delete", DELETIONS.values(), ids=DELETIONS)
def test_restore_of_a_template_from_a_fast_clock_keeps_it_deleted(
    store, new_location, open_store, clock, tmp_path, delete
):
    enroll_pattern(store, "alice", 1)
    write_backup(store.database, old := tmp_path / "old")
    clock.advance_hours(1)
    enroll_pattern(store, "alice", 1, sequence_seed=1)
    write_backup(store.database, fast := tmp_path / "fast")
    clock.advance_hours(-0.9)

    restore_backup(location := new_location(), old, get_embed_function)
    delete(recovered := open_store(location))
    assert restore_backup(location, fast, get_embed_function) == RestoreCounts(deleted_or_expired=2)
    assert count_templates(recovered) == 0

    write_backup(recovered.database, newest := tmp_path / "newest")
    restore_backup(location := new_location(), fast, get_embed_function)
    assert restore_backup(location, newest, get_embed_function) == RestoreCounts(erased=2)


@pytest.mark.parametrize("delete", DELETIONS.values(), ids=DELETIONS)
def test_restore_of_an_enrollment_after_a_deletion_keeps_it_on_a_slow_clock(
    store, new_location, open_store, clock, tmp_path, delete
):
    enroll_pattern(store, "alice", 1)
    delete(store)
    write_backup(store.database, old := tmp_path / "old")
    clock.advance_hours(-1)
    enroll_pattern(store, "alice", 2)
    write_backup(store.database, new := tmp_path / "new")
    for backups in ([old, new], [new, old]):
        location = new_location()
        for backup in backups:
            restore_backup(location, backup, get_embed_function)
        assert search_subject_ids(open_store(location), 2) == ["alice"]


def test_restore_of_an_old_deletion_keeps_a_gallery_created_later(
    store, new_location, open_store, bundle, clock, tmp_path
):
    enroll_pattern(store, "alice", 1)
    store.galleries.delete(GALLERY)
    write_backup(store.database, old := tmp_path / "old")
    clock.advance_hours(1)
    enroll_pattern(unrelated := open_store(new_location(), bundle.directory), "bob", 2)
    write_backup(unrelated.database, new := tmp_path / "new")
    restore_backup(location := new_location(), new, get_embed_function)
    assert restore_backup(location, old, get_embed_function) == RestoreCounts()


@pytest.mark.parametrize("kind", ["subject", "template"])
def test_delete_of_an_expired_unswept_row_erases_it(store, clock, kind):
    template_id = enroll_pattern(
        store, "alice", 1, expires_at=clock.add_hours(1)
    ).template.template_id
    clock.advance_hours(2)
    if kind == "subject":
        store.subjects.delete(GALLERY, "alice")
    else:
        assert store.templates.delete(GALLERY, template_id) == "alice"
    clock.advance_hours(-2)
    assert (count_templates(store), search_subject_ids(store, 1)) == (0, [])


def test_delete_gallery_with_a_corrupt_revision_erases_everything(store):
    enroll_pattern(store, "alice", 1)
    execute_sql(store, "UPDATE templates SET created_revision = created_revision * 2")
    store.galleries.delete(GALLERY)
    assert count_templates(store) == 0
    with pytest.raises(GalleryNotFoundError):
        store.galleries.get(GALLERY)


@postgres_only
def test_sweep_on_postgres_removes_deleted_data_keys_from_tables_and_log(
    store, replica, postgres, monkeypatch
):
    enroll_pattern(store, "alice", 1)
    enroll_pattern(store, "bob", 2)
    before = list_data_keys(store)
    execute_sql(store, f"ANALYZE {', '.join(table.name for table in DATA_KEY_TABLES)}")
    with replica.database.begin_read(), monkeypatch.context() as patch:
        patch.setattr(postgres_database, "SNAPSHOT_TIMEOUT_SECONDS", 0)
        store.subjects.delete(GALLERY, "alice")
        erased = before - list_data_keys(store)
        store.erase_expired()
    # The data keys of the template, the subject and the index block.
    assert len(erased) == 3
    postgres.execute("CHECKPOINT")
    assert all(key in postgres.read_files() for key in erased)

    replica.erase_expired()
    files = postgres.read_files()
    assert {key for key in before if key in files} == before - erased
    assert search_subject_ids(store, 2) == ["bob"]


@postgres_only
def test_sweep_on_postgres_waits_for_a_search_that_started_earlier(store, replica, monkeypatch):
    enroll_pattern(store, "alice", 1)
    with ExitStack() as search:
        search.enter_context(replica.database.begin_read())
        store.subjects.delete(GALLERY, "alice")
        monkeypatch.setattr(postgres_database.time, "sleep", lambda _: search.close())
        store.erase_expired()
    assert execute_sql(store, "SELECT unscrubbed_revision FROM record") == [(0,)]

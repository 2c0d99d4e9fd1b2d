"""Stores, backups and sealed templates of every format must open in every later version."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData, insert

from gaitway_server.store import EnrollmentDeletedError, IndexConfig, StoreLocation
from gaitway_server.store.db.schema import FORMAT
from gaitway_server.store.db.versioning import migrate_database
from gaitway_server.store.initialization import create_backend
from gaitway_server.store.maintenance.restore import RestoreCounts, restore_backup
from gaitway_server.store.maintenance.upgrade import upgrade_bundle
from testing.stores import (
    GALLERY,
    enroll_pattern,
    find_errors,
    get_embed_function,
    postgres_only,
    run_store_command,
    search_subject_ids,
    sqlite_only,
)

FORMATS = Path(__file__).with_name("formats")


@pytest.fixture(params=range(1, int(FORMAT) + 1))
def golden_store(request, tmp_path):
    return shutil.copytree(FORMATS / str(request.param), tmp_path / "k")


@pytest.fixture
def format_1(tmp_path, location):
    shutil.copy(FORMATS / "1" / "not-a-secret.txt", location.key_file)
    return shutil.copytree(FORMATS / "1", tmp_path / "format 1")


def assert_golden_contents(store, golden_store, next_bundle):
    assert find_errors(store) == []
    sealed = store.unseal_template((golden_store / "sealed.bin").read_bytes())
    assert [
        candidate.subject_id for candidate in store.search_gallery(GALLERY, sealed, 5).candidates
    ] == [
        "Zoë",
        "bob",
    ]
    assert search_subject_ids(store, 2) == ["bob", "Zoë"]
    (template,) = store.templates.list(GALLERY, "Zoë").items
    assert (template.metadata, template.consent_reference) == ({"desk": "4"}, "form 7")
    assert template.expires_at.year == 2999
    assert store.keys.find("live secret").galleries == (GALLERY,)
    assert store.keys.find("revoked secret") is None
    (entry,) = store.audit.list(pseudonym=store.compute_pseudonym(GALLERY, "Zoë")).items
    assert entry.operation == "Enroll"
    assert enroll_pattern(store, "Zoë", 1, request_id="first").replayed
    with pytest.raises(EnrollmentDeletedError):
        enroll_pattern(store, "deleted", 3, request_id="third")
    enroll_pattern(store, "carol", 4)
    assert upgrade_bundle(store, next_bundle, get_embed_function(next_bundle)) == 3
    assert [search_subject_ids(store, seed, 1) for seed in (1, 2, 4)] == [
        ["Zoë"],
        ["bob"],
        ["carol"],
    ]


def test_open_store_reads_every_released_format(golden_store, open_store, next_bundle, caplog):
    location = StoreLocation(
        golden_store, f"sqlite:///{golden_store}/gallery.bin", golden_store / "not-a-secret.txt"
    )
    store = open_store(location, config=IndexConfig(max_exact_templates=0))
    assert_golden_contents(store, golden_store, next_bundle)
    assert "Rebuilding" not in caplog.text


def test_restore_reads_every_released_format(golden_store, location, open_store, next_bundle):
    shutil.copy(golden_store / "not-a-secret.txt", location.key_file)
    assert restore_backup(
        location, golden_store / "backup.bin", get_embed_function
    ) == RestoreCounts(added=2)
    assert_golden_contents(open_store(location), golden_store, next_bundle)


@postgres_only
def test_open_format_1_on_postgres_migrates_it_and_drops_the_old_ciphertexts(
    format_1, location, open_store, next_bundle, postgres, monkeypatch
):
    with (
        monkeypatch.context() as patch,
        closing(create_backend(location)) as database,
        database.begin_write() as connection,
        closing(sqlite3.connect(format_1 / "gallery.bin")) as source,
    ):
        patch.setattr(command, "upgrade", lambda config, _, run=command.upgrade: run(config, "1"))
        migrate_database(connection)
        source.row_factory = sqlite3.Row
        (metadata := MetaData()).reflect(connection)
        for table in metadata.sorted_tables:
            if table.name != "gaitway_format":
                rows = source.execute(f"SELECT * FROM {table.name}")
                connection.execute(insert(table), [dict(row) for row in rows])
            if "key" in table.c:
                connection.exec_driver_sql(f"SELECT setval('{table.name}_key_seq', 100)")
        salts = [row["content"][-16:] for row in source.execute("SELECT content FROM samples")]
    postgres.execute("CHECKPOINT")
    assert any(salt in postgres.read_files() for salt in salts)
    store = open_store(location)
    assert not any(salt in postgres.read_files() for salt in salts)
    assert_golden_contents(store, format_1, next_bundle)


def test_restore_format_1_with_text_that_normalization_lengthened_restores_everything(
    format_1, location, open_store
):
    backup = format_1 / "overlong-text-backup.bin"
    content = backup.read_bytes()
    assert "is intact" in run_store_command("check", location, backup)
    assert restore_backup(location, backup, get_embed_function) == RestoreCounts(added=3)
    store = open_store(location)
    assert len(store.templates.list(GALLERY, "bob").items[0].consent_reference) == 2049
    assert len(store.templates.list("visitors").items[0].metadata["k"]) == 2 * 16383
    assert len(store.audit.list(key_id="key").items) == 1
    assert backup.read_bytes() == content
    assert not list(location.data_dir.glob("*.partial"))


@sqlite_only
def test_restore_format_1_with_an_altered_subject_key_takes_it_from_the_index(
    format_1, location, open_store, next_bundle
):
    with closing(sqlite3.connect(format_1 / "backup.bin")) as connection, connection:
        connection.execute("UPDATE templates SET subject_key = 2, expires_at = 1 WHERE key = 1")
    assert restore_backup(location, format_1 / "backup.bin", get_embed_function) == RestoreCounts(
        added=2
    )
    assert_golden_contents(open_store(location), format_1, next_bundle)


@sqlite_only
def test_open_format_1_with_a_corrupt_row_migrates_the_rest(format_1, location, open_store):
    with closing(sqlite3.connect(format_1 / "gallery.bin")) as connection, connection:
        connection.execute("UPDATE embeddings SET content = x'01' WHERE template_key = 1")
    location = StoreLocation(format_1, f"sqlite:///{format_1}/gallery.bin", location.key_file)
    store = open_store(location)
    assert (search_subject_ids(store, 1), len(find_errors(store))) == (["bob"], 1)
    assert restore_backup(location, format_1 / "backup.bin", get_embed_function).repaired == 1
    assert search_subject_ids(store, 1) == ["Zoë", "bob"]

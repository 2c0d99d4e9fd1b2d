import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gaitway_models.bundles import bundle as bundle_module
from gaitway_models.bundles.bundle import Bundle
from gaitway_server.store.maintenance.backup import write_backup
from testing.stores import (
    GALLERY,
    build_location_options,
    enroll_pattern,
    execute_sql,
    list_all_items,
    run_store_command,
    search_candidates,
    search_subject_ids,
    sqlite_only,
)
from testing.tiny_bundle import write_tiny_bundle

# The real command, killed in the middle of the transaction that saves its 40th embedding.
_KILL_SCRIPT = """
import itertools, os, signal
from gaitway.cli.main import main
from gaitway_server.store.db import blobs

def save_then_kill(*arguments, save=blobs.save_embedding, calls=itertools.count(1)):
    save(*arguments)
    if next(calls) == 40:
        os.kill(os.getpid(), signal.SIGKILL)

blobs.save_embedding = save_then_kill
main()
"""
_KILL_AFTER_MIGRATION_SCRIPT = """
import os, signal
from gaitway.cli.main import main
from gaitway_server.store.maintenance import backup

def migrate_then_kill(*arguments, migrate=backup.migrate_database):
    migrate(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

backup.migrate_database = migrate_then_kill
main()
"""


def run_and_kill(command, location, *arguments, script=_KILL_SCRIPT):
    process = subprocess.run(
        [sys.executable, "-c", script, command, *arguments, *build_location_options(location)]
    )
    assert process.returncode == -signal.SIGKILL


@pytest.fixture
def enrolled_subjects(store):
    for seed in range(60):
        enroll_pattern(store, f"p{seed}", seed)


def test_restore_command_reproduces_the_search_results(
    store, location, new_location, open_store, tmp_path
):
    enroll_pattern(store, "alice", 1)
    enroll_pattern(store, "bob", 2)
    file, target = tmp_path / "Sicherung ä.bak", new_location()
    assert str(location.key_file) in run_store_command("backup", location, file)
    restored = run_store_command("restore", target, file)
    assert "added: 2" in restored and "no admin.key" in restored
    assert search_candidates(open_store(target), 1) == search_candidates(store, 1)

    store.subjects.delete(GALLERY, "alice")
    assert "deleted or have expired: 1" in run_store_command("restore", location, file)
    assert search_subject_ids(store, 1) == ["bob"]


def test_upgrade_command_after_a_kill_resumes_during_concurrent_changes(
    store, enrolled_subjects, location, bundle, next_bundle
):
    before = search_candidates(store, 1)
    run_and_kill("upgrade", location, "--bundle", next_bundle.directory)
    assert (store.get_active_bundle().bundle.id, search_candidates(store, 1)) == (bundle.id, before)
    count_query = "SELECT count(*) FROM embeddings WHERE bundle_id = :id"
    assert execute_sql(store, count_query, id=next_bundle.id) == [(32,)]

    seeds = set(range(60))
    with ThreadPoolExecutor(1) as pool:
        resumed = pool.submit(
            run_store_command, "upgrade", location, "--bundle", next_bundle.directory
        )
        for step in range(8):
            enroll_pattern(store, f"p{100 + step}", 100 + step)
            store.subjects.delete(GALLERY, f"p{step * 7}")
            seeds = seeds - {step * 7} | {100 + step}
        assert f"to {next_bundle.id}" in resumed.result()

    assert store.get_active_bundle().bundle.id == next_bundle.id
    assert sorted(search_subject_ids(store, 0)) == sorted(f"p{seed}" for seed in seeds)
    assert all(search_subject_ids(store, seed, 1) == [f"p{seed}"] for seed in seeds)


@sqlite_only
@pytest.mark.parametrize("command", ["restore", "check"])
def test_command_killed_with_a_format_1_backup_leaves_no_copy(location, command):
    format_1 = Path(__file__).parents[1] / "formats" / "1"
    shutil.copy(format_1 / "not-a-secret.txt", location.key_file)
    run_and_kill(command, location, format_1 / "backup.bin", script=_KILL_AFTER_MIGRATION_SCRIPT)
    assert list(location.data_dir.iterdir()) == []


@sqlite_only
def test_restore_command_after_a_kill_resumes(
    store, enrolled_subjects, new_location, open_store, tmp_path
):
    write_backup(store.database, file := tmp_path / "backup")
    run_and_kill("restore", target := new_location(), file)
    assert "Already in the store: 32" in run_store_command("restore", target, file)
    restored = open_store(target)
    assert list_all_items(restored.templates.list, GALLERY) == list_all_items(
        store.templates.list, GALLERY
    )
    assert search_candidates(restored, 1) == search_candidates(store, 1)


def test_upgrade_command_with_new_thresholds_keeps_embeddings_and_guards_the_calibration(
    store, replica, location, bundle, tmp_path, monkeypatch
):
    enroll_pattern(store, "alice", 1)
    stored = execute_sql(store, "SELECT content FROM embeddings")
    calibrated = write_tiny_bundle(tmp_path, calibrated=True)
    assert calibrated.id == bundle.id
    assert "thresholds" in run_store_command("upgrade", location, "--bundle", calibrated.directory)
    assert replica.get_active_bundle().bundle.manifest == calibrated.manifest
    assert search_candidates(replica, 1)[0][2] > 0
    assert execute_sql(store, "SELECT content FROM embeddings") == stored

    monkeypatch.setattr(bundle_module, "DEFAULT_BUNDLE", bundle.directory)
    assert Bundle.load_directory().manifest == bundle.manifest
    assert "keep their own thresholds" in run_store_command("upgrade", location)
    assert "nothing would match" in run_store_command(
        "upgrade", location, "--bundle", bundle.directory, exit_code=2
    )
    assert replica.get_active_bundle().bundle.calibrated
    run_store_command("upgrade", location, "--bundle", bundle.directory, "--allow-uncalibrated")
    assert not replica.get_active_bundle().bundle.calibrated


@sqlite_only
def test_restore_command_with_a_flipped_bit_skips_one_template(
    store, location, new_location, open_store, tmp_path
):
    enroll_pattern(store, "alice", 1)
    ((sample,),) = execute_sql(store, "SELECT content FROM samples")
    enroll_pattern(store, "bob", 2)
    run_store_command("backup", location, file := tmp_path / "backup")
    content = bytearray(file.read_bytes())
    content[content.index(sample[-16:])] ^= 1
    file.write_bytes(content)
    assert "corrupt in the backup: 1" in run_store_command(
        "restore", target := new_location(), file, exit_code=7
    )
    assert search_subject_ids(open_store(target), 1) == ["bob"]


@sqlite_only
def test_store_commands_with_invalid_arguments_create_nothing(
    store, location, new_location, bundle, tmp_path
):
    (existing_file := tmp_path / "taken").write_text("notes")
    empty = new_location()
    for command, target, arguments, message in [
        ("backup", empty, [tmp_path / "new"], "no Gaitway store"),
        ("backup", location, [existing_file], "already exists"),
        ("backup", location, [tmp_path], "already exists"),
        ("backup", location, [existing_file / "inside"], "Cannot write"),
        ("restore", empty, [tmp_path], "no backup file"),
        ("restore", empty, [existing_file], "Gaitway's"),
        ("upgrade", empty, ["--bundle", bundle.directory], "no Gaitway store"),
        ("upgrade", location, ["--bundle", tmp_path], "missing or damaged"),
        ("upgrade", location, ["--bundle", tmp_path / "typo"], "no bundle folder"),
    ]:
        assert message in run_store_command(command, target, *arguments, exit_code=2)
    assert not empty.data_dir.exists()
    assert (list(tmp_path.iterdir()), existing_file.read_text()) == ([existing_file], "notes")

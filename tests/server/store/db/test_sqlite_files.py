import os
import shutil
import stat
import subprocess
import sys

import pytest

from gaitway_models.files import write_atomically
from gaitway_server.store import Store, StoreCorruptError, StoreUnavailableError, initialization
from gaitway_server.store.db import sqlite_database
from testing.stores import enroll_pattern, run_store_command, search_subject_ids, sqlite_only

_HOLD_WRITE_LOCK = """
import sys, filelock
with filelock.FileLock(sys.argv[1]):
    print(flush=True)
    sys.stdin.read()
"""


@sqlite_only
@pytest.mark.parametrize("size", [0, 1, 100])
def test_open_truncated_database_is_rejected_unmodified(store, location, tmp_path, size):
    enroll_pattern(store, "alice", 1)
    run_store_command("backup", location, tmp_path / "backup")
    store.close()
    os.truncate(path := location.data_dir / "gaitway.db", size)
    (log := path.with_name("gaitway.db-wal")).write_bytes(b"log")
    with pytest.raises(StoreCorruptError, match="truncated"):
        Store.open(location)
    assert (path.stat().st_size, log.read_bytes()) == (size, b"log")

    path.unlink()
    run_store_command("restore", location, tmp_path / "backup")
    with Store.open(location) as restored:
        assert search_subject_ids(restored, 1) == ["alice"]


@sqlite_only
def test_open_after_an_interrupted_creation_creates_the_store(location, bundle, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(initialization, "save_bundle", lambda *_: 1 / 0)
        Store.open(location, bundle.directory)
    assert location.key_file.exists()
    with Store.open(location, bundle.directory) as store:
        assert store.galleries.list().items == []


@sqlite_only
def test_create_beside_the_log_of_a_deleted_database_ignores_that_log(
    store, location, new_location, open_store, bundle
):
    enroll_pattern(store, "alice", 1)
    (target := new_location()).data_dir.mkdir()
    shutil.copy(location.data_dir / "gaitway.db-wal", target.data_dir)
    assert open_store(target, bundle.directory).galleries.list().items == []


@sqlite_only
def test_commit_and_checkpoint_wait_for_the_lock_of_another_process(store, location, monkeypatch):
    monkeypatch.setattr(sqlite_database, "LOCK_TIMEOUT_SECONDS", 0)
    command = [sys.executable, "-c", _HOLD_WRITE_LOCK, location.data_dir / "gaitway.db.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(StoreUnavailableError, match="busy"):
            enroll_pattern(store, "alice", 1)
        assert not store.database.backend.scrub_files()
        assert store.galleries.list().items == []
    enroll_pattern(store, "alice", 1)
    assert store.database.backend.scrub_files()


def test_write_atomically_syncs_the_file_before_the_rename_and_the_directory_after(
    tmp_path, monkeypatch
):
    (path := tmp_path / "checkpoint").write_bytes(b"old")
    synced = []

    def record_sync(target):
        descriptor = target if isinstance(target, int) else target.fileno()
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.read_bytes()))

    monkeypatch.setattr(os, "fsync", record_sync)
    write_atomically(path, b"new")
    assert synced == [(False, b"old"), (True, b"new")]
    assert list(tmp_path.iterdir()) == [path]

import shutil

import pytest

from gaitway_server.store import BundleMismatchError, Store, StoreError
from gaitway_server.store.maintenance.upgrade import upgrade_bundle
from testing.stores import (
    GALLERY,
    create_enrollment,
    enroll_pattern,
    execute_sql,
    get_embed_function,
    search_candidates,
    search_subject_ids,
)
from testing.tiny_bundle import write_tiny_bundle


def enroll_subjects(store, count):
    for seed in range(count):
        enroll_pattern(store, f"p{seed}", seed)


def interrupt_upgrade(store, bundle):
    def raise_after_first_batch(completed, total):
        if completed:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        upgrade_bundle(store, bundle, get_embed_function(bundle), raise_after_first_batch)


def test_open_without_the_installed_bundle_uses_the_stored_copy(
    location, open_store, next_bundle, tmp_path
):
    installed = write_tiny_bundle(tmp_path / "installed")
    store = open_store(location, installed.directory)
    enroll_subjects(store, 2)
    before = search_candidates(store, 1)
    shutil.rmtree(installed.directory)
    (store.get_active_bundle().bundle.directory / "gait.onnx").write_bytes(b"")

    assert search_candidates(open_store(location), 1) == before
    with pytest.raises(StoreError, match=f"{installed.id}.*gaitway upgrade --bundle"):
        Store.open(location, next_bundle.directory)


def test_bundle_change_without_reembedding_applies_immediately(
    store, location, open_store, next_bundle, tmp_path
):
    open_store(location, next_bundle.directory)
    assert store.get_active_bundle().bundle.id == next_bundle.id
    enroll_subjects(store, 2)
    before = search_candidates(store, 1)
    renamed = write_tiny_bundle(tmp_path, seed=1, name="renamed")
    assert upgrade_bundle(store, renamed, get_embed_function(renamed)) == 0
    assert store.get_active_bundle().bundle.manifest.name == "renamed"
    assert search_candidates(store, 1) == before


def test_open_with_the_old_bundle_directory_keeps_upgraded_thresholds(
    store, location, open_store, bundle, tmp_path, caplog
):
    calibrated = write_tiny_bundle(tmp_path, calibrated=True)
    assert calibrated.id == bundle.id
    upgrade_bundle(store, calibrated, get_embed_function(calibrated))
    assert open_store(location, bundle.directory).get_active_bundle().bundle.calibrated
    assert "Keeping the stored manifest" in caplog.text


def test_upgrade_in_progress_serves_the_old_bundle(store, replica, bundle, next_bundle, caplog):
    enroll_subjects(store, 40)
    old = create_enrollment(replica, "late", 50)
    sealed, calls = replica.seal_template(old.template), []

    def run_concurrently(completed, total):
        if replica.get_active_bundle().bundle.id == bundle.id:
            calls.append(step := len(calls))
            enroll_pattern(replica, f"p{100 + step}", 100 + step)
            replica.subjects.delete(GALLERY, f"p{step}")
            replica.subjects.delete(GALLERY, f"p{39 - step}")
            assert search_subject_ids(replica, 100 + step, top_k=1) == [f"p{100 + step}"]

    upgrade_bundle(store, next_bundle, get_embed_function(next_bundle), run_concurrently)

    assert calls == [0, 1, 2]
    assert replica.get_active_bundle().bundle.id == next_bundle.id
    remaining = [*range(3, 37), 100, 101, 102]
    assert sorted(search_subject_ids(replica, 3)) == sorted(f"p{seed}" for seed in remaining)
    assert all(search_subject_ids(replica, seed, 1) == [f"p{seed}"] for seed in remaining[::6])
    assert "Rebuilding" not in caplog.text
    for table in ("embeddings", "index_blocks", "bundle_files"):
        assert execute_sql(store, f"SELECT DISTINCT bundle_id FROM {table}") == [(next_bundle.id,)]
    for call in (
        lambda: replica.enroll_template(old),
        lambda: replica.search_gallery(GALLERY, old.template, 1),
        lambda: replica.compare_with_subject(GALLERY, "p5", old.template),
        lambda: replica.unseal_template(sealed),
    ):
        with pytest.raises(BundleMismatchError, match=f"{bundle.id}.*{next_bundle.id}"):
            call()


def test_upgrade_after_an_interruption_resumes_or_is_replaced(store, bundle, next_bundle, tmp_path):
    enroll_subjects(store, 24)
    before = search_candidates(store, 1)
    interrupt_upgrade(store, write_tiny_bundle(tmp_path, seed=2))
    interrupt_upgrade(store, next_bundle)
    assert search_candidates(store, 1) == before
    assert upgrade_bundle(store, next_bundle, get_embed_function(next_bundle)) == 8
    assert upgrade_bundle(store, bundle, get_embed_function(bundle)) == 24
    assert search_candidates(store, 1) == before
    assert execute_sql(store, "SELECT id FROM bundles") == [(bundle.id,)]


def test_upgrade_superseded_by_another_fails(store, replica, next_bundle, tmp_path):
    enroll_subjects(store, 2)
    third = write_tiny_bundle(tmp_path, seed=2)

    def run_concurrently(completed, total):
        upgrade_bundle(replica, third, get_embed_function(third))

    with pytest.raises(StoreError, match="superseded"):
        upgrade_bundle(store, next_bundle, get_embed_function(next_bundle), run_concurrently)
    assert (store.get_active_bundle().bundle.id, search_subject_ids(store, 1)) == (
        third.id,
        ["p1", "p0"],
    )

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

from gaitway_server.store import IndexConfig
from gaitway_server.store.db import queries
from gaitway_server.store.db.blobs import StoredTemplate
from gaitway_server.store.galleries.enrollment import enroll_template
from gaitway_server.store.index import blocks
from testing.stores import (
    GALLERY,
    create_enrollment,
    create_probe,
    enroll_pattern,
    execute_sql,
    search_candidates,
    search_subject_ids,
)


@pytest.fixture
def index_config():
    """Makes a few dozen templates take the code paths of a large gallery."""
    return IndexConfig(
        max_exact_templates=4,
        shortlist_subjects=3,
        estimated_templates=6,
        block_size=4,
        template_cache_size=5,
    )


def test_search_with_the_index_equals_exact_search(store):
    references = {}
    for take in range(2):
        for seed in range(15):
            enroll_pattern(store, f"p{seed}", seed, take)
            references.setdefault(f"p{seed}", []).append(create_probe(store, seed, take))
    for seed in range(15):
        result = store.search_gallery(GALLERY, create_probe(store, seed), 1)
        exact = (
            store.get_active_bundle()
            .scorer.identify(create_probe(store, seed), references)
            .candidates[0]
        )
        (candidate,) = result.candidates
        assert candidate.subject_id == exact.subject == f"p{seed}"
        assert candidate.candidate.score == pytest.approx(exact.score)
        assert result.decision.limited_by == "UNCALIBRATED"
        (verified,) = store.compare_with_subject(
            GALLERY, candidate.subject_id, create_probe(store, seed)
        ).candidates
        assert verified.template_id == candidate.template_id


def test_search_with_many_duplicate_or_expired_templates_finds_the_other_subjects(store, clock):
    for take in range(20):
        enroll_pattern(store, "alice", 1, take)
        enroll_pattern(store, f"gone{take}", 1, take, expires_at=clock.add_hours(1))
    enroll_pattern(store, "bob", 2)
    enroll_pattern(store, "carol", 3)
    clock.advance_hours(2)
    first, *other_ids = search_subject_ids(store, 1, top_k=3)
    assert (first, sorted(other_ids)) == ("alice", ["bob", "carol"])


def test_search_on_another_replica_sees_every_committed_change(store, replica):
    def run_worker(worker):
        writer, reader = (store, replica) if worker % 2 else (replica, store)
        for seed in range(worker * 10, worker * 10 + 5):
            enroll_pattern(writer, f"p{seed}", seed)
            assert search_subject_ids(reader, seed, top_k=1) == [f"p{seed}"]
            if seed % 2:
                reader.subjects.delete(GALLERY, f"p{seed}")
                assert f"p{seed}" not in search_subject_ids(writer, seed)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_worker, range(4)))
    assert len(search_subject_ids(store, 0)) == store.galleries.get(GALLERY).subject_count == 12


def test_search_after_a_slow_commit_sees_the_change(store, replica):
    enroll_pattern(store, "first", 0)
    slow = create_enrollment(store, "slow", 1)
    with ThreadPoolExecutor(1) as pool:
        with store.database.begin_write() as transaction:
            enroll_template(transaction, store.index, store.get_active_bundle().bundle, slow)
            quick = pool.submit(enroll_pattern, replica, "quick", 2)
            assert search_subject_ids(replica, 1) == ["first"]
            assert not quick.done()
        quick.result()
    assert sorted(search_subject_ids(replica, 1)) == ["first", "quick", "slow"]


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM index_blocks",
        "DELETE FROM index_blocks WHERE number = 1",
        "UPDATE index_blocks SET content = substr(content, 1, 50) WHERE number = 1",
        "UPDATE index_blocks SET content = :content, revision = :revision WHERE number = 0",
    ],
    ids=["missing", "partly missing", "corrupt", "stale"],
)
def test_search_with_a_corrupt_index_rebuilds_it(store, open_store, location, statement):
    enroll_pattern(store, "p0", 0)
    ((content, revision),) = execute_sql(store, "SELECT content, revision FROM index_blocks")
    for seed in range(1, 7):
        enroll_pattern(store, f"p{seed}", seed)
    before = [result for result in search_candidates(store, 1) if result[0] != "p5"]
    execute_sql(store, statement, content=content, revision=revision)

    restarted = open_store(location)
    restarted.subjects.delete(GALLERY, "p5")
    assert search_candidates(restarted, 1) == search_candidates(store, 1) == before
    assert execute_sql(store, "SELECT count(*) FROM index_blocks") == [(2,)]


def test_search_with_sketches_from_another_encoder_rebuilds_the_index(store, open_store, location):
    for seed in range(12):
        enroll_pattern(store, f"p{seed}", seed)
    with store.database.begin_write() as transaction:
        for number, entries in list(
            blocks.iterate_changed_blocks(transaction, 1, after_revision=0)
        ):
            inverted = entries.copy()
            inverted["sketch"] ^= 255
            blocks.Block(1, transaction.bundle_id, number).save_entries(transaction, inverted)
    assert search_subject_ids(open_store(location), 7, top_k=1) == ["p7"]


def test_search_after_a_database_rollback_returns_no_stale_template(store, replica, location):
    enroll_pattern(store, "bob", 2)
    enroll_pattern(store, "alice", 1)
    assert search_subject_ids(store, 1, top_k=1) == ["alice"]
    replica.subjects.delete(GALLERY, "alice")
    if location.database:
        execute_sql(store, "SELECT setval('templates_key_seq', 1), setval('subjects_key_seq', 1)")
    else:
        execute_sql(store, "UPDATE sqlite_sequence SET seq = 1")
    enroll_pattern(replica, "carol", 3)
    assert search_candidates(store, 1) == search_candidates(replica, 1)


def is_template_in_memory(template_id):
    return any(
        type(item) is StoredTemplate and item.template_id == template_id
        for item in gc.get_objects()
    )


def test_sweep_evicts_deleted_templates_from_memory(store, replica):
    for seed in range(6):
        enroll_pattern(store, f"p{seed}", seed)
    assert search_subject_ids(store, 5, top_k=1) == ["p5"]
    template_id = store.templates.list(GALLERY, "p5").items[0].template_id
    bundle = store.get_active_bundle().bundle
    with store.database.begin_read() as transaction:
        table = store.index.load_table(
            transaction, bundle, queries.find_gallery(transaction, GALLERY)
        )
    assert len(table) == 6 and is_template_in_memory(template_id)

    replica.subjects.delete(GALLERY, "p5")
    store.erase_expired()
    assert not is_template_in_memory(template_id)
    assert sorted(table["template"]) == [1, 2, 3, 4, 5]

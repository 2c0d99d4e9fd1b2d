from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from gaitway_server.store import (
    ApiKeyNotFoundError,
    AuditEntry,
    EnrollmentDeletedError,
    GalleryNotFoundError,
    InvalidValueError,
    LastAdminKeyError,
    RequestIdReusedError,
    SubjectNotFoundError,
    TemplateNotFoundError,
)
from testing.stores import (
    GALLERY,
    create_enrollment,
    create_probe,
    enroll_pattern,
    execute_sql,
    list_all_items,
    search_subject_ids,
)


def test_enroll_attributes_are_read_back_unchanged(store, replica, bundle, clock):
    attributes = {"consent_reference": "form 7", "expires_at": clock.add_hours(1)}
    enroll_pattern(store, "alice", 1, metadata={"desk": "4", "team": "red"})
    enrolled = enroll_pattern(
        store, "alice", 1, sequence_seed=1, metadata={"desk": "5"}, **attributes
    )

    subject = replica.subjects.get(GALLERY, "alice")
    assert subject.pseudonym == replica.compute_pseudonym(GALLERY, "alice")
    assert subject.template_count == 2
    template = replica.templates.get(GALLERY, enrolled.template.template_id)
    assert template == enrolled.template
    assert template.metadata == {"desk": "5"}
    assert (template.consent_reference, template.expires_at) == tuple(attributes.values())
    assert (template.bundle_id, template.frames, template.created_at) == (bundle.id, 3, clock.now)


def test_lookup_of_a_missing_item_names_it(store):
    template_id = enroll_pattern(store, "alice", 1).template.template_id
    enroll_pattern(store, "bob", 2, gallery="visitors")
    with pytest.raises(GalleryNotFoundError, match="'nowhere'"):
        search_subject_ids(store, 1, gallery="nowhere")
    with pytest.raises(GalleryNotFoundError):
        store.subjects.get("nowhere", "alice")
    with pytest.raises(SubjectNotFoundError, match="'bob'"):
        store.compare_with_subject(GALLERY, "bob", create_probe(store, 2))
    for invalid_id in (template_id, "\0", ""):
        with pytest.raises(TemplateNotFoundError):
            store.templates.delete("visitors", invalid_id)
    assert search_subject_ids(store, 1) == ["alice"]


def test_enroll_special_characters_are_stored_literally(store):
    names = ["'; DROP TABLE subjects; --", "../../x", "%_", "李雷", "👩‍🔬", "a", "A", "é" * 256]
    for seed, name in enumerate(names):
        enroll_pattern(store, name, seed, gallery=name, metadata={name: f"{name}\n\0"})
    for seed, name in enumerate(names):
        assert search_subject_ids(store, seed, gallery=name) == [name]
        assert store.templates.list(name, name).items[0].metadata == {name: f"{name}\n\0"}
    assert [gallery.name for gallery in list_all_items(store.galleries.list)] == names


def test_enroll_canonically_equivalent_names_give_one_subject(store):
    enroll_pattern(store, "Zoe\u0308", 1, gallery="cafe\u0301")
    enroll_pattern(store, " Zo\u00eb ", 1, sequence_seed=1, gallery="caf\u00e9")
    subject = store.subjects.get("caf\u00e9", "Zoe\u0308")
    assert (subject.subject_id, subject.template_count) == ("Zo\u00eb", 2)
    assert store.compute_pseudonym("cafe\u0301", "Zoe\u0308") == store.compute_pseudonym(
        "caf\u00e9", "Zo\u00eb"
    )


def test_enroll_invalid_values_store_nothing(store):
    for subject_id in ("", "  ", "a\nb", "a\0", "\x1b[2J", "\ud800", "x" * 257):
        with pytest.raises(InvalidValueError, match="subject id"):
            enroll_pattern(store, subject_id, 1)
    for attributes in (
        {"metadata": {"notes": "x" * 20_000}},
        {"consent_reference": "x" * 3000},
        {"expires_at": datetime(2999, 1, 1)},
        {"expires_at": datetime(2001, 1, 1, tzinfo=UTC)},
    ):
        with pytest.raises(InvalidValueError):
            enroll_pattern(store, "alice", 1, **attributes)
    for token in ("x", "-1", "9" * 30, "²"):
        with pytest.raises(InvalidValueError, match="page token"):
            store.galleries.list(page_token=token)
    assert store.galleries.list().items == []


def test_list_during_deletions_skips_no_subject(store):
    for seed in range(5):
        enroll_pattern(store, f"p{seed}", seed)
    first_page = store.subjects.list(GALLERY, page_size=2)
    store.subjects.delete(GALLERY, "p0")
    store.subjects.delete(GALLERY, "p1")
    second_page = store.subjects.list(GALLERY, page_size=3, page_token=first_page.next_page_token)
    assert [subject.subject_id for subject in second_page.items] == ["p2", "p3", "p4"]
    assert second_page.next_page_token == ""


def test_enroll_concurrently_with_one_request_id_stores_one_template(store, replica):
    enrollment = create_enrollment(store, "alice", 1, request_id="r1")
    assert store.find_enrollment(GALLERY, "alice", "r1") is None
    with ThreadPoolExecutor(6) as pool:
        results = list(
            pool.map(lambda instance: instance.enroll_template(enrollment), [store, replica] * 3)
        )
    assert sorted(result.replayed for result in results) == [False] + [True] * 5
    assert store.find_enrollment(GALLERY, "alice", "r1").template == results[0].template
    assert store.galleries.get(GALLERY).template_count == 1
    with pytest.raises(RequestIdReusedError):
        enroll_pattern(store, "bob", 2, request_id="r1")


def test_enroll_replay_after_deletion_is_rejected(store):
    enroll_pattern(store, "alice", 1, request_id="r1")
    store.galleries.delete(GALLERY)
    with pytest.raises(EnrollmentDeletedError):
        enroll_pattern(store, "alice", 1, request_id="r1")
    assert store.galleries.list().items == []


def test_expired_template_is_hidden_at_once_and_erased_by_the_sweep(store, clock):
    enroll_pattern(store, "alice", 1, expires_at=clock.add_hours(1))
    enroll_pattern(store, "bob", 2)
    assert search_subject_ids(store, 1) == ["alice", "bob"]
    clock.advance_hours(1)
    assert search_subject_ids(store, 1) == ["bob"]
    with pytest.raises(SubjectNotFoundError):
        store.compare_with_subject(GALLERY, "alice", create_probe(store, 1))
    assert store.erase_expired() == {(GALLERY, store.compute_pseudonym(GALLERY, "alice")): 1}
    assert not store.erase_expired()
    for table in ("subjects", "templates", "samples", "embeddings"):
        assert execute_sql(store, f"SELECT count(*) FROM {table}") == [(1,)]


def test_revoke_key_applies_to_every_replica(store, replica):
    key = store.keys.create("secret", "door", ["identify"], ["cafe\u0301"])
    assert replica.keys.find("secret") == key
    assert (key.operations, key.galleries) == (("identify",), ("caf\u00e9",))
    assert replica.keys.find("other") is None
    revoked = store.keys.revoke(key.key_id)
    assert replica.keys.create("secret", "again", ["admin"], []) == revoked
    assert replica.keys.find("secret") is None
    assert list_all_items(replica.keys.list) == [revoked]
    for key_id in ("0" * 16, "\0"):
        with pytest.raises(ApiKeyNotFoundError):
            store.keys.revoke(key_id)


def test_revoke_last_admin_key_is_rejected(store):
    first, second = (store.keys.create(name, name, ["ADMIN"], []) for name in "ab")
    store.keys.revoke(first.key_id, keep_one_with="ADMIN")
    with pytest.raises(LastAdminKeyError):
        store.keys.revoke(second.key_id, keep_one_with="ADMIN")
    assert store.keys.find("b") == second


def test_audit_list_with_filters_returns_newest_first(store, replica, clock):
    entries = [
        AuditEntry(
            time=clock.now + timedelta(seconds=n),
            key_id=f"k{n % 2}",
            operation="Identify",
            outcome="MATCH",
            gallery=["caf\u00e9", "bad\0name", ""][n % 3],
            pseudonyms=(f"p{n}", f"p{n - 1}"),
            request_id=str(n),
        )
        for n in range(7)
    ]
    store.audit.append(entries[4:])
    replica.audit.append(entries[:4])
    for filters, expected in [
        ({}, [6, 5, 4, 3, 2, 1, 0]),
        ({"galleries": ["cafe\u0301", "other"]}, [6, 3, 0]),
        ({"key_id": "k1", "since": entries[3].time}, [5, 3]),
        ({"pseudonym": "p2"}, [3, 2]),
        ({"since": datetime(1900, 1, 1, tzinfo=UTC), "key_id": "k0"}, [6, 4, 2, 0]),
    ]:
        assert list_all_items(partial(store.audit.list, **filters)) == [
            entries[n] for n in expected
        ]


def test_audit_prune_deletes_older_entries_with_their_pseudonyms(store, clock):
    entries = [
        AuditEntry(clock.add_hours(hour), "k", "Identify", "MATCH", GALLERY, ("alice", f"p{hour}"))
        for hour in range(7)
    ]
    store.audit.append(entries)

    assert [store.audit.prune(clock.add_hours(5), batch_size=2) for _ in range(2)] == [5, 0]
    assert store.audit.list(pseudonym="alice").items == [entries[6], entries[5]]
    assert execute_sql(store, "SELECT count(*) FROM audit_subjects") == [(4,)]

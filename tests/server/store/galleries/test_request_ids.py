"""Request ids across API keys, and replacement."""

from dataclasses import replace

import pytest

from gaitway_server.store import (
    EnrollmentDeletedError,
    InvalidValueError,
    Requester,
    RequestIdReusedError,
)
from gaitway_server.store.db import blobs
from gaitway_server.store.maintenance.backup import write_backup
from gaitway_server.store.maintenance.restore import restore_backup
from testing.stores import GALLERY, enroll_pattern, get_embed_function

KIOSK = Requester("kiosk", may_read=False)
OTHER_KIOSK = Requester("other", may_read=False)
ADMIN = Requester("admin", may_read=True)


def enroll_alice(store, requester=KIOSK, take=0, **attributes):
    return enroll_pattern(
        store, "alice", 1, take, request_id="id", requester=requester, **attributes
    )


def test_replay_by_another_key_stores_nothing_and_is_readable_only_with_permission(store):
    template = enroll_alice(store, consent_reference="form").template
    for requester, is_readable in ((KIOSK, True), (ADMIN, True), (OTHER_KIOSK, False)):
        assert bool(store.find_enrollment(GALLERY, "alice", "id", requester)) == is_readable
        replay = enroll_alice(store, requester)
        assert (replay.replayed, replay.is_readable) == (True, is_readable)
    assert store.templates.list(GALLERY).items == [template]

    store.subjects.delete(GALLERY, "alice")
    assert store.find_enrollment(GALLERY, "alice", "id", OTHER_KIOSK) is None
    with pytest.raises(EnrollmentDeletedError):
        enroll_alice(store, OTHER_KIOSK)


def test_request_id_for_another_subject_conflicts_only_within_one_key(store):
    enroll_alice(store)
    with pytest.raises(RequestIdReusedError):
        enroll_pattern(store, "bob", 2, request_id="id", requester=KIOSK)
    assert not enroll_pattern(store, "bob", 2, request_id="id", requester=OTHER_KIOSK).replayed


def test_replace_erases_one_template_and_inherits_its_attributes(store, clock):
    other = enroll_pattern(store, "alice", 1, sequence_seed=5).template
    attributes = {"consent_reference": "form", "expires_at": clock.add_hours(1)}
    old = enroll_alice(store, metadata={"desk": "4", "floor": "1"}, **attributes).template
    result = enroll_alice(store, metadata={"desk": "5"}, replace=True)
    new = result.template
    assert result.replaced and new.template_id != old.template_id
    assert new == replace(old, template_id=new.template_id, metadata={"desk": "5", "floor": "1"})
    assert store.templates.list(GALLERY).items == [other, new]
    assert store.galleries.get(GALLERY).template_count == 2
    for retry in ({}, {"metadata": {"desk": "5"}, "replace": True}):
        replay = enroll_alice(store, **retry)
        assert (replay.replayed, replay.template) == (True, new)


def test_replace_by_a_key_without_read_never_discloses_inherited_attributes(store):
    enroll_alice(store, consent_reference="form")
    assert not enroll_alice(store, OTHER_KIOSK, take=1, replace=True).is_readable
    assert not enroll_alice(store, OTHER_KIOSK).is_readable
    enroll_alice(store, ADMIN, metadata={"note": "private"}, replace=True)
    assert store.find_enrollment(GALLERY, "alice", "id", KIOSK) is None
    assert not enroll_alice(store, KIOSK).is_readable


def test_replace_that_fails_keeps_the_old_template(store, clock, monkeypatch):
    old = enroll_alice(store).template
    with pytest.raises(InvalidValueError):
        enroll_alice(store, expires_at=clock.add_hours(-1), replace=True)
    monkeypatch.setattr(blobs, "save_embedding", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        enroll_alice(store, take=1, replace=True)
    assert store.templates.list(GALLERY).items == [old]


def test_replace_survives_a_restore_and_revives_no_erased_subject(store, location, tmp_path):
    assert not enroll_alice(store, replace=True).replaced
    write_backup(store.database, tmp_path / "backup")
    new = enroll_alice(store, take=1, replace=True).template
    restore_backup(location, tmp_path / "backup", get_embed_function)
    assert store.templates.list(GALLERY).items == [enroll_alice(store).template] == [new]
    store.subjects.delete(GALLERY, "alice")
    with pytest.raises(EnrollmentDeletedError):
        enroll_alice(store, replace=True)

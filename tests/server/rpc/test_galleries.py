from datetime import UTC, datetime

import pytest

from gaitway import NotFoundError
from testing.server import encode_walker_silhouettes


def test_enrollments_support_get_list_and_delete(client, gallery):
    expiry = datetime(2999, 1, 2, tzinfo=UTC)
    attributes = {
        "consent_reference": "form 12",
        "expire_time": expiry,
        "metadata": {"door": "Nörd"},
    }
    first = client.enroll(
        "alice", encode_walker_silhouettes(1), gallery=gallery, **attributes
    ).template
    for name in ("alice", "bob", "carol"):
        client.enroll(name, encode_walker_silhouettes(1), gallery=gallery)

    assert client.get_template(first.template_id, gallery=gallery) == first
    assert {name: getattr(first, name) for name in attributes} == attributes
    assert client.get_subject("alice", gallery=gallery).template_count == 2
    subjects = client.list_subjects(gallery=gallery, page_size=2)
    assert [subject.subject_id for subject in subjects] == ["alice", "bob", "carol"]
    assert len(list(client.list_templates(gallery=gallery, page_size=3))) == 4
    assert len(list(client.list_templates("alice", gallery=gallery))) == 2

    client.delete_template(first.template_id, gallery=gallery)
    client.delete_subject("bob", gallery=gallery)
    gallery_info = client.get_gallery(gallery)
    assert (gallery_info.subject_count, gallery_info.template_count) == (2, 2)
    assert gallery_info in client.list_galleries(page_size=2)
    candidates = client.identify(encode_walker_silhouettes(1), gallery=gallery).tracks[0].candidates
    assert {candidate.subject_id for candidate in candidates} == {"alice", "carol"}

    client.delete_gallery(gallery)
    with pytest.raises(NotFoundError):
        client.identify(encode_walker_silhouettes(1), gallery=gallery)


@pytest.mark.parametrize("name", ["'; DROP TABLE subjects;--", "../../x", "%s {0}", "😀" * 256])
def test_names_with_special_characters_are_literal(client, name):
    with pytest.raises(NotFoundError):
        client.get_subject(name, gallery=name)
    client.enroll("someone else", encode_walker_silhouettes(2), gallery=name)
    with pytest.raises(NotFoundError):
        client.get_subject(name, gallery=name)
    client.enroll(name, encode_walker_silhouettes(1), gallery=name)
    assert (
        client.identify(encode_walker_silhouettes(1), gallery=name).tracks[0].match.subject_id
        == name
    )


def test_get_server_info_reports_bundle_devices_and_limits(client):
    info = client.get_server_info()
    assert (info.bundle.name, info.bundle.calibrated) == ("strict", True)
    assert info.devices["gait"] in ("cpu", "cuda")
    assert info.limits["max_bytes"] == 2**30
    assert {"max_seconds", "max_pixels", "max_tracks", "max_top_k"} <= info.limits.keys()

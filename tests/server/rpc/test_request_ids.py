"""What Enroll discloses to each API key, and who may replace."""

import pytest

from gaitway import GaitwayError, Reason
from testing.server import connect_client, encode_walker_silhouettes


def connect_with_operations(server, client, *operations):
    return connect_client(server, client.create_api_key("test", operations).secret)


def test_enroll_with_another_keys_request_id_discloses_no_attributes(
    exact_match_server, client, gallery
):
    options = {"gallery": gallery, "request_id": "id"}
    attributes = {"consent_reference": "form", "metadata": {"desk": "4"}}
    with connect_with_operations(exact_match_server, client, "enroll") as owner:
        stored = owner.enroll(
            "alice", encode_walker_silhouettes(1), **options, **attributes
        ).template
        assert owner.enroll("alice", b"", **options).template == stored
    with connect_with_operations(exact_match_server, client, "enroll") as other:
        with pytest.raises(GaitwayError) as error:
            other.enroll("alice", b"", **options)
        assert error.value.reason is Reason.EMPTY_MEDIA
        replay = other.enroll("alice", encode_walker_silhouettes(1), **options)
    assert replay.already_enrolled and replay.template.template_id == stored.template_id
    assert (replay.template.consent_reference, replay.template.metadata) == ("", {})
    assert client.get_subject("alice", gallery=gallery).template_count == 1


def test_enroll_replace_needs_delete_permission_and_a_request_id(
    exact_match_server, client, gallery
):
    client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery, request_id="id")
    options = {"gallery": gallery, "replace": True, "consent_reference": "new form"}
    with (
        connect_with_operations(exact_match_server, client, "enroll") as kiosk,
        pytest.raises(GaitwayError) as error,
    ):
        kiosk.enroll("alice", encode_walker_silhouettes(1), request_id="id", **options)
    assert error.value.reason is Reason.PERMISSION_DENIED
    with pytest.raises(GaitwayError, match="request_id"):
        client.enroll("alice", encode_walker_silhouettes(1), **options)
    new = client.enroll("alice", encode_walker_silhouettes(1), request_id="id", **options).template
    assert list(client.list_templates(gallery=gallery)) == [new]

"""Every method against a real server, with both clients."""

import inspect
import pickle
import time
from datetime import UTC, datetime, timedelta

import pytest
from grpc import StatusCode

import gaitway
from gaitway import GaitwayError, Operation, Reason, Silhouettes, Template
from gaitway.sdk.errors import get_error_class
from gaitway.v1 import access_pb2, reason_pb2, recognition_pb2, service_pb2, track_pb2
from testing.clips import ALICE, BOB, DAVE
from testing.server import encode_walker_silhouettes, render_small_masks


def test_client_enroll_then_identify_and_verify_match_only_the_mated_subject(client, gallery):
    enrollment = client.enroll("alice", encode_walker_silhouettes(ALICE), gallery=gallery)
    client.enroll("bob", encode_walker_silhouettes(BOB), gallery=gallery)
    assert (enrollment.already_enrolled, enrollment.warnings) == (False, ())
    assert enrollment.track.frames == enrollment.template.frames > 0

    (track,) = client.identify(encode_walker_silhouettes(ALICE), gallery=gallery).tracks
    assert [candidate.subject_id for candidate in track.candidates] == ["alice", "bob"]
    assert track.match == track.candidates[0]
    assert track.match.template_id == enrollment.template.template_id
    assert (track.track_id, track.refusal, track.match.rgb_score) == (1, None, None)

    (non_mated_track,) = client.identify(
        encode_walker_silhouettes(DAVE), gallery=gallery, top_k=1
    ).tracks
    assert (non_mated_track.match, len(non_mated_track.candidates)) == (None, 1)

    mated = client.verify(
        "alice", encode_walker_silhouettes(ALICE), gallery=gallery, error_rate=0.01
    )
    non_mated = client.verify("bob", encode_walker_silhouettes(ALICE), gallery=gallery)
    assert (mated.is_match, bool(mated), non_mated.is_match, bool(non_mated)) == (
        True,
        True,
        False,
        False,
    )
    assert mated.score > non_mated.score
    assert (mated.decision.error_rate, non_mated.decision.error_rate) == (0.01, 0.001)


def test_identify_stored_template_matches_its_subject(client, gallery, tmp_path):
    client.enroll("alice", encode_walker_silhouettes(ALICE), gallery=gallery)
    template = client.embed(encode_walker_silhouettes(ALICE)).tracks[0].template
    (tmp_path / "alice.template").write_bytes(template)
    for media in (template, Template(bytes(template)), tmp_path / "alice.template"):
        assert client.identify(media, gallery=gallery).tracks[0].match.subject_id == "alice"
    assert repr(template) == str(template) == f"<Template of {len(template)} bytes>"


def test_enroll_same_sequence_under_second_id_warns(client, gallery):
    client.enroll("alice", encode_walker_silhouettes(ALICE), gallery=gallery)
    (warning,) = client.enroll("alicia", encode_walker_silhouettes(ALICE), gallery=gallery).warnings
    assert (warning.kind, warning.other_subject_id) == ("MATCHES_OTHER_SUBJECT", "alice")


def test_gallery_methods_unicode_ids_round_trip_until_deleted(client, gallery):
    names = {"Zoë", "李雷", "a/b'; --"}
    expiry = datetime.now(UTC).replace(microsecond=0) + timedelta(days=2)
    attributes = {
        "consent_reference": "form 7",
        "expire_time": expiry,
        "metadata": {"site": "Köln"},
    }
    stored = {
        n: client.enroll(
            n, encode_walker_silhouettes(ALICE), gallery=gallery, **attributes
        ).template
        for n in names
    }
    zoe = client.get_template(stored["Zoë"].template_id, gallery=gallery)
    assert zoe == stored["Zoë"]
    assert {name: getattr(zoe, name) for name in attributes} == attributes
    assert {s.subject_id for s in client.list_subjects(gallery=gallery, page_size=2)} == names
    assert len(list(client.list_templates(gallery=gallery, page_size=1))) == 3
    assert list(client.list_templates("Zoë", gallery=gallery)) == [zoe]
    assert client.get_subject("李雷", gallery=gallery).template_count == 1
    assert client.get_gallery(gallery) in list(client.list_galleries())

    client.delete_template(zoe.template_id, gallery=gallery)
    client.delete_subject("李雷", gallery=gallery)
    assert client.get_gallery(gallery).subject_count == 1
    client.delete_gallery(gallery)
    with pytest.raises(gaitway.NotFoundError) as caught:
        client.identify(encode_walker_silhouettes(ALICE), gallery=gallery)
    error = caught.value
    assert (error.reason, error.code) == (Reason.GALLERY_NOT_FOUND, StatusCode.NOT_FOUND)
    assert error.request_id
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), vars(copy), str(copy)) == (type(error), vars(error), str(error))


def test_enroll_naive_expiry_is_local_time(client, gallery, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        stored = client.enroll(
            "a", encode_walker_silhouettes(ALICE), gallery=gallery, expire_time=datetime(2099, 1, 1)
        )
    time.tzset()
    assert stored.template.expire_time == datetime(2099, 1, 1, 5, tzinfo=UTC)


def test_api_key_lifecycle_is_enforced_and_audited(client, connect, service, gallery):
    new_key = client.create_api_key("door", ["enroll", Operation.VERIFY], galleries=gallery)
    assert (new_key.key.galleries, set(new_key.key.operations)) == (
        (gallery,),
        {"ENROLL", "VERIFY"},
    )
    assert new_key.secret not in repr(new_key)
    door_client = connect(service.address, api_key=new_key.secret)
    enrollment = door_client.enroll("alice", encode_walker_silhouettes(ALICE), gallery=gallery)
    with pytest.raises(gaitway.AccessError) as denied:
        door_client.identify(encode_walker_silhouettes(ALICE), gallery=gallery)
    assert denied.value.reason is Reason.PERMISSION_DENIED

    events = client.list_audit_events(key_id=new_key.key.key_id, page_size=1)
    assert [(event.action, event.request_id) for event in events] == [
        ("Identify", denied.value.request_id),
        ("Enroll", enrollment.request_id),
    ]
    client.revoke_api_key(new_key.key.key_id)
    assert {key.key_id: key for key in client.list_api_keys()}[new_key.key.key_id].revoke_time
    with pytest.raises(gaitway.AccessError):
        door_client.get_server_info()
    assert door_client.is_serving() is True


def test_get_server_info_reports_bundle_and_limits(client):
    info = client.get_server_info()
    assert (info.bundle.name, info.bundle.calibrated) == ("strict", True)
    assert info.limits["max_seconds"] == 600


def test_short_sequence_raises_in_enroll_and_is_a_refusal_in_embed(client, gallery):
    short_sequence = Silhouettes(render_small_masks(ALICE)[:3])
    with pytest.raises(gaitway.MediaError) as caught:
        client.enroll("alice", short_sequence, gallery=gallery)
    (track,) = client.embed(short_sequence).tracks
    assert caught.value.reason is track.refusal.reason is Reason.TOO_SHORT
    assert track.template is None
    with pytest.raises(gaitway.InvalidRequestError, match="track with a refusal"):
        client.identify(track.template, gallery=gallery)


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda client: client.identify(encode_walker_silhouettes(ALICE), top_k=0),
        lambda client: client.identify(encode_walker_silhouettes(ALICE), top_k=2**40),
        lambda client: client.enroll("\udcff", encode_walker_silhouettes(ALICE)),
        lambda client: client.enroll("a", encode_walker_silhouettes(ALICE), expire_time="tomorrow"),
        lambda client: client.enroll("a", encode_walker_silhouettes(ALICE), replace=True),
        lambda client: client.create_api_key("door", ["open"]),
        lambda client: client.get_server_info(timeout=0),
    ],
)
def test_client_invalid_argument_raises_invalid_request_error(client, invalid_call):
    with pytest.raises(gaitway.InvalidRequestError) as caught:
        invalid_call(client)
    assert caught.value.code is StatusCode.INVALID_ARGUMENT


def test_client_non_string_argument_names_the_parameter(client):
    with pytest.raises(gaitway.InvalidRequestError, match="`subject_id` must be a string, not int"):
        client.enroll(7, encode_walker_silhouettes(ALICE))
    with pytest.raises(gaitway.InvalidRequestError, match="`metadata` must be a string, not float"):
        client.enroll("alice", encode_walker_silhouettes(ALICE), metadata={"height": 1.7})
    with pytest.raises(gaitway.InvalidRequestError, match="`gallery` must be a string"):
        list(client.list_subjects(gallery=2))
    with pytest.raises(TypeError, match="galery"):
        client.get_gallery(galery="staff")


@pytest.mark.parametrize("client_class", [gaitway.Client, gaitway.AsyncClient])
def test_client_every_rpc_has_a_documented_method(client_class):
    for rpc in service_pb2.DESCRIPTOR.services_by_name["GaitwayService"].methods:
        name = "".join(f"_{c.lower()}" if c.isupper() else c for c in rpc.name)
        method = getattr(client_class, name[1:].removesuffix("_stream"))
        assert method.__doc__
        assert "timeout" in inspect.signature(method).parameters


@pytest.mark.parametrize(
    ("sdk_enum", "proto_enum"),
    [
        (Reason, reason_pb2.Reason),
        (Operation, access_pb2.Operation),
        (gaitway.DecisionLimit, recognition_pb2.DecisionLimit),
        (gaitway.Modality, recognition_pb2.Modality),
        (gaitway.OcclusionKind, track_pb2.OcclusionKind),
        (gaitway.EnrollWarningKind, recognition_pb2.EnrollWarningKind),
    ],
)
def test_enums_match_the_protos(sdk_enum, proto_enum):
    prefix = proto_enum.Name(0).removesuffix("UNSPECIFIED")
    assert [prefix + member for member in sdk_enum] == proto_enum.keys()


def test_get_error_class_actionable_reasons_have_a_subclass():
    unclassified = {reason for reason in Reason if get_error_class(reason) is GaitwayError}
    assert unclassified == {
        Reason.UNSPECIFIED,
        Reason.CANCELLED,
        Reason.INTERNAL,
        Reason.CORRUPT_DATA,
    }

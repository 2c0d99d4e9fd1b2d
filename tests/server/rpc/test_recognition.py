import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from gaitway import EnrollWarningKind, GaitwayError, Reason, Silhouettes, Template
from testing import clips
from testing.raw_calls import build_raw_masks, build_raw_request, run_raw_call
from testing.server import (
    connect_client,
    encode_walker_silhouettes,
    read_metric,
    render_small_masks,
    wait_until,
)


def test_identify_matches_mated_probe_only(client, gallery):
    for seed in (1, 2, 3):
        client.enroll(f"person {seed}", encode_walker_silhouettes(seed), gallery=gallery)
    client.enroll("person 2", encode_walker_silhouettes(2), gallery=gallery)

    (mated,) = client.identify(encode_walker_silhouettes(2), gallery=gallery).tracks
    (non_mated,) = client.identify(encode_walker_silhouettes(4), gallery=gallery, top_k=2).tracks

    assert mated.match == mated.candidates[0]
    assert mated.match.subject_id == "person 2"
    assert (
        len({candidate.subject_id for candidate in mated.candidates}) == len(mated.candidates) == 3
    )
    assert mated.decision.error_rate == 0.01
    assert (non_mated.match, non_mated.refusal, len(non_mated.candidates)) == (None, None, 2)


def test_identify_threshold_rises_with_gallery_size(client, gallery):
    thresholds = []
    for seed in (1, 2):
        client.enroll(str(seed), encode_walker_silhouettes(seed), gallery=gallery)
        thresholds.append(
            client.identify(encode_walker_silhouettes(1), gallery=gallery)
            .tracks[0]
            .decision.threshold
        )
    assert thresholds[0] < thresholds[1]


def test_verify_threshold_follows_error_rate(client, gallery):
    client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery)
    default = client.verify("alice", encode_walker_silhouettes(1), gallery=gallery)
    lenient = client.verify("alice", encode_walker_silhouettes(1), gallery=gallery, error_rate=0.1)

    assert default.is_match
    assert default.decision.error_rate == 0.001
    assert lenient.decision.threshold < default.decision.threshold
    assert not client.verify("alice", encode_walker_silhouettes(2), gallery=gallery).is_match


def test_template_probe_equals_media_probe_unless_altered(client, gallery):
    client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery)
    template = client.embed(encode_walker_silhouettes(2)).tracks[0].template
    expected = client.identify(encode_walker_silhouettes(2), gallery=gallery).tracks[0].candidates

    assert client.identify(template, gallery=gallery).tracks[0].candidates == expected
    assert client.verify("alice", template, gallery=gallery).candidate == expected[0]
    with pytest.raises(GaitwayError) as caught:
        altered = template[:40] + bytes([template[40] ^ 1]) + template[41:]
        client.identify(Template(altered), gallery=gallery)
    assert caught.value.reason is Reason.INVALID_TEMPLATE


def test_embed_template_sent_as_video_names_the_cause(client):
    with pytest.raises(GaitwayError, match=r"Template\(bytes\)") as caught:
        client.embed(bytes(client.embed(encode_walker_silhouettes(1)).tracks[0].template))
    assert caught.value.reason is Reason.NOT_A_VIDEO


def test_identify_stream_equals_unary_call(exact_match_server, client, gallery):
    client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery)
    masks = render_small_masks(2)
    request = build_raw_request("Identify", gallery=gallery, media=build_raw_masks(masks, fps=20))
    parts = [
        build_raw_request("IdentifyStream", request=build_raw_request("Identify", gallery=gallery)),
        build_raw_request("IdentifyStream", media=build_raw_masks(masks[:7], fps=20)),
        build_raw_request("IdentifyStream", media=build_raw_masks(masks[7:], fps=99)),
    ]
    unary = run_raw_call(exact_match_server, "Identify", request).result()
    assert unary.tracks[0].candidates
    assert (
        run_raw_call(exact_match_server, "IdentifyStream", *parts).result().response.tracks
        == unary.tracks
    )


def test_unusable_track_has_refusal_in_identify_and_embed(client, gallery):
    client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery)
    short_sequence = Silhouettes(render_small_masks(1)[:4])
    (identified,) = client.identify(short_sequence, gallery=gallery).tracks
    (embedded,) = client.embed(short_sequence).tracks

    assert identified.refusal.reason is embedded.refusal.reason is Reason.TOO_SHORT
    assert (identified.candidates, identified.match, embedded.template) == ((), None, None)


def test_enroll_several_people_requires_track_id(client, gallery):
    video = clips.render_crossing_video()
    with pytest.raises(GaitwayError) as caught:
        client.enroll("alice", video, gallery=gallery)
    assert caught.value.reason is Reason.SEVERAL_PEOPLE
    usable = [track for track in caught.value.tracks if not track.refusal]
    assert len(usable) >= 2
    assert all(len(track.boxes) == 1 for track in usable)

    track_id = usable[1].track_id
    enrolled = client.enroll("alice", video, gallery=gallery, track_id=track_id)
    tracks = client.identify(video, gallery=gallery).tracks

    assert enrolled.track.track_id == track_id
    assert [track.track_id for track in tracks if track.match] == [track_id]
    assert client.verify("alice", video, gallery=gallery, track_id=track_id).is_match


def test_enroll_wrong_subject_id_gives_warnings(exact_match_server, client, gallery):
    assert client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery).warnings == ()
    assert client.enroll("bob", encode_walker_silhouettes(2), gallery=gallery).warnings == ()
    assert client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery).warnings == ()

    matches_other, unlike = client.enroll(
        "bob", encode_walker_silhouettes(1), gallery=gallery
    ).warnings
    assert matches_other.kind is EnrollWarningKind.MATCHES_OTHER_SUBJECT
    assert matches_other.other_subject_id == "alice"
    assert unlike.kind is EnrollWarningKind.UNLIKE_EARLIER_TEMPLATES

    with connect_client(
        exact_match_server, client.create_api_key("kiosk", ["enroll"]).secret
    ) as kiosk:
        (redacted,) = kiosk.enroll("carol", encode_walker_silhouettes(2), gallery=gallery).warnings
    assert redacted.kind is EnrollWarningKind.MATCHES_OTHER_SUBJECT
    assert redacted.other_subject_id is None
    assert "bob" not in redacted.message


def test_enroll_concurrent_calls_with_one_request_id_store_once(client, gallery):
    def enroll_subject(subject_id):
        return client.enroll(
            subject_id, encode_walker_silhouettes(1), gallery=gallery, request_id="form 7"
        )

    with ThreadPoolExecutor(3) as executor:
        responses = list(executor.map(enroll_subject, ["alice"] * 3))

    assert len({response.template.template_id for response in responses}) == 1
    assert sorted(response.already_enrolled for response in responses) == [False, True, True]
    assert enroll_subject("alice").already_enrolled
    assert client.get_gallery(gallery).template_count == 1
    with pytest.raises(GaitwayError) as caught:
        enroll_subject("bob")
    assert caught.value.reason is Reason.REQUEST_ID_REUSED


def test_expired_template_is_erased_and_audited(exact_match_server, client, gallery):
    client.enroll("stays", encode_walker_silhouettes(1), gallery=gallery)
    expired_count = read_metric(exact_match_server, "gaitway_expired_templates_total")
    start_time = time.monotonic()
    client.embed(encode_walker_silhouettes(2))
    lifetime = timedelta(seconds=1 + 5 * (time.monotonic() - start_time))
    client.enroll("visitor", encode_walker_silhouettes(2), gallery=gallery, expire_time=lifetime)

    wait_until(
        lambda: read_metric(exact_match_server, "gaitway_expired_templates_total") > expired_count
    )

    assert client.get_gallery(gallery).template_count == 1
    assert client.identify(encode_walker_silhouettes(2), gallery=gallery).tracks[0].match is None
    events = list(client.list_audit_events(gallery=gallery))
    (expiry,) = [event for event in events if event.action == "Expire"]
    enroll_event = next(event for event in events if event.action == "Enroll")
    assert (expiry.outcome, expiry.pseudonyms) == ("ERASED 1", enroll_event.pseudonyms)

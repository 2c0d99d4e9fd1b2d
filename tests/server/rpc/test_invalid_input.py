import re

import numpy as np
import pytest

from gaitway.v1 import reason_pb2
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.samples.track import TimedBox, Track
from gaitway_server.errors import RpcError, translate_input_error
from gaitway_server.rpc.status import summarize_tracks
from testing import clips
from testing.raw_calls import build_raw_masks, build_raw_request, parse_rpc_error, run_raw_call
from testing.server import encode_walker_silhouettes, render_small_masks

GALLERY = "bad input"


def create_valid_media(**fields):
    return build_raw_masks(render_small_masks(1), **fields)


INVALID_MEDIA = {
    "none": ("EMPTY_MEDIA", lambda: None),
    "no bytes": ("EMPTY_MEDIA", lambda: {"video": b""}),
    "no masks": ("EMPTY_MEDIA", lambda: build_raw_masks([])),
    "text": ("NOT_A_VIDEO", lambda: {"video": b"Dear Sir,\n" * 99}),
    "truncated": ("DAMAGED_MEDIA", lambda: {"video": clips.render_empty_video()[:2000]}),
    "no person": ("NO_PERSON", lambda: {"video": clips.render_empty_video()}),
    "blank masks": ("NO_PERSON", lambda: build_raw_masks(np.zeros((30, 64, 64), np.uint8))),
    "too short": ("TOO_SHORT", lambda: build_raw_masks(render_small_masks(1)[:4])),
    "too small": ("TOO_SMALL", lambda: build_raw_masks(render_small_masks(1)[:, ::4, ::4])),
    "standing": ("STANDING_STILL", lambda: build_raw_masks([render_small_masks(1)[0]] * 50)),
    "not an image": ("INVALID_FRAMES", lambda: {"frames": {"images": [b"x"] * 30}}),
    "frames at 0 fps": ("INVALID_FRAMES", lambda: {"frames": {"images": [b"x"], "fps": 0}}),
    "masks at NaN fps": ("INVALID_SILHOUETTES", lambda: create_valid_media(fps=float("nan"))),
    "unset mask": ("INVALID_SILHOUETTES", lambda: {"silhouettes": {"masks": [{}]}}),
    "short raw mask": (
        "INVALID_SILHOUETTES",
        lambda: {"silhouettes": {"masks": [{"raw": {"width": 9, "height": 9, "pixels": b"x"}}]}},
    ),
    "too long": ("MEDIA_TOO_LARGE", lambda: {"frames": {"images": [b"x"] * 700, "fps": 1}}),
    "declared size too large": ("MEDIA_TOO_LARGE", lambda: {"video": b"x", "total_bytes": 2**31}),
    "a template": ("INVALID_ARGUMENT", lambda: {"template": b"x" * 99}),
}
INVALID = "INVALID_ARGUMENT", "INVALID_ARGUMENT"
INVALID_FIELDS = [
    ("Enroll", {"subject_id": " "}, INVALID),
    ("Enroll", {"subject_id": "a\nb"}, INVALID),
    ("Enroll", {"subject_id": "a" * 257}, INVALID),
    ("Enroll", {"subject_id": "a", "request_id": "r" * 129}, INVALID),
    ("Enroll", {"subject_id": "a", "expire_time": {"seconds": 5}}, INVALID),
    ("Enroll", {"subject_id": "a", "expire_time": {"seconds": 2**50}}, INVALID),
    ("Enroll", {"subject_id": "a", "metadata": {"notes": "n" * 20_000}}, INVALID),
    ("Enroll", {"subject_id": "a", "track_id": 2}, ("INVALID_ARGUMENT", "TRACK_NOT_FOUND")),
    ("Verify", {"subject_id": "nobody"}, ("NOT_FOUND", "SUBJECT_NOT_FOUND")),
    ("Verify", {"subject_id": "alice", "error_rate": 0}, INVALID),
    ("Identify", {"gallery": "nowhere"}, ("NOT_FOUND", "GALLERY_NOT_FOUND")),
    *(("Identify", {"top_k": top_k}, INVALID) for top_k in (-1, 0, 101)),
    *(("Identify", {"error_rate": rate}, INVALID) for rate in (1, float("nan"))),
    ("Identify", {"media": {"template": b"x"}}, ("INVALID_ARGUMENT", "INVALID_TEMPLATE")),
    ("DeleteGallery", {"gallery": ""}, INVALID),
    ("DeleteSubject", {}, INVALID),
    ("DeleteTemplate", {}, INVALID),
    ("DeleteTemplate", {"template_id": "x"}, ("NOT_FOUND", "TEMPLATE_NOT_FOUND")),
    ("ListSubjects", {"page_size": -1}, INVALID),
    ("ListTemplates", {"page_token": "x"}, INVALID),
    ("ListAuditEvents", {"since": {"seconds": -(2**50)}}, INVALID),
    ("ListAuditEvents", {"key_id": "front door"}, INVALID),
    ("ListAuditEvents", {"pseudonym": "alice"}, INVALID),
    ("CreateApiKey", {"name": "k"}, INVALID),
    ("CreateApiKey", {"name": "k", "operations": [99]}, INVALID),
    ("CreateApiKey", {"operations": ["OPERATION_READ"]}, INVALID),
    ("CreateApiKey", {"name": "k", "operations": ["OPERATION_ADMIN"], "galleries": ["g"]}, INVALID),
    ("RevokeApiKey", {"key_id": "x"}, ("NOT_FOUND", "KEY_NOT_FOUND")),
]


@pytest.fixture(scope="module", autouse=True)
def unchanged_gallery(client):
    client.enroll("alice", encode_walker_silhouettes(1), gallery=GALLERY)
    before = client.get_gallery(GALLERY)
    yield
    assert client.get_gallery(GALLERY) == before
    assert client.verify("alice", encode_walker_silhouettes(1), gallery=GALLERY).is_match


@pytest.mark.parametrize("case", INVALID_MEDIA)
def test_enroll_invalid_media_gives_expected_reason(exact_match_server, case):
    reason, media = INVALID_MEDIA[case]
    request = build_raw_request("Enroll", gallery=GALLERY, subject_id="bob", media=media())
    assert parse_rpc_error(run_raw_call(exact_match_server, "Enroll", request))[:2] == (
        "INVALID_ARGUMENT",
        reason,
    )


@pytest.mark.parametrize(("rpc", "fields", "expected"), INVALID_FIELDS)
def test_rpc_invalid_field_gives_expected_reason(exact_match_server, rpc, fields, expected):
    defaults = {"gallery": GALLERY, "media": create_valid_media()}
    request_fields = build_raw_request(rpc).DESCRIPTOR.fields_by_name
    fields = {name: value for name, value in defaults.items() if name in request_fields} | fields
    assert (
        parse_rpc_error(run_raw_call(exact_match_server, rpc, build_raw_request(rpc, **fields)))[:2]
        == expected
    )


def test_malformed_stream_gives_invalid_argument(exact_match_server):
    def create_part(**fields):
        return build_raw_request("EmbedStream", **fields)

    first = create_part(request={"media": create_valid_media()})
    for parts in (
        [],
        [create_part(media=create_valid_media())],
        [first, first],
        [first, create_part(media={"video": b"x"})],
    ):
        assert (
            parse_rpc_error(run_raw_call(exact_match_server, "EmbedStream", *parts))[:2] == INVALID
        )
    assert (
        parse_rpc_error(run_raw_call(exact_match_server, "Embed", b"\xff\xff\xff"))[:2] == INVALID
    )


def test_status_codes_match_reason_proto(pytestconfig):
    proto = (pytestconfig.rootpath / "protos/gaitway/v1/reason.proto").read_text()
    documented = re.findall(r"// ([A-Z_]+)\. .*\n(?: *//.*\n)* *(REASON_\w+) =", proto)
    assert len(documented) == len(reason_pb2.Reason.keys()) - 1
    for status, name in documented:
        assert RpcError(reason_pb2.Reason.Value(name), "").code.name == status
    for reason in Reason:
        assert translate_input_error(AcquisitionError(reason, "")).code.name == "INVALID_ARGUMENT"


def test_summarize_tracks_crowd_keeps_longest_usable():
    boxes = (TimedBox(1.5, 1, 2, 3, 4),) * 100
    standing = AcquisitionError(Reason.STANDING_STILL, "They stand. " * 9)
    crowd = [Track(n, 0.5, n, boxes, refusal=standing if n % 2 else None) for n in range(1, 201)]
    summaries = summarize_tracks(crowd)
    assert sum(track.ByteSize() for track in summaries) <= 3000
    assert [track.track_id for track in summaries[-20:]] == list(range(162, 201, 2))

"""Every media type is uploaded intact and compactly."""

import io
import json
import os
import sys
import threading

import numpy as np
import pytest
from PIL import Image

import gaitway
from gaitway import Frames, Reason, Silhouettes
from gaitway.sdk import upload
from gaitway.sdk.directories import list_frame_files
from gaitway.v1.recognition_pb2 import EmbedRequest, EmbedStreamRequest
from testing.clips import (
    ALICE,
    BOB,
    create_walk_scene,
    render_crossing_video,
    render_walk_masks,
    render_walk_video,
)
from testing.mask_formats import MASK_ARRAY_FORMATS, MASK_IMAGE_FORMATS
from testing.server import connect_client, encode_walker_silhouettes, render_small_masks
from testing.video_formats import write_frames
from tests.client.helpers import run_proxy, write_masks

CONTENT = np.random.default_rng(0).bytes(3 * upload.PART_BYTES + 5)


def respond_empty(context, forward_call):
    return b""


def open_pipe(data):
    read_fd, write_fd = os.pipe()

    def write_data():
        with os.fdopen(write_fd, "wb") as file:
            file.write(data)

    threading.Thread(target=write_data).start()
    return os.fdopen(read_fd, "rb")


def create_unrewound_file(data):
    file = io.BytesIO()
    file.write(data)
    return file


@pytest.mark.parametrize("size", [100, len(CONTENT)], ids=["inline", "streamed"])
@pytest.mark.parametrize(
    "source_type", ["str", "path", "bytes", "memoryview", "file", "written", "pipe"]
)
def test_upload_video_from_any_source_is_sent_unchanged(
    connect, service, tmp_path, source_type, size
):
    data, path = CONTENT[:size], tmp_path / "Zoë 李.MP4"
    path.write_bytes(data)
    with path.open("rb") as file, open_pipe(data if source_type == "pipe" else b"") as pipe:
        sources = {"str": str(path), "path": path, "bytes": data, "memoryview": memoryview(data)}
        sources |= {"file": file, "written": create_unrewound_file(data), "pipe": pipe}
        with run_proxy(service, respond_empty) as proxy:
            connect(proxy.address).embed(sources[source_type])
        assert not file.closed
    ((method, _, messages),) = proxy.calls
    if size == 100:
        assert (method, EmbedRequest.FromString(messages[0]).media.video) == ("Embed", data)
    else:
        first, *rest = map(EmbedStreamRequest.FromString, messages)
        assert first.request.media.video + b"".join(part.media.video for part in rest) == data
        assert (method, len(messages)) == ("EmbedStream", 4)


def test_identify_frame_directory_matches_the_enrolled_video(
    client, gallery, tmp_path, monkeypatch
):
    monkeypatch.setattr(upload, "PART_BYTES", 10_000)
    enrollment = client.enroll("alice", render_walk_video(seconds=1.4), gallery=gallery)
    assert enrollment.track.boxes[0].height > 64
    names = ["f{}.JPG", "f{}.png"]
    directory = write_frames(create_walk_scene(seconds=1.4), tmp_path, names)
    (directory / "Thumbs.db").write_bytes(b"not an image")
    (track,) = client.identify(directory, gallery=gallery, fps=20).tracks
    assert track.candidates[0].subject_id == "alice"
    assert track.end_seconds == pytest.approx(enrollment.track.end_seconds * 25 / 20, abs=0.2)


def test_enroll_several_tracks_requires_track_option(cli, tmp_path):
    clip = tmp_path / "two.mp4"
    clip.write_bytes(render_crossing_video())
    code, _, err = cli("enroll", "bob", clip)
    assert (code, "--track 1: " in err, "--track 2: " in err) == (3, True, True)
    (enrolled,) = json.loads(cli("enroll", "bob", clip, "--track", 2, "--json").out)["walks"]
    assert enrolled["enrolment"]["track"]["track_id"] == 2


def test_upload_rejected_midway_keeps_the_reason(connect, service):
    with pytest.raises(gaitway.AccessError):
        connect(service.address, api_key="wrong").embed(bytes(30 << 20))


def test_upload_read_error_midway_enrolls_nothing(client, gallery, tmp_path, monkeypatch):
    monkeypatch.setattr(upload, "PART_BYTES", 500)
    files = list_frame_files(write_masks(tmp_path / "masks", ALICE))
    with pytest.raises(gaitway.InvalidRequestError, match=r"gone\.png"):
        client.enroll("alice", Silhouettes([*files, tmp_path / "gone.png"]), gallery=gallery)
    with pytest.raises(gaitway.NotFoundError):
        client.get_gallery(gallery)


MASK_FORMATS = {
    **MASK_ARRAY_FORMATS,
    "PNG bytes": MASK_IMAGE_FORMATS["0/1 PNG"],
    "one array": np.asarray,
    "channel first": lambda masks: masks[:, None] / 255,
    "16 bits": lambda masks: masks * np.uint16(257),
    "not contiguous": np.asfortranarray,
    "generator": lambda masks: (mask for mask in masks),
    "Pillow gray": lambda masks: map(Image.fromarray, masks),
    "Pillow probabilities": lambda masks: map(Image.fromarray, masks / np.float32(255)),
    "Pillow palette": lambda masks: [
        Image.open(io.BytesIO(file)) for file in MASK_IMAGE_FORMATS["palette PNG"](masks)
    ],
}


@pytest.fixture(scope="module")
def enrolled_client(service):
    with connect_client(service) as client:
        for name, subject in (("alice", ALICE), ("bob", BOB)):
            client.enroll(name, Silhouettes(render_walk_masks(subject)), gallery="mask formats")
        yield client


@pytest.mark.parametrize("mask_format", MASK_FORMATS)
def test_identify_every_mask_format_ranks_the_mated_subject_first(enrolled_client, mask_format):
    masks = Silhouettes(MASK_FORMATS[mask_format](render_walk_masks(ALICE)))
    alice, bob = enrolled_client.identify(masks, gallery="mask formats").tracks[0].candidates
    assert (alice.subject_id, bob.subject_id) == ("alice", "bob")


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_encode_masks_large_mask_is_compressed_losslessly(dtype):
    mask = np.kron(render_walk_masks(ALICE)[20] > 0, np.ones((6, 5), bool))
    (encoded_mask,) = Silhouettes([mask.astype(dtype)]).encode_masks()
    assert encoded_mask.ByteSize() < mask.size / 100
    assert np.array_equal(Image.open(io.BytesIO(encoded_mask.image)), mask)


def test_encode_masks_pillow_image_needs_no_numpy(monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    monkeypatch.delitem(sys.modules, "gaitway.sdk.masks", raising=False)
    (encoded_mask,) = Silhouettes([Image.new("L", (44, 64), 255)]).encode_masks()
    assert Image.open(io.BytesIO(encoded_mask.image)).getextrema() == (255, 255)


def test_verify_mask_directory_matches_the_array(client, gallery, tmp_path):
    client.enroll("alice", encode_walker_silhouettes(ALICE), gallery=gallery)
    directory = write_masks(tmp_path / "masks", ALICE, ("{}.png", "{}.BMP", "{}.tif"))
    assert client.verify("alice", Silhouettes(directory), gallery=gallery).is_match


@pytest.mark.parametrize(
    ("frames", "unrelated_files"),
    [
        ([f"{n}.png" for n in range(1, 13)], ["Thumbs.db", "._1.png", ".DS_Store", "notes.txt"]),
        ([f"f{n}.{'JPG' if n % 2 else 'png'}" for n in range(12)], ["cover.jpg", "f3 (1).JPG"]),
        ([f"{'IMG' if n % 3 else 'img'}-{n}.jpg" for n in range(95, 105)], ["preview_1.jpg"]),
        (["1_fa.png", "2_c.png", "3_eb.png", "10_d.png", "11_ab.png"], []),
        (["12-00-59_023.png", "12-00-59_024.png", "12-01-00_000.png", "12-01-00_001.png"], []),
        (["20311231_235959_1_c2.png", "20311231_235959_2_c2.png", "20320101_000000_1_c2.png"], []),
        (["1700000099.92.png", "1700000099.96.png", "1700000100.00.png"], []),
        (["f1_0.93.png", "f2_0.41.png", "f3_0.77.png"], []),
        (["part1_1.png", "part1_2.png", "part2_3.png"], []),
    ],
)
def test_list_frame_files_sorts_numerically_without_unrelated_files(
    tmp_path, frames, unrelated_files
):
    for name in frames + unrelated_files:
        (tmp_path / name).touch()
    (tmp_path / "99.png").mkdir()
    assert [path.name for path in list_frame_files(tmp_path)] == frames


@pytest.mark.parametrize(
    "names",
    [
        ("{}.jpg", "{}.png"),
        ("frame{}.png", "mask{}.png"),
        ("p1_{:03}.png", "p2_{:03}.png"),
        ("p1_{}_64x64.png", "p2_{}_64x64.png"),
        ("{}_cam1.png", "{}_cam2.png"),
        ("100001_{}.png", "100002_{}.png"),
        ("2031-01-05_12-00-00_{}.png", "2031-01-05_13-00-00_{}.png"),
    ],
)
def test_list_frame_files_two_series_raises(tmp_path, names):
    for number in range(10):
        for name in names:
            (tmp_path / name.format(number)).touch()
    with pytest.raises(gaitway.MediaError, match="two series"):
        list_frame_files(tmp_path)


@pytest.mark.parametrize(
    ("media", "reason", "expected_text"),
    [
        (lambda directory: b"", Reason.EMPTY_MEDIA, "empty"),
        (lambda directory: directory, Reason.EMPTY_MEDIA, "no images"),
        (lambda directory: Silhouettes([]), Reason.EMPTY_MEDIA, "empty"),
        (lambda directory: directory / "gone.mp4", Reason.INVALID_ARGUMENT, "gone.mp4"),
        (lambda directory: "", Reason.INVALID_ARGUMENT, "not a path"),
        (lambda directory: io.StringIO("text"), Reason.INVALID_ARGUMENT, '"rb"'),
        (
            lambda directory: render_small_masks(ALICE),
            Reason.INVALID_ARGUMENT,
            "Silhouettes(masks)",
        ),
        (
            lambda directory: Silhouettes(render_small_masks(ALICE)[0]),
            Reason.INVALID_SILHOUETTES,
            "shape",
        ),
        (
            lambda directory: Silhouettes([np.full((9, 9), np.nan)]),
            Reason.INVALID_SILHOUETTES,
            "NaN",
        ),
        (
            lambda directory: Silhouettes(render_small_masks(ALICE), 0),
            Reason.INVALID_SILHOUETTES,
            "rate",
        ),
        (lambda directory: Frames(render_small_masks(ALICE)), Reason.INVALID_FRAMES, "image file"),
    ],
)
def test_embed_invalid_media_names_the_cause(client, tmp_path, media, reason, expected_text):
    with pytest.raises(gaitway.GaitwayError) as caught:
        client.embed(media(tmp_path))
    assert caught.value.reason is reason
    assert expected_text in str(caught.value)

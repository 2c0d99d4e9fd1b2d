"""Video overrides, mask videos and zip archives, from the SDK and the command line."""

import io
import json
import zipfile

import av
import numpy as np
import pytest

import gaitway
from gaitway import Frames, Reason, Silhouettes
from gaitway.sdk import upload
from gaitway.v1.recognition_pb2 import EmbedRequest
from testing import raw_calls
from testing.clips import ALICE, BOB, render_walk_masks
from testing.server import encode_walker_silhouettes, render_small_masks
from tests.client.helpers import run_proxy, write_masks


def encode_mask_video(masks, fps=25):
    """Encode masks [T, H, W] as lossless video."""
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as container:
        height, width = masks.shape[1:]
        stream = container.add_stream("ffv1", fps, width=width, height=height, pix_fmt="gray")
        for mask in masks:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(mask), "gray")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def write_archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("part_bytes", [1 << 20, 5000], ids=["inline", "streamed"])
def test_overrides_distorted_video_matches_the_clean_one(client, gallery, monkeypatch, part_bytes):
    monkeypatch.setattr(upload, "PART_BYTES", part_bytes)
    masks = render_walk_masks(ALICE)
    clean = client.enroll("alice", Silhouettes(encode_mask_video(masks)), gallery=gallery)
    client.enroll("bob", Silhouettes(encode_mask_video(render_walk_masks(BOB))), gallery=gallery)
    distorted = np.rot90(masks, axes=(1, 2)).repeat(2, axis=2)
    media = Silhouettes(io.BytesIO(encode_mask_video(distorted, fps=50)))

    overrides = {"fps": 25, "pixel_aspect_ratio": 0.5, "rotation": 90}
    (track,) = client.identify(media, gallery=gallery, **overrides).tracks
    assert (track.match.subject_id, track.frames) == ("alice", clean.track.frames)


def test_overrides_plain_video_are_sent_with_it(connect, service):
    with run_proxy(service, lambda context, forward_call: b"") as proxy:
        connect(proxy.address).embed(b"video", fps=12.5, rotation=-90)
    media = EmbedRequest.FromString(proxy.calls[0][2][0]).media
    fields = {field.name: value for field, value in media.video_overrides.ListFields()}
    assert (media.video, fields) == (b"video", {"fps": 12.5, "rotation": -90})


@pytest.mark.parametrize(
    ("media", "overrides", "expected_text"),
    [
        (b"video", {"fps": 0}, "frame rate"),
        (b"video", {"pixel_aspect_ratio": float("nan")}, "pixel_aspect_ratio"),
        (b"video", {"rotation": 45}, "multiple of 90"),
        (Frames([b"image"]), {"rotation": 90}, "video only"),
        (gaitway.Template(b"sealed"), {"fps": 30}, "template"),
    ],
)
def test_overrides_invalid_value_names_the_parameter(client, media, overrides, expected_text):
    with pytest.raises(gaitway.GaitwayError, match=expected_text) as caught:
        client.embed(media, **overrides)
    assert caught.value.code.name == "INVALID_ARGUMENT"


def test_overrides_on_silhouettes_or_late_in_a_stream_are_rejected(service):
    media = raw_calls.build_raw_masks(render_small_masks(ALICE))
    media.video_overrides.rotation = 90
    completed_call = raw_calls.run_raw_call(
        service, "Embed", raw_calls.build_raw_request("Embed", media=media)
    )
    assert "video only" in raw_calls.parse_rpc_error(completed_call)[2]

    first = raw_calls.build_raw_request("EmbedStream", request={"media": {"video": b"a"}})
    second = raw_calls.build_raw_request(
        "EmbedStream", media={"video": b"b", "video_overrides": {"fps": 9}}
    )
    completed_call = raw_calls.run_raw_call(service, "EmbedStream", first, second)
    assert "first part" in raw_calls.parse_rpc_error(completed_call)[2]


def test_enroll_from_csv_overrides_are_applied_and_inherited(cli, tmp_path):
    masks = render_walk_masks(ALICE)
    (tmp_path / "clean.mkv").write_bytes(encode_mask_video(masks))
    distorted = np.rot90(masks, axes=(1, 2)).repeat(2, axis=2)
    (tmp_path / "a.mkv").write_bytes(encode_mask_video(distorted, fps=50))
    (tmp_path / "people.csv").write_text("subject,path,rotation,pixel aspect\nal,a.mkv,90,1:2\n")
    command = "enroll", "--from", tmp_path / "people.csv", "--silhouettes", "--fps", 25
    assert cli(*command).out.startswith("Enrolled")
    assert cli(*command).out.startswith("Already enrolled")

    command = "enroll", "al", tmp_path / "a.mkv", "--silhouettes"
    assert "other attributes (rotation)" in cli(*command, "--rotation", 270).err
    assert cli(*command, "--consent", "form 8", "--replace").out.startswith("Replaced")
    assert cli("verify", "al", tmp_path / "clean.mkv", "--silhouettes").code == 0
    overrides = "--fps", 25, "--pixel-aspect", "1/2", "--rotation", 90
    assert cli("identify", tmp_path / "a.mkv", "--silhouettes", *overrides).code == 0


def test_enroll_from_mixed_media_applies_fps_to_image_sequences_only(cli, tmp_path):
    write_archive(tmp_path / "al.zip", {f"{index}.png": b"" for index in range(10)})
    write_archive(tmp_path / "documents.zip", {"form.pdf": b"", "photo.jpg": b""})
    write_masks(tmp_path / "bo", BOB)
    (tmp_path / "cy.mp4").touch()
    items = json.loads(cli("enroll", "--from", tmp_path, "--fps", 15, "--dry-run", "--json").out)
    assert {item["subject_id"]: item["fps"] for item in items} == {"al": 15, "bo": 15, "cy": None}


@pytest.mark.parametrize("prefix", ["", "export/walk/"])
def test_archive_frames_are_sent_in_numeric_order(connect, service, tmp_path, prefix):
    members = {f"{prefix}{index}.JPG": b"%d" % index for index in reversed(range(12))}
    unrelated_files = {
        f"__MACOSX/{prefix}._1.JPG": b"x",
        f"{prefix}Thumbs.db": b"x",
        "README.txt": b"x",
    }
    path = write_archive(tmp_path / "frames.zip", members | unrelated_files)
    expected = [b"%d" % index for index in range(12)]
    assert list(Frames(path).read_images()) == expected
    for media in (path, path.read_bytes(), Frames(path)):
        with run_proxy(service, lambda context, forward_call: b"") as proxy:
            connect(proxy.address).embed(media, fps=10)
        frames = EmbedRequest.FromString(proxy.calls[0][2][0]).media.frames
        assert (list(frames.images), frames.fps) == (expected, 10)


def test_archive_of_masks_matches_its_directory(cli, tmp_path):
    directory = write_masks(tmp_path / "masks", ALICE)
    members = {f"masks/{file.name}": file.read_bytes() for file in directory.iterdir()}
    assert cli("enroll", "al", directory, "--silhouettes").code == 0
    archive = write_archive(tmp_path / "masks.zip", members)
    assert cli("verify", "al", archive, "--silhouettes").code == 0


@pytest.mark.parametrize(
    ("names", "corrupt", "reason"),
    [
        ([], bytes, Reason.EMPTY_MEDIA),
        (["walk.mp4"], bytes, Reason.EMPTY_MEDIA),
        (["a/1.png", "b/1.png"], bytes, Reason.EMPTY_MEDIA),
        (["1.png", "1.jpg"], bytes, Reason.INVALID_FRAMES),
        (["1.png"], lambda data: data[:-30], Reason.DAMAGED_MEDIA),
        (["1.png"], lambda data: data[:36] + b"\xff\xff" + data[38:], Reason.DAMAGED_MEDIA),
    ],
)
def test_archive_unusable_names_the_cause(client, tmp_path, names, corrupt, reason):
    path = write_archive(tmp_path / "frames.zip", dict.fromkeys(names, b"image"))
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(gaitway.MediaError, match="zip") as caught:
        client.embed(path)
    assert caught.value.reason is reason


@pytest.mark.parametrize("leading_count", [0, 3], ids=["inline", "streamed"])
def test_upload_frame_over_the_message_limit_is_too_large(client, leading_count):
    images = [bytes(upload.PART_BYTES)] * leading_count + [bytes(65 << 20)]
    with pytest.raises(gaitway.MediaError) as caught:
        client.embed(Frames(images))
    assert caught.value.reason is Reason.MEDIA_TOO_LARGE
    assert client.embed(encode_walker_silhouettes(ALICE)).tracks[0].template

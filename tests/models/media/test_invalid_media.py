"""Corrupt, oversized and mislabeled files are rejected, and the decoder opens nothing else."""

import io
import shutil
import socket
import tracemalloc
import wave
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media import decode_images, decode_video, read_declared_duration
from testing.clips import create_walk_scene
from testing.mutations import generate_mutations
from testing.video_formats import VIDEO_FORMATS, write_frames

SCENE = create_walk_scene(width=128, height=96)
LIMITS = MediaLimits()


def decode_bytes(data, limits=LIMITS):
    return decode_video(io.BytesIO(data), limits)


def catch_first_frame_error(frames):
    with pytest.raises(AcquisitionError) as raised:
        next(frames).to_rgb()
    return raised.value


def encode_clip(form, directory):
    return VIDEO_FORMATS[form](SCENE, directory).read_bytes()


def encode_noise_image(width=64, height=48):
    file = io.BytesIO()
    Image.effect_noise((width, height), 50).save(file, "PNG")
    return file.getvalue()


def encode_silent_audio():
    file = io.BytesIO()
    with wave.open(file, "wb") as audio:
        audio.setparams((1, 2, 8000, 0, "NONE", ""))
        audio.writeframes(bytes(16_000))
    return file.getvalue()


def test_decode_video_empty_file_raises_empty_media():
    assert catch_first_frame_error(decode_bytes(b"")).reason is Reason.EMPTY_MEDIA


@pytest.mark.parametrize(
    "data",
    [b"name,path\n" * 500, bytes(5000), np.random.default_rng(0).bytes(5000), encode_noise_image()],
    ids=["text", "zeros", "noise", "image"],
)
def test_decode_video_other_file_type_raises_not_a_video(data):
    assert catch_first_frame_error(decode_bytes(data)).reason is Reason.NOT_A_VIDEO
    assert read_declared_duration(io.BytesIO(data)) is None


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "BMP", "TIFF", "WEBP"])
def test_decode_video_still_image_names_the_cause(file_format):
    Image.new("RGB", (64, 48)).save(file := io.BytesIO(), file_format)
    assert "still image" in catch_first_frame_error(decode_bytes(file.getvalue())).message


def test_decode_video_jpeg_with_embedded_images_is_a_still_image():
    image = Image.new("RGB", (64, 48))
    image.save(file := io.BytesIO(), "MPO", save_all=True, append_images=[image, image])

    assert "still image" in catch_first_frame_error(decode_bytes(file.getvalue())).message


@pytest.mark.parametrize(
    ("archive_format", "expected"),
    [("zip", "ZIP"), ("tar", "tar"), ("gztar", "gzip"), ("bztar", "bzip2"), ("xztar", "xz")],
)
def test_decode_video_archive_is_named(archive_format, expected, tmp_path):
    path = shutil.make_archive(tmp_path / "walk", archive_format, write_frames(SCENE, tmp_path))

    with Path(path).open("rb") as file:
        error = catch_first_frame_error(decode_video(file, LIMITS))

    assert error.reason is Reason.NOT_A_VIDEO
    assert f"a {expected} archive, not a video. Unpack it" in error.message


def test_decode_video_audio_file_raises_not_a_video():
    assert catch_first_frame_error(decode_bytes(encode_silent_audio())).reason is Reason.NOT_A_VIDEO


@pytest.mark.parametrize(
    "form", ["plain MP4", "MP4 with its index first", "WebM", "MKV with sound", "MJPEG AVI"]
)
def test_decode_video_truncated_file_raises_before_first_frame(form, tmp_path):
    data = encode_clip(form, tmp_path)
    for length in (40, len(data) // 2):
        assert catch_first_frame_error(decode_bytes(data[:length])).reason is Reason.DAMAGED_MEDIA


@pytest.mark.parametrize("form", ["MPEG-TS", "fragmented MP4", "live WebM, as browsers record"])
def test_decode_video_truncated_stream_without_duration_yields_its_frames(form, tmp_path):
    data = encode_clip(form, tmp_path)

    assert 20 < len(list(decode_bytes(data[: len(data) * 3 // 4]))) < 50


def test_decode_video_concatenated_streams_have_consecutive_times(tmp_path):
    times = [frame.seconds for frame in decode_bytes(encode_clip("MPEG-TS", tmp_path) * 2)]

    assert times == pytest.approx(np.arange(100) / 25)


@pytest.mark.parametrize("form", ["plain MP4", "MPEG-TS", "GIF"])
@pytest.mark.parametrize("limit", [{"max_seconds": 1.5}, {"max_frames": 49}, {"max_pixels": 9000}])
def test_decode_video_over_limit_raises_before_first_frame(form, limit, tmp_path):
    error = catch_first_frame_error(decode_bytes(encode_clip(form, tmp_path), MediaLimits(**limit)))

    assert error.reason is Reason.MEDIA_TOO_LARGE


def test_decode_video_at_limits_yields_all_frames(tmp_path):
    limits = MediaLimits(max_seconds=2, max_frames=50, max_pixels=128 * 96)

    assert len(list(decode_bytes(encode_clip("plain MP4", tmp_path), limits))) == 50


def test_decode_video_long_clip_uses_constant_memory(tmp_path):
    def measure_peak_memory(data):
        tracemalloc.start()
        for frame in decode_bytes(data):
            frame.to_rgb()
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    data = encode_clip("MPEG-TS", tmp_path)

    assert measure_peak_memory(data * 20) < 1.5 * measure_peak_memory(data * 2)


def test_decode_video_mutated_clip_yields_frames_or_acquisition_error():
    outcomes = set()
    for _, data in generate_mutations(300):
        try:
            for frame in decode_bytes(data):
                frame.resize_rgb(32, 32)
            outcomes.add(None)
        except AcquisitionError as error:
            outcomes.add(error.reason)
    assert {None, Reason.DAMAGED_MEDIA} <= outcomes


PLAYLISTS = {
    "m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n",
    "ffconcat": "ffconcat version 1.0\nfile '{}'\n",
    "mpd": '<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="static" '
    'profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><Period><AdaptationSet '
    'mimeType="video/mp4"><Representation id="1"><BaseURL>{}</BaseURL></Representation>'
    "</AdaptationSet></Period></MPD>",
    "url": "{}",
}


@pytest.mark.parametrize("kind", PLAYLISTS)
def test_decode_video_playlist_opens_no_file_or_url(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    video_path = VIDEO_FORMATS["MPEG-TS"](SCENE, tmp_path)
    playlist = tmp_path / f"playlist.{kind}"
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/walk.ts"
        for target in (url, video_path, video_path.as_uri(), video_path.name):
            playlist.write_text(PLAYLISTS[kind].format(target))
            with playlist.open("rb") as file:
                error = catch_first_frame_error(decode_video(file, LIMITS))
            assert error.reason is Reason.NOT_A_VIDEO
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

    if kind in ("m3u8", "ffconcat"):  # without the allowlist, FFmpeg follows these
        with av.open(playlist) as container:
            assert next(container.decode(video=0)).width == SCENE.width


@pytest.mark.parametrize(
    ("images", "reason", "message"),
    [
        ([], Reason.EMPTY_MEDIA, "no frames"),
        ([encode_noise_image(), b"Thumbs"], Reason.INVALID_FRAMES, "Frame 2 is damaged"),
        (
            [encode_noise_image(), encode_noise_image()[:900]],
            Reason.INVALID_FRAMES,
            "Frame 2 is damaged",
        ),
        ([encode_noise_image(), encode_noise_image(48, 64)], Reason.INVALID_FRAMES, "change shape"),
        ([b"P5 9000 9000 255 "], Reason.MEDIA_TOO_LARGE, "9000 x 9000"),
        ([b"P5 90000 90000 255 "], Reason.MEDIA_TOO_LARGE, "limit"),
    ],
)
def test_decode_images_invalid_input_names_the_cause(images, reason, message):
    with pytest.raises(AcquisitionError, match=message) as raised:
        for frame in decode_images(images, 25, LIMITS):
            frame.to_rgb()
    assert raised.value.reason is reason

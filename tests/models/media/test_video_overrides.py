"""The caller's frame rate, pixel aspect ratio and rotation, and masks saved as a video."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media import Frame, VideoOverrides, decode_mask_video, decode_video
from gaitway_models.samples.frame_rate_hint import add_frame_rate_hint
from gaitway_models.samples.from_masks import build_mask_track
from gaitway_models.samples.track import Track
from testing.clips import create_walk_scene, render_walk_masks
from testing.video_formats import VIDEO_FORMATS, render_scene_images, write_scene_video

SCENE = create_walk_scene(seconds=0.8, width=160, height=96, body_fraction=0.85, noise=0)
LIMITS = MediaLimits()


def read_frames(path, limits=LIMITS, **overrides):
    with path.open("rb") as file:
        return list(decode_video(file, limits, VideoOverrides(**overrides)))


def assert_matches_scene(frame):
    assert (frame.width, frame.height) == (SCENE.width, SCENE.height)
    assert np.abs(frame.to_rgb().astype(int) - render_scene_images(SCENE)[0]).mean() < 4


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"fps": 0}, "frame rate is given as 0"),
        ({"fps": float("nan")}, "frame rate is given as nan"),
        ({"pixel_aspect_ratio": 0}, "pixel_aspect_ratio is 0"),
        ({"pixel_aspect_ratio": float("inf")}, "pixel_aspect_ratio is inf"),
        ({"rotation": 45}, "rotation is 45"),
        ({"rotation": float("nan")}, "rotation is nan"),
    ],
)
def test_overrides_invalid_value_is_named(overrides, expected):
    with pytest.raises(AcquisitionError, match=expected):
        VideoOverrides(**overrides)


@pytest.mark.parametrize("form", ["plain MP4", "raw H.264", "MPEG-TS"])
def test_decode_video_fps_replaces_timestamps(form, tmp_path):
    frames = read_frames(VIDEO_FORMATS[form](SCENE, tmp_path), fps=10)

    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(20) / 10)


def test_decode_video_fps_determines_duration_limit(tmp_path):
    path = write_scene_video(SCENE, tmp_path)

    assert read_frames(path, MediaLimits(max_seconds=0.5), fps=50)
    with pytest.raises(AcquisitionError, match="longer than the limit"):
        read_frames(path, MediaLimits(max_seconds=1), fps=10)


@pytest.mark.parametrize("declared_ratio", [1, 3, 10])
def test_decode_video_pixel_aspect_ratio_replaces_declared_value(declared_ratio, tmp_path):
    path = write_scene_video(
        SCENE, tmp_path, width=80, sample_aspect_ratio=Fraction(declared_ratio)
    )

    assert_matches_scene(read_frames(path, pixel_aspect_ratio=2)[0])


@pytest.mark.parametrize(("rotation", "flag"), [(90, 0), (180, 0), (-90, 0), (90, 90), (270, 180)])
def test_decode_video_rotation_applies_after_flag(rotation, flag, tmp_path):
    def rotate_images(images):
        return [np.rot90(image, (rotation - flag) // 90) for image in images]

    path = write_scene_video(SCENE, tmp_path, transform_images=rotate_images, rotation=flag)

    assert_matches_scene(read_frames(path, rotation=rotation)[0])


@pytest.mark.parametrize("shape", [(48, 64), (800, 1440)])
@pytest.mark.parametrize("quarter_turns", [-1, 0, 1, 2, 3, 5])
def test_frame_rotate_matches_numpy(quarter_turns, shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    expected = np.rot90(image, -quarter_turns)

    frame = Frame.from_rgb(1.5, image).rotate_clockwise(quarter_turns)

    assert (frame.seconds, frame.height, frame.width) == (1.5, *expected.shape[:2])
    assert np.array_equal(frame.crop_rgb(4, 10, 20, 30), expected[10:40, 4:24])
    assert np.array_equal(frame.to_rgb(), expected)
    assert np.array_equal(frame.rotate_clockwise(-quarter_turns).to_rgb(), image)


@pytest.mark.parametrize(
    ("form", "fps", "expected"),
    [
        ("raw H.264", None, "25 fps was assumed"),
        ("raw H.264 at 10 fps", None, "10 fps was assumed"),
        ("raw MJPEG", None, "25 fps was assumed"),
        ("multipart MJPEG", None, "25 fps was assumed"),
        ("raw H.264", 25, None),
        ("timestamps in bursts", None, None),
        ("plain MP4", None, None),
    ],
)
def test_frame_rate_hint_added_only_for_assumed_rate(form, fps, expected, tmp_path):
    reasons = Reason.STANDING_STILL, Reason.TOO_SHORT, Reason.TOO_SMALL
    tracks = [
        Track(i, 0, 1, refusal=AcquisitionError(reason, "Cause."))
        for i, reason in enumerate(reasons)
    ]

    with VIDEO_FORMATS[form](SCENE, tmp_path).open("rb") as file:
        result = add_frame_rate_hint(tracks, file, VideoOverrides(fps=fps))

    assert tuple(track.refusal.reason for track in result) == reasons
    assert result[2] is tracks[2]
    for track in result[:2]:
        message = track.refusal.message
        assert (expected in message and "--fps" in message) if expected else message == "Cause."


def read_mask_track(tmp_path, masks, background=0, foreground=255, **options):
    def paint_masks(_):
        images = np.where(np.asarray(masks)[..., None] > 127, foreground, background)
        return list(np.broadcast_to(images, (*images.shape[:3], 3)).astype(np.uint8))

    scene = replace(SCENE, shot=replace(SCENE.shot, seconds=len(masks) / 25))
    with write_scene_video(scene, tmp_path, transform_images=paint_masks, **options).open(
        "rb"
    ) as file:
        return build_mask_track(decode_mask_video(file, LIMITS), 25, LIMITS)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"options": {"crf": "32"}},
        {"background": 255, "foreground": 0},
        {"foreground": 128},
        {"background": (68, 1, 84), "foreground": (253, 231, 37)},
        {"name": "masks.avi", "codec": "mjpeg", "pix_fmt": "yuvj420p"},
        {"keep_frame": lambda index: index % 2 == 0 or index == 49},
    ],
    ids=["H.264", "low quality", "inverted", "gray body", "colormap", "MJPEG", "12.5 fps"],
)
def test_decode_mask_video_lossy_video_matches_original_masks(options, tmp_path):
    masks = render_walk_masks()
    expected = build_mask_track(masks, 25, LIMITS)

    track = read_mask_track(tmp_path, masks, **options)

    assert track.end_seconds == pytest.approx(expected.end_seconds)
    actual_bodies, expected_bodies = (t.sample.silhouettes > 127 for t in (track, expected))
    assert (actual_bodies & expected_bodies).sum() / (actual_bodies | expected_bodies).sum() > 0.85


def test_decode_mask_video_blank_video_reports_no_person(tmp_path):
    with pytest.raises(AcquisitionError) as raised:
        read_mask_track(tmp_path, np.random.default_rng(0).integers(0, 256, (20, 96, 160)), 0, 12)

    assert raised.value.reason is Reason.NO_PERSON


def test_decode_mask_video_camera_video_is_rejected(tmp_path):
    with (
        write_scene_video(SCENE, tmp_path).open("rb") as file,
        pytest.raises(AcquisitionError, match="photographs"),
    ):
        list(decode_mask_video(file, LIMITS))

"""Every media format of a clip decodes to the captured images, at their capture times."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from natsort import natsorted

from gaitway_models.limits import MediaLimits
from gaitway_models.media import decode_images, decode_video
from gaitway_models.media.frame_rate import compute_frame_index
from testing.clips import create_walk_scene
from testing.video_formats import FRAME_FORMATS, VIDEO_FORMATS, render_scene_images

SCENE = create_walk_scene(seconds=0.8, width=160, height=96, body_fraction=0.85, noise=0)
LIMITS = MediaLimits()
CAPTURE_FPS = {
    "variable frame rate": 60,
    "raw H.264 at 10 fps": 10,
    "interlaced H.264": 50,
    "interlaced MPEG-2": 50,
    "7 fps": 7,
    "29.97 fps": 30_000 / 1001,
    "120 fps": 120,
}


def compute_max_block_error(image, expected):
    """Return the largest mean error of a block, which detects a displaced walker."""
    errors = cv2.absdiff(*(cv2.blur(array, (3, 3)) for array in (image, expected)))
    return cv2.resize(errors, (5, 3), interpolation=cv2.INTER_AREA).max()


@pytest.mark.parametrize("form", VIDEO_FORMATS)
def test_decode_video_any_format_matches_captured_images(form, tmp_path):
    with VIDEO_FORMATS[form](SCENE, tmp_path).open("rb") as file:
        frames = list(decode_video(file, LIMITS))

    indices = [compute_frame_index(frame.seconds) for frame in frames]
    assert indices == sorted(set(indices))
    assert frames[0].seconds == 0
    assert frames[-1].seconds == pytest.approx(0.76, abs=0.07)
    fps = CAPTURE_FPS.get(form, 25)
    captured = render_scene_images(replace(SCENE, shot=replace(SCENE.shot, fps=fps)))
    for frame in frames[::3]:
        assert frame.width / frame.height == pytest.approx(SCENE.width / SCENE.height, rel=0.01)
        expected = captured[round(frame.seconds * fps)]
        assert compute_max_block_error(frame.resize_rgb(SCENE.width, SCENE.height), expected) < 11


@pytest.mark.parametrize("form", ["rotation flag 90", "interlaced H.264", "non-square pixels"])
def test_frame_crop_large_frame_matches_full_conversion(form, tmp_path):
    scene = create_walk_scene(seconds=0.08, width=1440, height=800, noise=0)
    with VIDEO_FORMATS[form](scene, tmp_path).open("rb") as file:
        frame = next(decode_video(file, LIMITS))

    crop = frame.crop_rgb(600, 200, 300, 700)

    assert compute_max_block_error(crop[:600], frame.to_rgb()[200:, 600:900]) < 3
    assert not crop[600:].any()


@pytest.mark.parametrize("form", FRAME_FORMATS)
def test_decode_images_any_format_matches_captured_images(form, tmp_path):
    directory = FRAME_FORMATS[form](SCENE, tmp_path)
    files = natsorted(path for path in directory.iterdir() if path.stat().st_size > 100)

    frames = list(decode_images((path.read_bytes() for path in files), 25, LIMITS))

    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(20) / 25)
    for frame, expected in zip(frames, render_scene_images(SCENE), strict=True):
        gray = cv2.cvtColor(expected, cv2.COLOR_RGB2GRAY)
        assert compute_max_block_error(frame.resize_gray(frame.width, frame.height), gray) < 3
        assert "gray" in form or compute_max_block_error(frame.to_rgb(), expected) < 4

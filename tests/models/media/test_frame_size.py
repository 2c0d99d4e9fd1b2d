"""A change of resolution mid-stream keeps the frame size and the proportions of people."""

import numpy as np
import pytest

from gaitway_models.limits import MediaLimits
from gaitway_models.media import decode_video
from testing.clips import create_walk_scene
from testing.video_formats import render_scene_images, write_two_parts

SCENE = create_walk_scene(seconds=0.4, noise=0)


def read_last_frame(tmp_path, **second_part_options):
    with write_two_parts(SCENE, tmp_path, "walk.h264", **second_part_options).open("rb") as file:
        frames = list(decode_video(file, MediaLimits()))
    assert [(frame.width, frame.height) for frame in frames] == [(320, 240)] * 10
    return frames[-1]


def compute_error(image, expected):
    return np.abs(image.astype(int) - expected).mean()


@pytest.mark.parametrize("size", [(352, 288), (160, 240), (426, 240), (160, 120), (960, 720)])
def test_decode_video_same_view_at_another_size_is_scaled(size, tmp_path):
    frame = read_last_frame(tmp_path, width=size[0], height=size[1])

    assert compute_error(frame.to_rgb(), render_scene_images(SCENE)[-1]) < 5
    assert (
        compute_error(
            frame.crop_rgb(100, 50, 90, 150), render_scene_images(SCENE)[-1][50:200, 100:190]
        )
        < 8
    )


@pytest.mark.parametrize(
    "region", [np.s_[30:210], np.s_[:, 40:280], np.s_[:, 70:250]], ids=["16:9", "1:1", "3:4"]
)
def test_decode_video_cropped_view_is_letterboxed(region, tmp_path):
    expected = np.zeros((240, 320, 3), np.uint8)
    expected[region] = render_scene_images(SCENE)[-1][region]

    frame = read_last_frame(
        tmp_path, transform_images=lambda images: [image[region] for image in images]
    )

    assert compute_error(frame.to_rgb(), expected) < 4

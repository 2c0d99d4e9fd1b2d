import io
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from gaitway_models.synthetic import (
    Obstacle,
    Shot,
    compute_ground_truth_boxes,
    render_frames,
    render_masks,
)
from testing import clips


@pytest.mark.parametrize("pan", [0, -60, 45])
def test_ground_truth_boxes_with_pan_match_mask_bounds(pan):
    scene = clips.create_walk_scene(seconds=1, pan=pan)
    for mask, box in zip(render_masks(scene), compute_ground_truth_boxes(scene)[0], strict=True):
        expected = box.left, box.top, box.width, box.height
        assert cv2.boundingRect(mask) == pytest.approx(expected, abs=2.5)


def test_shot_heading_sets_walking_direction():
    def measure_box_change(heading):
        first, *_, last = compute_ground_truth_boxes(clips.create_walk_scene(heading=heading))[0]
        return last.left - first.left, last.height - first.height

    assert measure_box_change(90)[0] < -100 < 100 < measure_box_change(270)[0]
    assert measure_box_change(180)[1] < -20 < 20 < measure_box_change(0)[1]


def test_render_masks_low_wall_occludes_only_legs():
    scene = clips.create_walk_scene(seconds=0.4)
    unoccluded = render_masks(scene)
    occluded = render_masks(replace(scene, obstacles=[Obstacle.create_low_wall()]))
    assert np.array_equal(unoccluded[:, :145], occluded[:, :145])
    assert unoccluded[:, 165:].any()
    assert not occluded[:, 165:].any()


def test_render_masks_near_walker_occludes_far_walker():
    near, far = (render_masks(clips.create_crossing_scene(), index) > 0 for index in (0, 1))
    assert not (near & far).any()
    assert far.sum(axis=(1, 2)).min() < 0.6 * far[5].sum()
    assert near.sum(axis=(1, 2)).min() > 0.6 * near[5].sum()


def test_render_masks_walker_out_of_frame_gives_empty_mask():
    is_visible = render_masks(clips.create_walk_scene(seconds=4, width=80)).any(axis=(1, 2))
    assert is_visible[[0, 50, -1]].tolist() == [False, True, False]


@pytest.mark.parametrize(("width", "height", "fps"), [(320, 240, 25), (101, 135, 10)])
def test_write_video_decodes_to_rendered_frames(width, height, fps):
    scene = replace(
        clips.create_walk_scene(width=width, height=height), shot=Shot(seconds=0.4, fps=fps)
    )
    with av.open(io.BytesIO(clips.encode_scene(scene))) as container:
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(scene.shot.compute_timestamps())
    for frame, rendered in zip(frames, render_frames(scene), strict=True):
        assert cv2.absdiff(frame.to_ndarray(format="rgb24"), rendered).mean() < 5

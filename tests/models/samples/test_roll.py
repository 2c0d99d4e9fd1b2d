"""Camera roll is corrected, and level cameras and occlusions are left unchanged."""

import cv2
import numpy as np
import pytest

from gaitway_models.occlusion.synthetic import OCCLUSION_TYPES, SyntheticOcclusion
from gaitway_models.samples.alignment import align_mask
from gaitway_models.samples.builder import SampleBuilder
from gaitway_models.samples.roll import estimate_roll
from testing.clips import ALICE, BOB, render_walk_sample

CANVAS_SIZE = 200


def rotate_frame(frame, degrees):
    height, width = frame.shape[:2]
    matrix = cv2.getRotationMatrix2D((width // 2, height // 2), degrees, 1)
    matrix[:, 2] += (CANVAS_SIZE // 2 - width // 2, CANVAS_SIZE // 2 - height // 2)
    return cv2.warpAffine(frame, matrix, (CANVAS_SIZE, CANVAS_SIZE), flags=cv2.INTER_NEAREST)


def build_rolled_sample(sample, degrees):
    builder = SampleBuilder()
    frames = zip(sample.silhouettes, sample.color, sample.knees, strict=True)
    for index, (mask, color, knee) in enumerate(frames):
        knee_offset = (knee - 0.5) * len(mask) * np.cos(np.radians(degrees))
        builder.add_observation(
            index / 25,
            rotate_frame(mask, degrees),
            rotate_frame(color, degrees),
            CANVAS_SIZE / 2 + knee_offset,
        )
    return builder.build_sample()


def compute_iou(first, second):
    return np.minimum(first, second).sum() / np.maximum(first, second).sum()


def align_frames(frames):
    return np.stack([aligned[0] for aligned in map(align_mask, frames) if aligned])


@pytest.mark.parametrize("heading", [0, 90])
@pytest.mark.parametrize("degrees", [-35, -15, 12, 25])
def test_builder_rolled_camera_returns_level_sample(degrees, heading):
    sample = render_walk_sample(color=True, heading=heading)
    expected = build_rolled_sample(sample, 0)

    actual = build_rolled_sample(sample, degrees)

    assert compute_iou(actual.silhouettes, expected.silhouettes) > 0.85
    assert compute_iou(actual.color, expected.color) > 0.8
    assert actual.knees == pytest.approx(expected.knees, abs=0.03)


@pytest.mark.parametrize("degrees", [-3, 0, 3])
def test_estimate_roll_lean_within_dead_zone_returns_zero(degrees):
    frames = [rotate_frame(frame, degrees) for frame in render_walk_sample(heading=0).silhouettes]

    assert estimate_roll(align_frames(frames)) == 0


@pytest.mark.parametrize("person", [ALICE, BOB])
@pytest.mark.parametrize("heading", [0, 45, 90])
def test_estimate_roll_occluded_level_body_returns_zero(heading, person):
    frames = render_walk_sample(person, heading=heading).get_network_silhouettes()

    rolls = {
        (name, amount): estimate_roll(
            align_frames(SyntheticOcclusion(name, amount).occlude_frames(frames))
        )
        for name in OCCLUSION_TYPES
        for amount in (0.3, 0.5)
    }

    assert {occlusion: roll for occlusion, roll in rolls.items() if roll} == {}

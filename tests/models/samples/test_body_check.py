"""Sequences that are not one upright human are rejected with the cause; humans are accepted."""

import cv2
import numpy as np
import pytest

from gaitway_models.errors import Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.occlusion.synthetic import OCCLUSION_TYPES, SyntheticOcclusion
from gaitway_models.samples.from_masks import build_mask_track
from testing.clips import ALICE, BOB, render_walk_masks, render_walk_sample

FRAME_COUNT = 40


def build_track(masks):
    return build_mask_track(masks, 25, MediaLimits())


def get_silhouettes(person=ALICE, heading=90):
    return render_walk_sample(person, heading=heading).get_network_silhouettes()


def draw_rectangle(canvas, phase):
    cv2.rectangle(canvas, (80, 10), (int(120 + 8 * np.sin(phase)), 118), 255, -1)


def draw_static_rectangle(canvas, phase):
    draw_rectangle(canvas, 0)


def draw_ellipse(canvas, phase):
    cv2.ellipse(canvas, (100, 64), (int(22 + 5 * np.sin(phase)), 54), 0, 0, 360, 255, -1)


def draw_blob(canvas, phase):
    angles = np.linspace(0, 2 * np.pi, 60)
    radii = 1 + 0.15 * np.sin(3 * angles + phase) + 0.1 * np.sin(5 * angles - 2 * phase)
    points = np.column_stack([100 + 25 * radii * np.cos(angles), 64 + 48 * radii * np.sin(angles)])
    cv2.fillPoly(canvas, [points.astype(np.int32)], 255)


def draw_noise(canvas, phase):
    canvas[:, 60:140] = 255 * np.random.default_rng(round(10 * phase)).integers(0, 2, (128, 80))


def draw_animal(canvas, phase):
    cv2.ellipse(canvas, (95, 55), (50, 20), 0, 0, 360, 255, -1)
    cv2.circle(canvas, (148, 32), 16, 255, -1)
    for index, hip in enumerate((55, 65, 125, 135)):
        cv2.line(canvas, (hip, 60), (int(hip + 16 * np.sin(phase + index * np.pi)), 112), 255, 8)


def draw_vehicle(canvas, phase):
    left = round(10 + 2 * phase)
    cv2.rectangle(canvas, (left, 65), (left + 140, 95), 255, -1)
    cv2.rectangle(canvas, (left + 30, 45), (left + 100, 65), 255, -1)
    for wheel in (28, 112):
        cv2.circle(canvas, (left + wheel, 97), 12, 255, -1)


@pytest.mark.parametrize(
    ("draw_shape", "cause"),
    [
        (draw_rectangle, "rectangular"),
        (draw_static_rectangle, "rectangular"),
        (draw_ellipse, "blob"),
        (draw_blob, "blob"),
        (draw_noise, "fragments"),
        (draw_animal, "as wide as it is tall"),
        (draw_vehicle, "as wide as it is tall"),
    ],
)
def test_track_non_human_shape_is_rejected_with_cause(draw_shape, cause):
    masks = np.zeros((FRAME_COUNT, 128, 200), np.uint8)
    for index, mask in enumerate(masks):
        draw_shape(mask, index / 2)

    refusal = build_track(masks).refusal

    assert refusal.reason is Reason.NOT_HUMAN_SHAPE
    assert cause in refusal.message


def test_track_mask_inverted_inside_bounding_box_is_rejected():
    masks = render_walk_masks().copy()
    for mask in masks:
        left, top, width, height = cv2.boundingRect(mask)
        mask[top : top + height, left : left + width] ^= 255

    assert build_track(masks).refusal.reason is Reason.NOT_HUMAN_SHAPE


@pytest.mark.parametrize("heading", [0, 90])
def test_track_two_merged_people_is_rejected(heading):
    first, second = (get_silhouettes(person, heading) for person in (ALICE, BOB))

    refusal = build_track(np.maximum(np.roll(first, -7, 2), np.roll(second, 7, 2))).refusal

    assert refusal.reason is Reason.NOT_HUMAN_SHAPE
    assert "two heads" in refusal.message


@pytest.mark.parametrize("heading", [0, 45, 90])
@pytest.mark.parametrize("is_aligned", [False, True])
@pytest.mark.parametrize(("turns", "cause"), [(1, "side"), (2, "upside down"), (3, "side")])
def test_track_rotated_masks_are_rejected_as_not_upright(turns, cause, is_aligned, heading):
    masks = get_silhouettes(heading=heading) if is_aligned else render_walk_masks(heading=heading)

    refusal = build_track(np.rot90(masks, turns, axes=(1, 2))).refusal

    assert refusal.reason is Reason.NOT_UPRIGHT
    assert cause in refusal.message


@pytest.mark.parametrize("degrees", [-50, 60, 120, 165])
def test_track_roll_beyond_limit_is_rejected_as_not_upright(degrees):
    matrix = cv2.getRotationMatrix2D((64, 64), degrees, 0.8)
    masks = [cv2.warpAffine(mask, matrix, (128, 128)) for mask in render_walk_sample().silhouettes]

    assert build_track(masks).refusal.reason is Reason.NOT_UPRIGHT


@pytest.mark.parametrize("heading", [30, 90])
@pytest.mark.parametrize("name", OCCLUSION_TYPES)
def test_track_occluded_body_is_accepted(name, heading):
    masks = SyntheticOcclusion(name, 0.45).occlude_frames(get_silhouettes(heading=heading))

    assert build_track(masks).refusal is None


def test_track_flickering_trunk_is_not_upside_down():
    masks = get_silhouettes(heading=0).copy()
    masks[:, 6:34] *= np.random.default_rng(0).random((len(masks), 1, 1)) < 0.6

    assert build_track(masks).refusal is None


MASK_DEFECTS = {
    "dilated": lambda mask: cv2.dilate(np.pad(mask, 4), np.ones((5, 5))),
    "shadow": lambda mask: cv2.ellipse(np.pad(mask, 20), (66, 82), (30, 3), 0, 0, 360, 255, -1),
    "reflection": lambda mask: np.vstack([mask, mask[:31:-1]]),
    "half width": lambda mask: cv2.resize(mask, (32, 64)),
    "double width": lambda mask: cv2.resize(mask, (128, 64)),
    "legs only": lambda mask: mask[32:],
}


@pytest.mark.parametrize("heading", [0, 90])
@pytest.mark.parametrize("defect", MASK_DEFECTS)
def test_track_defect_that_keeps_human_shape_is_accepted(defect, heading):
    masks = map(MASK_DEFECTS[defect], get_silhouettes(heading=heading))

    assert build_track(masks).refusal is None

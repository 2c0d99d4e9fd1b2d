"""Tests of whether aligned silhouettes [T, 64, 64] show one upright human body.

Every threshold leaves room for occlusion, holes, shadows, reflections and a wrong aspect ratio.
"""

from enum import StrEnum
from statistics import median

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.samples.sample import NETWORK_HEIGHT

_CONTOUR_FRAME_COUNT = 7
_MAX_WIDTH_RATIO = 0.95  # standard deviation of columns over that of rows; a walker has 0.2 to 0.5
_MAX_WHOLE_BODY_WIDTH_RATIO = 0.5
_MAX_RUNS_PER_ROW = 2.8
_MIN_OVERLAP = 0.25  # expected fraction of one frame's pixels that another frame shares
_MAX_HULL_EXTENT = 0.95  # convex hull area over bounding box area
_MAX_SPARSE_HULL_EXTENT, _MAX_SPARSE_SOLIDITY = 0.88, 0.56  # fragments all over the box
_MAX_SOLIDITY = 0.955  # area over convex hull area

_MIN_BLOB_SOLIDITY = 0.8
_MAX_BLOB_UPRIGHT_SCORE = 0.9
# A head is absent below both limits of either pair: the top's width over that of the widest row,
# and the neck concavity. A body that is cut off at the top is wider there than either limit.
_HEADLESS_LIMITS = ((0.2, 0.04), (0.4, 0.009))

_HEAD_ROWS = slice(4, 10, 2)
_MIN_HEAD_WIDTH, _MAX_HEAD_WIDTH = 4, 10
_MIN_TWO_HEAD_FRACTION = 0.7
_MIN_TWO_BODY_FILL = 0.265  # of the frame; one whole body fills 0.11 to 0.26

_MAX_INVERTED_SCORE = -0.7
_HIP_ROWS = slice(24, 32)  # of an inverted body
_MIN_HIP_PERSISTENCE = 0.85  # fraction of frames
_MAX_GESTURE_MOTION = 4  # pixels per row; striding legs change more
_PROFILE_WEIGHT, _INNER_MOTION_WEIGHT = 0.45, 0.5
_MOTION_FLOOR = 0.1  # pixels per row
_PROFILE_ERROR_FLOOR = 0.02

# Median body width at each distance from the top, both as fractions of the body height.
_PROFILE_POSITIONS = (0, 0.03, 0.07, 0.12, 0.15, 0.2, 0.3, 0.45, 0.55, 0.7, 0.9, 1)
_FRONT_WIDTHS = np.array([0.06, 0.1, 0.11, 0.08, 0.11, 0.24, 0.3, 0.29, 0.23, 0.17, 0.13, 0.06])
_SIDE_WIDTHS = np.array([0.07, 0.11, 0.12, 0.11, 0.1, 0.13, 0.18, 0.22, 0.2, 0.19, 0.17, 0.12])
_CUT_FRACTIONS = np.linspace(0, 0.55, 12)


class ShapeDefect(StrEnum):
    """Why a shape is not one human body. Each value completes "The silhouette ..."."""

    FRAGMENTED = "consists of scattered fragments, as noise does"
    TOO_WIDE = "is at least as wide as it is tall, as a vehicle, an animal or a group is"
    RECTANGULAR = "has a rectangular outline, as a bounding box or an inverted mask has"
    FEATURELESS = "is a blob without a head, shoulders or moving legs"
    TWO_HEADS = "has two heads, as the merged mask of two people has"


def find_shape_defect(silhouettes: Pixels, *, is_moving: bool = True) -> ShapeDefect | None:
    """Return the first property that rules out one human body, either end up.

    Args:
        is_moving: False skips the test that needs leg motion, which a standing person lacks.
    """
    masks = _binarize_silhouettes(silhouettes)
    mean_mask = masks.sum(axis=0, dtype=np.uint16) / np.float32(len(masks))
    frames = masks[:: -(-len(masks) // _CONTOUR_FRAME_COUNT)]
    runs_per_row = np.count_nonzero(frames[..., 1:] > frames[..., :-1]) / frames[..., 0].size
    if runs_per_row > _MAX_RUNS_PER_ROW or (mean_mask**2).sum() <= _MIN_OVERLAP * mean_mask.sum():
        return ShapeDefect.FRAGMENTED
    width_ratio, extent, solidity = map(median, zip(*map(_measure_outline, frames), strict=True))
    if width_ratio > _MAX_WIDTH_RATIO:
        return ShapeDefect.TOO_WIDE
    if extent > _MAX_HULL_EXTENT:
        return ShapeDefect.RECTANGULAR
    if extent > _MAX_SPARSE_HULL_EXTENT and solidity < _MAX_SPARSE_SOLIDITY:
        return ShapeDefect.FRAGMENTED
    if solidity > _MAX_SOLIDITY or (
        is_moving
        and solidity > _MIN_BLOB_SOLIDITY
        and _is_headless(mean_mask.sum(axis=1))
        and abs(_compute_upright_score(masks)) < _MAX_BLOB_UPRIGHT_SCORE
    ):
        return ShapeDefect.FEATURELESS
    if mean_mask.mean() > _MIN_TWO_BODY_FILL and (
        sum(map(_has_two_heads, frames)) > _MIN_TWO_HEAD_FRACTION * len(frames)
    ):
        return ShapeDefect.TWO_HEADS
    return None


def is_upside_down(silhouettes: Pixels, *, is_moving: bool = True) -> bool:
    """Return whether the feet are at the top.

    Args:
        is_moving: False demands more evidence, since a standing person who gestures also moves
            most at the top.
    """
    masks = _binarize_silhouettes(silhouettes)
    if _compute_upright_score(masks) >= _MAX_INVERTED_SCORE:
        return False
    # A poorly segmented trunk also changes from frame to frame, but has no persistent core.
    if masks[:, _HIP_ROWS].mean(axis=0).max(axis=1).mean() < _MIN_HIP_PERSISTENCE:
        return False
    return (
        is_moving
        or _compute_profile_score(masks) < 0
        or float(_compute_row_motion(masks)[:8].mean()) > _MAX_GESTURE_MOTION
    )


def is_whole_walker(silhouettes: Pixels) -> bool:
    """Return whether the shape is a slender body with moving legs, either end up."""
    masks = _binarize_silhouettes(silhouettes)
    return (
        median(_measure_outline(mask)[0] for mask in masks) < _MAX_WHOLE_BODY_WIDTH_RATIO
        and abs(_compute_upright_score(masks)) > -_MAX_INVERTED_SCORE
        and find_shape_defect(silhouettes) is None
    )


def _binarize_silhouettes(silhouettes: Pixels) -> Pixels:
    return (silhouettes > 127).view(np.uint8)


def _measure_outline(mask: Pixels) -> tuple[float, float, float]:
    """Return the width ratio, the hull extent and the solidity of one mask."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return 0, 0, 0
    hull = cv2.convexHull(np.concatenate(contours))
    _, _, width, height = cv2.boundingRect(hull)
    # Contours pass through pixel centers; the added terms convert their areas to pixel counts.
    hull_area = cv2.contourArea(hull) + width + height - 1
    moments = cv2.moments(mask)
    width_ratio = (moments["mu20"] / max(moments["mu02"], 1)) ** 0.5
    return width_ratio, hull_area / (width * height), moments["m00"] / hull_area


def _is_headless(widths: Floats) -> bool:
    """Return whether the width profile ends in a point or a dome, without a neck."""
    measures = widths[:3].mean() / widths.max(), _compute_neck_concavity(widths)
    return bool(np.less(measures, _HEADLESS_LIMITS).all(axis=1).any())


def _compute_neck_concavity(widths: Floats) -> float:
    """Return the fraction of its convex hull that the upper half's width profile leaves empty."""
    row_count = len(widths) // 2
    points = np.column_stack([[*widths[:row_count], 0, 0], [*range(row_count), row_count - 1, 0]])
    polygon = points.astype(np.float32)
    return 1 - cv2.contourArea(polygon) / max(cv2.contourArea(cv2.convexHull(polygon)), 1)


def _has_two_heads(mask: Pixels) -> bool:
    """Return whether two head-wide runs are separated by a gap that is open at the top."""
    for row in np.maximum.accumulate(mask[: _HEAD_ROWS.stop])[_HEAD_ROWS]:
        run_widths = [len(run) for run in row.tobytes().split(b"\0") if len(run) >= _MIN_HEAD_WIDTH]
        if len(run_widths) > 1 and max(run_widths) <= _MAX_HEAD_WIDTH:
            return True
    return False


def _compute_upright_score(masks: Pixels) -> float:
    """Return a score that is positive for an upright walker. A vertical flip negates it.

    Feet move more than the head. The same ratio for the two inner bands is subtracted, because
    segmentation errors and occluders affect a whole half of the body.
    """
    motion = _compute_row_motion(masks)
    bands = (motion[:16], motion[12:28], motion[-28:-12], motion[-16:])
    head, chest, thighs, feet = np.log2([band.mean() + _MOTION_FLOOR for band in bands])
    motion_score = feet - head - _INNER_MOTION_WEIGHT * (thighs - chest)
    return float(motion_score) + _PROFILE_WEIGHT * _compute_profile_score(masks)


def _compute_row_motion(masks: Pixels) -> Floats:
    """Return [64] mean counts of the pixels that change between consecutive masks."""
    changes = (masks[1:] ^ masks[:-1]).sum(axis=(0, 2), dtype=np.int32)
    return np.asarray(changes / (len(masks) - 1))


def _compute_profile_score(masks: Pixels) -> float:
    """Return the log ratio of the width profile's best fit errors, inverted over upright."""
    widths = _standardize_profiles(masks.sum(axis=(0, 2), dtype=np.int32).astype(np.float64))
    upright_error, inverted_error = (
        1 + _PROFILE_ERROR_FLOOR - (_REFERENCE_PROFILES @ profile).max()
        for profile in (widths, widths[::-1])
    )
    return float(np.log(inverted_error / upright_error))


def _standardize_profiles(profiles: Floats) -> Floats:
    centered = profiles - profiles.mean(axis=-1, keepdims=True)
    return np.asarray(centered / (np.linalg.norm(centered, axis=-1, keepdims=True) + 1e-9))


def _build_reference_profiles() -> Floats:
    """Return [N, 64] width profiles for three views, with each top cut and each bottom cut."""
    rows = (np.arange(NETWORK_HEIGHT) + 0.5) / NETWORK_HEIGHT
    profiles = [
        np.interp(top + rows * (1 - cut), _PROFILE_POSITIONS, widths)
        for widths in (_FRONT_WIDTHS, (_FRONT_WIDTHS + _SIDE_WIDTHS) / 2, _SIDE_WIDTHS)
        for cut in _CUT_FRACTIONS
        for top in (0, cut)
    ]
    return _standardize_profiles(np.array(profiles))


_REFERENCE_PROFILES = _build_reference_profiles()

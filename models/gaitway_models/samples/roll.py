"""Estimation and correction of camera roll, from the body's axis in aligned silhouettes.

Angles are in degrees, positive where the body appears rotated counterclockwise.
"""

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.samples.alignment import align_mask

# A roll tilts every segment of the axis, and posture tilts only some. So a dead zone has two
# limits: on the angle that 70% of the segments exceed, and on the upper body's median angle.
_DEAD_ZONE_DEGREES = (4.2, 3)
_DEAD_ZONE_QUANTILE = 0.3
# An occluded corner or side displaces the centroids, and also breaks the mirror symmetry.
_ASYMMETRIC_DEAD_ZONE_DEGREES = (8, 6.5)
_MIN_SYMMETRY = 0.77
_REFINEMENT_COUNT = 2
_BAND_COUNT = 32
_UPPER_BANDS, _LOWER_BANDS = np.triu_indices(_BAND_COUNT, 1)
_ROTATED_SIZE = 224
_ROTATED_FRAME_SIZE = 150  # its diagonal fits in _ROTATED_SIZE


def estimate_roll(silhouettes: Pixels) -> float:
    """Return the roll of aligned silhouettes [T, 64, 64], or 0 within the dead zone.

    The dead zone preserves a person's own lean, which is identity information.
    """
    energy_image = _compute_energy_image(silhouettes)
    angles = _compute_segment_angles(energy_image)
    roll = float(np.median(angles))
    angles *= np.sign(roll)
    tilts = (
        np.quantile(angles, _DEAD_ZONE_QUANTILE),
        np.median(angles[_LOWER_BANDS < _BAND_COUNT / 2]),
    )
    if np.less(tilts, _DEAD_ZONE_DEGREES).any():
        return 0.0
    is_marginal = np.less(tilts, _ASYMMETRIC_DEAD_ZONE_DEGREES).any()
    if is_marginal and _compute_symmetry(energy_image, roll) < _MIN_SYMMETRY:
        return 0.0
    # Rows cross a tilted body obliquely, which biases the first estimate toward 0.
    for _ in range(_REFINEMENT_COUNT):
        energy_image = _compute_energy_image(level_silhouettes(silhouettes, roll))
        roll += float(np.median(_compute_segment_angles(energy_image)))
    return roll


def level_silhouettes(silhouettes: Pixels, roll: float) -> Pixels:
    """Undo `roll` in aligned silhouettes [T, 64, 64], and align them again."""
    if not roll:
        return silhouettes
    results = (align_mask(level_mask(frame, roll)) for frame in silhouettes)
    frames = zip(silhouettes, results, strict=True)
    return np.stack([frame if result is None else result[0] for frame, result in frames])


def level_image(frame: Pixels, roll: float) -> Pixels:
    """Undo `roll` in an aligned frame [S, S] or [S, S, 3]. The result is larger, and unaligned."""
    matrix = _build_rotation_matrix(len(frame), roll)
    return np.asarray(cv2.warpAffine(frame, matrix, (_ROTATED_SIZE, _ROTATED_SIZE)), np.uint8)


def level_mask(silhouette: Pixels, roll: float) -> Pixels:
    """Apply `level_image` to a silhouette, and binarize the interpolated edge."""
    _, mask = cv2.threshold(level_image(silhouette, roll), 127, 255, cv2.THRESH_BINARY)
    return np.asarray(mask, np.uint8)


def level_row(silhouette: Pixels, height_fraction: float, roll: float) -> float:
    """Return the row in `level_mask`'s result of the axis point at `height_fraction`."""
    size = len(silhouette)
    row = height_fraction * size
    weights = silhouette[int(np.clip(row, 0, size - 1))]
    column = np.average(np.arange(size), weights=weights) if weights.any() else size / 2
    return float(_build_rotation_matrix(size, roll)[1] @ (column, row, 1))


def _build_rotation_matrix(size: int, roll: float) -> Floats:
    center = (size - 1) / 2
    scale = _ROTATED_FRAME_SIZE / size
    matrix = np.asarray(cv2.getRotationMatrix2D((center, center), -roll, scale), np.float64)
    matrix[:, 2] += (_ROTATED_SIZE - size) / 2
    return matrix


def _compute_energy_image(silhouettes: Pixels) -> Floats:
    """Return the gait energy image. The offset puts the centroid of an empty row at the center."""
    return np.asarray(silhouettes.mean(axis=0, dtype=np.float32) + 0.01)


def _compute_symmetry(image: Floats, roll: float) -> float:
    """Return the IoU of the image and its row-wise reflection about the axis at angle `roll`."""
    size, slope = len(image), np.tan(np.radians(roll))
    moments = cv2.moments(image)
    top_column = (moments["m10"] - slope * moments["m01"]) / moments["m00"]
    matrix = np.array([[-1, 2 * slope, 2 * top_column], [0, 1, 0]])
    reflected = cv2.warpAffine(image, matrix, (size, size))
    return float(np.minimum(image, reflected).sum() / np.maximum(image, reflected).sum())


def _compute_segment_angles(energy_image: Floats) -> Floats:
    """Return the angle between the centroids of each pair of horizontal bands (Theil-Sen)."""
    size = len(energy_image)
    bands = energy_image.reshape(_BAND_COUNT, -1, size).sum(axis=1)
    centroids = bands @ np.arange(size) / bands.sum(axis=1)
    column_offsets = centroids[_LOWER_BANDS] - centroids[_UPPER_BANDS]
    row_offsets = (_LOWER_BANDS - _UPPER_BANDS) * size / _BAND_COUNT
    return np.asarray(np.degrees(np.arctan2(column_offsets, row_offsets)))

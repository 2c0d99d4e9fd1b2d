"""Classification of a silhouette sequence as walking or standing.

The amount of change is not sufficient: segmentation jitter changes an outline more than a walk
toward the camera does. But jitter is not periodic, swaying is slow, and gestures do not move the
legs. So a walk is a change in the lower body that repeats at the stride frequency. One step or a
weight shift also fits that frequency, so a body that stays in place must also repeat its poses.
"""

from typing import NamedTuple

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Integers, Pixels
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.samples.sample import NETWORK_HEIGHT

_LEG_ROWS, _LEG_COLUMNS = 24, 48
_STRIDE_FREQUENCIES_HZ = np.arange(0.55, 1.7, 0.1)
_HARMONICS = (1, 2)  # a stride, and a step
_SINUSOID_COUNT = 2 * len(_HARMONICS)
_MIN_RESIDUAL_DOF = 4  # frames beyond the fitted terms, for the noise estimate
_MIN_LEG_VARIANCE = 0.04  # the variance of pixels' coverage, summed along a row
_MIN_CONCLUSIVE_SECONDS = 0.9  # a shorter window may miss the periodicity
_MIN_SPEED = 0.15  # body heights per second; a walk across the image has 0.7
_MIN_SCALE_RATE = 0.03  # per second; a walk toward a camera 20 m away has 0.06
_MIN_DISPLACEMENT_SECONDS = 1.0  # a weight shift is as fast as a slow walk, but briefer
_MIN_RESTING_FRAMES = 15
_MAX_RESTING_DISPLACEMENT, _MIN_WALKING_DISPLACEMENT = 0.06, 0.2  # body heights
_MIN_ACTIVITY_LAG, _MAX_ACTIVITY_LAG = 4, 8  # frames; about half a step
_MAX_RESTING_ACTIVITY = 0.2  # of the window's peak
_MIN_SUSTAINED_ACTIVITY = 0.35  # in the least active third of a window, over the most active
_MAX_PERIOD_FRAMES, _MIN_PERIOD_OVERLAP_FRAMES = 36, 8
_MAX_RECURRENCE_RATIO = 0.55


class _Periodicity(NamedTuple):
    variance: float  # at the best stride frequency, minus the part that noise explains
    f_statistic: float  # its ratio to the noise variance; about 1.3 for noise alone


# Walking in place needs a treadmill or a following camera. Cropped masks have no position.
_MOVING_THRESHOLD = _Periodicity(variance=0.03, f_statistic=1.2)
_IN_PLACE_THRESHOLD = _Periodicity(variance=0.08, f_statistic=4)
_MIN_CROPPED_VARIANCE, _CROPPED_F_PER_FRAME = 0.02, 0.015


def is_walking(silhouettes: Pixels, indices: Integers, positions: Floats | None = None) -> bool:
    """Return whether up to about two seconds of aligned silhouettes [T, 64, 64] show a walk.

    Args:
        indices: [T], each silhouette's frame index at 25 fps, from 0.
        positions: [T, 3], the body's center column, center row and height in the image, if known.
    """
    seconds = indices / FRAMES_PER_SECOND
    gram = _compute_leg_gram_matrix(silhouettes)
    if gram.trace() / len(indices) < _MIN_LEG_VARIANCE:
        return False
    if positions is None:
        threshold = _Periodicity(_MIN_CROPPED_VARIANCE, 1 + _CROPPED_F_PER_FRAME * len(indices))
    else:
        is_moving = _has_displacement(positions, seconds)
        threshold = _MOVING_THRESHOLD if is_moving else _IN_PLACE_THRESHOLD
    measured = _measure_periodicity(gram, seconds)
    if measured is None or (positions is None and seconds[-1] < _MIN_CONCLUSIVE_SECONDS):
        return threshold is not _IN_PLACE_THRESHOLD
    if threshold is _IN_PLACE_THRESHOLD and not _is_periodic(gram, indices):
        return False
    return measured.variance > threshold.variance and measured.f_statistic > threshold.f_statistic


def find_walking_range(silhouettes: Pixels, indices: Integers, positions: Floats) -> slice:
    """Return the frames between any leading and trailing rest. See `is_walking` for the shapes."""
    activity = _compute_leg_activity(_compute_leg_gram_matrix(silhouettes), indices)
    start = _count_resting_frames(indices, positions, activity)
    stop = len(indices) - _count_resting_frames(indices[::-1], positions[::-1], activity[::-1])
    return slice(start, stop)


def _count_resting_frames(indices: Integers, positions: Floats, activity: Floats) -> int:
    """Return the number of leading frames in which the body rests.

    A distant walk toward the camera also stays in place, so the legs must rest too unless the body
    later moves far.
    """
    displacement = np.linalg.norm(positions - positions[0], axis=1) / positions[0, 2]
    frame_count = int((displacement > _MAX_RESTING_DISPLACEMENT).argmax())
    if abs(indices[frame_count] - indices[0]) < _MIN_RESTING_FRAMES:
        return 0
    are_legs_resting = np.median(activity[:frame_count]) < _MAX_RESTING_ACTIVITY * activity.max()
    return frame_count if are_legs_resting or displacement.max() > _MIN_WALKING_DISPLACEMENT else 0


def _compute_pose_distances(gram: Floats) -> Floats:
    """Return [T, T] squared distances between the lower body's shapes."""
    return np.asarray(np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram)


def _compute_leg_activity(gram: Floats, indices: Integers) -> Floats:
    """Return [T] mean distances from each pose to those about half a step before and after it."""
    lags = abs(np.subtract.outer(indices, indices))
    selected = (lags >= _MIN_ACTIVITY_LAG) & (lags <= _MAX_ACTIVITY_LAG)
    totals = _compute_pose_distances(gram).sum(axis=1, where=selected)
    return np.asarray(totals / np.maximum(selected.sum(axis=1), 1))


def _is_periodic(gram: Floats, indices: Integers) -> bool:
    """Return whether the legs move throughout the window and return to earlier poses."""
    thirds = [third.mean() for third in np.array_split(_compute_leg_activity(gram, indices), 3)]
    if min(thirds) < _MIN_SUSTAINED_ACTIVITY * max(thirds):
        return False
    if indices[-1] < _MAX_PERIOD_FRAMES + _MIN_PERIOD_OVERLAP_FRAMES:
        return True  # too short to show a slow stride twice
    lags = abs(np.subtract.outer(indices, indices)).ravel()
    counts = np.bincount(lags)[1:_MAX_PERIOD_FRAMES]
    totals = np.bincount(lags, _compute_pose_distances(gram).ravel())[1:_MAX_PERIOD_FRAMES]
    distances = totals[counts > 0] / counts[counts > 0]
    return bool((distances < _MAX_RECURRENCE_RATIO * np.maximum.accumulate(distances)).any())


def _compute_leg_gram_matrix(silhouettes: Pixels) -> Floats:
    """Return [T, T] inner products of the lower body's deviations from its mean shape.

    The legs are centered on their own centroid, because a raised arm or a lean shifts the aligned
    body horizontally.
    """
    legs = silhouettes[:, -_LEG_ROWS:]
    columns = legs.sum(axis=1, dtype=np.float32)
    centroids = columns @ np.arange(NETWORK_HEIGHT) / (columns.sum(axis=1) + 1)
    centered = [
        cv2.getRectSubPix(frame, (_LEG_COLUMNS, _LEG_ROWS), (centroid, (_LEG_ROWS - 1) / 2))
        for frame, centroid in zip(legs, centroids.tolist(), strict=True)
    ]
    half = cv2.resize(np.concatenate(centered), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    shapes = half.reshape(len(legs), -1).astype(np.float32) / 255
    shapes -= shapes.mean(axis=0)
    return np.asarray(shapes @ shapes.T * (4 / _LEG_ROWS), np.float64)


def _measure_periodicity(gram: Floats, seconds: Floats) -> _Periodicity | None:
    """Fit a polynomial trend and sinusoids to each pixel, at each stride frequency.

    Returns:
        The periodicity at the best frequency, or None if there are too few frames.
    """
    frame_count, trend_count = len(seconds), 1 + int(seconds[-1] + 0.2)
    residual_dof = frame_count - trend_count - _SINUSOID_COUNT
    if residual_dof < _MIN_RESIDUAL_DOF:
        return None
    phases = 2 * np.pi * _STRIDE_FREQUENCIES_HZ[:, None, None] * seconds[:, None] * _HARMONICS
    trend = np.tile(np.vander(seconds, trend_count), (len(phases), 1, 1))
    basis = np.linalg.qr(np.concatenate([trend, np.sin(phases), np.cos(phases)], axis=2)).Q
    explained = (gram @ basis * basis).sum(axis=1)
    best = explained[explained.sum(axis=1).argmax()]
    noise_variance = max((gram.trace() - best.sum()) / residual_dof, 1e-6)
    energy = best[trend_count:].sum()
    variance = float(energy - _SINUSOID_COUNT * noise_variance) / frame_count
    return _Periodicity(variance, float(energy / _SINUSOID_COUNT / noise_variance))


def _has_displacement(positions: Floats, seconds: Floats) -> bool:
    """Return whether the body's position or scale changes between the thirds of the window."""
    thirds = np.array_split(np.column_stack([positions, seconds]), 3)
    x, y, height, times = np.array([np.median(third, axis=0) for third in thirds]).T
    duration = max(np.ptp(times), _MIN_DISPLACEMENT_SECONDS)
    speed = np.hypot(np.ptp(x), np.ptp(y)) / height.mean() / duration
    scale_rate = abs(np.log(height[-1] / height[0])) / duration
    return bool(speed > _MIN_SPEED or scale_rate > _MIN_SCALE_RATE)

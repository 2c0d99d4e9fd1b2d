"""Comparison of the images on both sides of a discontinuity in timestamps or frame size."""

import cv2
import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from gaitway_models.arrays import Pixels
from gaitway_models.media.frame import Frame
from gaitway_models.media.pixel_formats import convert_image

_THUMBNAIL_SIZE = 160, 120
_MIN_LEVEL_CHANGE = 16
_MIN_CHANGED_PIXELS = 8
_MAX_CHANGE_RATIO = 2
_MIN_NEARBY_FRACTION = 0.85
_NEIGHBORHOOD = np.ones((9, 9), np.uint8)
_MIN_CORRELATION = 0.7


def is_motion_continuous(first: VideoFrame, second: VideoFrame, third: VideoFrame) -> bool:
    """Return whether `third` differs from `second` as much, and where, `second` does from `first`.

    A static scene gives False, since it shows nothing about the time between its frames.
    """
    images = [convert_image(frame, *_THUMBNAIL_SIZE, "gray") for frame in (first, second, third)]
    before, after = _find_changes(images[0], images[1]), _find_changes(images[1], images[2])
    before_count, after_count = np.count_nonzero(before), np.count_nonzero(after)
    if not _MIN_CHANGED_PIXELS <= after_count <= _MAX_CHANGE_RATIO * before_count:
        return False
    nearby = cv2.dilate(before.view(np.uint8), _NEIGHBORHOOD)
    return bool(np.count_nonzero(nearby[after]) >= _MIN_NEARBY_FRACTION * after_count)


def has_same_field_of_view(previous: Frame, frame: Frame) -> bool:
    """Return whether `frame` is `previous` resampled to another aspect ratio.

    The alternatives are an unrelated view, and a view that is cropped or extended on both sides.
    """
    before, after = previous.resize_gray(*_THUMBNAIL_SIZE), frame.resize_gray(*_THUMBNAIL_SIZE)
    ratio = frame.width * previous.height / (frame.height * previous.width)
    wide, narrow = (after, before) if ratio > 1 else (before, after)
    fraction = min(ratio, 1 / ratio)
    return _compute_correlation(before, after) > max(
        _MIN_CORRELATION,
        _compute_correlation(_crop_center(wide, fraction, 1), narrow),
        _compute_correlation(wide, _crop_center(narrow, 1, fraction)),
    )


def _find_changes(before: Pixels, after: Pixels) -> NDArray[np.bool_]:
    return np.asarray(cv2.absdiff(before, after) > _MIN_LEVEL_CHANGE)


def _crop_center(image: Pixels, width_fraction: float, height_fraction: float) -> Pixels:
    """Return the central part of a thumbnail, scaled back to the thumbnail's size."""
    width, height = _THUMBNAIL_SIZE
    size = max(round(width * width_fraction), 1), max(round(height * height_fraction), 1)
    center = cv2.getRectSubPix(image, size, ((width - 1) / 2, (height - 1) / 2))
    return np.asarray(cv2.resize(center, _THUMBNAIL_SIZE), np.uint8)


def _compute_correlation(first: Pixels, second: Pixels) -> float:
    """Return the normalized correlation of the blurred images, so that sharpness has no effect."""
    images = (cv2.GaussianBlur(image, (0, 0), 1) for image in (first, second))
    return float(cv2.matchTemplate(next(images), next(images), cv2.TM_CCOEFF_NORMED)[0, 0])

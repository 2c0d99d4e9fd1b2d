"""The frame rate of samples, and downsampling to it."""

import math
from collections.abc import Iterable, Iterator

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits

FRAMES_PER_SECOND = 25
"""The frame rate of every sample, whatever that of its source."""

_MIN_FPS, _MAX_FPS = 1, 1000
# Below 0.5, so that times exactly between two frame indices, as at 50 fps, all round down.
_ROUNDING_OFFSET = 0.45

MAX_FRAME_INTERVAL = 2.5
"""Seconds. A longer interval between frames is a pause in recording, or a clock jump."""


def compute_frame_index(seconds: float) -> int:
    """Return the index of the frame at 25 fps that is nearest to `seconds`."""
    return math.floor(seconds * FRAMES_PER_SECOND + _ROUNDING_OFFSET)


def downsample_frames[T](
    items: Iterable[tuple[float, T]], limits: MediaLimits
) -> Iterator[tuple[float, T]]:
    """Yield the first (seconds, item) pair of each frame index, enforcing the length limits.

    A pause in recording counts toward those limits as `MAX_FRAME_INTERVAL`.
    """
    last_index = -1
    previous_seconds = paused_seconds = 0.0
    for frame_count, (seconds, item) in enumerate(items, start=1):
        paused_seconds += max(seconds - previous_seconds - MAX_FRAME_INTERVAL, 0)
        previous_seconds = seconds
        limits.check_length(frame_count, seconds - paused_seconds)
        if (frame_index := compute_frame_index(seconds)) > last_index:
            last_index = frame_index
            yield seconds, item


def assign_uniform_times[T](
    items: Iterable[T], fps: float, reason: Reason
) -> Iterator[tuple[float, T]]:
    """Return (seconds, item) pairs spaced evenly at `fps`, which `check_fps` validates."""
    check_fps(fps, reason)
    return ((index / fps, item) for index, item in enumerate(items))


def check_fps(fps: float, reason: Reason) -> None:
    """Raise an `AcquisitionError` with `reason` if a caller's frame rate is out of range."""
    if not _MIN_FPS <= fps <= _MAX_FPS:
        raise AcquisitionError(
            reason,
            f"The frame rate is given as {fps:g}. Set fps to the capture rate, from {_MIN_FPS} to "
            f"{_MAX_FPS} frames per second.",
        )

"""The Double Helical Signature: one row at knee height from each frame, stacked over time."""

import numpy as np

from gaitway_models.arrays import Integers, Pixels
from gaitway_models.samples.alignment import crop_central_columns
from gaitway_models.samples.sample import NETWORK_HEIGHT, Sample, resize_frames

DEFAULT_KNEE_HEIGHT = 0.715  # from the top: an adult's knee is at 0.285 of the body height


def extract_knee_strip(sample: Sample, color: bool = False) -> Pixels:
    """Return the [T, 44, 3] knee rows, at the measured heights if the sample has them.

    Args:
        color: Take the rows from the color crops, if the sample has them.
    """
    if color and sample.color is not None:
        frames = resize_frames(sample.color, NETWORK_HEIGHT, 44)
    else:
        frames = crop_central_columns(sample.get_network_silhouettes())[..., None]
    knees = np.full(len(sample), DEFAULT_KNEE_HEIGHT) if sample.knees is None else sample.knees
    rows = np.nan_to_num(knees, nan=DEFAULT_KNEE_HEIGHT) * NETWORK_HEIGHT
    strip = frames[np.arange(len(sample)), rows.astype(int).clip(0, NETWORK_HEIGHT - 1)]
    return np.broadcast_to(strip, (*strip.shape[:2], 3)).copy()


def split_intervals(strip: Pixels, length: int) -> Pixels:
    """Return [I, length, 44, 3], the fewest intervals that cover `strip`, which loops if short."""
    return strip[get_interval_indices(len(strip), length)]


def get_interval_indices(frame_count: int, length: int) -> Integers:
    """Return [I, length], the frame indices of the intervals of `split_intervals`."""
    count = -(-frame_count // length)
    starts = np.linspace(0, max(frame_count - length, 0), count).round().astype(int)
    return np.asarray((starts[:, None] + np.arange(length)) % frame_count)

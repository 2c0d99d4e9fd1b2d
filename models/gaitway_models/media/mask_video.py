"""Decoding of masks that were saved as a video, usually with lossy compression."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from gaitway_models.arrays import Pixels
from gaitway_models.limits import MediaLimits
from gaitway_models.media.frame_rate import MAX_FRAME_INTERVAL, compute_frame_index
from gaitway_models.media.masks import normalize_lossy_masks
from gaitway_models.media.overrides import NO_OVERRIDES, VideoOverrides
from gaitway_models.media.video import decode_video

_MISSING_MASK = np.zeros((0, 0), np.uint8)
_MAX_MISSING_MASKS = compute_frame_index(MAX_FRAME_INTERVAL) - 1


def decode_mask_video(
    file: BinaryIO, limits: MediaLimits, overrides: VideoOverrides = NO_OVERRIDES
) -> Iterator[Pixels]:
    """Yield one [H, W] mask per 1/25 s, for `build_mask_track` at `FRAMES_PER_SECOND`.

    An empty array stands for an interval in which the video has no frame, or a blank one. Longer
    pauses are shortened to `MAX_FRAME_INTERVAL`.

    Raises:
        AcquisitionError: While iterating, as `decode_video` does, or if the frames are not masks.
    """
    images = ((frame.seconds, frame.to_rgb()) for frame in decode_video(file, limits, overrides))
    previous_index = -1
    for seconds, mask in normalize_lossy_masks(images, limits):
        frame_index = compute_frame_index(seconds)
        yield from [_MISSING_MASK] * min(frame_index - previous_index - 1, _MAX_MISSING_MASKS)
        yield mask
        previous_index = frame_index
    if previous_index < 0:
        yield _MISSING_MASK

"""Decoding of videos, image sequences and masks into upright, timestamped frames."""

from gaitway_models.media.container import read_declared_duration
from gaitway_models.media.frame import Frame
from gaitway_models.media.images import decode_images
from gaitway_models.media.mask_video import decode_mask_video
from gaitway_models.media.overrides import VideoOverrides
from gaitway_models.media.video import decode_video

__all__ = [
    "Frame",
    "VideoOverrides",
    "decode_images",
    "decode_mask_video",
    "decode_video",
    "read_declared_duration",
]

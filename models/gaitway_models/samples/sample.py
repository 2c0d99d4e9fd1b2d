"""A sample: one person's aligned silhouettes, masked color crops and knee heights."""

from dataclasses import dataclass

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Integers, Pixels

STORED_HEIGHT = 128
NETWORK_HEIGHT = 64


@dataclass(frozen=True)
class Sample:
    """One gait sequence at 25 fps, whatever the frame rate of its source.

    Attributes:
        silhouettes: [T, S, S], body 255. S is 128, or 64 if the source was no taller.
        color: [T, 128, 88, 3] RGB with a black background, covering the central columns of the
            silhouettes. None for gray or tinted video and for callers' silhouettes.
        knees: [T], knee height as a fraction of the frame, from the top. None if not measured.
        segmenter_id: The segmenter that made the silhouettes. None for callers' masks and for
            samples stored without it.
    """

    silhouettes: Pixels
    color: Pixels | None = None
    knees: Floats | None = None
    segmenter_id: str | None = None

    def __len__(self) -> int:
        return len(self.silhouettes)

    def select_frames(self, indices: Integers) -> Sample:
        """Return the sample of the frames at `indices`."""
        return Sample(
            self.silhouettes[indices],
            None if self.color is None else self.color[indices],
            None if self.knees is None else self.knees[indices],
            self.segmenter_id,
        )

    def get_network_silhouettes(self) -> Pixels:
        """Return the silhouettes at the networks' input size: [T, 64, 64]."""
        return resize_frames(self.silhouettes, NETWORK_HEIGHT, NETWORK_HEIGHT)


def resize_frames(frames: Pixels, height: int, width: int) -> Pixels:
    """Resize [T, H, W] or [T, H, W, 3]: by area when shrinking, else bilinearly."""
    if frames.shape[1:3] == (height, width):
        return frames
    method = cv2.INTER_AREA if height < frames.shape[1] else cv2.INTER_LINEAR
    resized = [cv2.resize(frame, (width, height), interpolation=method) for frame in frames]
    return np.asarray(resized, dtype=np.uint8)

"""Standard silhouette alignment: scaled to full height, centered on the body's median column."""

from dataclasses import dataclass

import cv2
import numpy as np

from gaitway_models.arrays import Pixels
from gaitway_models.samples.sample import NETWORK_HEIGHT

_MIN_PIXEL_SUM = 10_000  # about 39 full pixels


@dataclass(frozen=True)
class Alignment:
    """The transform from one mask to its aligned frame, which also applies to the source image.

    Attributes:
        top: First row of the body in the source.
        bottom: One past its last row.
        scaled_width: The source's width once the body is `size` rows tall.
        center: The body's median column at that scale.
        size: The aligned frame's width and height.
    """

    top: int
    bottom: int
    scaled_width: int
    center: int
    size: int

    def transform_image(self, image: Pixels) -> Pixels:
        """Align [H, W] or [H, W, 3] of the same height and width as the mask."""
        scaled = _resize_image(image[self.top : self.bottom], self.scaled_width, self.size)
        return _crop_square(scaled, self.center)

    def compute_height_fraction(self, row: float) -> float:
        """Return a source row's position in the aligned frame: 0 at the top, 1 at the bottom."""
        return (row - self.top) / (self.bottom - self.top)


def align_mask(mask: Pixels, size: int = NETWORK_HEIGHT) -> tuple[Pixels, Alignment] | None:
    """Align one [H, W] mask (body 255) to [size, size]. Return None if it is almost empty."""
    if cv2.sumElems(mask)[0] <= _MIN_PIXEL_SUM:
        return None
    _, top, _, height = cv2.boundingRect(mask)
    scaled_width = max(1, size * mask.shape[1] // height)
    scaled = _resize_image(mask[top : top + height], scaled_width, size)
    cumulative_sum = scaled.sum(axis=0, dtype=np.int32).cumsum()
    center = int(cumulative_sum.searchsorted(cumulative_sum[-1] // 2, side="right"))
    if not 0 < center < scaled_width:
        return None
    return _crop_square(scaled, center), Alignment(top, top + height, scaled_width, center, size)


def crop_central_columns(frames: Pixels) -> Pixels:
    """Crop square frames [T, S, S, ...] to the columns that bodies use: 44 of 64, 88 of 128."""
    size = frames.shape[1]
    margin = (frames.shape[2] - size * 44 // 64) // 2
    return frames[:, :, margin : frames.shape[2] - margin]


def _resize_image(image: Pixels, width: int, height: int) -> Pixels:
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)


def _crop_square(image: Pixels, center: int) -> Pixels:
    """Return the square around the column `center`, zero-padded outside the image."""
    size, width = image.shape[:2]
    left = center - size // 2
    start, stop = max(left, 0), min(left + size, width)
    square = np.zeros((size, size, *image.shape[2:]), np.uint8)
    square[:, start - left : stop - left] = image[:, start:stop]
    return square

"""One frame of a clip, decoded and converted lazily."""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np
from av import VideoFrame

from gaitway_models.arrays import Pixels
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.media import pixel_formats
from gaitway_models.media.orientation import Orientation

_IDENTITY_ORIENTATION = Orientation()
# Up to this size, converting the whole frame once costs less than converting a few boxes.
_MAX_FULL_CONVERSION_PIXELS = 1280 * 720
_ASPECT_RATIO_TOLERANCE = 0.03


class Frame:
    """An image as a player shows it: upright, with square pixels.

    Attributes:
        seconds: Time from the clip's first frame.
        width: The same for every frame of a clip, as is `height`.
    """

    def __init__(
        self,
        seconds: float,
        size: tuple[int, int],
        load_image: Callable[[], VideoFrame],
        orientation: Orientation = _IDENTITY_ORIENTATION,
    ) -> None:
        self.seconds = seconds
        self.width, self.height = size
        self._load_image = load_image
        self._orientation = orientation
        self._rgb: Pixels | None = None

    @classmethod
    def from_rgb(cls, seconds: float, rgb: Pixels) -> Frame:
        """Wrap an RGB array [H, W, 3] that is already in memory."""
        return cls(seconds, (rgb.shape[1], rgb.shape[0]), lambda: VideoFrame.from_ndarray(rgb))

    def rotate_clockwise(self, quarter_turns: int) -> Frame:
        """Return this frame rotated clockwise, sharing the decoded image and converting nothing."""
        if not quarter_turns % 4:
            return self
        size = (self.height, self.width) if quarter_turns % 2 else (self.width, self.height)
        orientation = self._orientation.rotate_clockwise(quarter_turns)
        return Frame(self.seconds, size, lambda: self._image, orientation)

    def scale_to_size(self, size: tuple[int, int]) -> Frame:
        """Return this frame scaled to `size` (width, height), sharing the decoded image."""
        if size == (self.width, self.height):
            return self
        return Frame(self.seconds, size, lambda: self._image, self._orientation)

    def to_rgb(self) -> Pixels:
        """Return the image as [H, W, 3] RGB. The array is cached and shared: do not modify it."""
        if self._rgb is None:
            self._rgb = self.resize_rgb(self.width, self.height)
        return self._rgb

    def resize_rgb(self, width: int, height: int) -> Pixels:
        """Return the image as [height, width, 3] RGB, without a conversion at full size."""
        return self._convert_upright(self._image, width, height, "rgb24")

    def resize_gray(self, width: int, height: int) -> Pixels:
        """Return the image's luma as [height, width]."""
        return self._convert_upright(self._image, width, height, "gray")

    def crop_rgb(
        self, left: int, top: int, width: int, height: int, size: tuple[int, int] | None = None
    ) -> Pixels:
        """Return a box as RGB, zero-padded outside the image, scaled to `size` (width, height)."""
        output_width, output_height = size or (width, height)
        crop = np.zeros((output_height, output_width, 3), np.uint8)
        x0, x1 = max(left, 0), min(left + width, self.width)
        y0, y1 = max(top, 0), min(top + height, self.height)
        if x0 >= x1 or y0 >= y1:
            return crop
        columns = slice(*(round((x - left) * output_width / width) for x in (x0, x1)))
        rows = slice(*(round((y - top) * output_height / height) for y in (y0, y1)))
        if (inside := crop[rows, columns]).size:
            inside[:] = self._crop_region(x0, y0, x1, y1, inside.shape[1], inside.shape[0])
        return crop

    @cached_property
    def _image(self) -> VideoFrame:
        return self._load_image()

    def _crop_region(self, x0: int, y0: int, x1: int, y1: int, width: int, height: int) -> Pixels:
        pixel_count = self.width * self.height
        is_downscaled = self._image.width * self._image.height > 2 * pixel_count
        if pixel_count <= _MAX_FULL_CONVERSION_PIXELS and not is_downscaled:
            method = cv2.INTER_AREA if y1 - y0 >= 2 * height else cv2.INTER_LINEAR
            region = cv2.resize(self.to_rgb()[y0:y1, x0:x1], (width, height), interpolation=method)
            return np.asarray(region, np.uint8)
        edges = x0 / self.width, y0 / self.height, x1 / self.width, y1 / self.height
        cropped = pixel_formats.crop_image(
            self._image, self._orientation.map_edges_to_stored(edges)
        )
        return self._convert_upright(cropped, width, height, "rgb24")

    def _convert_upright(
        self, image: VideoFrame, width: int, height: int, pixel_format: pixel_formats.PixelFormat
    ) -> Pixels:
        stored_size = self._orientation.transform_size(width, height)
        stored = pixel_formats.convert_image(image, *stored_size, pixel_format)
        return self._orientation.transform_image(stored)


def has_same_aspect_ratio(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Return whether two sizes (width, height) differ in aspect ratio by no more than rounding."""
    return abs(second[0] * first[1] / (second[1] * first[0]) - 1) <= _ASPECT_RATIO_TOLERANCE


def check_aspect_ratio(first_size: tuple[int, int], size: tuple[int, int], seconds: float) -> None:
    """Reject a frame of `size` if scaling it to `first_size` would distort it."""
    if not has_same_aspect_ratio(first_size, size):
        raise AcquisitionError(
            Reason.INVALID_FRAMES,
            f"The frames change shape from {first_size[0]} x {first_size[1]} to {size[0]} x "
            f"{size[1]} at {seconds:.2f} s. Send whole frames from one camera, in one orientation.",
        )

"""Decoding of a sequence of image files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO

import numpy as np
from av import VideoFrame
from PIL import ExifTags, Image, ImageOps

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media.frame import Frame, check_aspect_ratio
from gaitway_models.media.frame_rate import assign_uniform_times, downsample_frames

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_TRANSPOSED = (5, 6, 7, 8)  # EXIF orientations that swap width and height


def decode_images(images: Iterable[bytes], fps: float, limits: MediaLimits) -> Iterator[Frame]:
    """Yield the frames of encoded images captured at `fps`, downsampled to at most 25 fps.

    Raises:
        AcquisitionError: While iterating or, if an image is corrupt after its header, when its
            frame's pixels are first accessed.
    """
    first_size = None
    timed_images = assign_uniform_times(enumerate(images, start=1), fps, Reason.INVALID_FRAMES)
    for seconds, (number, data) in downsample_frames(timed_images, limits):
        with open_image(data, limits, f"Frame {number}", Reason.INVALID_FRAMES) as image:
            size = _get_upright_size(image)
        first_size = first_size or size
        check_aspect_ratio(first_size, size, seconds)
        yield Frame(seconds, first_size, partial(_decode_image, data, limits, number))
    if first_size is None:
        raise AcquisitionError(
            Reason.EMPTY_MEDIA, "There are no frames. Send the images of a walk."
        )


@contextmanager
def open_image(
    data: bytes, limits: MediaLimits, name: str, reason: Reason
) -> Iterator[Image.Image]:
    """Yield an image whose size is checked and whose pixels are not yet decoded.

    Args:
        name: The image's name in error messages.
        reason: The error's reason if `data` is corrupt.
    """
    try:
        with Image.open(BytesIO(data), formats=_FORMATS) as image:
            limits.check_frame_size(*image.size)
            yield image
    except AcquisitionError:
        raise
    except Image.DecompressionBombError as error:
        message = f"{name} is over the limit of {limits.max_pixels:,} pixels. Scale it down."
        raise AcquisitionError(Reason.MEDIA_TOO_LARGE, message) from error
    except Exception as error:  # Pillow's readers raise many unrelated exception types.
        message = (
            f"{name} is damaged, or is not a JPEG, PNG, BMP, TIFF, WebP, GIF or PPM image. "
            "Replace it or leave it out."
        )
        raise AcquisitionError(reason, message) from error


def _get_upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow rotates a TIFF itself, and would decode a whole PNG to find EXIF after its pixels.
    if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSED:
        return image.height, image.width
    return image.size


def _decode_image(data: bytes, limits: MediaLimits, number: int) -> VideoFrame:
    with open_image(data, limits, f"Frame {number}", Reason.INVALID_FRAMES) as image:
        if "exif" in image.info:
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            return VideoFrame.from_ndarray((np.asarray(image) >> 8).astype(np.uint8), "gray")
        if image.has_transparency_data:
            background = Image.new("RGBA", image.size, "black")
            image = Image.alpha_composite(background, image.convert("RGBA"))
        return VideoFrame.from_ndarray(np.asarray(image.convert("RGB")))

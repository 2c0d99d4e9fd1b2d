"""Compact encoding of masks that are given as arrays.

This module imports NumPy, which the client does not require, so it is imported lazily.
"""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gaitway.sdk.enums import Reason
from gaitway.sdk.errors import MediaError
from gaitway.v1.media_pb2 import Mask, RawMask

_MAX_RAW_PIXELS = 128 * 128  # Up to this size, compression costs more than it saves.
_MAX_CHANNELS = 4


def encode_mask(mask: object) -> Mask:
    """Encode an array as raw pixels if it is small and has one channel, or else as PNG."""
    pixels = _convert_to_uint8(_normalize_shape(np.asarray(mask)))
    if pixels.ndim == 2 and pixels.size <= _MAX_RAW_PIXELS:
        height, width = pixels.shape
        return Mask(raw=RawMask(width=width, height=height, pixels=pixels.tobytes()))
    file = BytesIO()
    _create_image(pixels).save(file, "PNG", compress_level=1)
    return Mask(image=file.getvalue())


def _normalize_shape(mask: NDArray[Any]) -> NDArray[Any]:
    """Validate a mask of shape [H, W], [H, W, C] or [C, H, W], and return it channels-last."""
    if mask.ndim == 3 and mask.shape[0] <= _MAX_CHANNELS < mask.shape[2]:
        mask = np.moveaxis(mask, 0, 2)
    if mask.ndim == 3 and mask.shape[2] == 1:
        mask = mask[..., 0]
    is_image = mask.ndim == 2 or (mask.ndim == 3 and mask.shape[2] <= _MAX_CHANNELS)
    if not is_image or mask.dtype.kind not in "buif":
        raise MediaError(
            f"A mask is {mask.dtype.name} of shape {mask.shape}. Give the masks as numbers of "
            "shape (frames, height, width), or as a list with one mask for each frame.",
            Reason.INVALID_SILHOUETTES,
        )
    return mask if mask.size else np.zeros((1, 1), np.uint8)


def _convert_to_uint8(mask: NDArray[Any]) -> NDArray[np.uint8]:
    """Convert a mask to uint8. The server determines its threshold and polarity."""
    if mask.dtype in (np.uint8, np.bool_):
        return mask.astype(np.uint8, copy=False)
    min_value, max_value = float(mask.min()), float(mask.max())
    if not np.isfinite(max_value - min_value):
        raise MediaError(
            "A mask holds NaN or infinity. Give values from 0 to 1.", Reason.INVALID_SILHOUETTES
        )
    if min_value < 0:  # logits
        return (mask > 0).astype(np.uint8)
    if mask.dtype.kind == "f" and max_value <= 1:  # probabilities
        # The server normalizes each frame's range, which would amplify an empty frame's noise.
        mask = np.rint(mask * 255) if max_value >= 0.5 else np.zeros_like(mask)
    elif max_value > 255:
        mask = np.rint(mask * (255 / max_value))
    return mask.astype(np.uint8)


def _create_image(pixels: NDArray[np.uint8]) -> Image.Image:
    """Create an image, with a depth of one bit if `pixels` is binary."""
    if pixels.ndim == 2 and np.count_nonzero(pixels) == np.count_nonzero(
        foreground := pixels == max(pixels.max(), 1)
    ):
        return Image.fromarray(foreground)
    return Image.fromarray(pixels)

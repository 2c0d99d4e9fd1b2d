"""Normalization of the mask formats that segmenters write to a white body on black."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import median
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from gaitway_models.arrays import Pixels
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media.frame_rate import assign_uniform_times, downsample_frames
from gaitway_models.media.images import open_image

type _Sequence = Iterable[tuple[float, NDArray[Any]]]

_MAX_LABEL = 32  # masks that stay below this hold class labels, not intensities
_COLOR_NOISE = 24  # levels by which compression shifts a uniform color
_COLOR_BLEED = 0.4  # fraction of the contrast that chroma subsampling spreads beyond an edge
_PROBE_FRAME_COUNT = 5
_MAX_GRAY_FRACTION = 0.6  # fraction of a mask that is neither black nor white
_MIN_BACKGROUND_FRACTION = 0.25  # fraction of a color mask that has exactly the border's color
_MIN_INVERTED_BORDER_LEVEL = 0.65 * 255
_DEFAULT_LIMITS = MediaLimits()
# Removes ringing of up to a quarter of the range and leaves an edge's midpoint where it is.
_DERINGING_TABLE = np.rint(np.interp(np.arange(256), (64, 191), (0, 255))).astype(np.uint8)


def decode_mask(image: bytes, limits: MediaLimits = _DEFAULT_LIMITS) -> NDArray[Any]:
    """Decode one mask image file to [H, W], in its original range of values."""
    with open_image(image, limits, "A mask", Reason.INVALID_SILHOUETTES) as image_file:
        ImageOps.exif_transpose(image_file, in_place=True)
        if image_file.mode in ("1", "L", "F") or image_file.mode.startswith("I"):
            return np.asarray(image_file)
        return _extract_mask_channel(np.asarray(image_file.convert("RGBA")))


def normalize_masks(masks: Iterable[NDArray[Any]]) -> Iterator[Pixels]:
    """Yield the masks that are not blank, as [H, W] with the body 255."""
    return (mask for _, mask in _normalize_sequence(enumerate(masks), _DEFAULT_LIMITS))


def normalize_timed_masks(
    masks: Iterable[NDArray[Any]], fps: float, limits: MediaLimits
) -> Iterator[tuple[float, Pixels]]:
    """Apply `normalize_masks`, and return (seconds, mask) pairs downsampled to at most 25 fps.

    Raises:
        AcquisitionError: The masks are missing, malformed or over the limits.
    """
    timed_masks = downsample_frames(
        assign_uniform_times(masks, fps, Reason.INVALID_SILHOUETTES), limits
    )
    if (first := next(timed_masks, None)) is None:
        raise AcquisitionError(
            Reason.EMPTY_MEDIA, "There are no silhouettes. Send one mask per frame."
        )
    return _normalize_sequence(chain([first], timed_masks), limits)


def normalize_lossy_masks(masks: _Sequence, limits: MediaLimits) -> Iterator[tuple[float, Pixels]]:
    """Apply `normalize_masks` to timed masks whose low values are compression noise, not labels."""
    planes = ((seconds, _extract_mask_channel(mask, _COLOR_BLEED)) for seconds, mask in masks)
    for seconds, mask in _normalize_sequence(planes, limits, has_intensities=True):
        yield seconds, np.asarray(cv2.LUT(mask, _DERINGING_TABLE), np.uint8)


def _normalize_sequence(
    masks: _Sequence, limits: MediaLimits, has_intensities: bool = False
) -> Iterator[tuple[float, Pixels]]:
    """Scale the masks, and invert all if the first few have a bright border (background)."""
    nonblank = _scale_nonblank_masks(masks, limits, has_intensities)
    first = list(islice(nonblank, _PROBE_FRAME_COUNT))
    if not first:
        return
    if median(_compute_gray_fraction(mask) for _, mask in first) > _MAX_GRAY_FRACTION:
        raise AcquisitionError(
            Reason.INVALID_SILHOUETTES,
            "The masks are mostly gray, as photographs are. Send masks with the body white on "
            "black, or send the images as frames.",
        )
    border_level = median(float(_get_border(mask).mean()) for _, mask in first)
    for seconds, mask in chain(first, nonblank):
        yield seconds, ~mask if border_level > _MIN_INVERTED_BORDER_LEVEL else mask


def _scale_nonblank_masks(
    masks: _Sequence, limits: MediaLimits, has_intensities: bool
) -> Iterator[tuple[float, Pixels]]:
    """Once `has_intensities` is true, a low-contrast mask is noise and not class labels."""
    for seconds, raw_mask in masks:
        _check_mask(raw_mask, limits)
        if not raw_mask.size:
            continue
        mask = _extract_mask_channel(raw_mask)
        low, high = float(mask.min()), float(mask.max())
        if not math.isfinite(high - low):
            raise AcquisitionError(
                Reason.INVALID_SILHOUETTES, "A mask has NaN or infinity. Send values from 0 to 1."
            )
        has_intensities |= low >= 0 and high - low > _MAX_LABEL
        if high - low > (_MAX_LABEL if has_intensities else 0):
            yield seconds, _scale_to_full_range(mask, low, high)


def _check_mask(mask: NDArray[Any], limits: MediaLimits) -> None:
    is_image = mask.ndim == 2 or (mask.ndim == 3 and 1 <= mask.shape[2] <= 4)
    if not is_image or mask.dtype.kind not in "buif":
        raise AcquisitionError(
            Reason.INVALID_SILHOUETTES,
            f"A mask is {mask.dtype.name} of shape {mask.shape}. Send each frame as numbers of "
            "shape (height, width) or (height, width, channels).",
        )
    limits.check_frame_size(mask.shape[1], mask.shape[0])


def _extract_mask_channel(mask: NDArray[Any], color_bleed: float = 0) -> NDArray[Any]:
    """Return the alpha channel if it varies, else the gray level or the non-border color region."""
    if mask.ndim == 2:
        return mask
    channels = [mask[..., index] for index in range(mask.shape[2])]
    if len(channels) in (2, 4):
        alpha = channels.pop()
        if (alpha != alpha[0, 0]).any():
            return alpha
    brightest = np.asarray(np.maximum.reduce(channels))
    if mask.dtype != np.uint8 or (brightest - np.minimum.reduce(channels)).max() <= _COLOR_NOISE:
        return brightest
    differences = [abs(c.astype(np.int16) - int(np.median(_get_border(c)))) for c in channels]
    distance = np.maximum.reduce(differences)
    is_photograph = (distance <= 2).mean() < _MIN_BACKGROUND_FRACTION
    threshold = max(_COLOR_NOISE, color_bleed * distance.max())
    return brightest if is_photograph else _convert_to_uint8(distance > threshold)


def _scale_to_full_range(mask: NDArray[Any], low: float, high: float) -> Pixels:
    if low < 0:  # logits
        return _convert_to_uint8(mask > 0)
    if mask.dtype.kind == "f" and high <= 1:
        return np.asarray(np.rint(mask * 255), np.uint8)
    if high < _MAX_LABEL:
        return _convert_to_uint8(mask > low)
    if (low, high) == (0, 255):
        return np.ascontiguousarray(mask, np.uint8)
    return np.asarray(np.rint((mask - low) * (255 / (high - low))), np.uint8)


def _compute_gray_fraction(mask: Pixels) -> float:
    return np.count_nonzero((mask > _COLOR_NOISE) & (mask < 255 - _COLOR_NOISE)) / mask.size


def _convert_to_uint8(body: NDArray[np.bool_]) -> Pixels:
    return body.astype(np.uint8) * np.uint8(255)


def _get_border(image: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])

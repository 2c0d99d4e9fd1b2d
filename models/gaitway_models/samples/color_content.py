"""Detection of gray images, plain or tinted, in a sample's color crops.

A tint (an infrared cast, sepia, night vision, a thermal palette) is computed from one channel. So
a pixel's chroma is a function of its luma. That can also hold for skin and plain clothes, so a tint
must in addition have one hue, or be strongly saturated throughout, as a palette is.
"""

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Pixels

_TINT_FRAME_COUNT = 6
_MIN_CHANNEL_SPREAD = 12  # levels between a pixel's channels that compression does not explain
_MIN_COLORED_FRACTION = 0.02

_BLOCK_SIZE = 4  # averaging blocks of pixels removes noise and chroma subsampling error
_MIN_BLOCK_COUNT = 40
_LUMA_BIN_WIDTH = 8
_MIN_TINT_CHROMA = 4  # the median; black clothes have less
_MIN_PALETTE_CHROMA = 33  # skin has less
_MAX_DARK_LUMA = 50
_MAX_UNCLIPPED_LUMA = 200  # above this, a clipped channel changes the hue
# Tolerances in chroma levels: a constant, and fractions of the chroma and of its local range.
_CURVE_TOLERANCE, _CURVE_CHROMA_TOLERANCE, _CURVE_RANGE_TOLERANCE = 2.3, 0.12, 0.24
_HUE_TOLERANCE, _HUE_CHROMA_TOLERANCE = 1.8, 0.13
_MAX_CURVE_OUTLIER_FRACTION, _MAX_HUE_OUTLIER_FRACTION = 0.02, 0.01


def has_color(crops: Pixels) -> bool:
    """Return whether masked RGB crops [T, H, W, 3] show real colors, and not gray or a tint."""
    pixels = crops[::4, ::2, ::2].reshape(-1, 3).T.copy()
    brightest = pixels.max(axis=0)
    colored_count = np.count_nonzero(brightest - pixels.min(axis=0) > _MIN_CHANNEL_SPREAD)
    if colored_count <= _MIN_COLORED_FRACTION * np.count_nonzero(brightest):
        return False
    return not _is_tinted(np.concatenate(crops[:: -(-len(crops) // _TINT_FRAME_COUNT)]))


def _is_tinted(image: Pixels) -> bool:
    luma, chroma, chroma_range = _extract_body_blocks(image)
    if len(luma) < _MIN_BLOCK_COUNT:
        return False
    magnitude = np.hypot(*chroma.T)
    is_tint = np.median(magnitude) > _MIN_TINT_CHROMA and _has_one_hue(
        chroma[luma < _MAX_UNCLIPPED_LUMA]
    )
    if not is_tint and not _is_saturated(luma, magnitude):
        return False
    tolerance = _CURVE_TOLERANCE + _CURVE_RANGE_TOLERANCE * chroma_range
    residuals = np.hypot(*(chroma - _predict_chroma(luma, chroma, tolerance**-2)).T)
    is_outlier = residuals > tolerance + _CURVE_CHROMA_TOLERANCE * magnitude
    return bool(is_outlier.mean() < _MAX_CURVE_OUTLIER_FRACTION)


def _is_saturated(luma: Floats, magnitude: Floats) -> bool:
    """Return whether most blocks, and nearly all midtones, are more saturated than skin."""
    is_pale = magnitude < _MIN_PALETTE_CHROMA
    is_midtone = (luma > _MAX_DARK_LUMA) & (luma < _MAX_UNCLIPPED_LUMA)
    return bool(is_pale.mean() < 0.5 and (is_pale & is_midtone).mean() < _MAX_HUE_OUTLIER_FRACTION)


def _has_one_hue(chroma: Floats) -> bool:
    """Return whether chroma vectors [N, 2] lie on one ray from the origin."""
    vectors = chroma @ (1, 1j)
    rotated = vectors * np.exp(-1j * np.angle(vectors.sum()))
    distances = np.hypot(rotated.imag, rotated.real.clip(max=0))
    is_outlier = distances > _HUE_TOLERANCE + _HUE_CHROMA_TOLERANCE * abs(vectors)
    return bool(is_outlier.sum() <= _MAX_HUE_OUTLIER_FRACTION * len(chroma))


def _extract_body_blocks(image: Pixels) -> tuple[Floats, Floats, Floats]:
    """Return luma [N], chroma [N, 2] and local chroma range [N] of blocks inside the body."""

    def average_blocks(array: cv2.typing.MatLike) -> Pixels:
        scale = 1 / _BLOCK_SIZE
        return np.asarray(cv2.resize(array, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))

    kernel = np.ones((3, 3), np.uint8)
    background = cv2.inRange(image, (0, 0, 0), (0, 0, 0))
    # The mask's soft edge darkens the pixels next to the background.
    inside = average_blocks(cv2.dilate(background, kernel, iterations=2)) == 0
    blocks = cv2.cvtColor(average_blocks(image), cv2.COLOR_RGB2YCrCb)
    highest = cv2.dilate(blocks * inside[..., None], kernel)[inside, 1:].astype(np.float64)
    lowest = cv2.erode(np.where(inside[..., None], blocks, np.uint8(255)), kernel)[inside, 1:]
    values = blocks[inside].astype(np.float64)
    return values[:, 0], values[:, 1:] - 128, np.hypot(*(highest - lowest).T)


def _predict_chroma(luma: Floats, chroma: Floats, weights: Floats) -> Floats:
    """Return [N, 2] chroma from a piecewise linear curve through the mean of each luma bin."""
    _, bins = np.unique(luma // _LUMA_BIN_WIDTH, return_inverse=True)
    mean_luma, *mean_chroma = (
        np.bincount(bins, weights * values) / np.bincount(bins, weights)
        for values in (luma, *chroma.T)
    )
    return np.column_stack([np.interp(luma, mean_luma, means) for means in mean_chroma])

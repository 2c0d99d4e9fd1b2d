"""A coarse color descriptor of a person, for track association within one clip."""

from dataclasses import dataclass

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Pixels

_STRIP_COUNT = 8
_COLUMNS, _ROWS = 16, 6 * _STRIP_COUNT
_CHANNEL_WEIGHTS = np.array([1, 2.5, 2.5], np.float32)  # luma varies more than chroma


@dataclass(frozen=True)
class Appearance:
    """Mean YCrCb colors [strips, 3] from head to foot, and each strip's visible area [strips]."""

    colors: Floats
    weights: Floats

    @classmethod
    def from_crop(cls, rgb: Pixels, mask: Pixels, body_height: float) -> Appearance:
        """Describe `rgb` and `mask`: the visible part of a body of `body_height` rows."""
        rows = min(max(round(_ROWS * len(mask) / body_height), 1), _ROWS)
        colors = np.zeros((_ROWS, _COLUMNS, 3), np.float32)
        weights = np.zeros((_ROWS, _COLUMNS, 1), np.float32)
        colors[:rows] = cv2.cvtColor(cv2.resize(rgb, (_COLUMNS, rows)), cv2.COLOR_RGB2YCrCb)
        eroded = cv2.erode(mask, np.ones((5, 5), np.uint8))
        weights[:rows, :, 0] = cv2.resize(eroded, (_COLUMNS, rows)) / 255
        totals = weights.reshape(_STRIP_COUNT, -1).sum(axis=1)
        sums = (colors * weights).reshape(_STRIP_COUNT, -1, 3).sum(axis=1)
        return cls(sums * _CHANNEL_WEIGHTS / np.maximum(totals, 1e-3)[:, None], totals)

    def compute_distance(self, other: Appearance) -> float:
        """Return the mean color distance, in gray levels, over the strips visible in both."""
        weights = np.minimum(self.weights, other.weights)
        if not weights.any():
            return np.inf
        return float(weights @ np.linalg.norm(self.colors - other.colors, axis=1) / weights.sum())

    def blend_with(self, other: Appearance, fraction: float) -> Appearance:
        """Return the moving average that gives `other` the weight `fraction`."""
        added = fraction * other.weights
        weights = (1 - fraction) * self.weights + added
        rates = (added / np.maximum(weights, 1e-3))[:, None]
        return Appearance(self.colors + rates * (other.colors - self.colors), weights)

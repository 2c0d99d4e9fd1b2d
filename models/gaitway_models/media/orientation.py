"""The transposition and flips that make a stored image upright."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from av import VideoFrame

from gaitway_models.arrays import Pixels

type Edges = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of an image's width and height."""


@dataclass(frozen=True)
class Orientation:
    """A transposition, followed by flips."""

    transposed: bool = False
    flips_columns: bool = False
    flips_rows: bool = False

    @classmethod
    def from_frame(cls, frame: VideoFrame) -> Self:
        """Read a frame's display matrix, which maps (x, y) to (ax + cy, bx + dy)."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            return cls(True, c < 0, b < 0)
        return cls(False, a < 0, d < 0)

    def rotate_clockwise(self, quarter_turns: int) -> Orientation:
        """Return this orientation followed by `quarter_turns` clockwise quarter turns."""
        result: Orientation = self
        for _ in range(quarter_turns % 4):
            result = Orientation(not result.transposed, not result.flips_rows, result.flips_columns)
        return result

    def transform_size(self, width: int, height: int) -> tuple[int, int]:
        """Convert a stored size to the upright size, or the reverse."""
        return (height, width) if self.transposed else (width, height)

    def map_edges_to_stored(self, edges: Edges) -> Edges:
        """Return the position in the stored image of a box in the upright image."""
        left, top, right, bottom = edges
        if self.flips_columns:
            left, right = 1 - right, 1 - left
        if self.flips_rows:
            top, bottom = 1 - bottom, 1 - top
        return (top, left, bottom, right) if self.transposed else (left, top, right, bottom)

    def transform_image(self, stored: Pixels) -> Pixels:
        """Return a stored image [H, W] or [H, W, 3] upright."""
        image = cv2.transpose(stored) if self.transposed else stored
        if self.flips_columns:
            image = cv2.flip(image, 1)
        if self.flips_rows:
            image = cv2.flip(image, 0)
        return np.ascontiguousarray(image, np.uint8)

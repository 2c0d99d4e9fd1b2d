"""Axis-aligned bounding boxes, in pixels."""

import math
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @classmethod
    def from_center(cls, x: float, y: float, width: float, height: float) -> Box:
        return cls(x - width / 2, y - height / 2, width, height)

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def center_x(self) -> float:
        return self.left + self.width / 2

    @property
    def center_y(self) -> float:
        return self.top + self.height / 2

    @property
    def area(self) -> float:
        return self.width * self.height

    def add_offset(self, x: float, y: float) -> Box:
        return Box(self.left + x, self.top + y, self.width, self.height)

    def add_margin(self, margin: float) -> Box:
        width, height = self.width + 2 * margin, self.height + 2 * margin
        return Box.from_center(self.center_x, self.center_y, width, height)

    def scale_coordinates(self, factor: float) -> Box:
        return Box(*(value * factor for value in self))

    def rotate_with_image(self, quarter_turns: int, image_width: float, image_height: float) -> Box:
        """Return this box after its image, of the given size, is rotated clockwise."""
        if not quarter_turns % 4:
            return self
        rotated = Box(image_height - self.bottom, self.left, self.height, self.width)
        return rotated.rotate_with_image(quarter_turns - 1, image_height, image_width)

    def round_coordinates(self) -> tuple[int, int, int, int]:
        """Return left, top, width and height as integers; the size is at least 1 x 1."""
        width, height = max(round(self.width), 1), max(round(self.height), 1)
        return round(self.left), round(self.top), width, height

    def compute_distance(self, other: Box) -> float:
        """Return the distance between the two centers."""
        return math.hypot(self.center_x - other.center_x, self.center_y - other.center_y)

    def compute_intersection(self, other: Box) -> float:
        """Return the area of the intersection."""
        width = min(self.right, other.right) - max(self.left, other.left)
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        return max(width, 0) * max(height, 0)

    def compute_overlap(self, other: Box) -> float:
        """Return the intersection as a fraction of the smaller box."""
        return self.compute_intersection(other) / min(self.area, other.area)

    def compute_iou(self, other: Box) -> float:
        """Return the intersection over the union."""
        intersection = self.compute_intersection(other)
        return intersection / (self.area + other.area - intersection)

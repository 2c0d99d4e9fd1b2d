"""Frame differencing that restricts the detector to motion which no tracklet explains.

This is only an optimization: when the camera moves, the whole frame is searched.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from gaitway_models.arrays import Pixels
from gaitway_models.boxes import Box
from gaitway_models.media import Frame

_THUMBNAIL_PIXELS = 192 * 144
_MIN_DIFFERENCE = 12  # gray levels
_MIN_COMPONENT_PIXELS = 14  # in the thumbnail
_SHADOW_MARGIN = 0.15  # body heights
_CONTEXT_SCALE = 2.2  # a region's side, as a multiple of the box that it surrounds
_MIN_REGION_FRACTION = 0.4  # of the frame's shorter side
_MAX_REGIONS = 2
_MAX_BACKOFF_SEARCHES = 3


class MotionRegionDetector:
    """Compares each searched frame with the previous one."""

    def __init__(self, first_frame: Frame) -> None:
        self._frame_box = Box(0, 0, first_frame.width, first_frame.height)
        self._scale = min((_THUMBNAIL_PIXELS / self._frame_box.area) ** 0.5, 1)
        self._previous = self._make_thumbnail(first_frame)
        self._miss_counts = np.zeros(self._previous.shape, np.int32)
        self._backoff = np.zeros_like(self._miss_counts)

    def find_regions(
        self, frame: Frame, explained: Iterable[Box], required: Iterable[Box]
    ) -> list[Box | None]:
        """Return regions around `required` and the motion outside `explained`.

        None stands for the whole frame.
        """
        thumbnail = self._make_thumbnail(frame)
        motion = (cv2.absdiff(thumbnail, self._previous) > _MIN_DIFFERENCE) & (self._backoff <= 0)
        self._previous = thumbnail
        self._backoff -= 1
        for box in explained:
            motion[self._get_slices(box.add_margin(_SHADOW_MARGIN * box.height))] = False
        regions: list[Box] = []
        for box in [*required, *self._find_components(motion.astype(np.uint8))]:
            if all(box.compute_intersection(region) < 0.8 * box.area for region in regions):
                regions.append(self.expand_to_region(box))
        if len(regions) > _MAX_REGIONS or self._frame_box in regions:
            return [None]
        return list(regions)

    def record_result(self, region: Box | None, has_new_person: bool) -> None:
        """Back off from regions, such as foliage, in which searches keep finding no new person."""
        cells = self._get_slices(region or self._frame_box)
        self._miss_counts[cells] = 0 if has_new_person else self._miss_counts[cells] + 1
        self._backoff[cells] = np.minimum(self._miss_counts[cells] // 3, _MAX_BACKOFF_SEARCHES)

    def expand_to_region(self, box: Box) -> Box:
        """Return a region inside the frame that surrounds `box` with context for the detector."""
        frame = self._frame_box
        side = max(_CONTEXT_SCALE * max(box[2:]), _MIN_REGION_FRACTION * min(frame[2:]))
        width = min(max(min(side, frame.height), 1.5 * box.width), frame.width)
        height = min(side, frame.height)
        left = min(max(box.center_x - width / 2, 0), frame.width - width)
        top = min(max(box.center_y - height / 2, 0), frame.height - height)
        return Box(left, top, width, height)

    def _find_components(self, motion: Pixels) -> list[Box]:
        """Return the connected components' boxes in frame pixels, by descending area."""
        closed = cv2.morphologyEx(motion, cv2.MORPH_CLOSE, np.ones((7, 3), np.uint8))
        components = cv2.connectedComponentsWithStats(closed)[2][1:]
        components = components[np.argsort(-components[:, 4], kind="stable")]
        large = components[components[:, 4] >= _MIN_COMPONENT_PIXELS]
        return [Box(*component) for component in (large[:, :4] / self._scale).tolist()]

    def _make_thumbnail(self, frame: Frame) -> Pixels:
        width, height = (max(round(side * self._scale), 2) for side in self._frame_box[2:])
        return np.asarray(cv2.blur(frame.resize_gray(width, height), (2, 2)), np.uint8)

    def _get_slices(self, box: Box) -> tuple[slice, slice]:
        edges = box.top, box.bottom, box.left, box.right
        top, bottom, left, right = (max(round(edge * self._scale), 0) for edge in edges)
        return slice(top, bottom), slice(left, right)

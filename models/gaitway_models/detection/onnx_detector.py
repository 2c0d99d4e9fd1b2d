"""Person detection with an ONNX model, at a resolution that suits the people's size."""

import math
import statistics

import numpy as np

from gaitway_models.boxes import Box
from gaitway_models.inference.session import Model
from gaitway_models.media import Frame
from gaitway_models.pretrained.registry import DetectorSpec

# Few distinct input shapes, because a GPU plans its convolutions again for each one.
_PIXEL_MULTIPLIERS = (1, 2, 4)


class OnnxDetector:
    """A `PersonDetector` whose model takes `picture`, uint8 RGB [1, H, W, 3].

    Its outputs are `scores` [N] and `boxes` [N, 4]: center and size, as fractions of the input.
    """

    def __init__(self, model: Model, spec: DetectorSpec) -> None:
        self._model = model
        self._spec = spec

    def detect_people(
        self,
        frame: Frame,
        region: Box | None = None,
        expected_height: float = math.inf,
        is_crowded: bool = False,
    ) -> list[Box]:
        """Run at the lowest suitable resolution, and again if the median box is too small for it.

        `is_crowded` excludes the lowest resolution, at which overlapping people get one box.
        """
        size = self._select_input_size(frame, region, expected_height, is_crowded)
        boxes = self._detect_at_size(frame, region, size)
        if boxes:
            height = statistics.median(box.height for box in boxes)
            if (larger_size := self._select_input_size(frame, region, height, is_crowded)) > size:
                return self._detect_at_size(frame, region, larger_size)
        return boxes

    def _select_input_size(
        self, frame: Frame, region: Box | None, person_height: float, is_crowded: bool
    ) -> tuple[int, int]:
        """Return the smallest input width and height that resolve a person of `person_height`."""
        spec = self._spec
        width, height = region[2:] if region else (frame.width, frame.height)
        base_pixels = spec.region_input_pixels if region else spec.frame_input_pixels
        for multiplier in _PIXEL_MULTIPLIERS[1:] if is_crowded else _PIXEL_MULTIPLIERS:
            scale = min(math.sqrt(multiplier * base_pixels / (width * height)), spec.max_upscale)
            if scale * person_height >= spec.min_person_height:
                break
        step = spec.input_size_multiple
        columns, rows = (max(round(side * scale / step), 2) * step for side in (width, height))
        return columns, rows

    def _detect_at_size(self, frame: Frame, region: Box | None, size: tuple[int, int]) -> list[Box]:
        """Run the model once. The input is never padded, since it has no padding mask."""
        image = (
            frame.crop_rgb(*region.round_coordinates(), size) if region else frame.resize_rgb(*size)
        )
        region = region or Box(0, 0, frame.width, frame.height)
        outputs = self._model.run_batch({"picture": np.ascontiguousarray(image)[None]})
        scores, max_overlap = outputs["scores"], self._spec.max_box_overlap
        count = np.count_nonzero(scores > self._spec.score_threshold)
        indices = np.argsort(-scores, kind="stable")[:count]
        boxes: list[Box] = []
        for geometry in outputs["boxes"][indices] * np.tile(region[2:], 2):
            box = Box.from_center(*geometry.tolist()).add_offset(region.left, region.top)
            if box.area and all(box.compute_overlap(other) < max_overlap for other in boxes):
                boxes.append(box)
        return boxes

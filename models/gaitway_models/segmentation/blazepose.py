"""Person segmentation with a model that outputs a mask and BlazePose's 33 keypoint heat maps."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.boxes import Box
from gaitway_models.inference.session import Arrays, Model
from gaitway_models.media import Frame
from gaitway_models.pretrained.registry import SegmenterSpec
from gaitway_models.segmentation.appearance import Appearance
from gaitway_models.segmentation.base import Observation, PendingSegmentation
from gaitway_models.segmentation.postprocessing import compute_mask, compute_mask_uncertainty

_HEAD_AND_SHOULDERS, _HIPS, _KNEES = slice(13), [23, 24], [25, 26]  # keypoint indices
# Human proportions, relative to the body height.
_MIN_FILL_RATIO, _MAX_FILL_RATIO = 0.04, 0.36
_MAX_HIP_DEPTH = 0.58  # from the top of the head; lower hips imply occluded legs
_MAX_OCCLUDED_FRACTION = 0.55
_MAX_HEIGHT_CORRECTION = 1.35
_MIN_TRUNCATION_WIDTH = 0.13  # a head that only touches the frame's edge is narrower
_BODY_ASPECT_RATIO = 0.3
_EDGE_TOLERANCE_ROWS = 3


class BlazePoseSegmenter:
    """A `PersonSegmenter` whose model takes `crop`, uint8 RGB [N, H, W, 3], centered on a person.

    Its outputs are logits at any resolution: `mask` [N, 1, h, w] and `landmarks` [N, 33, h, w].
    """

    def __init__(self, model: Model, spec: SegmenterSpec, segmenter_id: str) -> None:
        self._model = model
        self._spec = spec
        self._crop_height, self._crop_width = spec.input_size
        self.segmenter_id = segmenter_id

    def submit_segmentations(
        self, requests: Sequence[tuple[Frame, Box]]
    ) -> list[PendingSegmentation]:
        """Start one segmentation per request: concurrently on a CPU, as one batch on a GPU."""
        crops: list[Pixels] = []

        def generate_crops() -> Iterator[Pixels]:  # inference overlaps with the next crop
            for frame, box in requests:
                coordinates = self._compute_crop_box(box).round_coordinates()
                crops.append(frame.crop_rgb(*coordinates, (self._crop_width, self._crop_height)))
                yield crops[-1]

        pending = self._model.submit_items(generate_crops())
        return [
            partial(self._make_observation, *request, crop, get_outputs)
            for request, crop, get_outputs in zip(requests, crops, pending, strict=True)
        ]

    def measure_upright_margin(self, observation: Observation) -> float:
        """Return by how much the head's logit exceeds that in the crop rotated by 180 degrees.

        A logit above `upright_head_logit` is returned as it is, without running the model.
        """
        if observation.head_confidence > self._spec.upright_head_logit:
            return observation.head_confidence
        (get_outputs,) = self._model.submit_items([observation.crop[::-1, ::-1].copy()])
        logits = get_outputs()["landmarks"].max(axis=(1, 2))
        return observation.head_confidence - float(logits[_HEAD_AND_SHOULDERS].mean())

    def _make_observation(
        self, frame: Frame, expected: Box, crop: Pixels, get_outputs: Callable[[], Arrays]
    ) -> Observation | None:
        spec, outputs, crop_box = self._spec, get_outputs(), self._compute_crop_box(expected)
        mask_logits, heat_maps = outputs["mask"][0], outputs["landmarks"]
        flat = heat_maps.reshape(len(heat_maps), -1)
        logits, uncertainty = flat.max(axis=1), compute_mask_uncertainty(mask_logits, spec)
        if logits.mean() < spec.min_keypoint_logit or uncertainty > spec.max_mask_uncertainty:
            return None
        peaks = np.column_stack(np.unravel_index(flat.argmax(axis=1), heat_maps.shape[1:]))
        keypoints = peaks * spec.input_size // heat_maps.shape[1:]
        scale = crop_box.height / self._crop_height
        frame_box = Box(-crop_box.left, -crop_box.top, frame.width, frame.height)
        frame_box = frame_box.scale_coordinates(1 / scale)
        mask = compute_mask(mask_logits, spec, keypoints, frame_box)
        left, top, width, rows = cv2.boundingRect(mask)
        if (area := cv2.countNonZero(mask)) < _MIN_FILL_RATIO * (expected.height / scale) ** 2:
            return None

        hip_row, knee_row = (self._compute_row(heat_maps[indices]) for indices in (_HIPS, _KNEES))
        height = min(
            max(rows, (hip_row - top) / _MAX_HIP_DEPTH), rows / (1 - _MAX_OCCLUDED_FRACTION)
        )
        has_visible_knees = logits[_KNEES].max() > spec.min_knee_logit and knee_row < top + rows
        if height > rows and not has_visible_knees:  # the hips alone underestimate the height
            height = min(max(expected.height / scale, height), _MAX_HEIGHT_CORRECTION * height)
        if area > _MAX_FILL_RATIO * height**2:  # a head, or a group of people
            return None
        torso = cv2.moments(mask[top : top + round(height / 2), left : left + width], True)
        center_x = left + torso["m10"] / max(torso["m00"], 1)
        full_body = Box.from_center(center_x, top + height / 2, _BODY_ASPECT_RATIO * height, height)
        visible = np.s_[top : top + rows, left : left + width]
        return Observation(
            seconds=frame.seconds,
            box=Box(left, top, width, rows).scale_coordinates(scale).add_offset(*crop_box[:2]),
            full_body_box=full_body.scale_coordinates(scale).add_offset(*crop_box[:2]),
            crop_box=crop_box,
            crop=crop,
            mask=mask,
            knee_row=knee_row if has_visible_knees else None,
            fill_ratio=area / height**2,
            has_visible_hips=hip_row < top + 1.1 * rows,
            is_truncated=_is_truncated(mask, full_body, frame_box),
            is_confident=uncertainty < spec.max_confident_mask_uncertainty,
            head_confidence=float(logits[_HEAD_AND_SHOULDERS].mean()),
            appearance=Appearance.from_crop(crop[visible], mask[visible], height),
        )

    def _compute_crop_box(self, expected: Box) -> Box:
        height = self._spec.crop_scale * expected.height
        width = height * self._crop_width / self._crop_height
        box = Box.from_center(expected.center_x, expected.center_y, width, height)
        return Box(*box.round_coordinates())

    def _compute_row(self, heat_maps: Floats) -> float:
        """Return the soft argmax of these keypoints' rows, in crop pixels."""
        by_row = heat_maps.max(axis=2)
        weights = np.exp(2 * (by_row - by_row.max())).sum(axis=0)
        row = weights @ np.arange(len(weights)) / weights.sum()
        return float(row * self._crop_height / len(weights))


def _is_truncated(mask: Pixels, full_body: Box, frame: Box) -> bool:
    rows = round(frame.top) + _EDGE_TOLERANCE_ROWS, round(frame.bottom) - _EDGE_TOLERANCE_ROWS
    widths = (cv2.countNonZero(mask[row]) for row in rows if 0 <= row < len(mask))
    truncation = max([full_body.bottom - frame.bottom, *widths])
    return truncation > _MIN_TRUNCATION_WIDTH * full_body.height

"""From a segmenter's logits to the binary mask of one person."""

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Integers, Pixels
from gaitway_models.boxes import Box
from gaitway_models.pretrained.registry import SegmenterSpec

_MIN_COMPONENT_FRACTION = 0.02  # of the largest connected component


def compute_mask_uncertainty(logits: Floats, spec: SegmenterSpec) -> float:
    """Return uncertain pixels per foreground pixel: about 0.1 on a person, over 1 on background."""
    uncertain_count = int(np.count_nonzero(abs(logits) < spec.uncertain_mask_logit))
    return uncertain_count / max(int(np.count_nonzero(logits > 0)), 1)


def compute_mask(logits: Floats, spec: SegmenterSpec, keypoints: Integers, frame: Box) -> Pixels:
    """Return a mask of `spec.input_size`, with foreground 255.

    Args:
        keypoints: [N, 2], rows and columns in the crop.
        frame: The frame's extent in crop pixels; the mask is 0 outside it.
    """
    # Unclipped, the large negative logits just outside a body would shift the interpolated edge.
    clipped = logits.clip(-spec.mask_logit_clip, spec.mask_logit_clip)
    upsampled = cv2.resize(clipped, spec.input_size[::-1])
    left, top, width, height = frame.round_coordinates()
    inside = np.s_[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    mask = np.zeros(upsampled.shape, np.uint8)
    mask[inside] = upsampled[inside] > 0
    return _select_components(mask, keypoints)


def _select_components(mask: Pixels, keypoints: Integers) -> Pixels:
    """Keep the largest component, and those with a keypoint, as when a pole splits the body."""
    count, components, statistics, _ = cv2.connectedComponentsWithStats(mask)
    if count <= 2:
        return mask * np.uint8(255)
    labels = np.asarray(components, np.int32)
    areas = statistics[:, cv2.CC_STAT_AREA]
    areas[0] = 0
    selected = np.zeros(count, np.uint8)
    selected[labels[keypoints[:, 0], keypoints[:, 1]]] = 255
    selected[areas < _MIN_COMPONENT_FRACTION * areas.max()] = 0
    selected[areas.argmax()] = 255
    return np.asarray(selected.take(labels), np.uint8)

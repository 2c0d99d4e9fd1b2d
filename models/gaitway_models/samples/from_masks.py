"""Construction of a track from the caller's masks."""

from collections.abc import Iterable
from typing import Any

import cv2
from numpy.typing import NDArray

from gaitway_models.arrays import Pixels
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media.masks import normalize_timed_masks
from gaitway_models.samples.builder import SampleBuilder
from gaitway_models.samples.sample import NETWORK_HEIGHT, STORED_HEIGHT
from gaitway_models.samples.track import TimedBox, Track

_MAX_FRAMES = 500
_MIN_BODY_HEIGHT = 24
_MAX_NOISE_LEVEL = 63  # compression noise and the tails of soft edges stay below this
_FAINT_ROWS = 2  # an aligned body may have one faint row at each end
_MIN_UNCROPPED_WIDTH_RATIO = 2  # a landscape mask this many bodies wide is a full frame
_MIN_COMPONENT_AREA_FRACTION = 0.02  # of the largest component's area
_MAX_COMPONENT_DISTANCE = 0.1  # of the body's height


def build_mask_track(masks: Iterable[NDArray[Any]], fps: float, limits: MediaLimits) -> Track:
    """Build one person's track from masks [H, W] or [H, W, channels], cropped or not.

    An unusable sequence gives a track whose `refusal` is set.

    Raises:
        AcquisitionError: The input as a whole is empty, malformed or over the limits.
    """
    builder = SampleBuilder(_MAX_FRAMES)
    boxes = []
    usable_count = 0
    for seconds, mask in normalize_timed_masks(masks, fps, limits):
        left, top, width, height = box = _find_body_box(mask)
        if not height:
            continue
        boxes.append(TimedBox(seconds, *box))
        if max(height, width) >= _MIN_BODY_HEIGHT:
            usable_count += 1
            rows, columns = mask.shape
            is_aligned = rows in (NETWORK_HEIGHT, STORED_HEIGHT) and rows - height <= _FAINT_ROWS
            is_uncropped = columns > max(rows, _MIN_UNCROPPED_WIDTH_RATIO * width)
            body = mask if is_aligned else mask[top : top + height, left : left + width]
            builder.add_observation(seconds, body, box=box if is_uncropped else None)
    if not boxes:
        raise AcquisitionError(
            Reason.NO_PERSON, "Every mask is blank. Send masks with the body white on black."
        )
    time_range = boxes[0].seconds, boxes[-1].seconds
    try:
        return Track(1, *time_range, tuple(boxes), sample=builder.build_sample())
    except AcquisitionError as error:
        is_too_small = error.reason is Reason.TOO_SHORT and 2 * usable_count < len(boxes)
        refusal = _create_too_small_error() if is_too_small else error
        return Track(1, *time_range, tuple(boxes), refusal=refusal)


def _find_body_box(mask: Pixels) -> tuple[int, int, int, int]:
    """Return the body's left, top, width and height, ignoring small and distant components."""
    _, binary = cv2.threshold(mask, _MAX_NOISE_LEVEL, 255, cv2.THRESH_BINARY)
    left, top, width, height = cv2.boundingRect(binary)
    if not height or len(mask) <= NETWORK_HEIGHT:
        return left, top, width, height
    stats = cv2.connectedComponentsWithStats(binary[top : top + height, left : left + width])[2][1:]
    starts, ends, areas = stats[:, :2], stats[:, :2] + stats[:, 2:4], stats[:, 4]
    is_large = areas >= _MIN_COMPONENT_AREA_FRACTION * areas.max()
    start, end = starts[is_large].min(axis=0), ends[is_large].max(axis=0)
    margin = _MAX_COMPONENT_DISTANCE * (end[1] - start[1])
    is_near = ((ends > start - margin) & (starts < end + margin)).all(axis=1)
    (x0, y0), (x1, y1) = starts[is_near].min(axis=0).tolist(), ends[is_near].max(axis=0).tolist()
    return left + x0, top + y0, x1 - x0, y1 - y0


def _create_too_small_error() -> AcquisitionError:
    return AcquisitionError(
        Reason.TOO_SMALL,
        f"The body is under {_MIN_BODY_HEIGHT} pixels tall in most masks. Send masks in which "
        "it is 64 or more.",
    )

"""Normalization of the frame size when a video's resolution changes mid-stream."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from av import VideoFrame

from gaitway_models.media.continuity import has_same_field_of_view
from gaitway_models.media.frame import Frame, has_same_aspect_ratio


def normalize_frame_size(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yield every frame at the first frame's size, preserving the proportions of people.

    A frame with another aspect ratio is stretched if it shows the same field of view, as a
    camera's substreams do, and is letterboxed otherwise.
    """
    previous = None
    for frame in frames:
        size = frame.width, frame.height
        if previous is None:
            output_size, needs_letterbox = size, False
        elif size != (previous.width, previous.height):
            needs_letterbox = not has_same_aspect_ratio(output_size, size) and (
                needs_letterbox or not has_same_field_of_view(previous, frame)
            )
        previous = frame
        if needs_letterbox:
            yield Frame(frame.seconds, output_size, partial(_letterbox_frame, frame, *output_size))
        else:
            yield frame.scale_to_size(output_size)


def _letterbox_frame(frame: Frame, width: int, height: int) -> VideoFrame:
    scale = min(width / frame.width, height / frame.height)
    columns, rows = max(round(frame.width * scale), 1), max(round(frame.height * scale), 1)
    left, top = (width - columns) // 2, (height - rows) // 2
    image = np.zeros((height, width, 3), np.uint8)
    image[top : top + rows, left : left + columns] = frame.resize_rgb(columns, rows)
    return VideoFrame.from_ndarray(image)

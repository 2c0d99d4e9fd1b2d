"""Overlays a static obstacle on a clip, sized from the subject's bounding boxes."""

import io
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

from gaitway import Box

# Width and height, in body heights. Each is centered on the subject's median position.
OBSTACLES = {"low wall": (100, 0.35), "pole": (0.15, 100), "parked box": (1.0, 0.5)}
_GRAY_MEAN = 110
_GRAY_STD = 6


def compute_obstacle_region(obstacle: str, boxes: Sequence[Box]) -> tuple[slice, slice]:
    """Return the obstacle's rows and columns. As foreground, it extends to the bottom edge."""
    center, ground, body_height = np.median(
        [(box.left + box.width / 2, box.top + box.height, box.height) for box in boxes], axis=0
    )
    width, height = np.multiply(OBSTACLES[obstacle], body_height)
    top, left, right = (
        max(0, round(edge)) for edge in (ground - height, center - width / 2, center + width / 2)
    )
    return slice(top, None), slice(left, right)


def overlay_obstacle(video: Path, region: tuple[slice, slice]) -> bytes:
    """Return `video` as lossless MP4, with a noisy gray patch over `region`."""
    file = io.BytesIO()
    with av.open(video) as source, av.open(file, "w", format="mp4") as output:
        source_stream = source.streams.video[0]
        options = {"qp": "0", "preset": "ultrafast"}
        stream = output.add_stream("libx264", rate=source_stream.average_rate, options=options)
        width, height = source_stream.codec_context.width, source_stream.codec_context.height
        stream.codec_context.width, stream.codec_context.height = width, height
        patch = np.random.default_rng(0).normal(_GRAY_MEAN, _GRAY_STD, (height, width, 1))
        for frame in source.decode(source_stream):
            image = frame.to_ndarray(format="rgb24")
            image[region] = patch[region]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        output.mux(stream.encode())
    return file.getvalue()

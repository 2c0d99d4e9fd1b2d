"""Scaling, conversion and cropping of decoded frames, in the decoder's pixel format."""

import threading
from functools import lru_cache
from typing import Literal

import numpy as np
from av import FFmpegError, VideoFrame
from av.filter import Graph
from av.video.reformatter import Interpolation, VideoReformatter

from gaitway_models.arrays import Pixels
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.media.orientation import Edges

PixelFormat = Literal["rgb24", "gray", "yuv444p"]

_SCALER_CACHE_SIZE = 8


class _ScalerCache(threading.local):
    """A per-thread LRU cache, because creating a scaler costs more than using it."""

    def __init__(self) -> None:
        self.get_scaler = lru_cache(_SCALER_CACHE_SIZE)(lambda *key: VideoReformatter())


_scaler_cache = _ScalerCache()


def convert_image(frame: VideoFrame, width: int, height: int, pixel_format: PixelFormat) -> Pixels:
    """Scale and convert in one pass, to full-range 8-bit pixels."""
    # These need no matrix, and libswscale rejects a frame that is tagged with one that it lacks.
    matrix = None if pixel_format == "rgb24" else "ITU601"
    scaler = _scaler_cache.get_scaler(frame.width, frame.height, width, height, pixel_format)
    try:
        converted = scaler.reformat(
            frame,
            width,
            height,
            pixel_format,
            src_colorspace=matrix,
            dst_colorspace=matrix,
            interpolation=Interpolation.AREA,
            src_color_range=frame.color_range,
            dst_color_range="JPEG",
            threads=1,
        )
    except FFmpegError as error:
        raise _create_conversion_error() from error
    return np.asarray(converted.to_ndarray(), np.uint8)


def extract_top_field(frame: VideoFrame) -> VideoFrame:
    """Return the even rows of an interlaced frame, which were captured at the same time."""
    return _apply_filter(frame, "field", "top")


def crop_image(frame: VideoFrame, edges: Edges) -> VideoFrame:
    """Return the region of `frame` within `edges`, without copying pixels."""
    left, right = (round(edge * frame.width) for edge in edges[0::2])
    top, bottom = (round(edge * frame.height) for edge in edges[1::2])
    width, height = max(right - left, 1), max(bottom - top, 1)
    return _apply_filter(frame, "crop", f"w={width}:h={height}:x={left}:y={top}:exact=1")


def _apply_filter(frame: VideoFrame, name: str, arguments: str) -> VideoFrame:
    source = (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1"
        f":colorspace={frame.colorspace}:range={frame.color_range}"
    )
    graph = Graph()
    graph.threads = 1
    try:
        nodes = graph.add("buffer", source), graph.add(name, arguments), graph.add("buffersink")
        graph.link_nodes(*nodes).configure()
        graph.vpush(frame)
        return graph.vpull()
    except FFmpegError as error:
        raise _create_conversion_error() from error


def _create_conversion_error() -> AcquisitionError:
    return AcquisitionError(
        Reason.DAMAGED_MEDIA,
        "The video's frames cannot be converted to RGB. Export it again, as H.264 in MP4.",
    )

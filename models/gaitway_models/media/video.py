"""Decoding of a video file."""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import av
from av import VideoFrame
from av.container import InputContainer
from av.video import VideoStream

from gaitway_models.errors import Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media.color_matrices import resolve_color_matrix
from gaitway_models.media.container import (
    check_video,
    create_corrupt_error,
    demux_packets,
    get_declared_fps,
    get_decoder_pixel_limit,
    open_video,
)
from gaitway_models.media.continuity import is_motion_continuous
from gaitway_models.media.frame import Frame
from gaitway_models.media.frame_rate import assign_uniform_times, downsample_frames
from gaitway_models.media.frame_size import normalize_frame_size
from gaitway_models.media.orientation import Orientation
from gaitway_models.media.overrides import NO_OVERRIDES, VideoOverrides, is_valid_pixel_aspect_ratio
from gaitway_models.media.pixel_formats import extract_top_field
from gaitway_models.media.timestamps import MAX_LOOKAHEAD, recover_capture_times

_DECODER_THREADS = 4
_MAX_LOOKAHEAD_PIXELS = 32 * 3840 * 2160
_MAX_CORRUPT_FRACTION = 0.25


def decode_video(
    file: BinaryIO, limits: MediaLimits, overrides: VideoOverrides = NO_OVERRIDES
) -> Iterator[Frame]:
    """Yield the frames of a seekable file in time order from 0, downsampled to at most 25 fps.

    Raises:
        AcquisitionError: While iterating; before the first frame if the container shows the defect.
    """
    check_video(file, limits, overrides.fps)
    with open_video(file, limits) as (container, stream):
        yield from normalize_frame_size(_read_frames(container, stream, limits, overrides))


def _read_frames(
    container: InputContainer, stream: VideoStream, limits: MediaLimits, overrides: VideoOverrides
) -> Iterator[Frame]:
    decoded = _decode_frames(container, stream, limits)
    if fps := overrides.fps:
        timed_images = assign_uniform_times(
            (image for _, image in decoded), fps, Reason.INVALID_FRAMES
        )
    else:
        pixel_count = max(stream.cctx.width * stream.cctx.height, 1)
        max_lookahead = min(MAX_LOOKAHEAD, _MAX_LOOKAHEAD_PIXELS // pixel_count)
        period = 1 / get_declared_fps(stream)
        timed_images = recover_capture_times(decoded, period, is_motion_continuous, max_lookahead)
    orientation = None
    for seconds, image in downsample_frames(timed_images, limits):
        orientation = orientation or Orientation.from_frame(image).rotate_clockwise(
            overrides.quarter_turns
        )
        size = orientation.transform_size(*_get_square_pixel_size(image, stream, overrides))
        limits.check_frame_size(*size)
        yield Frame(seconds, size, partial(_prepare_image, image), orientation)


def _decode_frames(
    container: InputContainer, stream: VideoStream, limits: MediaLimits
) -> Iterator[tuple[float | None, VideoFrame]]:
    """Yield (timestamp, image) pairs. As in a player, a few corrupt packets are skipped."""
    stream.cctx.options = {"max_pixels": str(get_decoder_pixel_limit(limits))}
    stream.cctx.thread_type = "AUTO"
    stream.cctx.thread_count = _DECODER_THREADS
    # AVI has no presentation times, and FFmpeg's guesses at them are out of order.
    uses_decoding_time = container.format.name == "avi"
    decoded_count = corrupt_count = 0
    for packet in demux_packets(container, stream):
        try:
            images = packet.decode()
        except av.FFmpegError:
            corrupt_count += 1
            continue
        for image in images:
            decoded_count += 1
            timestamp = image.dts if uses_decoding_time else image.best_effort_timestamp
            yield None if timestamp is None else float(timestamp * stream.time_base), image
    if not decoded_count:
        raise create_corrupt_error("no frame can be decoded, or all far exceed the size limit")
    if corrupt_count > _MAX_CORRUPT_FRACTION * (total := decoded_count + corrupt_count):
        raise create_corrupt_error(f"{corrupt_count} of its {total} frames cannot be decoded")


def _get_square_pixel_size(
    image: VideoFrame, stream: VideoStream, overrides: VideoOverrides
) -> tuple[int, int]:
    ratio = float(overrides.pixel_aspect_ratio or stream.sample_aspect_ratio or 1)
    if not is_valid_pixel_aspect_ratio(ratio):
        raise create_corrupt_error(f"it declares a pixel aspect ratio of {ratio:.3g}")
    return max(round(image.width * ratio), 1), image.height


def _prepare_image(image: VideoFrame) -> VideoFrame:
    is_interlaced = image.interlaced_frame
    image = resolve_color_matrix(image)
    return extract_top_field(image) if is_interlaced else image

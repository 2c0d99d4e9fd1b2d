"""Opening of a video container, and its validation before any frame is decoded."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO

import av
from av import Packet
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoStream

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media import signatures
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND, MAX_FRAME_INTERVAL
from gaitway_models.media.timestamps import MIN_PERIOD

# Self-contained formats only: playlists and scripts would make FFmpeg open other files.
_FORMATS = "mov,matroska,mpegts,mpeg,avi,asf,flv,gif,ogg,mxf,dv,dhav,yuv4mpegpipe,h264,hevc,mjpeg"
_MIN_MJPEG_FRAMES = 5  # a photograph may hold a preview, a depth map and a gain map
_MAX_DECLARED_FPS = 300  # above this, FFmpeg has taken the time base for the frame rate
# The part header in which mjpg-streamer, uStreamer and ESP32 cameras give a frame's time.
_MULTIPART_TIMESTAMP = re.compile(rb"\nX-Timestamp: *(\d{1,10}\.\d+)", re.IGNORECASE)
_TIMESTAMP_PROBE_PACKETS = 100
_MAX_MISSING_SECONDS = 0.5


class _UnnamedFile:
    """A file object without a name, so that only the content determines the format."""

    def __init__(self, file: BinaryIO) -> None:
        self.read = file.read
        self.tell = file.tell
        self._file = file

    def seek(self, offset: int, whence: int) -> int:
        """Return -1, as FFmpeg expects, for the invalid offsets that corrupt files request."""
        try:
            return self._file.seek(offset, whence)
        except OSError, OverflowError, ValueError:
            return -1


@contextmanager
def open_video(file: BinaryIO, limits: MediaLimits) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Yield the container and its largest video stream, reading nothing but `file`."""
    file.seek(0)
    header = file.read(signatures.HEADER_LENGTH)
    if not header:
        raise AcquisitionError(
            Reason.EMPTY_MEDIA, "The video is empty (0 bytes). Send a clip of a walk."
        )
    if archive_format := signatures.get_archive_format(header):
        raise AcquisitionError(
            Reason.NOT_A_VIDEO,
            f"The file is a {archive_format} archive, not a video. Unpack it, and send the video "
            "or the directory of frames that it contains.",
        )
    file.seek(0)
    try:
        container = av.open(
            _UnnamedFile(file),
            "r",
            # The raw MJPEG demuxer skips multipart headers, also those that cameras get wrong.
            format="mjpeg" if signatures.is_mjpeg(header) else None,
            options={"max_pixels": str(get_decoder_pixel_limit(limits))},
            container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "none"},
        )
    except av.FFmpegError as error:
        if signatures.is_video(header):
            raise create_corrupt_error("its header or index is truncated or unreadable") from error
        if signatures.is_image(header):
            raise _create_still_image_error() from error
        raise _create_not_a_video_error("The file is not a video in a known format") from error
    with container:
        try:
            yield container, _select_video_stream(container)
        except av.FFmpegError as error:
            raise create_corrupt_error("part of it is unreadable") from error


def check_video(file: BinaryIO, limits: MediaLimits, fps: float | None) -> None:
    """Reject a video that exceeds `limits` or is truncated, without decoding its packets.

    Args:
        fps: The caller's frame rate, which replaces the timestamps if it is set.
    """
    with open_video(file, limits) as (container, stream):
        limits.check_frame_size(stream.cctx.width, stream.cctx.height)
        period = 1 / (fps or get_declared_fps(stream))
        frame_count, duration, end_time, previous_timestamp = 0, 0.0, 0.0, None
        for packet in demux_packets(container):
            if (pts := packet.pts if packet.pts is not None else packet.dts) is not None:
                end_time = max(end_time, float((pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index == stream.index and packet.size:
                timestamp = None if fps else _get_decoding_time(packet)
                if timestamp is None or previous_timestamp is None:
                    duration += period if frame_count else 0
                elif abs(timestamp - previous_timestamp) <= MAX_FRAME_INTERVAL:
                    duration += timestamp - previous_timestamp
                frame_count, previous_timestamp = frame_count + 1, timestamp
                limits.check_length(frame_count, duration)
        if container.format.name == "mjpeg" and frame_count < _MIN_MJPEG_FRAMES:
            raise _create_still_image_error()
        expected = _get_header_duration(container, stream)
        if end_time < expected - _MAX_MISSING_SECONDS:
            raise create_corrupt_error(f"it ends after {end_time:.1f} of {expected:.1f} seconds")


def read_declared_duration(file: BinaryIO) -> float | None:
    """Return the unverified duration in seconds, or None if it is absent or `file` is invalid."""
    try:
        with open_video(file, MediaLimits()) as (container, _):
            return container.duration / av.time_base if container.duration else None
    except AcquisitionError:
        return None


def read_assumed_fps(file: BinaryIO) -> float | None:
    """Return the frame rate used for a video without timestamps, or None if it has timestamps."""
    with open_video(file, MediaLimits()) as (container, stream):
        packets = islice(demux_packets(container, stream), _TIMESTAMP_PROBE_PACKETS)
        times = [time for time in map(_get_decoding_time, packets) if time is not None]
        is_elementary_stream = container.format.name in ("h264", "hevc")
        if (
            is_elementary_stream
            or not times
            or max(times) - min(times) < MIN_PERIOD * (len(times) - 1)
        ):
            return get_declared_fps(stream)
        return None


def get_declared_fps(stream: VideoStream) -> float:
    """Return the frame rate that `stream` declares, or 25 if it declares no plausible one."""
    fps = float(stream.guessed_rate or 0)
    return fps if 0 < fps <= _MAX_DECLARED_FPS else FRAMES_PER_SECOND


def demux_packets(container: InputContainer, *streams: VideoStream) -> Iterator[Packet[Any]]:
    """Yield the packets of `streams`, by default of all, without invented MJPEG timestamps."""
    is_mjpeg = container.format.name == "mjpeg"
    timestamp = None
    for packet in container.demux(*streams):
        if is_mjpeg and packet.size:
            packet.pts = packet.dts = timestamp
            # A packet ends with the part headers of the next frame.
            match = _MULTIPART_TIMESTAMP.search(memoryview(packet)[-signatures.HEADER_LENGTH :])
            timestamp = round(float(match[1]) / packet.time_base) if match else None
        yield packet


def get_decoder_pixel_limit(limits: MediaLimits) -> int:
    """Return FFmpeg's `max_pixels`, which also counts the padding around a frame."""
    return min(2 * limits.max_pixels, 2**31 - 1)


def create_corrupt_error(cause: str) -> AcquisitionError:
    """Return the error for a file that is a video, but is corrupt."""
    return AcquisitionError(
        Reason.DAMAGED_MEDIA,
        f"The video is damaged: {cause}. Copy or export it again, and send the whole file.",
    )


def _create_still_image_error() -> AcquisitionError:
    return AcquisitionError(
        Reason.NOT_A_VIDEO,
        "The file is a still image, which shows no gait. Send a video of the walk, or all of its "
        "frames as a directory of images.",
    )


def _get_decoding_time(packet: Packet[Any]) -> float | None:
    timestamp = packet.dts if packet.dts is not None else packet.pts
    return None if timestamp is None else float(timestamp * packet.time_base)


def _select_video_stream(container: InputContainer) -> VideoStream:
    if not container.streams:
        raise create_corrupt_error("it is truncated before its first frame")
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise _create_not_a_video_error("The file has no video stream")
    if not (decodable := [stream for stream in streams if stream.codec_context is not None]):
        raise _create_not_a_video_error("The video's codec is unknown")
    return max(decodable, key=lambda stream: stream.cctx.width * stream.cctx.height)


def _get_header_duration(container: InputContainer, stream: VideoStream) -> float:
    """Return the duration in seconds that the header declares, or 0 if the format has none."""
    if container.format.name == "avi":  # FFmpeg scales an AVI's duration to the bytes it finds.
        return float(stream.frames * stream.time_base)
    if container.duration_estimation_method == "stream":
        return (container.duration or 0) / av.time_base
    return 0.0


def _create_not_a_video_error(cause: str) -> AcquisitionError:
    return AcquisitionError(
        Reason.NOT_A_VIDEO, f"{cause}. Send a video such as MP4, MOV, MKV, WebM, AVI or MPEG-TS."
    )

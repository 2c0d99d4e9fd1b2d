"""A downscaled H.264 copy of a clip for the browser, encoded during tracking."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from io import BytesIO
from itertools import pairwise
from statistics import fmean

import av
import cv2

from gaitway_models.media import Frame
from gaitway_models.media.frame_rate import (
    FRAMES_PER_SECOND,
    MAX_FRAME_INTERVAL,
    compute_frame_index,
)

_MAX_SIDE_PIXELS = 720
_ENCODER_OPTIONS = {"crf": "28", "preset": "superfast", "g": "25"}


@dataclass(frozen=True)
class Preview:
    """`width` and `height` are the source's. `fps` is that of the kept frames, excluding pauses."""

    mp4: bytes
    width: int
    height: int
    seconds: float
    fps: float
    brightness: float  # mean gray level, 0 to 255


class PreviewRecorder:
    def __init__(self) -> None:
        self._file = BytesIO()
        self._frame_times: list[float] = []
        self._brightness_sum = 0.0
        self._size = 0, 0

    def record_frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Yield `frames` unchanged, encoding each into the preview."""
        with av.open(self._file, "w", format="mp4") as container:
            stream = container.add_stream(
                "libx264", rate=FRAMES_PER_SECOND, options=_ENCODER_OPTIONS
            )
            for frame in frames:
                if not self._frame_times:
                    self._size = frame.width, frame.height
                    stream.cctx.width, stream.cctx.height = _compute_preview_size(frame)
                rgb = frame.resize_rgb(stream.cctx.width, stream.cctx.height)
                video_frame = av.VideoFrame.from_ndarray(rgb)
                video_frame.pts = compute_frame_index(frame.seconds)
                video_frame.time_base = Fraction(1, FRAMES_PER_SECOND)
                container.mux(stream.encode(video_frame))
                self._frame_times.append(frame.seconds)
                self._brightness_sum += sum(cv2.mean(rgb)) / 3
                yield frame
            container.mux(stream.encode())

    def build_preview(self) -> Preview | None:
        """Return the preview, or None without frames. `record_frames` must be exhausted."""
        if not self._frame_times:
            return None
        frame_count, last_seconds = len(self._frame_times), self._frame_times[-1]
        intervals = [end - start for start, end in pairwise(self._frame_times)]
        periods = [interval for interval in intervals if interval <= MAX_FRAME_INTERVAL]
        fps = 1 / fmean(periods) if periods else FRAMES_PER_SECOND
        mp4 = self._file.getvalue()
        return Preview(
            mp4, *self._size, last_seconds + 1 / fps, fps, self._brightness_sum / frame_count
        )


def _compute_preview_size(frame: Frame) -> tuple[int, int]:
    """Return the (width, height), rounded to even numbers as H.264 requires."""
    scale = min(_MAX_SIDE_PIXELS / max(frame.width, frame.height), 1) / 2
    return 2 * max(round(frame.width * scale), 1), 2 * max(round(frame.height * scale), 1)

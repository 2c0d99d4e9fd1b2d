"""Job execution in a worker: protobuf decoding, cancellation checks and embedding."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from gaitway.v1.media_pb2 import Mask, Media
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.inference.runtime import Runtime
from gaitway_models.media import Frame, read_declared_duration
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.media.masks import decode_mask
from gaitway_models.pipeline import (
    FrameSequence,
    Masks,
    MaskSequence,
    MediaSource,
    Video,
    extract_tracks,
    load_track_extractor,
    select_track,
)
from gaitway_models.samples.codec import encode_sample
from gaitway_models.timing import StageTimer
from gaitway_server.settings import Settings
from gaitway_server.workers.protocol import (
    MASK_MEDIA_TYPES,
    Job,
    JobResult,
    LongClipError,
    TrackResult,
)

MAX_SHORT_CLIP_SECONDS = 12


class JobRunner:
    """Runs jobs. It calls `report_progress` between steps, which may raise to cancel the job."""

    def __init__(self, settings: Settings, report_progress: Callable[[], None]) -> None:
        self._limits = settings.media_limits
        self._runtime = Runtime(settings.device, settings.threads)
        self._get_extractor = cache(
            partial(load_track_extractor, self._runtime, settings.models_dir)
        )
        self._report_progress = report_progress
        self._bundle_directory: Path | None = None

    def load_models(self, bundle_directory: Path, needs_tracking: bool) -> dict[str, str]:
        """Load the models that are not loaded yet, and return the device of each."""
        if bundle_directory != self._bundle_directory:
            self._embedder = Embedder(Bundle.load_directory(bundle_directory), self._runtime)
            self._bundle_directory = bundle_directory
        if needs_tracking:
            self._get_extractor()
        return self._runtime.devices

    def run_job(self, job: Job, upload: BinaryIO) -> JobResult:
        """Extract the tracks of `upload`, and embed those in `job.selection`."""
        stage_seconds: dict[str, float] = {}
        tracks = extract_tracks(
            self._open_source(job, upload),
            self._limits,
            self._get_extractor,
            stage_seconds,
            wrap_frames=partial(self._monitor_frames, job),
            wrap_masks=partial(self._monitor_masks, job),
        )
        if job.media_type in MASK_MEDIA_TYPES:
            tracks = [replace(track, boxes=()) for track in tracks]
        track_id = job.selection.track_id
        selected = select_track(tracks, track_id or 0)
        results = []
        with StageTimer(stage_seconds).time_stage("embed"):
            for track in tracks:
                self._report_progress()
                result = TrackResult(replace(track, sample=None))
                if track.sample is not None and (track_id is None or track is selected):
                    encoded = encode_sample(track.sample) if job.selection.include_sample else b""
                    result = TrackResult(
                        result.track, self._embedder.embed_sample(track.sample), encoded
                    )
                results.append(result)
        return JobResult(results, stage_seconds)

    def _open_source(self, job: Job, upload: BinaryIO) -> MediaSource:
        parts = (Media.FromString(upload.read(size)) for size in job.part_sizes)
        if job.media_type == "silhouettes":
            masks = (self._decode_mask(mask) for part in parts for mask in part.silhouettes.masks)
            return MaskSequence(masks, job.fps)
        if job.media_type == "frames":
            return FrameSequence((image for part in parts for image in part.frames.images), job.fps)
        if not job.allow_long:
            _check_duration(job, read_declared_duration(upload) or 0)
        return Video(upload, job.overrides, has_masks=job.media_type == "silhouette_video")

    def _decode_mask(self, mask: Mask) -> NDArray[Any]:
        if mask.WhichOneof("form") != "raw":
            return decode_mask(mask.image, self._limits)
        width, height, pixels = mask.raw.width, mask.raw.height, mask.raw.pixels
        if len(pixels) != width * height:
            raise AcquisitionError(
                Reason.INVALID_SILHOUETTES,
                f"A raw mask of {width} x {height} has {len(pixels)} bytes. Send one byte a pixel.",
            )
        return np.frombuffer(pixels, np.uint8).reshape(height, width)

    def _monitor_frames(self, job: Job, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Report progress, and detect a long clip whose declared duration is absent or wrong."""
        for frame in frames:
            _check_duration(job, frame.seconds)
            self._report_progress()
            yield frame

    def _monitor_masks(self, job: Job, masks: Masks) -> Masks:
        """Report progress, and detect a long video. The pool has already counted other masks."""
        for index, mask in enumerate(masks):
            if job.media_type == "silhouette_video":
                _check_duration(job, index / FRAMES_PER_SECOND)
            self._report_progress()
            yield mask


def _check_duration(job: Job, seconds: float) -> None:
    if not job.allow_long and seconds > MAX_SHORT_CLIP_SECONDS:
        raise LongClipError

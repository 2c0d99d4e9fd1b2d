"""Runs the server's pipeline on a local clip, and retains the intermediate results."""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from gaitway import Frames
from gaitway.sdk.archives import is_archive
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.inference.runtime import Runtime
from gaitway_models.media import VideoOverrides
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.media.masks import decode_mask
from gaitway_models.occlusion.geometry import OcclusionGeometry
from gaitway_models.pipeline import (
    FrameSequence,
    MaskSequence,
    MediaSource,
    Video,
    extract_tracks,
    load_track_extractor,
)
from gaitway_models.samples.builder import TimedSample
from gaitway_models.samples.track import Track
from gaitway_server.inspection.leg_visibility import correct_leg_visibility
from gaitway_server.inspection.preview import Preview, PreviewRecorder
from gaitway_server.settings import Settings

# Clip-level refusals of media that decodes, so that the preview can show the cause.
_REPORTABLE_REASONS = {Reason.NO_PERSON, Reason.TOO_SMALL, Reason.BODY_NOT_VISIBLE}
_MIN_GAP_SECONDS = 0.5


@dataclass(frozen=True)
class InspectedTrack:
    """A usable track's sample, and the occlusion in each of its frames."""

    sample: TimedSample
    placement: OcclusionGeometry
    has_occlusion_estimate: bool  # False if the bundle has no occlusion regressor

    @cached_property
    def occlusion(self) -> OcclusionGeometry:
        """The occlusion to report. `placement` is the estimate that the networks are given."""
        return correct_leg_visibility(self.placement, self.sample.knees)

    @cached_property
    def segments(self) -> list[slice]:
        """The runs of the sample's frames that are contiguous in the clip."""
        gaps = np.flatnonzero(np.diff(self.sample.seconds) > _MIN_GAP_SECONDS) + 1
        return [slice(*ends) for ends in pairwise([0, *gaps.tolist(), len(self.sample)])]


@dataclass(frozen=True)
class InspectionResult:
    """The pipeline's output for one clip.

    Attributes:
        preview: None for silhouettes.
        usable_tracks: The tracks that were not refused, by track id.
        refusal: The reason that `tracks` is empty.
    """

    name: str
    preview: Preview | None
    tracks: list[Track]
    usable_tracks: dict[int, InspectedTrack]
    refusal: AcquisitionError | None = None


def is_image_sequence(path: Path) -> bool:
    """Return whether `path` is a directory or a zip archive, rather than a video."""
    if path.is_dir():
        return True
    with path.open("rb") as file:
        return is_archive(file)


class Inspector:
    def __init__(self, settings: Settings) -> None:
        runtime = Runtime(settings.device, settings.threads)
        self._limits = settings.media_limits
        self._get_extractor = cache(partial(load_track_extractor, runtime, settings.models_dir))
        self.bundle = Bundle.load_directory(settings.bundle)
        self.embedder = Embedder(self.bundle, runtime)

    def inspect_media(
        self, path: Path, overrides: VideoOverrides, are_silhouettes: bool
    ) -> InspectionResult:
        """Inspect a video, or a sequence of images, to which only `overrides.fps` applies.

        Raises:
            Refusal: There is nothing to show, as when the file is not a video.
        """
        if not is_image_sequence(path):
            with path.open("rb") as file:
                return self._inspect_source(path, Video(file, overrides, are_silhouettes))
        images, fps = Frames(path).read_images(), overrides.fps or FRAMES_PER_SECOND
        if not are_silhouettes:
            return self._inspect_source(path, FrameSequence(images, fps))
        masks = (decode_mask(image, self._limits) for image in images)
        return self._inspect_source(path, MaskSequence(masks, fps))

    def _inspect_source(self, path: Path, source: MediaSource) -> InspectionResult:
        name, recorder = path.absolute().name, PreviewRecorder()
        try:
            tracks = extract_tracks(
                source, self._limits, self._get_extractor, wrap_frames=recorder.record_frames
            )
        except AcquisitionError as refusal:
            if refusal.reason in _REPORTABLE_REASONS and (preview := recorder.build_preview()):
                return InspectionResult(name, preview, [], {}, refusal)
            raise
        has_locator = self.bundle.manifest.locator is not None
        usable_tracks = {
            track.track_id: InspectedTrack(
                sample, self.embedder.estimate_occlusion(sample), has_locator
            )
            for track in tracks
            if isinstance(sample := track.sample, TimedSample)
        }
        return InspectionResult(name, recorder.build_preview(), tracks, usable_tracks)

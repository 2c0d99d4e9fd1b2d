"""From a clip's frames to its tracks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from gaitway_models.detection.base import PersonDetector
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media import Frame
from gaitway_models.memory import release_freed_memory
from gaitway_models.samples.track import Track
from gaitway_models.segmentation.base import PersonSegmenter
from gaitway_models.timing import StageTimer
from gaitway_models.tracking.config import TrackerConfig
from gaitway_models.tracking.rotation import RotatingSession
from gaitway_models.tracking.session import TrackingSession
from gaitway_models.tracking.tracklet import batch_frames


@dataclass(frozen=True)
class TrackExtractor:
    """Detects, tracks and segments the people in clips. Any number of threads may share one."""

    detector: PersonDetector
    segmenter: PersonSegmenter
    config: TrackerConfig

    def start_session(self, first_frame: Frame, timer: StageTimer) -> RotatingSession:
        """Start incremental tracking. `first_frame` must also be the first that is added."""
        create_session = partial(TrackingSession, self.detector, self.segmenter, self.config, timer)
        return RotatingSession(create_session, self.config, first_frame)

    def extract_tracks(
        self,
        frames: Iterable[Frame],
        limits: MediaLimits,
        stage_seconds: dict[str, float] | None = None,
    ) -> list[Track]:
        """Return a track, with a sample or a refusal, for each person in order of appearance.

        Args:
            stage_seconds: Incremented by the time spent in "decode", "detect" and "segment".

        Raises:
            Refusal: For the clip as a whole, as when it shows no person.
        """
        timer = StageTimer({} if stage_seconds is None else stage_seconds)
        try:  # the call's locals, which reference frames, are freed before the release
            return self._track_frames(frames, limits, timer)
        finally:
            release_freed_memory()

    def _track_frames(
        self, frames: Iterable[Frame], limits: MediaLimits, timer: StageTimer
    ) -> list[Track]:
        session = None
        for batch in batch_frames(timer.time_iteration("decode", frames), self.config):
            session = session or self.start_session(batch[0], timer)
            session.add_frames(batch)
            _check_track_count(session.track_count, limits)
        if session is None:
            raise AcquisitionError(
                Reason.EMPTY_MEDIA, "The media has no frames. Send a clip of a walk."
            )
        tracks = session.build_tracks()
        _check_track_count(len(tracks), limits)
        return tracks


def _check_track_count(track_count: int, limits: MediaLimits) -> None:
    if track_count > limits.max_tracks:
        raise AcquisitionError(
            Reason.TOO_MANY_TRACKS,
            f"The clip has more than the limit of {limits.max_tracks} tracks. Send it in parts.",
        )

"""Estimation and correction of an unflagged quarter or half turn of the camera.

The clip is tracked as displayed. While it has activity that no upright walker explains, the other
three rotations are probed, and one that shows an upright person gets a session of its own, which
replays the buffered frames. Only a walk confirms a rotation, so a person lying down does not.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace

from gaitway_models.boxes import Box
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.media import Frame
from gaitway_models.samples.track import TimedBox, Track
from gaitway_models.tracking.config import TrackerConfig
from gaitway_models.tracking.session import TrackingSession


class RotatingSession:
    """Tracks a clip or stream at the rotation in which its people walk upright."""

    def __init__(
        self,
        create_session: Callable[[Frame], TrackingSession],
        config: TrackerConfig,
        first: Frame,
    ) -> None:
        self._config = config
        self._create_session = create_session
        self._frame_size = first.width, first.height
        self._sessions = {0: create_session(first)}  # by clockwise quarter turns
        self._is_confirmed = False
        self._buffer: deque[Sequence[Frame]] = deque()
        self._max_buffered_frames = config.history_pixels / (first.width * first.height)
        self._activity_times: list[float] = []  # first and latest
        self._searches_until_probe = self._config.first_probe_search
        self._probe_interval = 1

    @property
    def track_count(self) -> int:
        """The number of segmented tracks so far."""
        return max(len(session.tracker.tracks) for session in self._sessions.values())

    def add_frames(self, frames: Sequence[Frame]) -> None:
        """Advance by one batch of consecutive frames."""
        unconverted = list(map(copy, frames))  # without the RGB that `frames` are about to cache
        for turns, session in self._sessions.items():
            session.add_frames([frame.rotate_clockwise(turns) for frame in frames])
        if self._is_confirmed:
            return
        self._buffer_frames(unconverted)
        self._confirm_rotation()
        if not self._is_confirmed and (activity := self._sessions[0].pop_activity()):
            self._record_activity(*activity)

    def build_tracks(self) -> list[Track]:
        """End the session and return its tracks, with boxes in the coordinates as displayed.

        Raises:
            Refusal: NOT_UPRIGHT if a person is upright only in rotated frames but does not walk;
                otherwise the reason why there is no track.
        """
        sessions = self._sessions
        if self._buffer and not any(s.upright_count for s in sessions.values()):
            self._probe_rotations(self._buffer[len(self._buffer) // 2][0], None)
        tracks = {turns: session.build_tracks() for turns, session in sessions.items()}
        turns = max(tracks, key=lambda turns: sum(t.sample is not None for t in tracks[turns]))
        if not (sessions[turns].upright_count or any(track.sample for track in tracks[turns])):
            for other, session in sessions.items():
                if other and (session.upright_count or (tracks[other] and not tracks[turns])):
                    raise _make_rotation_refusal(other)
        if not tracks[turns]:
            raise sessions[turns].explain_no_tracks()
        return [self._restore_coordinates(track, turns) for track in tracks[turns]]

    def _confirm_rotation(self) -> None:
        """Drop the other sessions once one has a walker; a rotated one needs a full sample."""
        for turns, session in self._sessions.items():
            if session.has_upright_walker and (turns == 0 or session.has_full_sample):
                self._sessions, self._is_confirmed = {turns: session}, True
                self._buffer.clear()
                return

    def _buffer_frames(self, frames: Sequence[Frame]) -> None:
        self._buffer.append(frames)
        now = frames[-1].seconds
        if (
            self._activity_times
            and now - self._activity_times[-1] > self._config.activity_timeout_seconds
        ):
            self._activity_times = []
            self._searches_until_probe, self._probe_interval = self._config.first_probe_search, 1
        start = now - self._config.min_replay_seconds
        if self._activity_times:
            start = min(start, self._activity_times[0] - self._config.activity_lead_seconds)
        start = max(start, now - self._config.max_replay_seconds)
        while len(self._buffer) > 1 and (
            self._buffer[0][-1].seconds < start
            or sum(map(len, self._buffer)) > self._max_buffered_frames
        ):
            self._buffer.popleft()

    def _record_activity(self, frame: Frame, region: Box | None) -> None:
        self._activity_times = [*self._activity_times[:1], frame.seconds]
        self._searches_until_probe -= 1
        tracklets = (t for session in self._sessions.values() for t in session.tracker.tracklets)
        is_explained = any(tracklet.may_be_upright_walker for tracklet in tracklets)
        if self._searches_until_probe <= 0 and not is_explained:
            self._searches_until_probe = self._probe_interval
            self._probe_interval = min(2 * self._probe_interval, self._config.max_probe_interval)
            self._probe_rotations(frame, region)

    def _probe_rotations(self, frame: Frame, region: Box | None) -> None:
        """Start a session for the rotation, if any, in which `region` shows an upright person."""
        margins = {
            turns: self._sessions[0].measure_upright_margin(
                frame.rotate_clockwise(turns),
                region and region.rotate_with_image(turns, *self._frame_size),
            )
            for turns in (1, 2, 3)
            if turns not in self._sessions
        }
        if max(margins.values(), default=-math.inf) > self._config.min_probe_margin:
            turns = max(margins, key=margins.__getitem__)
            session = self._sessions[turns] = self._create_session(
                self._buffer[0][0].rotate_clockwise(turns)
            )
            for frames in self._buffer:
                session.add_frames([frame.rotate_clockwise(turns) for frame in frames])

    def _restore_coordinates(self, track: Track, turns: int) -> Track:
        if not turns:
            return track
        size = self._frame_size[::-1] if turns % 2 else self._frame_size
        boxes = tuple(
            TimedBox(
                b.seconds, *Box(b.left, b.top, b.width, b.height).rotate_with_image(-turns, *size)
            )
            for b in track.boxes
        )
        return replace(track, boxes=boxes, quarter_turns=turns)


def _make_rotation_refusal(turns: int) -> AcquisitionError:
    return AcquisitionError(
        Reason.NOT_UPRIGHT,
        "The person is not upright, and no walk shows whether they are lying down or the camera "
        f"is rotated. If it is, set the `rotation` option to {90 * turns} (clockwise degrees).",
    )

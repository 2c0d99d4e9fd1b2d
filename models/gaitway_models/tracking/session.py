"""Incremental tracking of one clip or stream at one rotation."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from gaitway_models.boxes import Box
from gaitway_models.detection.base import PersonDetector
from gaitway_models.detection.motion_regions import MotionRegionDetector
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.media import Frame
from gaitway_models.samples.track import Track
from gaitway_models.segmentation.base import PersonSegmenter
from gaitway_models.timing import StageTimer
from gaitway_models.tracking.association import is_fragment
from gaitway_models.tracking.config import TrackerConfig
from gaitway_models.tracking.detection_tracks import DetectionTracker
from gaitway_models.tracking.quality import ObservationQuality, make_refusal
from gaitway_models.tracking.tracker import Tracker
from gaitway_models.tracking.tracklet import refine_roi


class TrackingSession:
    """Schedules the detector, and keeps the frame history that a new tracklet extends into."""

    def __init__(
        self,
        detector: PersonDetector,
        segmenter: PersonSegmenter,
        config: TrackerConfig,
        timer: StageTimer,
        first_frame: Frame,
    ) -> None:
        frame_box = Box(0, 0, first_frame.width, first_frame.height)
        self._detector, self._segmenter = detector, segmenter
        self._config, self._timer = config, timer
        self.tracker = Tracker(segmenter, config, frame_box)
        self._detection_tracker = DetectionTracker(config)
        self._motion = MotionRegionDetector(first_frame)
        self._activity: tuple[Frame, Box | None] | None = None
        max_frames = max(int(config.history_pixels / frame_box.area), 2)
        self._history: deque[Frame] = deque(maxlen=max_frames)
        self._frame_times: list[float] = []
        self._last_search_seconds = first_frame.seconds
        self._max_detection_height = 0.0

    @property
    def upright_count(self) -> int:
        """The number of tracks that are decisively upright."""
        return sum(track.inversion_test.is_upright for track in self.tracker.tracks)

    @property
    def has_upright_walker(self) -> bool:
        """Whether an upright person has moved, and upright tracks outnumber upside-down ones."""
        tracks = self.tracker.tracks
        return any(
            t.inversion_test.is_upright and (t.trajectory.has_moved or t.has_full_sample)
            for t in tracks
        ) and self.upright_count > sum(track.inversion_test.is_inverted for track in tracks)

    @property
    def has_full_sample(self) -> bool:
        """Whether an upright person has walked for a whole sample."""
        return any(t.inversion_test.is_upright and t.has_full_sample for t in self.tracker.tracks)

    def add_frames(self, frames: Sequence[Frame]) -> None:
        """Advance by one batch of consecutive frames."""
        unconverted = list(map(copy, frames))  # without the RGB that `frames` are about to cache
        with self._timer.time_stage("segment"):
            self.tracker.prefetch_segmentations(frames)
        for frame, history_frame in zip(frames, unconverted, strict=True):
            self._history.append(history_frame)
            self._process_frame(frame)

    def build_tracks(self) -> list[Track]:
        """End the session and return its tracks, with ids from 1 in order of appearance."""
        config, times = self._config, self._frame_times
        with self._timer.time_stage("segment"):
            self.tracker.remove_tracklets()
            trajectories = (builder.trajectory for builder in self.tracker.tracks)
            long = [t for t in trajectories if t.duration >= config.min_track_seconds]
            builders = [
                builder
                for builder in self.tracker.tracks
                if builder.trajectory in long or not is_fragment(builder.trajectory, long, config)
            ]
            tracks = [builder.build_track(times) for builder in builders]
            unsegmented = self._detection_tracker.get_tracks([b.trajectory for b in builders])
            tracks += [track.build_track(times) for track in unsegmented]
            if not tracks and (unconfirmed := self.tracker.longest_unconfirmed_track):
                tracks = [unconfirmed.build_track(times)]
        tracks.sort(key=lambda track: track.start_seconds)
        return [replace(track, track_id=number) for number, track in enumerate(tracks, start=1)]

    def explain_no_tracks(self) -> AcquisitionError:
        """Return the refusal of a clip for which `build_tracks` is empty."""
        if not self._max_detection_height:
            return AcquisitionError(
                Reason.NO_PERSON,
                "Nobody was found in the clip. Send one in which a person walks, seen from head "
                "to foot and at least a tenth of the image tall.",
            )
        is_small = self._max_detection_height < self._config.min_sample_pixels
        quality = ObservationQuality.SMALL if is_small else ObservationQuality.PARTIAL
        return make_refusal(quality, self._config)

    def pop_activity(self) -> tuple[Frame, Box | None] | None:
        """Return, once, the last search's frame and a region that no upright track explains."""
        activity, self._activity = self._activity, None
        return activity

    def measure_upright_margin(self, frame: Frame, region: Box | None) -> float:
        """Return the highest upright margin of the people in `region`, without tracking them."""
        with self._timer.time_stage("detect"):
            boxes = [b for b in self._detector.detect_people(frame, region) if b.height > b.width]
        with self._timer.time_stage("segment"):
            observations = (
                refine_roi(self._segmenter, frame, box, self._config)
                for box in boxes[: self._config.max_probed_detections]
            )
            margins = map(self._segmenter.measure_upright_margin, filter(None, observations))
            return max(margins, default=0.0)

    def _process_frame(self, frame: Frame) -> None:
        self._frame_times.append(frame.seconds)
        while frame.seconds - self._history[0].seconds > self._config.history_seconds:
            self._history.popleft()
        with self._timer.time_stage("segment"):
            self.tracker.update_tracklets(frame)
        if len(self._frame_times) == 1:
            self._search_region(None, is_crowded=False)
        elif frame.seconds - self._last_search_seconds > self._config.search_interval_seconds:
            with self._timer.time_stage("segment"):
                self.tracker.recover_lost_tracks(list(self._history))
            self._search_frame(frame)
            self._last_search_seconds = frame.seconds

    def _search_frame(self, frame: Frame) -> None:
        """Run the detector on unexplained motion, and where a person may be overlapped."""
        tracker, motion = self.tracker, self._motion
        with self._timer.time_stage("detect"):
            since_seconds = self._last_search_seconds - self._config.search_interval_seconds / 2
            explained = tracker.get_tracked_boxes(since_seconds)
            segmented = tracker.trajectories + [track.trajectory for track in tracker.lost_tracks]
            unsegmented = self._detection_tracker.predict_boxes(frame.seconds, segmented)
            crowded = [box for box in unsegmented if _intersects_any(box, explained)]
            crowded += [t.last.box for t in tracker.tracklets if t.is_untracked and not t.track]
            regions = motion.find_regions(frame, explained, crowded + tracker.pop_entered_boxes())
        upright = [t.last.box for t in tracker.tracklets if t.is_upright]
        unverified = [t.last.box for t in tracker.tracklets if not t.is_upright]
        for region in [*regions, *map(motion.expand_to_region, unverified)]:
            if not _intersects_any(region, upright):
                self._activity = self._history[-1], region
                break
        for region in regions:
            has_new_person = self._search_region(region, _intersects_any(region, crowded))
            motion.record_result(region, has_new_person)

    def _search_region(self, region: Box | None, is_crowded: bool) -> bool:
        """Detect people in `region` of the last frame; return whether a tracklet started."""
        frame, trajectories = self._history[-1], self.tracker.trajectories
        with self._timer.time_stage("detect"):
            heights = [trajectory.points[-1].full_body_box.height for trajectory in trajectories]
            expected_height = statistics.median(heights or [math.inf])
            boxes = self._detector.detect_people(frame, region, expected_height, is_crowded)
        self._max_detection_height = max([self._max_detection_height, *(b.height for b in boxes)])
        with self._timer.time_stage("segment"):
            self._detection_tracker.add_detections(frame.seconds, boxes, trajectories)
            return self.tracker.start_tracklets(list(self._history), boxes)


def _intersects_any(region: Box | None, boxes: Sequence[Box]) -> bool:
    return any(region is None or region.compute_intersection(box) for box in boxes)

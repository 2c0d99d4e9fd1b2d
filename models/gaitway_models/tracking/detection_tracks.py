"""Tracks from detections alone, for walkers who cannot be segmented, such as overlapped ones."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gaitway_models.boxes import Box
from gaitway_models.samples.track import Track
from gaitway_models.tracking.config import TrackerConfig
from gaitway_models.tracking.quality import ObservationQuality, make_refusal
from gaitway_models.tracking.trajectory import Trajectory, TrajectoryPoint


@dataclass
class DetectionTrack:
    """Detections of one person to whom no tracklet was assigned.

    Attributes:
        frame_detections: For each trajectory point, all boxes of the detector run that gave it.
        overlapping: The tracklet that the first detection overlaps. Its velocity is used until
            the track has one of its own.
    """

    config: TrackerConfig
    trajectory: Trajectory
    frame_detections: list[Sequence[Box]]
    overlapping: Trajectory | None

    @property
    def is_walker(self) -> bool:
        """Whether repeated detections move or overlap a person, as those of a post do not."""
        count = len(self.trajectory.points)
        if self.quality is ObservationQuality.CROWDED:
            return count >= self.config.min_crowded_detections
        return count >= self.config.min_detections and self.trajectory.has_moved

    @property
    def quality(self) -> ObservationQuality:
        """The most likely reason why the person was not segmented."""
        points = self.trajectory.points
        if statistics.median(point.box.height for point in points) < self.config.min_sample_pixels:
            return ObservationQuality.SMALL
        counts = Counter(
            ObservationQuality.CROWDED
            if sum(point.box.compute_intersection(box) > 0 for box in boxes) > 1
            else ObservationQuality.UNCERTAIN
            for point, boxes in zip(points, self.frame_detections, strict=True)
        )
        return counts.most_common(1)[0][0]

    def is_active(self, seconds: float) -> bool:
        return seconds - self.trajectory.end < self.config.detection_timeout_seconds

    def is_duplicate_of(self, others: Sequence[Trajectory]) -> bool:
        """Whether `others`, extrapolated over short gaps, explain a third of the detections."""
        margin = self.config.max_extrapolation_seconds
        explained_count = sum(
            any(
                other.start - margin <= point.seconds <= other.end + margin
                and _match_detection(other, point.seconds, boxes, self.config) == point.box
                for other in others
            )
            for point, boxes in zip(self.trajectory.points, self.frame_detections, strict=True)
        )
        return 3 * explained_count >= len(self.trajectory.points)

    def predict_box(self, seconds: float) -> Box:
        box = self.trajectory.predict_box(seconds)
        if self.overlapping is None or len(self.trajectory.points) > 1:
            return box
        before, after = map(self.overlapping.predict_box, (self.trajectory.end, seconds))
        return box.add_offset(after.center_x - before.center_x, after.center_y - before.center_y)

    def build_track(self, frame_times: Sequence[float]) -> Track:
        """Return a refused track, with id 0 and a box for each of `frame_times` that it spans."""
        trajectory, refusal = self.trajectory, make_refusal(self.quality, self.config)
        boxes = trajectory.interpolate_boxes(frame_times)
        return Track(0, trajectory.start, trajectory.end, boxes, refusal=refusal)


class DetectionTracker:
    """Links the detections that no tracklet explains from one detector run to the next.

    In each method, `segmented` holds the trajectories of the people who are segmented.
    """

    def __init__(self, config: TrackerConfig) -> None:
        self._config = config
        self._tracks: list[DetectionTrack] = []

    def add_detections(
        self, seconds: float, boxes: Sequence[Box], segmented: Sequence[Trajectory]
    ) -> None:
        """Take one detector run's `boxes`, of which each of `segmented` explains at most one."""
        self._tracks = [
            track
            for track in self._tracks
            if track.is_walker
            or (track.is_active(seconds) and not track.is_duplicate_of(segmented))
        ]
        explained = {_match_detection(other, seconds, boxes, self._config) for other in segmented}
        for box in boxes:
            if box not in explained:
                self._add_detection(TrajectoryPoint(seconds, box, box), boxes, segmented)

    def predict_boxes(self, seconds: float, segmented: Sequence[Trajectory]) -> list[Box]:
        """Return the predicted boxes of the tracks that are due for another detection."""
        interval = self._config.redetection_interval_seconds
        return [
            track.predict_box(seconds)
            for track in self._tracks
            if track.is_active(seconds)
            and not (track.is_walker and seconds - track.trajectory.end < interval)
            and not track.is_duplicate_of(segmented)
        ]

    def get_tracks(self, segmented: Sequence[Trajectory]) -> list[DetectionTrack]:
        """Return the tracks of the walkers whom `segmented` does not cover."""
        return [t for t in self._tracks if t.is_walker and not t.is_duplicate_of(segmented)]

    def _add_detection(
        self, point: TrajectoryPoint, boxes: Sequence[Box], segmented: Sequence[Trajectory]
    ) -> None:
        config, (seconds, box, _) = self._config, point
        candidates = []
        for track in self._tracks:
            if track.is_active(seconds) and track.frame_detections[-1] is not boxes:
                predicted = track.predict_box(seconds)
                error = predicted.compute_distance(box) / box.height
                ratio = max(predicted.height / box.height, box.height / predicted.height)
                if error < config.max_detection_error and ratio < config.max_height_ratio:
                    candidates.append((error, track))
        if not candidates:
            overlapping = (t for t in segmented if t.predict_box(seconds).compute_intersection(box))
            trajectory = Trajectory(point, config)
            self._tracks.append(
                DetectionTrack(config, trajectory, [boxes], next(overlapping, None))
            )
            return
        _, track = min(candidates, key=lambda pair: pair[0])
        if track.trajectory.end < seconds:  # otherwise another region of this frame gave it
            track.trajectory.add_point(point)
            track.frame_detections.append(boxes)


def _match_detection(
    trajectory: Trajectory, seconds: float, boxes: Sequence[Box], config: TrackerConfig
) -> Box | None:
    """Return the one of `boxes` that best matches `trajectory` at `seconds`, if any does."""
    predicted = trajectory.predict_box(seconds)
    nearby = (box for box in boxes if predicted.compute_overlap(box) > config.min_detection_overlap)
    return max(nearby, key=predicted.compute_iou, default=None)

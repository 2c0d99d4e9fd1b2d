"""Assignment of tracklets to tracks.

When two tracklets overlap, both are detached from their tracks, which become lost. Once clear,
each is associated with a lost track again; failing that, a detection starts a new track.
"""

from collections.abc import Iterator, Sequence

from gaitway_models.boxes import Box
from gaitway_models.media import Frame
from gaitway_models.segmentation.base import Observation, PersonSegmenter
from gaitway_models.tracking.association import is_identity_switch, is_split_from, match_lost_track
from gaitway_models.tracking.config import TrackerConfig
from gaitway_models.tracking.quality import ObservationQuality
from gaitway_models.tracking.track_builder import TrackBuilder
from gaitway_models.tracking.tracklet import (
    Tracklet,
    batch_frames,
    refine_roi,
    submit_segmentations,
)
from gaitway_models.tracking.trajectory import Trajectory


class Tracker:
    """The tracklets and tracks of one clip or stream.

    Attributes:
        tracklets: The active tracklets.
        tracks: All confirmed tracks so far.
        lost_tracks: Those of them that have no tracklet and can still be continued.
        longest_unconfirmed_track: The track with the most observations among the unconfirmed.
    """

    def __init__(self, segmenter: PersonSegmenter, config: TrackerConfig, frame_box: Box) -> None:
        self._segmenter = segmenter
        self._config = config
        self._frame_box = frame_box
        self.tracklets: list[Tracklet] = []
        self.tracks: list[TrackBuilder] = []
        self.lost_tracks: list[TrackBuilder] = []
        self.longest_unconfirmed_track: TrackBuilder | None = None

    @property
    def trajectories(self) -> list[Trajectory]:
        """The trajectories of the active tracklets that have, or may start, a track."""
        return [t.trajectory for t in self.tracklets if t.track or not t.is_untracked]

    def prefetch_segmentations(self, frames: Sequence[Frame]) -> None:
        """Submit the segmentations that `update_tracklets` will need for `frames`."""
        requests = []
        for tracklet in self.tracklets:
            due = [frame for frame in frames if self._is_due(tracklet, frame.seconds)]
            requests.append((tracklet, due if tracklet.needs_masks else due[:1]))
        submit_segmentations(self._segmenter, requests)

    def update_tracklets(self, frame: Frame) -> None:
        """Extend the tracklets into the next frame."""
        now, timeout = frame.seconds, self._config.tracklet_timeout_seconds
        self.lost_tracks = [track for track in self.lost_tracks if not self._is_expired(track, now)]
        due = [tracklet for tracklet in self.tracklets if self._is_due(tracklet, now)]
        observed = [tracklet for tracklet in due if tracklet.observe_frame(frame)]
        for tracklet in due:
            if tracklet not in observed and now - tracklet.last.seconds > timeout:
                self._remove_tracklet(tracklet)
        overlaps = [self._compute_max_overlap(tracklet, tracklet.last) for tracklet in observed]
        for tracklet, overlap in zip(observed, overlaps, strict=True):
            self._record_observation(tracklet, overlap)
        for tracklet in reversed(observed):
            if self._is_duplicate(tracklet.last, excluded=tracklet):
                self._remove_tracklet(tracklet)

    def start_tracklets(self, history: Sequence[Frame], detections: Sequence[Box]) -> bool:
        """Start tracklets from the `detections` in `history[-1]`; return whether any started."""
        self._discard_body_parts(detections)
        previous_count = len(self.tracklets)
        for detection in detections:
            first = self._segment_new_person(history[-1], detection)
            if first and self._is_one_person(first, detection, detections):
                self._start_tracklet(first, history, is_detected=True)
        for tracklet in self._get_entered_tracklets():
            if any(map(tracklet.last.box.compute_intersection, detections)):
                tracklet.was_detected_in_interior = True
        return len(self.tracklets) > previous_count

    def recover_lost_tracks(self, history: Sequence[Frame]) -> None:
        """Segment at each lost track's predicted position, which costs less than detection."""
        for track in list(self.lost_tracks):
            box = track.trajectory.predict_box(history[-1].seconds)
            is_recoverable = track in self.lost_tracks and not self._is_at_edge(box)
            if is_recoverable and (first := self._segment_new_person(history[-1], box)):
                self._start_tracklet(first, history, is_detected=False)

    def pop_entered_boxes(self) -> list[Box]:
        """Return, once each, the people detected only at a side of the frame who are now inside.

        Another person may have entered behind them, whose motion their box would explain.
        """
        tracklets = self._get_entered_tracklets()
        for tracklet in tracklets:
            tracklet.was_detected_in_interior = True
        return [tracklet.last.box for tracklet in tracklets]

    def get_tracked_boxes(self, since_seconds: float) -> list[Box]:
        """Return all boxes observed since `since_seconds`, and each tracklet's next one."""
        trajectories = [t.trajectory for t in self.lost_tracks]
        trajectories += [t.trajectory for t in self.tracklets]
        points = (point for trajectory in trajectories for point in trajectory.points[-30:])
        interval = self._config.update_interval_seconds
        predicted = [t.trajectory.predict_box(t.last.seconds + interval) for t in self.tracklets]
        return [point.box for point in points if point.seconds >= since_seconds] + predicted

    def remove_tracklets(self) -> None:
        """End every tracklet, assigning its remaining observations."""
        for tracklet in list(self.tracklets):
            self._remove_tracklet(tracklet)

    def _discard_body_parts(self, detections: Sequence[Box]) -> None:
        """Delete new tracklets, and their tracks, that cover only a part of a detected person.

        The segmenter can mistake a torso that enters from the bottom edge for a whole body.
        """
        config = self._config
        for tracklet in list(self.tracklets):
            track, box, last = tracklet.track, tracklet.last.box, tracklet.last
            if track and track.trajectory.duration >= config.new_track_seconds:
                continue
            min_height = config.body_part_height_ratio * last.full_body_box.height
            containing = [
                detection
                for detection in detections
                if box.compute_intersection(detection) > config.max_contained_fraction * box.area
            ]
            if not containing or any(detection.height < min_height for detection in containing):
                continue
            others = [t.trajectory for t in self.tracklets if t is not tracklet]
            others += [lost_track.trajectory for lost_track in self.lost_tracks]
            boxes = (trajectory.predict_box(last.seconds) for trajectory in others)
            if not any(containing[0].compute_intersection(other_box) for other_box in boxes):
                self.tracklets.remove(tracklet)
                if track:
                    self.tracks.remove(track)

    def _get_entered_tracklets(self) -> list[Tracklet]:
        return [
            tracklet
            for tracklet in self.tracklets
            if not tracklet.was_detected_in_interior
            and not self._is_at_edge(tracklet.last.full_body_box, self._config.interior_margin)
        ]

    def _segment_new_person(self, frame: Frame, roi: Box) -> Observation | None:
        """Segment a person near `roi` who has no tracklet."""
        config = self._config
        boxes = (tracklet.trajectory.predict_box(frame.seconds) for tracklet in self.tracklets)
        if roi.height < config.min_tracklet_pixels or any(
            roi.compute_overlap(box) > config.max_identity_overlap for box in boxes
        ):
            return None
        observation = refine_roi(self._segmenter, frame, roi, config)
        if observation is None or observation.full_body_box.height < config.min_tracklet_pixels:
            return None
        return None if self._is_duplicate(observation) else observation

    def _is_one_person(
        self, observation: Observation, detection: Box, detections: Sequence[Box]
    ) -> bool:
        """The segmenter merges overlapping people, whom the detector often separates."""
        box, config = observation.box, self._config
        return box.height < config.max_mask_height_ratio * detection.height and not any(
            box.compute_intersection(other) > config.max_contained_fraction * other.area
            for other in detections
            if other is not detection
        )

    def _start_tracklet(
        self, first: Observation, history: Sequence[Frame], is_detected: bool
    ) -> None:
        tracklet = Tracklet(self._segmenter, self._config, first, is_detected)
        overlap = self._compute_max_overlap(tracklet, first)
        if overlap < self._config.max_identity_overlap:
            tracklet.unassigned = list(self._track_backward(tracklet, history))[::-1]
        self.tracklets.append(tracklet)
        self._record_observation(tracklet, overlap)

    def _track_backward(
        self, tracklet: Tracklet, history: Sequence[Frame]
    ) -> Iterator[tuple[Observation, ObservationQuality]]:
        """Yield earlier observations, latest first, until the body is lost or overlaps a track."""
        config, lost = self._config, [track.trajectory for track in self.lost_tracks]
        for frames in batch_frames(reversed(history[:-1]), config):
            submit_segmentations(self._segmenter, [(tracklet, frames)])
            for frame in frames:
                now = frame.seconds
                if (observation := tracklet.observe_frame(frame)) is None:
                    if tracklet.trajectory.start - now > config.tracklet_timeout_seconds / 2:
                        return
                    continue
                overlap = self._compute_max_overlap(tracklet, observation)
                boxes = (
                    trajectory.predict_box(now) for trajectory in lost if now <= trajectory.end
                )
                overlaps = [overlap, *map(observation.full_body_box.compute_overlap, boxes)]
                if max(overlaps) > config.max_identity_overlap:
                    return
                yield observation, self._classify_observation(observation, overlap)

    def _record_observation(self, tracklet: Tracklet, overlap: float) -> None:
        observation, track = tracklet.last, tracklet.track
        quality = self._classify_observation(observation, overlap)
        if overlap > self._config.max_identity_overlap or (
            track and is_identity_switch(tracklet.appearance, track, self.lost_tracks, self._config)
        ):
            self._detach_tracklet(tracklet)
        elif track:
            track.add_observation(observation, quality)
        else:
            tracklet.unassigned.append((observation, quality))
            if tracklet.is_confirmed:
                self._assign_tracklet(tracklet)
                if tracklet.track is None:
                    self.tracklets.remove(tracklet)

    def _assign_tracklet(self, tracklet: Tracklet) -> None:
        """Give the unassigned observations to a lost track or to a new one."""
        is_confirmed = tracklet.is_confirmed
        observations, tracklet.unassigned = tracklet.unassigned, []
        new_track = TrackBuilder(self._segmenter, self._config, *observations[0])
        for observation in observations[1:]:
            new_track.add_observation(*observation)
        if is_confirmed and (track := match_lost_track(new_track, self.lost_tracks, self._config)):
            self.lost_tracks.remove(track)
            for observation in observations:
                track.add_observation(*observation)
            tracklet.track = track
        elif is_confirmed and tracklet.is_detected:
            self._discard_shared_masks(new_track.trajectory)
            self.tracks.append(new_track)
            tracklet.track = new_track
        elif tracklet.is_detected:
            longest = self.longest_unconfirmed_track
            if longest is None or len(observations) > len(longest.trajectory.points):
                self.longest_unconfirmed_track = new_track

    def _discard_shared_masks(self, new: Trajectory) -> None:
        """Restart the samples of the tracks that `new` split from, unless it entered at a side."""
        if not self._is_at_edge(new.points[0].full_body_box):
            for track in self.tracks:
                if is_split_from(new, track.trajectory, self._config):
                    track.discard_masks()

    def _detach_tracklet(self, tracklet: Tracklet) -> None:
        if tracklet.unassigned:
            self._assign_tracklet(tracklet)
        if tracklet.track:
            self.lost_tracks.append(tracklet.track)
        elif tracklet.is_detected:
            tracklet.is_untracked = True
        tracklet.track, tracklet.is_detected = None, False

    def _remove_tracklet(self, tracklet: Tracklet) -> None:
        if tracklet in self.tracklets:
            self._detach_tracklet(tracklet)
            self.tracklets.remove(tracklet)

    def _compute_max_overlap(self, tracklet: Tracklet, observation: Observation) -> float:
        """Return the largest overlap with another tracklet or a recently lost track."""
        config, now, box = self._config, observation.seconds, observation.full_body_box
        active = [
            box.compute_overlap(other.trajectory.predict_box(now))
            for other in self.tracklets
            if other is not tracklet
            and other.trajectory.start - config.tracklet_timeout_seconds <= now
        ]
        lost = sorted(
            box.compute_overlap(track.trajectory.predict_box(now))
            for track in self.lost_tracks
            if now - track.trajectory.end < config.lost_overlap_seconds
        )
        if tracklet.track is None:
            lost = lost[:-1]  # the largest may be with this person's own track
        return max(active + lost, default=0.0)

    def _classify_observation(self, observation: Observation, overlap: float) -> ObservationQuality:
        if overlap > self._config.max_clear_overlap:
            return ObservationQuality.CROWDED
        if self._is_at_edge(observation.full_body_box) or not observation.has_visible_hips:
            return ObservationQuality.PARTIAL
        if observation.full_body_box.height < self._config.min_sample_pixels:
            return ObservationQuality.SMALL
        if not observation.is_confident:
            return ObservationQuality.UNCERTAIN
        return (
            ObservationQuality.TRUNCATED if observation.is_truncated else ObservationQuality.CLEAR
        )

    def _is_due(self, tracklet: Tracklet, now: float) -> bool:
        interval = self._config.update_interval_seconds
        return tracklet.needs_masks or now - tracklet.last.seconds > interval

    def _is_duplicate(self, observation: Observation, excluded: Tracklet | None = None) -> bool:
        others = (tracklet.trajectory for tracklet in self.tracklets if tracklet is not excluded)
        boxes = (trajectory.predict_box(observation.seconds) for trajectory in others)
        ious = map(observation.full_body_box.compute_iou, boxes)
        return any(iou > self._config.duplicate_iou for iou in ious)

    def _is_at_edge(self, box: Box, margin: float | None = None) -> bool:
        margin_pixels = (margin or self._config.edge_margin) * box.height
        return not margin_pixels < box.center_x < self._frame_box.width - margin_pixels

    def _is_expired(self, track: TrackBuilder, now: float) -> bool:
        """A track that exited expires sooner, since the next person to enter is likely another."""
        config, end = self._config, track.trajectory.end
        box = track.trajectory.predict_box(end + config.tracklet_timeout_seconds)
        if self._is_at_edge(box) or not 0 < box.center_y < self._frame_box.height:
            return now - end >= config.exited_track_timeout_seconds
        return now - end >= config.lost_track_timeout_seconds

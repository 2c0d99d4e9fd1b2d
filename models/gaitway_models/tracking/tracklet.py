"""Frame-to-frame tracking of one body, by segmenting it at its predicted position."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from gaitway_models.boxes import Box
from gaitway_models.media import Frame
from gaitway_models.segmentation.base import (
    Observation,
    PendingSegmentation,
    PersonSegmenter,
    segment_person,
)
from gaitway_models.tracking.config import TrackerConfig
from gaitway_models.tracking.quality import ObservationQuality
from gaitway_models.tracking.track_builder import TrackBuilder
from gaitway_models.tracking.trajectory import Trajectory, TrajectoryPoint, compute_velocity


class Tracklet:
    """One body followed without interruption. The tracker assigns it to a track.

    Attributes:
        track: None while the assignment is undecided.
        unassigned: Observations, in time order, that wait for a track.
        pending: Submitted segmentations, by frame time.
        is_detected: Whether a detection started it, so that it may start a new track.
        is_untracked: Whether it was detected, and then overlapped before it got a track.
        was_detected_in_interior: Whether the detector has run on it away from the frame's sides.
    """

    def __init__(
        self,
        segmenter: PersonSegmenter,
        config: TrackerConfig,
        first: Observation,
        is_detected: bool,
    ) -> None:
        self._segmenter = segmenter
        self._config = config
        self.last = first
        self.trajectory = Trajectory(TrajectoryPoint.from_observation(first), config)
        self.appearance = first.appearance
        self.track: TrackBuilder | None = None
        self.unassigned: list[tuple[Observation, ObservationQuality]] = []
        self.pending: dict[float, PendingSegmentation] = {}
        self.is_detected = is_detected
        self.is_untracked = False
        self.was_detected_in_interior = not is_detected

    @property
    def needs_masks(self) -> bool:
        return self.track is None or self.track.needs_masks

    @property
    def is_confirmed(self) -> bool:
        """Whether the unassigned observations suffice for assignment to a track."""
        duration = self.unassigned[-1][0].seconds - self.unassigned[0][0].seconds
        return (
            duration >= self._config.confirmation_seconds
            and len(self.unassigned) >= self._config.confirmation_observations
        )

    @property
    def is_upright(self) -> bool:
        """Whether its track is decisively upright."""
        return self.track is not None and self.track.inversion_test.is_upright

    @property
    def may_be_upright_walker(self) -> bool:
        """Whether it is an upright walker, or too new to tell."""
        box, track = self.last.box, self.track
        if box.width > box.height or (track and track.inversion_test.margin < 0):
            return False
        if track is None or track.trajectory.duration < self._config.new_track_seconds:
            return True
        return track.inversion_test.margin > 0 and track.trajectory.has_moved

    def observe_frame(self, frame: Frame) -> Observation | None:
        """Extend the tracklet into a frame just after its end or before its start, if possible."""
        expected = self.trajectory.predict_box(frame.seconds)
        if get_result := self.pending.pop(frame.seconds, None):
            observation = get_result()
        else:
            observation = self.reuse_observation(frame) or segment_person(
                self._segmenter, frame, expected
            )
        if observation is None or not self._is_same_body(observation, expected):
            return None
        self.trajectory.add_point(TrajectoryPoint.from_observation(observation))
        rate = self._config.tracklet_appearance_rate
        self.appearance = self.appearance.blend_with(observation.appearance, rate)
        if observation.seconds > self.last.seconds:
            self.last = observation
        return observation

    def reuse_observation(self, frame: Frame) -> Observation | None:
        """Return the last observation at the time of `frame`, if the body is static."""
        config, last = self._config, self.last
        speed = math.hypot(*compute_velocity(self.trajectory.get_end_points(at_start=False)))
        if speed >= config.max_static_speed * last.full_body_box.height:
            return None
        height, width = last.mask.shape
        crop = frame.crop_rgb(*last.crop_box.round_coordinates(), (width, height))
        difference = cv2.absdiff(crop, last.crop)[::3, ::3]
        changed = np.count_nonzero(difference > config.static_pixel_difference) / difference.size
        is_static = changed < config.max_changed_fraction * last.box.area / last.crop_box.area
        return replace(last, seconds=frame.seconds) if is_static else None

    def _is_same_body(self, observation: Observation, expected: Box) -> bool:
        config, box = self._config, observation.full_body_box
        prediction_error = math.hypot(box.center_x - expected.center_x, box.top - expected.top)
        points = self.trajectory.get_end_points(observation.seconds < self.trajectory.start)
        was_occluded = any(p.box.height < 0.95 * p.full_body_box.height for p in points)
        max_ratio = config.max_occluded_scale_change if was_occluded else config.max_scale_change
        appearance_change = self.appearance.compute_distance(observation.appearance)
        return (
            1 / max_ratio < box.height / expected.height < max_ratio
            and prediction_error < config.max_prediction_error * expected.height
            and appearance_change < config.max_appearance_change
        )


def submit_segmentations(
    segmenter: PersonSegmenter, requests: Sequence[tuple[Tracklet, Sequence[Frame]]]
) -> None:
    """Submit, as one batch, each moving tracklet's segmentations in its frames."""
    moving = [
        (tracklet, frame)
        for tracklet, frames in requests
        if frames and not tracklet.reuse_observation(frames[0])
        for frame in frames
    ]
    pending = segmenter.submit_segmentations(
        [(frame, tracklet.trajectory.predict_box(frame.seconds)) for tracklet, frame in moving]
    )
    for tracklet, _ in requests:
        tracklet.pending.clear()
    for (tracklet, frame), get_result in zip(moving, pending, strict=True):
        tracklet.pending[frame.seconds] = get_result


def batch_frames(frames: Iterable[Frame], config: TrackerConfig) -> Iterator[list[Frame]]:
    """Yield pairs of frames within `max_batch_interval_seconds`, and other frames singly."""
    batch: list[Frame] = []
    for frame in frames:
        if batch and abs(frame.seconds - batch[0].seconds) < config.max_batch_interval_seconds:
            yield [batch.pop(), frame]
        else:
            if batch:
                yield [batch.pop()]
            batch.append(frame)
    if batch:
        yield batch


def refine_roi(
    segmenter: PersonSegmenter, frame: Frame, roi: Box, config: TrackerConfig
) -> Observation | None:
    """Segment the person in the approximate region of interest `roi`, or return None.

    The segmenter predicts legs within an upper body that fills its crop. So a wide body is
    segmented again with space below it, and is taken as an upper body if its knees are then absent.
    """
    tight = _converge_roi(segmenter, frame, roi, config)
    if tight is None or tight.fill_ratio < config.half_body_fill_ratio:
        return tight
    taller_roi = tight.full_body_box._replace(height=config.half_body_crop_scale * tight.box.height)
    loose = segment_person(segmenter, frame, taller_roi)
    is_upper_body = (
        loose
        and loose.knee_row is None
        and loose.full_body_box.height > config.half_body_height_ratio * tight.full_body_box.height
        and loose.box.compute_iou(tight.box) > config.converged_iou
    )
    return loose if is_upper_body else tight


def _converge_roi(
    segmenter: PersonSegmenter, frame: Frame, roi: Box, config: TrackerConfig
) -> Observation | None:
    for _ in range(config.max_refinement_steps):
        if (observation := segment_person(segmenter, frame, roi)) is None:
            return None
        box = observation.full_body_box
        previous = Box.from_center(roi.center_x, roi.center_y, box.width, roi.height)
        if box.compute_iou(previous) > config.converged_iou:
            return observation
        roi = box
    return None

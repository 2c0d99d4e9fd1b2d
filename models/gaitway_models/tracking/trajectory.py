"""A person's boxes over time, with constant-velocity prediction."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaitway_models.boxes import Box
from gaitway_models.samples.track import TimedBox
from gaitway_models.segmentation.base import Observation
from gaitway_models.tracking.config import TrackerConfig


class TrajectoryPoint(NamedTuple):
    """The visible and the amodal box at one time."""

    seconds: float
    box: Box
    full_body_box: Box

    @classmethod
    def from_observation(cls, observation: Observation) -> TrajectoryPoint:
        return cls(observation.seconds, observation.box, observation.full_body_box)


class Trajectory:
    """Points in time order; never empty."""

    def __init__(self, first: TrajectoryPoint, config: TrackerConfig) -> None:
        self.points = [first]
        self._config = config

    @property
    def start(self) -> float:
        return self.points[0].seconds

    @property
    def end(self) -> float:
        return self.points[-1].seconds

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def has_moved(self) -> bool:
        """Whether the last position or size differs from the first by more than jitter does."""
        first, last = self.points[0].full_body_box, self.points[-1].full_body_box
        change = max(first.compute_distance(last), 2 * abs(last.height - first.height))
        return change > self._config.min_displacement * first.height

    def add_point(self, point: TrajectoryPoint) -> None:
        """Add a point after the end or before the start."""
        self.points.insert(len(self.points) if point.seconds > self.end else 0, point)

    def predict_box(self, seconds: float) -> Box:
        """Return the full-body box of the next point, or extrapolate it beyond either end."""
        if self.start < seconds < self.end:
            index = bisect_left(self.points, seconds, key=lambda point: point.seconds)
            return self.points[index].full_body_box
        points = self.get_end_points(at_start=seconds < self.end)
        limit = self._config.max_extrapolation_seconds
        interval = min(max(seconds - points[0].seconds, -limit), limit)
        x, y = compute_velocity(points)
        size = np.mean([point.full_body_box[2:] for point in points[:3]], axis=0).tolist()
        box = points[0].full_body_box
        return Box.from_center(box.center_x + x * interval, box.center_y + y * interval, *size)

    def get_end_points(self, at_start: bool) -> list[TrajectoryPoint]:
        """Return the points within the velocity window of one end, the outermost first."""
        points: list[TrajectoryPoint] = []
        window = self._config.velocity_window_seconds
        for point in self.points if at_start else reversed(self.points):
            if len(points) > 1 and abs(point.seconds - points[0].seconds) > window:
                break
            points.append(point)
        return points

    def interpolate_boxes(self, frame_times: Sequence[float]) -> tuple[TimedBox, ...]:
        """Return the visible box at each of `frame_times` from the start to the end."""
        times = [seconds for seconds in frame_times if self.start <= seconds <= self.end]
        table = np.array([(point.seconds, *point.box) for point in self.points])
        columns = (np.interp(times, table[:, 0], column).tolist() for column in table.T[1:])
        return tuple(map(TimedBox, times, *columns, strict=True))


def compute_velocity(points: Sequence[TrajectoryPoint]) -> tuple[float, float]:
    """Return the x and y velocity between the first and last of `points`, in pixels per second."""
    interval = points[-1].seconds - points[0].seconds or np.inf
    first, last = points[0].full_body_box, points[-1].full_body_box
    return (last.center_x - first.center_x) / interval, (last.center_y - first.center_y) / interval

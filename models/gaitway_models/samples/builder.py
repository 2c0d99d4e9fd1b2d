"""Incremental assembly of one person's masks into a sample."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Integers, Pixels
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND, compute_frame_index
from gaitway_models.samples.alignment import Alignment, align_mask, crop_central_columns
from gaitway_models.samples.body_check import check_body
from gaitway_models.samples.color_content import has_color
from gaitway_models.samples.roll import level_image, level_mask, level_row
from gaitway_models.samples.sample import NETWORK_HEIGHT, STORED_HEIGHT, Sample, resize_frames
from gaitway_models.samples.walk_detection import find_walking_range, is_walking

MIN_SAMPLE_FRAMES = 15
_MIN_OBSERVATIONS = 5
_MAX_INTERVAL_FRAMES = 6  # a longer interval is a gap, which is removed
_WINDOW_FRAMES = 2 * FRAMES_PER_SECOND  # classified together as walking or standing
_CHECK_WINDOW_FRAMES, _CHECK_FRAME_COUNT = 3 * FRAMES_PER_SECOND, 25


@dataclass(frozen=True, kw_only=True)
class TimedSample(Sample):
    """A sample with `seconds` [T], each frame's time in its clip."""

    seconds: Floats


@dataclass(frozen=True)
class _Observation:
    seconds: float
    interval: int  # frames at 25 fps since the previous observation
    silhouette: Pixels
    color: Pixels | None  # as wide as the silhouette, so that a tilted body is not clipped
    knee: float | None
    position: tuple[float, float, float] | None  # as `is_walking` takes it
    rotated: Pixels | None  # aligned after a quarter turn, if the body is wider than tall


class SampleBuilder:
    """Collects the first `max_frames` frames, at 25 fps, in which a person walks.

    Each window of standing is discarded as it ends, so it does not count toward `max_frames`.
    """

    def __init__(self, max_frames: int = 200, segmenter_id: str | None = None) -> None:
        self._segmenter_id = segmenter_id
        self._max_frames = max_frames
        self._accepted: list[_Observation] = []
        self._pending: list[_Observation] = []
        self._accepted_frame_count = self._pending_frame_count = 0
        self._recent: deque[_Observation] = deque(maxlen=_WINDOW_FRAMES)
        self._last_index: int | None = None
        self._last_interval = 1

    @property
    def is_full(self) -> bool:
        """Whether further observations would be ignored."""
        return self._accepted_frame_count >= self._max_frames

    def add_observation(
        self,
        seconds: float,
        mask: Pixels,
        rgb: Pixels | None = None,
        knee_row: float | None = None,
        box: Sequence[float] | None = None,
    ) -> None:
        """Align and append one observation. An empty mask or a repeated frame index is ignored.

        Args:
            seconds: Its time, after that of the previous observation.
            mask: [H, W], body 255; any crop that contains the body.
            rgb: [H, W, 3], the image region that the mask covers.
            knee_row: The knees' row in the mask.
            box: The body's left, top, width and height in the full frame, if known.
        """
        frame_index = compute_frame_index(seconds)
        interval = 1 if self._last_index is None else frame_index - self._last_index
        if self.is_full or interval <= 0:
            return
        interval = interval if interval <= _MAX_INTERVAL_FRAMES else self._last_interval
        observation = _create_observation(seconds, interval, mask, rgb, knee_row, box)
        if observation is None:
            return
        self._last_index, self._last_interval = frame_index, interval
        self._pending.append(observation)
        self._recent.append(observation)
        self._pending_frame_count += interval
        remaining_count = max(self._max_frames - self._accepted_frame_count, MIN_SAMPLE_FRAMES)
        if self._pending_frame_count >= min(_WINDOW_FRAMES, remaining_count):
            walking = self._select_walking_frames()
            self._accepted += walking
            self._accepted_frame_count += sum(observation.interval for observation in walking)
            self._pending, self._pending_frame_count = [], 0

    def build_sample(self) -> TimedSample:
        """Return the sample of the observations so far, resampled to 25 fps.

        Raises:
            AcquisitionError: TOO_SHORT, NOT_HUMAN_SHAPE, NOT_UPRIGHT or STANDING_STILL.
        """
        observations = self._collect_observations()
        if roll := _check_observations(observations, is_moving=True):
            observations = [_level_observation(observation, roll) for observation in observations]
        indices = _compute_indices(observations)
        midpoints = (indices[:-1] + indices[1:]) / 2
        frame_count = min(_count_frames(observations), self._max_frames)
        nearest = midpoints.searchsorted(np.arange(frame_count))
        color = _stack_color_crops(observations)
        size = max(len(observation.silhouette) for observation in observations)
        return TimedSample(
            _stack_silhouettes(observations, size)[nearest],
            None if color is None else color[nearest],
            _interpolate_knees(observations, nearest),
            self._segmenter_id,
            seconds=np.array([observation.seconds for observation in observations])[nearest],
        )

    def _select_walking_frames(self) -> list[_Observation]:
        """Return the pending observations that are walking.

        The latest full window is classified, because a shorter one is less reliable.
        """
        indices = _compute_indices(list(self._recent))
        first = int(indices.searchsorted(indices[-1] - _WINDOW_FRAMES - _MAX_INTERVAL_FRAMES))
        recent, indices = list(self._recent)[first:], indices[first:] - indices[first]
        known_positions = [observation.position for observation in recent]
        positions = None if None in known_positions else np.array(known_positions)
        silhouettes = _stack_silhouettes(recent, NETWORK_HEIGHT)
        if not is_walking(silhouettes, indices, positions):
            return []
        if positions is not None:
            recent = recent[find_walking_range(silhouettes, indices, positions)]
        return [item for item in recent if item.seconds >= self._pending[0].seconds]

    def _collect_observations(self) -> list[_Observation]:
        accepted, pending = self._accepted, self._pending
        if len(pending) == len(self._recent) and not accepted and not _has_min_length(pending):
            raise AcquisitionError(
                Reason.TOO_SHORT,
                f"The person is seen clearly in only {len(pending)} frames. Send at least one "
                "second of walking at 7 fps or more; two seconds or more are better.",
            )
        observations = accepted + self._select_walking_frames() if pending else accepted
        if not _has_min_length(observations):
            _check_observations(list(self._recent), is_moving=False)
            raise AcquisitionError(
                Reason.STANDING_STILL,
                "The person does not walk. Send a clip in which they take at least two steps.",
            )
        return observations


def _create_observation(
    seconds: float,
    interval: int,
    mask: Pixels,
    rgb: Pixels | None,
    knee_row: float | None,
    box: Sequence[float] | None,
) -> _Observation | None:
    is_small = rgb is None and len(mask) <= NETWORK_HEIGHT
    if (aligned := align_mask(mask, NETWORK_HEIGHT if is_small else STORED_HEIGHT)) is None:
        return None
    silhouette, alignment = aligned
    if _is_already_aligned(mask, alignment):
        alignment = replace(alignment, center=mask.shape[1] // 2)
        silhouette = alignment.transform_image(mask)
    color = None
    if rgb is not None:
        body = cv2.multiply(
            alignment.transform_image(rgb), cv2.merge([silhouette] * 3), scale=1 / 255
        )
        color = np.asarray(body, np.uint8)
    knee = None if knee_row is None else alignment.compute_height_fraction(knee_row)
    position = None if box is None else (box[0] + box[2] / 2, box[1] + box[3] / 2, box[3])
    rotated = _align_rotated_mask(mask, alignment)
    return _Observation(seconds, interval, silhouette, color, knee, position, rotated)


def _align_rotated_mask(mask: Pixels, alignment: Alignment) -> Pixels | None:
    """Return the mask aligned after a quarter turn, if its body is wider than tall."""
    height = alignment.bottom - alignment.top
    if mask.shape[1] <= height or cv2.boundingRect(mask)[2] <= height:
        return None
    aligned = align_mask(np.ascontiguousarray(np.rot90(mask)))
    return None if aligned is None else aligned[0]


def _check_observations(observations: list[_Observation], *, is_moving: bool) -> float:
    """Apply `check_body` to frames from the middle three seconds, and return the roll."""
    indices = _compute_indices(observations)
    start, stop = indices.searchsorted((indices[-1] + np.array([-1, 1]) * _CHECK_WINDOW_FRAMES) / 2)
    checked = observations[start : stop : -((start - stop) // _CHECK_FRAME_COUNT)]
    rotated = [observation.rotated for observation in checked if observation.rotated is not None]
    return check_body(
        _stack_silhouettes(checked, NETWORK_HEIGHT),
        np.stack(rotated) if 2 * len(rotated) > len(checked) else None,
        is_moving=is_moving,
    )


def _level_observation(observation: _Observation, roll: float) -> _Observation:
    """Undo `roll` in the silhouette, the color crop and the knee height, and align them again."""
    silhouette, color, knee = observation.silhouette, observation.color, observation.knee
    if (aligned := align_mask(level_mask(silhouette, roll), len(silhouette))) is None:
        return observation
    leveled, alignment = aligned
    if color is not None:
        color = alignment.transform_image(level_image(color, roll)) * (leveled > 0)[..., None]
    if knee is not None:
        knee = alignment.compute_height_fraction(level_row(silhouette, knee, roll))
    return replace(observation, silhouette=leveled, color=color, knee=knee)


def _is_already_aligned(mask: Pixels, alignment: Alignment) -> bool:
    """Return whether alignment would only shift the mask by one column, a rounding error."""
    spans_frame = alignment.bottom - alignment.top == len(mask) == alignment.size
    return spans_frame and abs(alignment.center - mask.shape[1] // 2) == 1


def _compute_indices(observations: list[_Observation]) -> Integers:
    return np.cumsum([0, *(observation.interval for observation in observations[1:])])


def _count_frames(observations: list[_Observation]) -> int:
    """Return the duration in frames. The last observation lasts as long as its own interval."""
    return int(_compute_indices(observations)[-1]) + observations[-1].interval


def _has_min_length(observations: list[_Observation]) -> bool:
    return (
        len(observations) >= _MIN_OBSERVATIONS and _count_frames(observations) >= MIN_SAMPLE_FRAMES
    )


def _stack_silhouettes(observations: list[_Observation], size: int) -> Pixels:
    frames = [resize_frames(item.silhouette[None], size, size) for item in observations]
    return np.concatenate(frames)


def _stack_color_crops(observations: list[_Observation]) -> Pixels | None:
    """Return the color crops, or None if any is missing or the images are gray or tinted."""
    crops = [observation.color for observation in observations if observation.color is not None]
    if len(crops) < len(observations):
        return None
    color = np.stack([crop_central_columns(crop[None])[0] for crop in crops])
    return color if has_color(color) else None


def _interpolate_knees(observations: list[_Observation], nearest: Integers) -> Floats | None:
    """Return the knee heights at the indices `nearest`, interpolated where not measured."""
    knees = np.array([observation.knee for observation in observations], np.float32)
    if not (measured := np.flatnonzero(np.isfinite(knees))).size:
        return None
    return np.interp(nearest, measured, knees[measured]).astype(np.float32)

"""A track: one person followed through a clip, with a sample or an acquisition error."""

from dataclasses import dataclass

from gaitway_models.errors import AcquisitionError
from gaitway_models.samples.sample import Sample


@dataclass(frozen=True)
class TimedBox:
    """A person's bounding box at one time, in pixels of the frame as a player shows it."""

    seconds: float
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class Track:
    """One person's pass through a clip. Exactly one of `sample` and `refusal` is set.

    Ids count from 1 in order of appearance, and the same media always gives the same ids.

    Attributes:
        quarter_turns: The estimated clockwise rotation that made the person upright. It was
            applied to the sample, and not to `boxes`.
    """

    track_id: int
    start_seconds: float
    end_seconds: float
    boxes: tuple[TimedBox, ...] = ()
    sample: Sample | None = None
    refusal: AcquisitionError | None = None
    quarter_turns: int = 0

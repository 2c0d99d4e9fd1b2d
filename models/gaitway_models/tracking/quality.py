"""The quality classes of an observation, and the refusal for each unusable one."""

from enum import Enum, auto

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.tracking.config import TrackerConfig


class ObservationQuality(Enum):
    """Only CLEAR and TRUNCATED observations go into a sample."""

    CLEAR = auto()
    TRUNCATED = auto()  # the head or the feet are outside the frame
    UNCERTAIN = auto()  # the mask's boundary is uncertain
    SMALL = auto()
    PARTIAL = auto()  # at a side of the frame, or occluded from above the hips down
    CROWDED = auto()
    INVERTED = auto()


_REFUSALS = {
    ObservationQuality.UNCERTAIN: (
        Reason.BODY_NOT_VISIBLE,
        "The person's outline cannot be segmented. Film from nearer, or in better light.",
    ),
    ObservationQuality.SMALL: (
        Reason.TOO_SMALL,
        "The person is under {config.min_sample_pixels} pixels tall. Film from nearer or at a "
        "higher resolution; 100 pixels or more is best.",
    ),
    ObservationQuality.PARTIAL: (
        Reason.BODY_NOT_VISIBLE,
        "Too little of the body is in view. Frame the person from head to foot.",
    ),
    ObservationQuality.CROWDED: (
        Reason.BODY_NOT_VISIBLE,
        "The person overlaps others for nearly all of the time. Send a clip in which they walk "
        "apart from others for two seconds.",
    ),
    ObservationQuality.INVERTED: (
        Reason.NOT_UPRIGHT,
        "The person appears upside down. If the camera is, set the `rotation` option to 180.",
    ),
}


def make_refusal(quality: ObservationQuality, config: TrackerConfig) -> AcquisitionError:
    """Return the refusal of a track whose observations mostly have an unusable `quality`."""
    reason, message = _REFUSALS[quality]
    return AcquisitionError(reason, message.format(config=config))

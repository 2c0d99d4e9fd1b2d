"""Properties of a video that the caller specifies because the file omits or misstates them."""

from dataclasses import dataclass

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.media.frame_rate import check_fps

MAX_PIXEL_ASPECT_RATIO = 4


@dataclass(frozen=True)
class VideoOverrides:
    """Corrections to a video's metadata. A field that is None leaves the file's value in effect.

    Attributes:
        fps: The capture frame rate. Frames are spaced evenly at it and timestamps are ignored.
        pixel_aspect_ratio: Width divided by height of a stored pixel; replaces the file's value.
            It is 2 for an image that was squeezed to half of its width.
        rotation: Clockwise degrees that make the image upright, a multiple of 90. It applies to
            the image as a player shows it, after the file's own rotation flag.

    Raises:
        AcquisitionError: `INVALID_FRAMES`, if a value is out of range.
    """

    fps: float | None = None
    pixel_aspect_ratio: float | None = None
    rotation: int | None = None

    def __post_init__(self) -> None:
        if self.fps is not None:
            check_fps(self.fps, Reason.INVALID_FRAMES)
        ratio = self.pixel_aspect_ratio
        if ratio is not None and not is_valid_pixel_aspect_ratio(ratio):
            raise AcquisitionError(
                Reason.INVALID_FRAMES,
                f"pixel_aspect_ratio is {ratio:g}. Give a pixel's width divided by its height, "
                f"from {1 / MAX_PIXEL_ASPECT_RATIO:g} to {MAX_PIXEL_ASPECT_RATIO}: 2 for an image "
                "that was squeezed to half of its width.",
            )
        if self.rotation is not None and self.rotation % 90:
            raise AcquisitionError(
                Reason.INVALID_FRAMES,
                f"rotation is {self.rotation:g}. Give the clockwise rotation that makes the image "
                "upright, as a multiple of 90 degrees: 90, 180 or 270.",
            )

    @property
    def quarter_turns(self) -> int:
        """`rotation` in clockwise quarter turns, from 0 to 3."""
        return int((self.rotation or 0) // 90) % 4


def is_valid_pixel_aspect_ratio(ratio: float) -> bool:
    """Return whether `ratio` is within the supported range. NaN is not."""
    return 1 / MAX_PIXEL_ASPECT_RATIO <= ratio <= MAX_PIXEL_ASPECT_RATIO


NO_OVERRIDES = VideoOverrides()

"""Validation that a silhouette sequence shows one upright human body."""

from gaitway_models.arrays import Pixels
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.samples.body_shape import (
    ShapeDefect,
    find_shape_defect,
    is_upside_down,
    is_whole_walker,
)
from gaitway_models.samples.roll import estimate_roll, level_silhouettes

_MAX_ROLL_DEGREES = 42  # beyond this, the aligned frame clips the head and the feet


def check_body(silhouettes: Pixels, rotated: Pixels | None, *, is_moving: bool) -> float:
    """Check the body's shape and orientation, and return the roll to correct, in degrees.

    Args:
        silhouettes: [T, 64, 64], aligned.
        rotated: The same masks aligned after a quarter turn, if they are wider than tall.
        is_moving: Whether the silhouettes passed as a walk.

    Raises:
        AcquisitionError: NOT_UPRIGHT or NOT_HUMAN_SHAPE.
    """
    if rotated is not None and is_whole_walker(level_silhouettes(rotated, estimate_roll(rotated))):
        raise _create_orientation_error("on its side")
    roll = estimate_roll(silhouettes)
    leveled = level_silhouettes(silhouettes, roll)
    defect = find_shape_defect(leveled, is_moving=is_moving)
    # Upside down, two feet resemble two heads.
    if defect in (None, ShapeDefect.TWO_HEADS) and is_upside_down(leveled, is_moving=is_moving):
        raise _create_orientation_error("upside down")
    if defect:
        raise AcquisitionError(
            Reason.NOT_HUMAN_SHAPE,
            f"The silhouette {defect}. Send video of a person who walks apart from others, or "
            "masks of one person's body, white on black.",
        )
    if abs(roll) > _MAX_ROLL_DEGREES:
        raise _create_orientation_error(f"tilted by more than {_MAX_ROLL_DEGREES} degrees")
    return roll


def _create_orientation_error(orientation: str) -> AcquisitionError:
    return AcquisitionError(
        Reason.NOT_UPRIGHT,
        f"The body is {orientation}. Rotate the masks or the video so that the head is at the top.",
    )

"""Checks the locator's estimate of leg occlusion against the measured knee positions."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gaitway_models.arrays import Floats
from gaitway_models.occlusion.geometry import BAND_COUNT, OcclusionGeometry

# Knees are at 0.72 of a whole body's height, and at 0.8 of one that lacks its lowest 10%.
_MAX_KNEE_POSITION = 0.8
# Above this the knees may be occluded too, and their positions are then interpolated.
_MAX_BOTTOM_CUT = 0.2
_SMOOTHING_RADIUS = 7  # frames


def correct_leg_visibility(placement: OcclusionGeometry, knees: Floats | None) -> OcclusionGeometry:
    """Mark the legs as visible in frames whose silhouette has whole shins below the knees.

    The locator sees only a silhouette's proportions, so it takes legs that a high camera
    foreshortens, or that a long coat covers, for legs that an obstacle cuts off.

    Args:
        knees: [T], the pose model's knee positions as `Sample.knees`, or None if not measured.
    """
    if knees is None:
        return placement
    padded = np.pad(knees, _SMOOTHING_RADIUS, "reflect")
    smoothed = np.median(sliding_window_view(padded, 2 * _SMOOTHING_RADIUS + 1), axis=1)
    uncut_height = 1 - placement.top
    has_whole_legs = (placement.top + smoothed * uncut_height <= _MAX_KNEE_POSITION) & (
        uncut_height - placement.height <= _MAX_BOTTOM_CUT
    )
    visibility = placement.visibility.copy()
    visibility[has_whole_legs, BAND_COUNT // 2 :] = 1
    height = np.where(has_whole_legs, uncut_height, placement.height)
    return replace(placement, height=height, visibility=visibility)

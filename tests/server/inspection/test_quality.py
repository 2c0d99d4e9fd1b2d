"""The measures on the inspection page, for tracks with known boxes and occlusion."""

import numpy as np
import pytest

from gaitway_models.occlusion.geometry import BAND_COUNT, OcclusionGeometry
from gaitway_models.samples.builder import TimedSample
from gaitway_models.samples.track import TimedBox, Track
from gaitway_server.inspection.body_parts import find_occluded_intervals
from gaitway_server.inspection.inspector import InspectedTrack, InspectionResult
from gaitway_server.inspection.preview import Preview
from gaitway_server.inspection.quality import check_tracks

ENTRY, EXIT = np.arange(50) / 25, 10 + np.arange(25) / 25
ENTRY_AND_EXIT = np.concatenate([ENTRY, EXIT])


def create_track(seconds, bottom_cut=0.0, knee=None):
    count = len(seconds)
    zeros = np.zeros(count)
    knees = None if knee is None else zeros + knee
    sample = TimedSample(np.zeros((count, 64, 64), np.uint8), knees=knees, seconds=seconds)
    placement = OcclusionGeometry.from_cuts(
        zeros, zeros + bottom_cut, zeros, zeros > 0, np.ones((count, BAND_COUNT))
    )
    return InspectedTrack(sample, placement, has_occlusion_estimate=True)


def get_direction_check(boxes, track):
    preview = Preview(b"", 640, 480, 11, 25, 128)
    result = InspectionResult("clip", preview, [Track(1, 0, boxes[-1].seconds, boxes)], {1: track})
    return next(check for check in check_tracks(result)[1] if check.name == "Direction")


def test_check_tracks_diagonal_walk_away_from_high_camera_is_not_lateral():
    boxes = tuple(TimedBox(t, 100 + 100 * t, 280 - 130 * t, 60, 200) for t in ENTRY)

    assert get_direction_check(boxes, create_track(ENTRY)).value == "toward or away"


@pytest.mark.parametrize(
    ("seconds", "expected", "is_poor"),
    [
        (ENTRY, "toward or away", True),
        (EXIT, "across the picture", False),
        (ENTRY_AND_EXIT, "67% toward or away, 33% across the picture", True),
    ],
)
def test_check_tracks_direction_covers_only_the_sample(seconds, expected, is_poor):
    """The person walks away from the camera, stands, and leaves to the side after 10 s."""
    times = np.arange(275) / 25
    boxes = tuple(TimedBox(t, 100 + 150 * max(t - 10, 0), 50, 60, 200) for t in times)

    check = get_direction_check(boxes, create_track(seconds))

    assert (check.value, check.is_poor) == (expected, is_poor)


@pytest.mark.parametrize(
    ("bottom_cut", "knee", "is_occluded"),
    [(0.15, 0.75, False), (0.15, 0.86, True), (0.15, None, True), (0.35, 0.72, True)],
    ids=["foreshortened legs", "low obstacle", "masks without knees", "interpolated knees"],
)
def test_occluded_intervals_feet_are_checked_against_knees(bottom_cut, knee, is_occluded):
    intervals = find_occluded_intervals(create_track(ENTRY_AND_EXIT, bottom_cut, knee))

    assert intervals.get("feet") == ([(0, 1.96), (10, 10.96)] if is_occluded else None)

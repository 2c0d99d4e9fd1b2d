"""The body parts that the report names, and the intervals in which each is occluded."""

import numpy as np

from gaitway_models.occlusion.geometry import BAND_COUNT
from gaitway_server.inspection.inspector import InspectedTrack

BODY_PARTS = {
    "head": (0, 0.15),
    "chest": (0.15, 0.35),
    "hips": (0.35, 0.53),
    "thighs": (0.53, 0.7),
    "shins": (0.7, 0.88),
    "feet": (0.88, 1),
}
"""The top and bottom of each part, as fractions of the body height."""

_MIN_VISIBILITY = 0.65
_MIN_INTERVAL_FRAMES = 4


def find_occluded_intervals(track: InspectedTrack) -> dict[str, list[tuple[float, float]]]:
    """Return the (start, end) intervals in clip seconds, for each body part that is occluded."""
    intervals: dict[str, list[tuple[float, float]]] = {}
    for part, (top, bottom) in BODY_PARTS.items():
        visibility = track.occlusion.visibility[
            :, round(top * BAND_COUNT) : round(bottom * BAND_COUNT)
        ].mean(axis=1)
        for segment in track.segments:
            seconds = track.sample.seconds[segment].tolist()
            is_occluded = visibility[segment] < _MIN_VISIBILITY
            edges = np.flatnonzero(np.diff(is_occluded, prepend=False, append=False))
            for start, stop in edges.reshape(-1, 2).tolist():
                if stop - start >= _MIN_INTERVAL_FRAMES:
                    intervals.setdefault(part, []).append((seconds[start], seconds[stop - 1]))
    return intervals

"""Association between tracks: continuations, splits and fragments."""

import math
from collections.abc import Iterable, Sequence

from gaitway_models.segmentation.appearance import Appearance
from gaitway_models.tracking.config import TrackerConfig
from gaitway_models.tracking.track_builder import TrackBuilder
from gaitway_models.tracking.trajectory import Trajectory


def is_identity_switch(
    appearance: Appearance,
    track: TrackBuilder,
    lost_tracks: Iterable[TrackBuilder],
    config: TrackerConfig,
) -> bool:
    """Whether `appearance` is decisively nearer to one of `lost_tracks` than to `track`."""
    distance, margin = track.appearance.compute_distance(appearance), config.identity_switch_margin
    return any(t.appearance.compute_distance(appearance) + margin < distance for t in lost_tracks)


def match_lost_track(
    new_track: TrackBuilder, lost_tracks: Iterable[TrackBuilder], config: TrackerConfig
) -> TrackBuilder | None:
    """Return the lost track with the lowest association cost to `new_track`.

    Returns None if that cost exceeds `max_association_cost`, or if the second-lowest cost is
    within `min_cost_margin` of it.
    """
    costs = [(_compute_cost(track, new_track, config), track) for track in lost_tracks]
    costs.sort(key=lambda pair: pair[0])
    if not costs or costs[0][0] > config.max_association_cost:
        return None
    if len(costs) > 1 and costs[1][0] - costs[0][0] < config.min_cost_margin:
        return None
    return costs[0][1]


def is_split_from(new: Trajectory, other: Trajectory, config: TrackerConfig) -> bool:
    """Whether `new` starts adjacent to `other` with a similar velocity and size.

    The two people may then have shared one mask for any part of `other` so far.
    """
    if not other.start < new.start < other.end:
        return False
    points = new.get_end_points(at_start=True)
    first, last = points[0], points[-1]
    before, after = other.predict_box(first.seconds), other.predict_box(last.seconds)
    offset = after.center_x - before.center_x, after.center_y - before.center_y
    drift = last.full_body_box.compute_distance(first.full_body_box.add_offset(*offset))
    max_ratio = config.max_height_ratio
    return (
        first.box.compute_intersection(before.add_margin(config.max_split_gap * before.height)) > 0
        and 1 / max_ratio < first.full_body_box.height / before.height < max_ratio
        and drift < config.max_split_speed * before.height * (last.seconds - first.seconds)
    )


def is_fragment(short: Trajectory, others: Sequence[Trajectory], config: TrackerConfig) -> bool:
    """Whether `others` is not empty, and `short` is static or continues one of them."""
    max_gap = config.max_extrapolation_seconds
    return any(
        not short.has_moved
        or (
            not other.start <= seconds <= other.end
            and other.start - max_gap < seconds < other.end + max_gap
            and other.predict_box(seconds).compute_intersection(short.predict_box(seconds)) > 0
        )
        for other in others
        for seconds in (short.start, short.end)
    )


def _compute_cost(lost: TrackBuilder, new: TrackBuilder, config: TrackerConfig) -> float:
    """Sum the appearance, height and position costs; infinite if any exceeds `max_cost_term`."""
    before, after = lost.trajectory, new.trajectory
    last_box, first_box = before.predict_box(before.end), after.predict_box(after.start)
    position_error = before.predict_box(after.start).compute_distance(first_box)
    position_error += after.predict_box(before.end).compute_distance(last_box)
    gap_seconds = max(after.start - before.end, 0)
    scale = config.position_cost_scale + config.position_cost_scale_per_second * gap_seconds
    terms = (
        lost.appearance.compute_distance(new.appearance) / config.appearance_cost_scale,
        abs(math.log(first_box.height / last_box.height)) / config.height_cost_scale,
        position_error / (last_box.height + first_box.height) / scale,
    )
    return sum(terms) if max(terms) < config.max_cost_term else math.inf

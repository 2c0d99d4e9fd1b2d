"""Quality checks of a clip and its tracks, with hints for camera placement."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.samples.track import TimedBox, Track
from gaitway_server.inspection.inspector import InspectedTrack, InspectionResult
from gaitway_server.inspection.preview import Preview

_MIN_HEIGHT_PIXELS = 100
_MIN_SAMPLE_SECONDS = 1.8
_MIN_FPS = 14
_MIN_BRIGHTNESS = 50
_MIN_LATERAL_SPEED = 0.35  # body heights per second; walking is about 0.75
_SPEED_WINDOW_SECONDS = 0.8
_MIN_LATERAL_FRACTION = 0.5
_MIN_SINGLE_DIRECTION_FRACTION = 0.85
_EDGE_MARGIN_PIXELS = 2
_MAX_OCCLUDED_FRACTION = 0.1
_MAX_AFFECTED_FRACTION = 0.3
_MIN_BOX_OVERLAP = 0.2  # of a box's area


@dataclass(frozen=True)
class Check:
    """One quality measure. `hint` states what to change, and applies only if `is_poor`."""

    name: str
    value: str
    is_poor: bool
    hint: str


def check_clip(preview: Preview) -> list[Check]:
    """Check the clip's frame rate and brightness."""
    return [
        Check(
            "Frames used",
            f"{preview.fps:.0f} a second",
            preview.fps < _MIN_FPS,
            "Record 15 or more frames a second: fewer miss parts of each stride.",
        ),
        Check(
            "Brightness",
            f"{preview.brightness / 255:.0%}",
            preview.brightness < _MIN_BRIGHTNESS,
            "Add light, or lengthen the exposure: outlines are lost in a dark picture.",
        ),
    ]


def check_tracks(result: InspectionResult) -> dict[int, list[Check]]:
    """Return the checks by track id. Silhouettes, which may be cropped, get no framing checks."""
    overlaps = _compute_overlap_fractions(result.tracks) if result.preview else {}
    checks: dict[int, list[Check]] = {}
    for track in result.tracks:
        track_checks = checks[track.track_id] = []
        inspected = result.usable_tracks.get(track.track_id)
        if inspected:
            track_checks += _check_sample(inspected)
        if result.preview:
            upright_track, preview = _rotate_upright(track, result.preview)
            track_checks += _check_framing(
                upright_track, inspected, preview, overlaps[track.track_id]
            )
            if inspected:
                track_checks.append(_check_direction(upright_track, inspected))
    return checks


def collect_hints(result: InspectionResult, checks: dict[int, list[Check]]) -> dict[str, list[int]]:
    """Map each hint to its track ids: clip-level hints first, then by descending track count."""
    track_ids: dict[str, list[int]] = defaultdict(list)
    for track in result.tracks:
        hints = [check.hint for check in checks[track.track_id] if check.is_poor]
        for hint in hints or ([track.refusal.message] if track.refusal else []):
            track_ids[hint].append(track.track_id)
    clip_hints = [result.refusal.message] if result.refusal else []
    if result.preview:
        clip_hints += [check.hint for check in check_clip(result.preview) if check.is_poor]
    by_frequency = sorted(track_ids.items(), key=lambda item: -len(item[1]))
    return {hint: [] for hint in clip_hints} | dict(by_frequency)


def _rotate_upright(track: Track, preview: Preview) -> tuple[Track, Preview]:
    """Apply `track.quarter_turns` to its boxes and to the frame size."""
    boxes = track.boxes
    for _ in range(track.quarter_turns):
        boxes = tuple(
            TimedBox(b.seconds, preview.height - b.top - b.height, b.left, b.height, b.width)
            for b in boxes
        )
        preview = replace(preview, width=preview.height, height=preview.width)
    return replace(track, boxes=boxes, quarter_turns=0), preview


def _check_sample(inspected: InspectedTrack) -> Iterator[Check]:
    seconds = len(inspected.sample) / FRAMES_PER_SECOND
    yield Check(
        "Walking used",
        f"{seconds:.1f} s",
        seconds < _MIN_SAMPLE_SECONDS,
        "Take in more of the path, so that each person walks in clear view for two seconds.",
    )
    occluded_fraction = inspected.occlusion.occluded_fraction.mean()
    upper_visibility, lower_visibility = inspected.occlusion.compute_part_visibility(
        [(0, 0.5), (0.5, 1)]
    )
    occluded_part = "legs" if lower_visibility < upper_visibility else "head and chest"
    yield Check(
        "Body hidden",
        f"{occluded_fraction:.0%}" if inspected.has_occlusion_estimate else "not known",
        bool(occluded_fraction > _MAX_OCCLUDED_FRACTION),
        f"Move the camera, or what is in the way, to show the {occluded_part}.",
    )


def _check_framing(
    track: Track, inspected: InspectedTrack | None, preview: Preview, overlap_fraction: float
) -> Iterator[Check]:
    _, _, tops, _, heights = _stack_boxes(track).T
    visible_fraction = np.median(inspected.occlusion.height) if inspected else 1
    height = float(np.median(heights) / visible_fraction)
    yield Check(
        "Height",
        f"{height:.0f} pixels",
        height < _MIN_HEIGHT_PIXELS,
        f"Zoom in, move nearer or raise the resolution, until people are "
        f"{_MIN_HEIGHT_PIXELS} or more pixels tall.",
    )
    top_cut = (tops < _EDGE_MARGIN_PIXELS).mean()
    bottom_cut = (tops + heights > preview.height - _EDGE_MARGIN_PIXELS).mean()
    part, direction = ("heads", "up") if top_cut > bottom_cut else ("feet", "down")
    yield Check(
        "Cut by the edge",
        f"{max(top_cut, bottom_cut):.0%} of the time",
        bool(max(top_cut, bottom_cut) > _MAX_AFFECTED_FRACTION),
        "Zoom out or move back: people do not fit in the picture."
        if min(top_cut, bottom_cut) > _MAX_AFFECTED_FRACTION
        else f"Tilt the camera {direction} or zoom out: {part} leave the picture.",
    )
    yield Check(
        "Overlaps others",
        f"{overlap_fraction:.0%} of the time",
        overlap_fraction > _MAX_AFFECTED_FRACTION,
        "Aim at a place where people walk one behind the other, or mount the camera higher.",
    )


def _check_direction(track: Track, inspected: InspectedTrack) -> Check:
    """Classify each frame of the sample, since people turn and only those frames are compared."""
    seconds, lefts, tops, widths, heights = _stack_boxes(track).T
    body_heights = (
        np.interp(inspected.sample.seconds, seconds, heights) / inspected.occlusion.height
    )
    margin = _SPEED_WINDOW_SECONDS / 2
    lateral_count = 0
    for segment in inspected.segments:
        times = inspected.sample.seconds[segment]
        starts, ends = np.clip([times - margin, times + margin], times[0], times[-1])
        horizontal, vertical = (
            abs(np.interp(ends, seconds, head) - np.interp(starts, seconds, head))
            for head in (lefts + widths / 2, tops)
        )
        min_distances = _MIN_LATERAL_SPEED * body_heights[segment] * (ends - starts)
        lateral_count += int(np.count_nonzero(horizontal > np.maximum(min_distances, vertical)))
    lateral = lateral_count / len(inspected.sample)
    if max(lateral, 1 - lateral) < _MIN_SINGLE_DIRECTION_FRACTION:
        direction = f"{1 - lateral:.0%} toward or away, {lateral:.0%} across the picture"
    else:
        direction = "across the picture" if lateral > _MIN_LATERAL_FRACTION else "toward or away"
    return Check(
        "Direction",
        direction,
        lateral < _MIN_LATERAL_FRACTION,
        "If the camera is fixed, put it beside the path: strides show best from the side.",
    )


def _compute_overlap_fractions(tracks: list[Track]) -> dict[int, float]:
    """Return, by track id, the fraction of its boxes that another track's box overlaps."""
    by_time: dict[float, list[tuple[float, ...]]] = defaultdict(list)
    for track in tracks:
        for seconds, *box in _stack_boxes(track).tolist():
            by_time[seconds].append((track.track_id, *box))
    counts: dict[int, int] = defaultdict(int)
    for rows in (np.array(rows) for rows in by_time.values() if len(rows) > 1):
        starts, sizes = rows[:, 1:3], rows[:, 3:]
        ends = starts + sizes
        intersections = (
            np.minimum(ends, ends[:, None]) - np.maximum(starts, starts[:, None])
        ).clip(0)
        overlaps = intersections.prod(axis=2) > _MIN_BOX_OVERLAP * sizes.prod(axis=1)[:, None]
        for track_id in rows[overlaps.sum(axis=1) > 1, 0]:  # each box overlaps itself
            counts[int(track_id)] += 1
    return {track.track_id: counts[track.track_id] / len(track.boxes) for track in tracks}


def _stack_boxes(track: Track) -> Floats:
    """Return [N, 5]: seconds, left, top, width and height."""
    return np.array([(b.seconds, b.left, b.top, b.width, b.height) for b in track.boxes], float)

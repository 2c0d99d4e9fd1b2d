"""PETS09 S2.L1 in one Identify call: track counts, IDF1, latency and re-identification.

A visit is one ground-truth track. Each subject is enrolled from an excerpt of their first visit.
Every later visit is a probe, and counts as a miss if it has no usable track.
"""

import json
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks.support.common import (
    add_data_directory_option,
    create_benchmark_parser,
    serve_bundle,
    write_json,
)
from benchmarks.support.excerpts import extract_excerpts
from benchmarks.support.tracking_metrics import Boxes, score_tracking
from gaitway import Client, GaitwayError, IdentifiedTrack, Track
from gaitway.cli.terminal import print_message
from gaitway_models.boxes import Box

_FPS = 10  # the frame rate declared by video.avi
_QUICK_FRAMES = 100
_ENROLLMENT_FRAMES = 35
_CROP_MARGIN_PIXELS = 25
_SCORE_FIELDS = {"gait": "gait_score", "rgb": "rgb_score", "fused": "score"}


def read_ground_truth(directory: Path) -> Boxes:
    """Read the ground-truth boxes from boxes.xml in `directory`."""
    return {
        int(frame.attrib["number"]): {
            int(element.attrib["id"]): Box.from_center(
                *(float(element[0].attrib[name]) for name in ("xc", "yc", "w", "h"))
            )
            for element in frame.iter("object")
        }
        for frame in ElementTree.parse(directory / "boxes.xml").getroot()
    }


def index_track_boxes(
    tracks: Sequence[Track], first_frame: int = 0, origin: Box | None = None
) -> Boxes:
    """Index the tracks' boxes by frame. `first_frame` and `origin` are an excerpt's offsets."""
    left, top = origin[:2] if origin else (0, 0)
    boxes: Boxes = {}
    for track in tracks:
        for box in track.boxes:
            frame_boxes = boxes.setdefault(first_frame + round(box.seconds * _FPS), {})
            frame_boxes[track.track_id] = Box(box.left + left, box.top + top, box.width, box.height)
    return boxes


def group_visits(directory: Path, ground_truth: Boxes) -> list[list[int]]:
    """Return each subject's ground-truth track ids, in order of appearance."""
    order = dict.fromkeys(visit for frame in sorted(ground_truth) for visit in ground_truth[frame])
    subjects = json.loads((directory / "people.json").read_text(encoding="utf-8"))["people"]
    return list(filter(None, ([visit for visit in order if visit in ids] for ids in subjects)))


def select_excerpt(ground_truth: Boxes, visit: int) -> tuple[range, Box]:
    """Return the frame range in which `visit` is most often moving and unoccluded, and a crop."""
    path = {frame: boxes[visit] for frame, boxes in ground_truth.items() if visit in boxes}

    def count_unoccluded_frames(frames: range) -> int:
        return sum(
            sum(path[i].compute_overlap(other) > 0 for other in ground_truth[i].values()) == 1
            and path[i].compute_distance(path[i - 1]) > 2
            for i in frames[1:]
        )

    starts = range(min(path), max(max(path) - _ENROLLMENT_FRAMES, min(path)) + 1)
    ranges = (range(start, min(start + _ENROLLMENT_FRAMES, max(path) + 1)) for start in starts)
    frames = max(ranges, key=count_unoccluded_frames)
    edges = np.array([(*path[i][:2], path[i].right, path[i].bottom) for i in frames])
    left, top = (edges.min(axis=0)[:2] - _CROP_MARGIN_PIXELS).clip(0).round().tolist()
    right, bottom = (edges.max(axis=0)[2:] + _CROP_MARGIN_PIXELS).tolist()
    return frames, Box(left, top, right - left, bottom - top)


def select_usable_track(visit: int, tracks: Sequence[Track], matches: Counter) -> Track | None:
    """Return the usable track with the most matches to `visit`, of those that mainly match it."""
    visit_by_track = {track: visit_id for (visit_id, track), _ in reversed(matches.most_common())}
    matching = [t for t in tracks if t.refusal is None and visit_by_track.get(t.track_id) == visit]
    return max(matching, key=lambda track: matches[visit, track.track_id], default=None)


def enroll_visits(client: Client, video: Path, ground_truth: Boxes, visits: Sequence[int]) -> int:
    """Enroll each visit with its number as the subject id, and return the count enrolled."""
    regions = {visit: select_excerpt(ground_truth, visit) for visit in visits}
    enrolled_count = 0
    for visit, clip in extract_excerpts(video, regions).items():
        frames, box = regions[visit]
        try:
            tracks = client.embed(clip).tracks
        except GaitwayError as error:
            print_message(f"Visit {visit} is not enrolled: {error}")
            continue
        matches = score_tracking(ground_truth, index_track_boxes(tracks, frames.start, box)).matches
        if track := select_usable_track(visit, tracks, matches):
            client.enroll(str(visit), clip, track_id=track.track_id)
            enrolled_count += 1
    return enrolled_count


def count_reidentifications(
    subjects: Sequence[Sequence[int]], tracks: Sequence[IdentifiedTrack], matches: Counter
) -> dict[str, int]:
    """Count the later visits' correct rank-1 results for each score, and their decisions."""
    counts = dict.fromkeys(["probes", *_SCORE_FIELDS, "right_match", "wrong_match"], 0)
    for first, *later in subjects:
        for visit in later:
            counts["probes"] += 1
            if not (track := select_usable_track(visit, tracks, matches)):
                continue
            for name, field in _SCORE_FIELDS.items():
                scores = {c.subject_id: getattr(c, field) for c in track.candidates}
                scores = {subject: value for subject, value in scores.items() if value is not None}
                counts[name] += max(scores, key=scores.get, default=None) == str(first)
            if track.match:
                is_mated = track.match.subject_id == str(first)
                counts["right_match" if is_mated else "wrong_match"] += 1
    return counts


def main() -> None:
    parser = create_benchmark_parser(__doc__)
    add_data_directory_option(parser, "pets09")
    options = parser.parse_args()
    ground_truth, video = read_ground_truth(options.data), options.data / "video.avi"
    clip = video
    if options.quick:
        ground_truth = {frame: ground_truth[frame] for frame in range(_QUICK_FRAMES)}
        clip = extract_excerpts(video, {"start": (range(_QUICK_FRAMES), None)})["start"]
    subjects = group_visits(options.data, ground_truth)
    with serve_bundle(options.bundle) as client:
        enrolled_count = enroll_visits(
            client, video, ground_truth, [visits[0] for visits in subjects]
        )
        start = time.perf_counter()
        tracks = client.identify(clip, top_k=len(subjects)).tracks
        seconds = time.perf_counter() - start

    scores = score_tracking(ground_truth, index_track_boxes(tracks))
    outcomes = Counter(track.refusal.reason.name if track.refusal else "usable" for track in tracks)
    counts = count_reidentifications(subjects, tracks, scores.matches)
    print_message(f"Tracks for {sum(map(len, subjects))} ground-truth tracks: {dict(outcomes)}")
    print_message(f"IDF1 {scores.idf1:.1%}, {scores.switches} identity switches")
    print_message(f"Recall {scores.recall:.1%}, precision {scores.precision:.1%}")
    print_message(
        f"Identify took {seconds:.1f} s; the clip's duration is {len(ground_truth) / _FPS:.1f} s"
    )
    print_message(f"Enrolled {enrolled_count} of {len(subjects)} subjects")
    print_message(f"Rank-1 and decisions on later visits: {counts}")
    tracking = {name: value for name, value in vars(scores).items() if name != "matches"}
    results = {"tracks": outcomes, "tracking": tracking | {"seconds": seconds}, "comebacks": counts}
    write_json(results, options.json)


if __name__ == "__main__":
    main()

"""IDF1 (Ristani et al. 2016) and identity switches (CLEAR MOT), from boxes.

TrackEval and `trackers` require opencv-python, which would replace opencv-python-headless.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaitway_models.boxes import Box

type Boxes = dict[int, dict[int, Box]]  # by frame, then by track

_MIN_IOU = 0.5


@dataclass(frozen=True)
class TrackingScores:
    """`matches` counts the matched frames of each (ground-truth id, predicted id) pair."""

    idf1: float
    switches: int
    recall: float
    precision: float
    matches: Counter[tuple[int, int]]


def score_tracking(ground_truth: Boxes, predicted: Boxes) -> TrackingScores:
    """Score the `predicted` boxes against `ground_truth`, at an IoU threshold of `_MIN_IOU`."""
    overlapping: Counter[tuple[int, int]] = Counter()
    matches: Counter[tuple[int, int]] = Counter()
    previous_match: dict[int, int] = {}
    switches = 0
    for frame in sorted(ground_truth):
        ious = {
            (true_id, track_id): iou
            for true_id, true_box in ground_truth[frame].items()
            for track_id, box in predicted.get(frame, {}).items()
            if (iou := true_box.compute_iou(box)) >= _MIN_IOU
        }
        overlapping.update(ious.keys())
        # As in CLEAR MOT, an existing match has priority while its IoU meets the threshold.
        weights = {
            pair: iou + 2 * (previous_match.get(pair[0]) == pair[1]) for pair, iou in ious.items()
        }
        for true_id, track_id in _assign_pairs(weights):
            switches += previous_match.get(true_id, track_id) != track_id
            previous_match[true_id] = track_id
            matches[true_id, track_id] += 1
    true_count, predicted_count = (
        sum(map(len, boxes.values())) for boxes in (ground_truth, predicted)
    )
    id_true_positives = sum(overlapping[pair] for pair in _assign_pairs(dict(overlapping)))
    return TrackingScores(
        idf1=2 * id_true_positives / (true_count + predicted_count),
        switches=switches,
        recall=matches.total() / true_count,
        precision=matches.total() / max(predicted_count, 1),
        matches=matches,
    )


def _assign_pairs(weights: dict[tuple[int, int], float]) -> list[tuple[int, int]]:
    """Return the one-to-one assignment with the maximum total weight."""
    rows, columns = (sorted({pair[side] for pair in weights}) for side in (0, 1))
    matrix = np.zeros((len(rows), len(columns)))
    for (row, column), value in weights.items():
        matrix[rows.index(row), columns.index(column)] = value
    assignment = zip(*linear_sum_assignment(matrix, maximize=True), strict=True)
    return [(rows[row], columns[column]) for row, column in assignment if matrix[row, column]]

"""Biometric error rates, as percentages. Higher scores are more similar, and ties are errors."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gaitway_models.arrays import Floats

type Metrics = dict[str, Any]
MISSED_RANK = math.inf  # the rank of a probe that was not acquired, or has no mate


class RetrievalResult(NamedTuple):
    """The positions of one probe's mates in its ranked gallery."""

    rank: float = MISSED_RANK
    average_precision: float = 0.0
    inverse_negative_penalty: float = 0.0


def evaluate_retrieval(scores: Floats, is_mated: NDArray[np.bool_]) -> RetrievalResult:
    """Rank one probe's [N] scores. Minus infinity marks an entry that could not be compared."""
    mated = np.sort(scores[is_mated & (scores > -np.inf)])[::-1]
    if not len(mated):
        return RetrievalResult()
    mate_counts = np.arange(1, len(mated) + 1)
    ranks = mate_counts + (scores[~is_mated] >= mated[:, np.newaxis]).sum(axis=1)
    precisions = mate_counts / ranks
    return RetrievalResult(float(ranks[0]), float(precisions.mean()), float(precisions[-1]))


def compute_percentage(count: float, total: float) -> float | None:
    """Return `count` as a percentage of `total`, or None if `total` is 0."""
    return 100 * count / total if total else None


def compute_cmc(ranks: Sequence[float], max_rank: int) -> Floats:
    """Return the percentage of `ranks` that are at most 1, 2, ... `max_rank`."""
    is_within_rank = np.asarray(ranks)[:, np.newaxis] <= np.arange(1, max_rank + 1)
    return np.asarray(100 * is_within_rank.mean(axis=0))


def compute_fnmr_at_fmr(
    mated: Floats, non_mated: Floats, fmrs: Sequence[float]
) -> list[float | None]:
    """Return the FNMR at the lowest threshold that meets each of `fmrs`, which are fractions.

    Given each search's top score, this is FNIR at FPIR. An entry is None if there are too few
    non-mated scores to measure its FMR.
    """
    descending = np.sort(non_mated)[::-1]
    false_match_counts = (math.floor(round(fmr * len(non_mated), 6)) for fmr in fmrs)
    return [
        compute_percentage(int((mated <= descending[count]).sum()), len(mated)) if count else None
        for count in false_match_counts
    ]


def compute_eer(mated: Floats, non_mated: Floats) -> float | None:
    """Return the mean of FMR and FNMR at the threshold where they are closest."""
    if not (len(mated) and len(non_mated)):
        return None
    thresholds = np.union1d(mated, non_mated)
    fnmr = np.sort(mated).searchsorted(thresholds, side="right") / len(mated)
    fmr = 1 - np.sort(non_mated).searchsorted(thresholds, side="right") / len(non_mated)
    index = np.abs(fnmr - fmr).argmin()
    return float(50 * (fnmr[index] + fmr[index]))


def aggregate_draws(draws: Sequence[Metrics]) -> Metrics:
    """Return each metric's mean and, for several `draws`, its sample standard deviation."""
    summary = {"draws": len(draws), "mean": _reduce_trees(draws, np.mean)}
    if len(draws) > 1:
        summary["deviation"] = _reduce_trees(draws, lambda values: np.std(values, ddof=1))
    return summary


def _reduce_trees(trees: Sequence[Any], statistic: Any) -> Any:
    first = trees[0]
    if isinstance(first, dict):
        return {key: _reduce_trees([tree[key] for tree in trees], statistic) for key in first}
    if isinstance(first, list):
        return [_reduce_trees(items, statistic) for items in zip(*trees, strict=True)]
    if None in trees:
        return None
    value = round(float(statistic(trees)), 4)
    return int(value) if isinstance(first, int) and value.is_integer() else value

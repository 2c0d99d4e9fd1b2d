"""Closed-set metrics: ranks and threshold-free error rates, from probe-gallery score matrices."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gaitway_models.arrays import Floats
from gaitway_training.data import LabeledSequence
from gaitway_training.evaluation.comparison import ScoreFunction, batch_probes
from gaitway_training.evaluation.metrics import (
    Metrics,
    compute_eer,
    compute_fnmr_at_fmr,
    compute_percentage,
    evaluate_retrieval,
)
from gaitway_training.evaluation.splits import Split
from gaitway_training.evaluation.summaries import compute_rank_metrics

_REPORTED_FMRS = (0.01, 0.001)
_DET_FMRS = np.geomspace(1e-4, 0.5, 24).round(6).tolist()
_MAX_NON_MATED_SCORES = 10_000_000  # above this count, a seeded random subset is used


def compute_closed_set_metrics(
    split: Split, acquired: Collection[LabeledSequence], compute_scores: ScoreFunction
) -> Metrics:
    """Compute metrics by probe group, then by modality. Only `acquired` sequences are scored."""
    return {
        name: _compute_group_metrics(split, probes, acquired, compute_scores)
        for name, probes in split.groups.items()
    }


def _compute_group_metrics(
    split: Split,
    probes: Sequence[LabeledSequence],
    acquired: Collection[LabeledSequence],
    compute_scores: ScoreFunction,
) -> Metrics:
    keep_probability = _MAX_NON_MATED_SCORES / (len(probes) * len(split.gallery))
    create_accumulator = partial(_ScoreAccumulator, split, keep_probability)
    accumulators: dict[str, _ScoreAccumulator] = defaultdict(create_accumulator)
    acquired_probes = [probe for probe in probes if probe in acquired]
    for view, references in split.group_gallery_by_view().items():
        gallery = [reference for reference in references if reference in acquired]
        for batch in batch_probes(acquired_probes if gallery else [], len(gallery)):
            labels, scores = compute_scores(batch, gallery)
            is_mated = np.array([probe.subject for probe in batch])[:, None] == np.array(labels)
            for modality, matrix in scores.items():
                accumulators[modality].add_scores(batch, view, matrix, is_mated)
    if not accumulators:
        accumulators["gait"] = create_accumulator()
    return {modality: each.compute_metrics(probes) for modality, each in accumulators.items()}


class _ScoreAccumulator:
    """The ranks and scores of one modality's searches."""

    def __init__(self, split: Split, keep_probability: float) -> None:
        self._split = split
        self._keep_probability = keep_probability
        self._rng = np.random.default_rng(0)
        self._ranks: dict[tuple[LabeledSequence, str], float] = {}
        self._ap_sum = self._inp_sum = 0.0
        self._mated: list[Floats] = [np.empty(0, np.float32)]
        self._non_mated: list[Floats] = [np.empty(0, np.float32)]

    def add_scores(
        self,
        probes: Sequence[LabeledSequence],
        view: str,
        scores: Floats,
        is_mated: NDArray[np.bool_],
    ) -> None:
        is_included = np.array(
            [self._split.includes_view_pair(probe.view, view) for probe in probes]
        )
        for index, probe in enumerate(probes):
            retrieval = evaluate_retrieval(scores[index], is_mated[index])
            self._ranks[probe, view] = retrieval.rank
            if is_included[index]:
                self._ap_sum += retrieval.average_precision
                self._inp_sum += retrieval.inverse_negative_penalty
        is_compared = is_included[:, None] & (scores > -np.inf)
        non_mated = scores[is_compared & ~is_mated]
        if self._keep_probability < 1:
            non_mated = non_mated[self._rng.random(len(non_mated)) < self._keep_probability]
        self._mated.append(scores[is_compared & is_mated])
        self._non_mated.append(non_mated)

    def compute_metrics(self, probes: Sequence[LabeledSequence]) -> Metrics:
        split, views = self._split, self._split.group_gallery_by_view()
        search_count = sum(
            split.includes_view_pair(probe.view, view) for probe in probes for view in views
        )
        mated, non_mated = np.concatenate(self._mated), np.concatenate(self._non_mated)
        fnmrs = compute_fnmr_at_fmr(mated, non_mated, _REPORTED_FMRS)
        return compute_rank_metrics(split, probes, self._ranks) | {
            "map": compute_percentage(self._ap_sum, search_count),
            "minp": compute_percentage(self._inp_sum, search_count),
            "eer": compute_eer(mated, non_mated),
            "fnmr_at_fmr": dict(zip(map(str, _REPORTED_FMRS), fnmrs, strict=True)),
            "det": {"fmr": [100 * fmr for fmr in _DET_FMRS]}
            | {"fnmr": compute_fnmr_at_fmr(mated, non_mated, _DET_FMRS)},
        }

"""Identify and Verify at the bundle's thresholds, and FNIR at empirical thresholds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gaitway_models.matching import IDENTIFY_POLICY, VERIFY_POLICY, GalleryComparison
from gaitway_training.data import LabeledSequence
from gaitway_training.evaluation.comparison import SequenceComparator, batch_probes
from gaitway_training.evaluation.metrics import Metrics, compute_fnmr_at_fmr, evaluate_retrieval
from gaitway_training.evaluation.splits import Split
from gaitway_training.evaluation.summaries import (
    VERIFY_TARGET_FMRS,
    compute_open_set_metrics,
    compute_verification_metrics,
)

_REPORTED_FPIRS = (0.1, 0.01)


def evaluate_identification(split: Split, comparator: SequenceComparator) -> Metrics:
    """Identify each probe with the default policy, and return the open-set metrics."""
    matches: dict[LabeledSequence, str | None] = {}
    for probe, comparison in _compare_probes(split, comparator):
        candidates, decision = comparison.identify(IDENTIFY_POLICY)
        matches[probe] = candidates[0].subject if decision.is_match else None
    return compute_open_set_metrics(split, matches)


def evaluate_verification(split: Split, comparator: SequenceComparator) -> Metrics:
    """Verify each probe against each enrolled subject, and return the metrics by target FMR."""
    enrolled = {each.subject for each in split.gallery if each in comparator.templates}
    accepted: dict[float, dict[LabeledSequence, list[str]]] = {
        fmr: {} for fmr in VERIFY_TARGET_FMRS
    }
    for probe, comparison in _compare_probes(split, comparator):
        for fmr, claims in accepted.items():
            policy = replace(VERIFY_POLICY, error_rate=fmr)
            claims[probe] = [
                claim for claim in enrolled if comparison.verify(claim, policy).decision.is_match
            ]
    return {
        str(fmr): compute_verification_metrics(split, enrolled, claims)
        for fmr, claims in accepted.items()
    }


def compute_fnir_at_fpir(split: Split, comparator: SequenceComparator) -> Metrics:
    """Compute FNIR by modality, then by FPIR. A mate below rank 1 is a false negative."""
    gallery_subjects = {reference.subject for reference in split.gallery}
    mated_count = sum(probe.subject in gallery_subjects for probe in split.probes)
    rank_1_scores: dict[str, list[float]] = defaultdict(list)
    non_mated_scores: dict[str, list[float]] = defaultdict(list)
    for probes, gallery in _batch_searches(split, comparator):
        labels, scores = comparator.score_subjects(probes, gallery)
        for modality, matrix in scores.items():
            for probe, row in zip(probes, matrix, strict=True):
                if probe.subject not in gallery_subjects:
                    non_mated_scores[modality].append(row.max())
                elif evaluate_retrieval(row, np.equal(labels, probe.subject)).rank == 1:
                    rank_1_scores[modality].append(row.max())
    metrics = {}
    for modality in ("gait", "rgb", "fused") if comparator.has_color else ("gait",):
        miss_count = mated_count - len(rank_1_scores[modality])
        mated = np.array(rank_1_scores[modality] + [-np.inf] * miss_count)
        fnirs = compute_fnmr_at_fmr(mated, np.array(non_mated_scores[modality]), _REPORTED_FPIRS)
        metrics[modality] = dict(zip(map(str, _REPORTED_FPIRS), fnirs, strict=True))
    return metrics


def _compare_probes(
    split: Split, comparator: SequenceComparator
) -> Iterator[tuple[LabeledSequence, GalleryComparison[str]]]:
    for probes, gallery in _batch_searches(split, comparator):
        yield from zip(probes, comparator.compare_with_gallery(probes, gallery), strict=True)


def _batch_searches(
    split: Split, comparator: SequenceComparator
) -> Iterator[tuple[Sequence[LabeledSequence], list[LabeledSequence]]]:
    if gallery := [reference for reference in split.gallery if reference in comparator.templates]:
        probes = [probe for probe in split.probes if probe in comparator.templates]
        yield from ((batch, gallery) for batch in batch_probes(probes, len(gallery)))

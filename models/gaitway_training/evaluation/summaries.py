"""Summarize ranks and decisions as metrics, whether they come from a bundle or from a server."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from gaitway_models.matching import VERIFY_POLICY
from gaitway_training.data import LabeledSequence
from gaitway_training.evaluation.metrics import (
    MISSED_RANK,
    Metrics,
    compute_cmc,
    compute_percentage,
)
from gaitway_training.evaluation.splits import ProtocolSplits, Ranking, Split

# An FMR that few subjects suffice to measure, and the default.
VERIFY_TARGET_FMRS = (0.01, VERIFY_POLICY.error_rate)
_REPORTED_RANKS = (1, 5, 10, 20)


def compute_rank_metrics(
    split: Split,
    probes: Sequence[LabeledSequence],
    ranks: Mapping[tuple[LabeledSequence, str], float],
    max_rank: int = 20,
) -> Metrics:
    """Compute rank-K accuracy and the CMC curve for one group of probes.

    In a cross-view protocol, they are means over the pairs of different views.

    Args:
        ranks: The rank of the first mate, by probe and gallery view (or ""). Absent means missed.
    """
    is_cross_view = split.ranking is Ranking.SEQUENCES_OF_ONE_VIEW
    probes_by_view: dict[str, list[LabeledSequence]] = {}
    for probe in probes:
        probes_by_view.setdefault(probe.view if is_cross_view else "", []).append(probe)
    gallery_views = list(split.group_gallery_by_view())
    curves = {
        (probe_view, view): compute_cmc(
            [ranks.get((probe, view), MISSED_RANK) for probe in group], max_rank
        ).round(2)
        for probe_view, group in probes_by_view.items()
        for view in gallery_views
    }
    cmc = np.mean(
        [curve for views, curve in curves.items() if split.includes_view_pair(*views)], axis=0
    )
    metrics: Metrics = {"probes": len(probes)}
    metrics |= {f"rank_{k}": float(cmc[k - 1]) for k in _REPORTED_RANKS if k <= max_rank}
    metrics["cmc"] = cmc.tolist()
    if is_cross_view:
        metrics["views"] = {
            probe_view: {view: float(curves[probe_view, view][0]) for view in gallery_views}
            for probe_view in sorted(probes_by_view)
        }
    return metrics


def compute_open_set_metrics(
    split: Split, matches: Mapping[LabeledSequence, str | None]
) -> Metrics:
    """Compute TPIR, the misidentification rate and FPIR.

    A failure to acquire never improves a rate: a mated probe counts as a false negative, and a
    non-mated probe is excluded rather than counted as a true negative.

    Args:
        matches: Each acquired probe's matched subject id, or None for no match.
    """
    enrolled = {reference.subject for reference in split.gallery}
    mated = [probe for probe in split.probes if probe.subject in enrolled]
    non_mated = [each for each in split.probes if each.subject not in enrolled and each in matches]
    correct_count = sum(matches.get(probe) == probe.subject for probe in mated)
    incorrect_count = sum(matches.get(probe) not in (None, probe.subject) for probe in mated)
    false_positive_count = sum(bool(matches[probe]) for probe in non_mated)
    return {
        "enrolled_probes": len(mated),
        "matched_rightly": compute_percentage(correct_count, len(mated)),
        "matched_wrongly": compute_percentage(incorrect_count, len(mated)),
        "stranger_probes": len(non_mated),
        "strangers_matched": compute_percentage(false_positive_count, len(non_mated)),
    }


def compute_verification_metrics(
    split: Split, enrolled: Collection[str], accepted: Mapping[LabeledSequence, Collection[str]]
) -> Metrics:
    """Compute the true accept rate and FMR when each probe claims every enrolled subject id.

    Args:
        enrolled: The subjects whose enrollment succeeded.
        accepted: Each acquired probe's accepted claims.
    """
    gallery_subjects = {reference.subject for reference in split.gallery}
    mated = [probe for probe in split.probes if probe.subject in gallery_subjects]
    non_mated_count = sum(len(enrolled) - (probe.subject in enrolled) for probe in accepted)
    false_match_count = sum(len(set(ids) - {probe.subject}) for probe, ids in accepted.items())
    true_match_count = sum(probe.subject in accepted.get(probe, ()) for probe in mated)
    return {
        "owner_attempts": len(mated),
        "owners_accepted": compute_percentage(true_match_count, len(mated)),
        "impostor_attempts": non_mated_count,
        "impostors_accepted": compute_percentage(false_match_count, non_mated_count),
    }


def compute_acquisition_metrics(
    splits: ProtocolSplits, failed: Collection[LabeledSequence]
) -> Metrics:
    """Compute the gallery's failure-to-enroll rate and the probes' failure-to-acquire rate."""
    metrics: Metrics = {}
    for role, sequences in (("gallery", splits.gallery), ("probes", splits.probes)):
        failure_count = sum(sequence in failed for sequence in sequences)
        metrics[role] = {
            "walks": len(sequences),
            "failed": failure_count,
            "failure_rate": compute_percentage(failure_count, len(sequences)),
        }
    return metrics

"""The error rates that a scorer gives on a calibration set, with confidence intervals."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.embedding.inputs import select_frame_indices
from gaitway_models.matching import IDENTIFY_POLICY, VERIFY_POLICY, Scorer
from gaitway_training.calibration.condition_matching import NO_SEQUENCE
from gaitway_training.calibration.fit import CalibrationSet

_MAX_PROBES = 300
_RESAMPLE_COUNT = 1000

FMR = f"Verify FMR, target {VERIFY_POLICY.error_rate:.1%}"
FNMR = "Verify FNMR"
FPIR = f"Identify FPIR, target {IDENTIFY_POLICY.error_rate:.0%}"
FNIR = "Identify FNIR"


class RateEstimate(NamedTuple):
    """A fraction with its 95% interval, from resampling the probes' subjects."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2%} ({self.low:.2%} to {self.high:.2%})"


def measure_error_rates(scorer: Scorer, calibration_set: CalibrationSet) -> dict[str, RateEstimate]:
    """Return the rates at the default policies, by name.

    Each probe searches a gallery of one sequence per subject, in the conditions nearest to its own.
    FNMR and FNIR are missing if no subject has two sequences.
    """
    sequences, neighbors = calibration_set.sequences, calibration_set.neighbors
    errors: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for index in select_frame_indices(len(sequences), _MAX_PROBES):
        subject_id, probe = sequences[index].subject_id, sequences[index].templates[0]
        references = [sequences[i] for i in neighbors[index] if i != NO_SEQUENCE]
        gallery = {each.subject_id: each.templates[:1] for each in references}
        non_mated_gallery = {
            key: templates for key, templates in gallery.items() if key != subject_id
        }
        (non_mated,) = scorer.compare_with_gallery([probe], non_mated_gallery)
        errors[FMR][subject_id] += [
            non_mated.verify(claim, VERIFY_POLICY).decision.is_match for claim in non_mated_gallery
        ]
        errors[FPIR][subject_id].append(non_mated.identify(IDENTIFY_POLICY).decision.is_match)
        if subject_id in gallery:
            (mated,) = scorer.compare_with_gallery([probe], gallery)
            errors[FNMR][subject_id].append(
                not mated.verify(subject_id, VERIFY_POLICY).decision.is_match
            )
            candidates, decision = mated.identify(IDENTIFY_POLICY)
            errors[FNIR][subject_id].append(
                not decision.is_match or candidates[0].subject != subject_id
            )
    return {
        name: _estimate_rate(np.array([(sum(each), len(each)) for each in errors[name].values()]))
        for name in (FMR, FNMR, FPIR, FNIR)
        if name in errors
    }


def _estimate_rate(counts: Floats) -> RateEstimate:
    """Bootstrap a rate from [subjects, 2] `counts` of errors and trials."""
    resampled = np.random.default_rng(0).choice(counts, (_RESAMPLE_COUNT, len(counts))).sum(axis=1)
    low, high = np.quantile(resampled[:, 0] / resampled[:, 1], (0.025, 0.975))
    error_count, trial_count = counts.sum(axis=0)
    # The rule of three: with no error in n trials, the upper bound is 3/n.
    return RateEstimate(error_count / trial_count, low, max(high, min(3 / trial_count, 1)))

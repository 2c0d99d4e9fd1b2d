"""Score normalization: from distances to z-scores against non-mated pairs in the same conditions.

A camera or a segmenter that distorts everybody alike shrinks all distances by about one factor,
the `scale`. It is 1 in the conditions of the calibration. A cohort of other subjects measures it,
and so does a sample's own shape sensitivity, less precisely.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Any, NamedTuple, Self

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.bundles.manifest import Calibration, NonMatedDistribution, Normalization
from gaitway_models.embedding.distance import Distances
from gaitway_models.embedding.template import Template

MIN_SCALE = 0.05

_TYPICAL_SHAPE_SCALE = 0.74  # of a cohort that was stored without shape sensitivities
# A cohort's nearest subjects are expected at no less than this fraction of the non-mated mean.
_MIN_EXPECTED_DISTANCE = 0.15


@dataclass(frozen=True)
class RelativeDistances:
    """Distances relative to the calibration's non-mated distribution at each pair's overlap.

    Attributes:
        ratio: The distance divided by the non-mated mean.
        max_score: The z-score at distance 0, which is that mean divided by its standard deviation.
        overlap_weight: 1, falling to 0 below the minimum calibrated overlap.
    """

    ratio: Floats
    max_score: Floats
    overlap_weight: Floats

    @classmethod
    def from_distances(cls, pairs: Distances, non_mated: NonMatedDistribution) -> Self:
        mean = np.interp(pairs.overlap, non_mated.overlaps, non_mated.locations)
        std = np.interp(pairs.overlap, non_mated.overlaps, non_mated.spreads)
        overlap_weight = np.minimum(pairs.overlap / non_mated.overlaps[0], 1) ** 2
        return cls(pairs.distance.clip(0) / mean, mean / std, overlap_weight)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.ratio[index], self.max_score[index], self.overlap_weight[index])

    def compute_scores(self, scale: float = 1) -> Floats:
        """Return z-scores, where non-mated distances are `scale` times the calibration's."""
        return np.asarray(self.overlap_weight * self.max_score * (1 - self.ratio / scale))


def compute_calibrated_scores(pairs: Distances, non_mated: NonMatedDistribution | None) -> Floats:
    """Return z-scores at scale 1, or the negated distances if there is no calibration."""
    if non_mated is None:
        return -pairs.distance
    return RelativeDistances.from_distances(pairs, non_mated).compute_scores().astype(np.float32)


def estimate_cohort_scale(
    cohort: RelativeDistances, penalties: Floats, cohort_size: int, neighbor_count: int
) -> float:
    """Estimate the scale from the nearest subjects of a cohort.

    Each is compared with the expected order statistic of its rank. The nearest subjects are those
    that share the probe's conditions, also in a gallery of several cameras.

    Args:
        cohort: [N], each subject's nearest template. It holds at least the nearest subjects.
        penalties: [N], the z-score that each subject gains by chance from its template count.
        cohort_size: The number of subjects that `cohort` was selected from.
        neighbor_count: The number of nearest subjects to use.
    """
    nearest = np.argsort(penalties - cohort.compute_scores(), kind="stable")[:neighbor_count]
    quantiles = (np.arange(len(nearest)) + 0.625) / (cohort_size + 0.25)  # Blom's approximation
    expected_scores = penalties[nearest] - [NormalDist().inv_cdf(q) for q in quantiles]
    expected_ratios = 1 - expected_scores / cohort.max_score[nearest]
    return float(np.mean(cohort.ratio[nearest] / expected_ratios.clip(_MIN_EXPECTED_DISTANCE)))


class CohortStatistics(NamedTuple):
    """What the other subjects of a gallery show about a probe and a reference.

    Attributes:
        size: Their number.
        probe_scale: `estimate_cohort_scale` of the probe's distances to them.
        reference_scale: The same for the reference.
        templates: The nearest subjects' best templates.
        runner_up_rgb_score: The probe's second-highest appearance score among all subjects, or NaN.
    """

    size: int
    probe_scale: float
    reference_scale: float
    templates: Sequence[Template]
    runner_up_rgb_score: float


class Scale(NamedTuple):
    """The scale of a comparison.

    Attributes:
        value: For a match by gait alone.
        support_value: For gait as the support of appearance. It is higher where the probe is
            farther from the whole cohort than the reference is, as from another view.
        is_limited_by_cohort: Whether the cohort lowered `value` more than the sample did.
    """

    value: float
    support_value: float
    is_limited_by_cohort: bool


def estimate_scale(
    probe: Template, reference: Template, cohort: CohortStatistics | None, calibration: Calibration
) -> Scale:
    """Return the weighted mean of the sample's scale and the cohort's.

    The sample's scale falls with the shape sensitivity, and with the fraction of the body that both
    templates lack: an occlusion on both sides is a shared defect, and the locator reports many
    other distortions as occlusions.

    A cohort can always lower the scale. It can raise it only as far as it shares the pair's
    conditions. If the reference is far from it, and the pair's sample scale is below the cohort's
    own, the pair comes from another camera, about which the cohort says nothing.
    """
    parameters = calibration.normalization
    shape_scale = _compute_shape_scale([probe, reference], calibration, parameters.unmeasured_scale)
    visibility = np.maximum(probe.gait.visibility, reference.gait.visibility).mean(dtype=float)
    sample_scale = _allow_for_tail(shape_scale, parameters.sample_tail_exponent, parameters)
    sample_scale = min(max(sample_scale * visibility**parameters.visibility_exponent, MIN_SCALE), 1)
    if cohort is None:
        return Scale(sample_scale, sample_scale, is_limited_by_cohort=False)

    view_gain = max(cohort.probe_scale / max(cohort.reference_scale, MIN_SCALE), 1)
    cohort_scale = _allow_for_tail(cohort.probe_scale, parameters.cohort_tail_exponent, parameters)
    cohort_scale *= min(view_gain, parameters.max_view_gain)
    cohort_scale = min(max(cohort_scale, MIN_SCALE), parameters.max_scale)
    weight = cohort.size / (cohort.size + 1)
    if cohort_scale > sample_scale:
        weight = cohort.size / (cohort.size + parameters.sample_weight)
        shape_ratio = (
            _compute_shape_scale(cohort.templates, calibration, _TYPICAL_SHAPE_SCALE) / shape_scale
        )
        cohort_visibility = np.mean([t.gait.visibility for t in cohort.templates], dtype=float)
        visibility_ratio = max(cohort_visibility / max(visibility, MIN_SCALE), 1)
        mismatch = (
            cohort.reference_scale * shape_ratio * visibility_ratio**parameters.visibility_exponent
        )
        weight *= float(np.interp(mismatch, parameters.cohort_mismatch_range, (1, 0)))
    cohort_loss, sample_loss = weight * (1 - cohort_scale), (1 - weight) * (1 - sample_scale)

    # People in one uniform have more similar outlines, and a heavier tail than the cohort shows.
    uniformity = np.interp(cohort.runner_up_rgb_score, parameters.uniform_score_range, (0, 1))
    uniform_loss = parameters.uniform_loss * float(np.nan_to_num(uniformity))
    cohort_loss += uniform_loss * (1 - cohort_loss - sample_loss)
    scale = 1 - cohort_loss - sample_loss
    support_scale = max(scale, min(scale * view_gain, cohort.probe_scale))
    return Scale(scale, support_scale, cohort_loss > sample_loss)


def _compute_shape_scale(
    templates: Sequence[Template], calibration: Calibration, default: float
) -> float:
    """Return the scale that the mean shape sensitivity predicts, or `default` if none is stored."""
    sensitivities = [t.sensitivity for t in templates if t.sensitivity is not None]
    if not sensitivities:
        return default
    mean_distance = calibration.normalization.sensitivity_ratio * fmean(sensitivities)
    return max(mean_distance / calibration.gait.locations[-1], MIN_SCALE)


def _allow_for_tail(scale: float, exponent: float, parameters: Normalization) -> float:
    return float(scale * min(scale / parameters.heavy_tail_scale, 1) ** exponent)

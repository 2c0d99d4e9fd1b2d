"""Score-level fusion: of gait with appearance, and of one subject's templates."""

import math

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.bundles.manifest import Calibration, Fusion, Manifest

# Non-mated scores against two templates are more correlated than the templates are similar.
_CORRELATION_EXPONENT = 0.8


def compute_rgb_evidence(rgb_scores: Floats, calibration: Calibration) -> Floats:
    """Reduce the subjects' appearance z-scores [N] to evidence. A NaN means none.

    Only the most similar subject gets any, and no more than its margin over the second allows. So
    appearance counts if it is rare in the gallery, and a uniform or a shared color cast does not.
    """
    evidence = np.full(len(rgb_scores), np.nan)
    if calibration.rgb and np.count_nonzero(~np.isnan(rgb_scores)) >= 2:
        first, second = np.argsort(-rgb_scores, kind="stable")[:2]
        excess = max(rgb_scores[second] - calibration.fusion.max_runner_up_score, 0)
        evidence[first] = rgb_scores[first] - excess
    return evidence


def fuse_modalities(
    gait_scores: Floats, support_scores: Floats, rgb_scores: Floats, parameters: Fusion
) -> Floats:
    """Add a bonus for similar appearance to gait's support. All are z-scores.

    Dissimilar appearance, or a NaN for none, leaves the gait score as it is, since people change
    clothes. The bonus is bounded, so gait has to supply the rest of any match.
    """
    weights = np.nan_to_num(np.interp(rgb_scores, parameters.rgb_score_range, (0, 1))) ** 2
    return np.asarray(gait_scores + weights * (support_scores - gait_scores + parameters.rgb_bonus))


def fuse_by_concatenation(gait_scores: Floats, rgb_scores: Floats, manifest: Manifest) -> Floats:
    """Return the paper's fusion, the mean over both branches' parts, in rows that have no NaN."""
    if manifest.rgb is None:
        return gait_scores
    part_counts = len(manifest.gait.parts), len(manifest.rgb.parts)
    fused = np.average([gait_scores, rgb_scores], axis=0, weights=part_counts)
    return np.where(np.isnan(rgb_scores).any(axis=-1, keepdims=True), gait_scores, fused)


def fuse_templates(scores: Floats, similarities: Floats) -> float:
    """Combine a probe's z-scores [K] against one subject's templates by Stouffer's method.

    Args:
        similarities: [K, K] between the templates: 1 if identical, and 0 at the non-mated mean.
    """
    correlations = similarities.clip(0, 1) ** _CORRELATION_EXPONENT
    np.fill_diagonal(correlations, 1)
    return float(scores.mean() / math.sqrt(correlations.mean()))

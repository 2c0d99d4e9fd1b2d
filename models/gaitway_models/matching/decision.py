"""The decision over ranked candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import NormalDist
from typing import NamedTuple

from gaitway_models.bundles.manifest import Calibration


@dataclass(frozen=True)
class Policy:
    """What a caller requires of a match.

    Attributes:
        error_rate: The target FMR in Verify, or the target FPIR in Identify.
        uses_rgb: Whether appearance counts as evidence beside gait.
    """

    error_rate: float
    uses_rgb: bool


VERIFY_POLICY = Policy(error_rate=0.001, uses_rgb=False)
IDENTIFY_POLICY = Policy(error_rate=0.01, uses_rgb=True)


@dataclass(frozen=True)
class Candidate[Subject]:
    """A subject's z-scores.

    Attributes:
        score: Gait and appearance fused.
        gait_score: Gait alone, normalized.
        support_score: Gait as it enters the fusion; see `Scale.support_value`.
        rgb_score: Appearance alone, not normalized. None without color.
        best_template: The index of the subject's template with the most similar gait.
    """

    subject: Subject
    score: float
    gait_score: float
    support_score: float
    rgb_score: float | None
    best_template: int


class DecisionLimit(StrEnum):
    """Why the best candidate is not a match. The API has a value of the same name for each."""

    NONE = "NONE"
    UNCALIBRATED = "UNCALIBRATED"
    SCORE = "SCORE"
    GAIT_SUPPORT = "GAIT_SUPPORT"
    COHORT = "COHORT"
    DISTINCTIVENESS = "DISTINCTIVENESS"
    OCCLUSION = "OCCLUSION"


@dataclass(frozen=True)
class Decision:
    """Whether the first candidate is a match, and what limited the decision."""

    is_match: bool
    threshold: float | None
    error_rate: float
    calibrated: bool
    limited_by: DecisionLimit
    beyond_calibration: bool = False
    note: str = ""


class MatchResult[Subject](NamedTuple):
    """Candidates by descending score, and the decision. A match is always the first candidate."""

    candidates: list[Candidate[Subject]]
    decision: Decision


class Evidence(NamedTuple):
    """What explains the best gait score.

    Attributes:
        raw_score: That score at scale 1.
        is_limited_by_cohort: Whether the cohort lowered it more than the sample did.
        is_occluded: Whether the two templates have little of the body in common.
        has_segmenter_mismatch: Whether different segmenters made the two samples.
    """

    raw_score: float
    is_limited_by_cohort: bool
    is_occluded: bool
    has_segmenter_mismatch: bool


_NOTES = {
    DecisionLimit.UNCALIBRATED: "The bundle has no thresholds, so nothing matches. "
    "Run `gaitway calibrate`.",
    DecisionLimit.GAIT_SUPPORT: "The clothes are alike, and gait does not support a match.",
    DecisionLimit.COHORT: "Other subjects score nearly as high in these conditions.",
    DecisionLimit.DISTINCTIVENESS: "The silhouettes carry little identity information, and too "
    "few other subjects from this camera are enrolled to normalize the score. Check the image "
    "with `gaitway inspect`, and enroll more subjects or more sequences from this camera.",
    DecisionLimit.OCCLUSION: "Too little of the body is visible in both samples.",
}
_SEGMENTER_NOTE = "Different segmenters made the probe and the reference, which lowers the score."


def compute_threshold(fmr: float) -> float:
    """Return the z-score that a non-mated comparison exceeds with probability `fmr`."""
    return -NormalDist().inv_cdf(max(fmr, math.ulp(0)))


def decide_without_calibration[Subject](
    candidates: Sequence[Candidate[Subject]], policy: Policy
) -> MatchResult[Subject]:
    """Rank `candidates`. None of them is a match."""
    limit = DecisionLimit.UNCALIBRATED
    decision = Decision(False, None, policy.error_rate, False, limit, note=_NOTES[limit])
    return MatchResult(_rank_candidates(candidates, policy.uses_rgb), decision)


def decide_match[Subject](
    candidates: Sequence[Candidate[Subject]],
    evidence: Evidence,
    policy: Policy,
    comparison_count: int,
    calibration: Calibration,
) -> MatchResult[Subject]:
    """Rank `candidates` and decide over all of them.

    A non-mated probe matches any of `comparison_count` subjects at `policy.error_rate`. If a
    candidate passes by gait alone, appearance cannot put another ahead of it.
    """
    fmr = -math.expm1(math.log1p(-policy.error_rate) / comparison_count)
    threshold = compute_threshold(fmr)
    if any(candidate.gait_score >= threshold for candidate in candidates):
        candidates = [c if c.gait_score >= threshold else _remove_rgb(c) for c in candidates]
    ranked = _rank_candidates(candidates, policy.uses_rgb)
    best = ranked[0]
    is_supported = best.support_score >= calibration.fusion.min_support_score
    is_match = best.gait_score >= threshold or (best.score >= threshold and is_supported)

    if is_match:
        limit = DecisionLimit.NONE
    elif evidence.raw_score >= threshold:
        limit = (
            DecisionLimit.COHORT if evidence.is_limited_by_cohort else DecisionLimit.DISTINCTIVENESS
        )
    elif max(best.score, best.rgb_score or -math.inf) >= threshold:
        limit = DecisionLimit.GAIT_SUPPORT
    else:
        limit = DecisionLimit.OCCLUSION if evidence.is_occluded else DecisionLimit.SCORE

    notes = [_NOTES[limit]] if limit in _NOTES else []
    if evidence.has_segmenter_mismatch:
        notes.append(_SEGMENTER_NOTE)
    if is_extrapolated := fmr < 1 / calibration.gait.walks:
        notes.append(
            f"This asks for a false match rate of {fmr:.2g} for each subject. The calibration had "
            f"{calibration.gait.walks:,} sequences of {calibration.gait.people:,} subjects, so the "
            "threshold is extrapolated. Run `gaitway calibrate` on more of your own clips."
        )
    note = " ".join(notes)
    decision = Decision(is_match, threshold, policy.error_rate, True, limit, is_extrapolated, note)
    return MatchResult(ranked, decision)


def _remove_rgb[Subject](candidate: Candidate[Subject]) -> Candidate[Subject]:
    if candidate.score == candidate.gait_score:
        return candidate
    return replace(candidate, score=candidate.gait_score)


def _rank_candidates[Subject](
    candidates: Sequence[Candidate[Subject]], uses_rgb: bool
) -> list[Candidate[Subject]]:
    scored = candidates if uses_rgb else map(_remove_rgb, candidates)
    return sorted(scored, key=lambda candidate: -candidate.score)

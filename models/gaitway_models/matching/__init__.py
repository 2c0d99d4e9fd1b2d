"""From templates to scores, ranked candidates and decisions."""

from gaitway_models.matching.comparison import GalleryComparison
from gaitway_models.matching.decision import (
    IDENTIFY_POLICY,
    VERIFY_POLICY,
    Candidate,
    Decision,
    DecisionLimit,
    MatchResult,
    Policy,
    compute_threshold,
)
from gaitway_models.matching.scorer import Scorer

__all__ = [
    "IDENTIFY_POLICY",
    "VERIFY_POLICY",
    "Candidate",
    "Decision",
    "DecisionLimit",
    "GalleryComparison",
    "MatchResult",
    "Policy",
    "Scorer",
    "compute_threshold",
]

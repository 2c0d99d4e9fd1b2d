"""One probe against the subjects of a gallery: normalized and fused scores for each subject."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gaitway_models.arrays import Floats, Integers
from gaitway_models.bundles.manifest import Calibration, Manifest
from gaitway_models.embedding.distance import Distances, compute_distances
from gaitway_models.embedding.template import Template
from gaitway_models.matching.decision import (
    Candidate,
    Evidence,
    MatchResult,
    Policy,
    decide_match,
    decide_without_calibration,
)
from gaitway_models.matching.fusion import (
    compute_rgb_evidence,
    fuse_by_concatenation,
    fuse_modalities,
    fuse_templates,
)
from gaitway_models.matching.normalization import (
    CohortStatistics,
    RelativeDistances,
    Scale,
    compute_calibrated_scores,
    estimate_cohort_scale,
    estimate_scale,
)

_MAX_COHORT_SIZE = 32  # subjects compared with the reference
_MAX_FUSED_SUBJECTS = 5  # the subjects with the best templates, whose templates are combined
_MAX_FUSED_TEMPLATES = 64  # the newest of each
_OCCLUDED_OVERLAP = 0.6


class GalleryComparison[Subject]:
    """A probe's distances [M] to the templates of `subjects`, in their order."""

    def __init__(
        self,
        manifest: Manifest,
        probe: Template,
        subjects: Mapping[Subject, Sequence[Template]],
        gallery_size: int,
        gait: Distances,
        rgb: Distances,
    ) -> None:
        self._manifest = manifest
        self._probe = probe
        self._keys, self._templates = list(subjects), list(subjects.values())
        self._gallery_size = gallery_size
        self._gait, self._rgb = gait, rgb
        self._counts = np.array([len(templates) for templates in self._templates])
        self._starts = self._counts.cumsum() - self._counts
        calibration = manifest.calibration
        self._raw_gait_scores = compute_calibrated_scores(
            gait, calibration.gait if calibration else None
        )
        self._raw_rgb_scores = compute_calibrated_scores(
            rgb, calibration.rgb if calibration else None
        )
        self._best_gait = self._find_best_templates(self._raw_gait_scores)
        self._best_rgb = self._find_best_templates(self._raw_rgb_scores)
        penalty = calibration.fusion.template_count_penalty if calibration else 0
        self._penalties = penalty * np.log(self._counts)
        self._ranking = np.argsort(
            self._penalties - self._raw_gait_scores[self._best_gait], kind="stable"
        )

    def identify(self, policy: Policy) -> MatchResult[Subject]:
        """Rank all subjects, and decide at the FPIR in `policy`."""
        return self._decide(self._ranking, policy, self._gallery_size)

    def verify(self, subject: Subject, policy: Policy) -> MatchResult[Subject]:
        """Decide on one subject at the FMR in `policy`."""
        return self._decide(np.array([self._keys.index(subject)]), policy, comparison_count=1)

    def _decide(
        self, indices: Integers, policy: Policy, comparison_count: int
    ) -> MatchResult[Subject]:
        """Score the subjects at `indices`, all at the scale that is estimated for the first."""
        calibration = self._manifest.calibration
        if calibration is None:
            gait = self._raw_gait_scores
            fused = fuse_by_concatenation(gait, self._raw_rgb_scores, self._manifest)
            fused = fused[self._find_best_templates(fused)]
            gait = gait[self._best_gait]
            candidates = self._list_candidates(indices, fused, gait, gait)
            return decide_without_calibration(candidates, policy)
        relative = RelativeDistances.from_distances(self._gait, calibration.gait)
        cohort = self._measure_cohort(relative[self._best_gait], indices[0], calibration)
        scale = estimate_scale(
            self._probe, self._get_best_template(indices[0]), cohort, calibration
        )
        template_scores = relative.compute_scores(scale.value)
        gait = template_scores[self._best_gait] - self._penalties
        for index in indices[:_MAX_FUSED_SUBJECTS]:
            if self._counts[index] > 1:
                combined = self._fuse_subject(index, template_scores, scale.value, calibration)
                penalty = calibration.fusion.combined_penalty_fraction * self._penalties[index]
                gait[index] = max(gait[index], combined - penalty)
        support = relative[self._best_gait].compute_scores(scale.support_value) - self._penalties
        support = np.maximum(gait, support)
        rgb = self._raw_rgb_scores[self._best_rgb] - self._penalties
        rgb = compute_rgb_evidence(rgb, calibration)
        fused = fuse_modalities(gait, support, rgb, calibration.fusion)
        candidates = self._list_candidates(indices, fused, gait, support)
        evidence = self._collect_evidence(indices[0], scale)
        return decide_match(candidates, evidence, policy, comparison_count, calibration)

    def _measure_cohort(
        self, nearest: RelativeDistances, index: int, calibration: Calibration
    ) -> CohortStatistics | None:
        """Describe the subjects other than `index`. `nearest` has each one's best template."""
        is_comparable = nearest.overlap_weight[self._ranking] == 1
        cohort = self._ranking[is_comparable & (self._ranking != index)]
        if not len(cohort):
            return None
        size = len(cohort) + self._gallery_size - len(self._keys)
        cohort = cohort[:_MAX_COHORT_SIZE]
        templates = [self._get_best_template(member) for member in cohort]
        from_reference = self._compare([self._get_best_template(index)], templates, calibration)[0]
        neighbor_count = calibration.normalization.neighbor_count
        probe_scale, reference_scale = (
            estimate_cohort_scale(pairs, self._penalties[cohort], size, neighbor_count)
            for pairs in (nearest[cohort], from_reference)
        )
        runner_up = -np.sort(-self._raw_rgb_scores[self._best_rgb])[1]
        return CohortStatistics(size, probe_scale, reference_scale, templates, float(runner_up))

    def _collect_evidence(self, index: int, scale: Scale) -> Evidence:
        column = self._best_gait[index]
        segmenter_ids = {self._probe.segmenter_id, self._get_best_template(index).segmenter_id}
        return Evidence(
            raw_score=self._raw_gait_scores[column] - self._penalties[index],
            is_limited_by_cohort=scale.is_limited_by_cohort,
            is_occluded=self._gait.overlap[column] < _OCCLUDED_OVERLAP,
            has_segmenter_mismatch=len(segmenter_ids - {None}) > 1,
        )

    def _fuse_subject(
        self, index: int, template_scores: Floats, scale: float, calibration: Calibration
    ) -> float:
        templates = self._templates[index][-_MAX_FUSED_TEMPLATES:]
        end = self._starts[index] + self._counts[index]
        similarities = 1 - self._compare(templates, templates, calibration).ratio / scale
        return fuse_templates(template_scores[end - len(templates) : end], similarities)

    def _compare(
        self, probes: Sequence[Template], references: Sequence[Template], calibration: Calibration
    ) -> RelativeDistances:
        pairs = compute_distances(
            [p.gait for p in probes], [r.gait for r in references], self._manifest.gait.distance
        )
        return RelativeDistances.from_distances(pairs, calibration.gait)

    def _find_best_templates(self, scores: Floats) -> Integers:
        """Return each subject's column with the highest score; its first if all are NaN."""
        labels = np.repeat(np.arange(len(self._counts)), self._counts)
        return np.lexsort((-scores, labels))[self._starts]

    def _get_best_template(self, index: int) -> Template:
        return self._templates[index][int(self._best_gait[index] - self._starts[index])]

    def _list_candidates(
        self, indices: Integers, fused: Floats, gait: Floats, support: Floats
    ) -> list[Candidate[Subject]]:
        rgb = [
            None if math.isnan(x) else x
            for x in self._raw_rgb_scores[self._best_rgb[indices]].tolist()
        ]
        return list(
            map(
                Candidate,
                [self._keys[index] for index in indices.tolist()],
                fused[indices].tolist(),
                gait[indices].tolist(),
                support[indices].tolist(),
                rgb,
                (self._best_gait - self._starts)[indices].tolist(),
                strict=True,
            )
        )

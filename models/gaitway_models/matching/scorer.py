"""Compares a probe with subjects, and decides. The server and the evaluation both call it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import Calibration
from gaitway_models.embedding.distance import Distances, compute_distances
from gaitway_models.embedding.template import Template
from gaitway_models.matching.comparison import GalleryComparison
from gaitway_models.matching.decision import IDENTIFY_POLICY, VERIFY_POLICY, MatchResult, Policy
from gaitway_models.matching.fusion import fuse_by_concatenation, fuse_modalities
from gaitway_models.matching.normalization import compute_calibrated_scores


class Scores(NamedTuple):
    """[N, M] each; higher is more similar. `rgb` is NaN where either side has no color."""

    fused: Floats
    gait: Floats
    rgb: Floats


class Scorer:
    """Compares the templates of one bundle. Thread-safe.

    Args:
        calibration: Replaces the bundle's own.
    """

    def __init__(self, bundle: Bundle, calibration: Calibration | None = None) -> None:
        self._bundle_id = bundle.id
        self._manifest = bundle.manifest.model_copy(
            update={"calibration": calibration or bundle.manifest.calibration}
        )

    def identify[Subject](
        self,
        probe: Template,
        subjects: Mapping[Subject, Sequence[Template]],
        gallery_size: int | None = None,
        policy: Policy = IDENTIFY_POLICY,
    ) -> MatchResult[Subject]:
        """Search `subjects`, which is not empty, for `probe` (1:N).

        Args:
            gallery_size: The gallery's subject count, if `subjects` is a shortlist of the nearest.
        """
        return self.compare_with_gallery([probe], subjects, gallery_size)[0].identify(policy)

    def verify[Subject](
        self,
        probe: Template,
        subject: Subject,
        subjects: Mapping[Subject, Sequence[Template]],
        gallery_size: int | None = None,
        policy: Policy = VERIFY_POLICY,
    ) -> MatchResult[Subject]:
        """Compare `probe` with one `subject` (1:1). The rest of `subjects` is the cohort."""
        return self.compare_with_gallery([probe], subjects, gallery_size)[0].verify(subject, policy)

    def compare_with_gallery[Subject](
        self,
        probes: Sequence[Template],
        subjects: Mapping[Subject, Sequence[Template]],
        gallery_size: int | None = None,
    ) -> list[GalleryComparison[Subject]]:
        """Compute each probe's distances once, for any number of decisions."""
        references = [template for templates in subjects.values() for template in templates]
        gait, rgb = self._compute_distances(probes, references)
        subject_count = max(gallery_size or 0, len(subjects))
        return [
            GalleryComparison(
                self._manifest,
                probe,
                subjects,
                subject_count,
                Distances(gait.distance[row], gait.overlap[row]),
                Distances(rgb.distance[row], rgb.overlap[row]),
            )
            for row, probe in enumerate(probes)
        ]

    def compare_all(self, probes: Sequence[Template], references: Sequence[Template]) -> Scores:
        """Score every pair without normalization, to rank sequences. Neither may be empty."""
        calibration = self._manifest.calibration
        gait_pairs, rgb_pairs = self._compute_distances(probes, references)
        gait = compute_calibrated_scores(gait_pairs, calibration.gait if calibration else None)
        rgb = compute_calibrated_scores(rgb_pairs, calibration.rgb if calibration else None)
        if calibration is None:
            return Scores(fuse_by_concatenation(gait, rgb, self._manifest), gait, rgb)
        fused = fuse_modalities(gait, gait, rgb, calibration.fusion) if calibration.rgb else gait
        return Scores(fused, gait, rgb)

    def _compute_distances(
        self, probes: Sequence[Template], references: Sequence[Template]
    ) -> tuple[Distances, Distances]:
        """Return gait and RGB distances. The latter are NaN where either side has no color."""
        if any(template.bundle_id != self._bundle_id for template in (*probes, *references)):
            raise ValueError("templates of different bundles cannot be compared")
        gait = compute_distances(
            [probe.gait for probe in probes],
            [reference.gait for reference in references],
            self._manifest.gait.distance,
        )
        rgb = Distances(np.full_like(gait.distance, np.nan), np.ones_like(gait.overlap))
        rows = {row: probe.rgb for row, probe in enumerate(probes) if probe.rgb}
        columns = {column: each.rgb for column, each in enumerate(references) if each.rgb}
        if self._manifest.rgb and rows and columns:
            pairs = compute_distances(
                [*rows.values()], [*columns.values()], self._manifest.rgb.distance
            )
            cells = np.ix_([*rows], [*columns])
            rgb.distance[cells], rgb.overlap[cells] = pairs
        return gait, rgb

"""Comparison scores between embedded sequences, for each modality."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.bundles.manifest import DistanceMetric
from gaitway_models.embedding.distance import compute_distances
from gaitway_models.embedding.template import PartEmbeddings, Template
from gaitway_models.matching import IDENTIFY_POLICY, Candidate, GalleryComparison, Scorer
from gaitway_training.data import LabeledSequence

_MAX_BATCH_PAIRS = 4_000_000


class LabeledScores(NamedTuple):
    """Each column's subject id, and one [probes, columns] score array per modality."""

    labels: list[str]
    scores: dict[str, Floats]


type ScoreFunction = Callable[[Sequence[LabeledSequence], Sequence[LabeledSequence]], LabeledScores]
"""Takes probes and a gallery. A pair that cannot be compared scores minus infinity."""


def batch_probes(
    probes: Sequence[LabeledSequence], gallery_size: int
) -> Iterator[Sequence[LabeledSequence]]:
    """Split `probes` into batches whose score matrices fit in memory."""
    batch_size = max(1, _MAX_BATCH_PAIRS // max(gallery_size, 1))
    return (probes[start : start + batch_size] for start in range(0, len(probes), batch_size))


class SequenceComparator:
    """Scores sequences that have a template. If none has color, only gait scores are returned."""

    def __init__(self, scorer: Scorer, templates: Mapping[LabeledSequence, Template]) -> None:
        self.scorer = scorer
        self.templates = templates
        self.has_color = any(template.rgb for template in templates.values())

    def score_sequences(
        self, probes: Sequence[LabeledSequence], gallery: Sequence[LabeledSequence]
    ) -> LabeledScores:
        """Return scores with one column per gallery sequence."""
        pairs = self.scorer.compare_all(self._get_templates(probes), self._get_templates(gallery))
        scores = {"gait": pairs.gait}
        if self.has_color:
            rgb = np.where(np.isnan(pairs.rgb), -np.inf, pairs.rgb)
            scores |= {"rgb": rgb, "fused": pairs.fused}
        return LabeledScores([reference.subject for reference in gallery], scores)

    def score_subjects(
        self, probes: Sequence[LabeledSequence], gallery: Sequence[LabeledSequence]
    ) -> LabeledScores:
        """Return scores with one column per gallery subject, as Identify computes them."""
        labels = list(dict.fromkeys(reference.subject for reference in gallery))
        comparisons = self.compare_with_gallery(probes, gallery)
        candidate_lists = [each.identify(IDENTIFY_POLICY).candidates for each in comparisons]
        fused = _build_score_matrix(candidate_lists, labels, "score")
        if not self.has_color:
            return LabeledScores(labels, {"gait": fused})
        gait = _build_score_matrix(candidate_lists, labels, "gait_score")
        sequence_labels, scores = self.score_sequences(probes, gallery)
        rgb = [scores["rgb"][:, np.equal(sequence_labels, label)].max(axis=1) for label in labels]
        return LabeledScores(labels, {"gait": gait, "rgb": np.stack(rgb, axis=1), "fused": fused})

    def compare_with_gallery(
        self, probes: Sequence[LabeledSequence], gallery: Sequence[LabeledSequence]
    ) -> list[GalleryComparison[str]]:
        """Compare each probe with every subject of `gallery`."""
        subjects: dict[str, list[Template]] = {}
        for reference in gallery:
            subjects.setdefault(reference.subject, []).append(self.templates[reference])
        return self.scorer.compare_with_gallery(self._get_templates(probes), subjects)

    def _get_templates(self, sequences: Sequence[LabeledSequence]) -> list[Template]:
        return [self.templates[sequence] for sequence in sequences]


def create_rgb_score_function(
    embeddings: Mapping[LabeledSequence, PartEmbeddings], metric: DistanceMetric
) -> ScoreFunction:
    """Create a function that scores by negated RGB distance, for stills, which have no gait."""

    def compute_scores(
        probes: Sequence[LabeledSequence], gallery: Sequence[LabeledSequence]
    ) -> LabeledScores:
        references = [embeddings[reference] for reference in gallery]
        pairs = compute_distances([embeddings[probe] for probe in probes], references, metric)
        return LabeledScores([reference.subject for reference in gallery], {"rgb": -pairs.distance})

    return compute_scores


def _build_score_matrix(
    candidate_lists: list[list[Candidate[str]]], labels: list[str], field: str
) -> Floats:
    rows = ({each.subject: getattr(each, field) for each in row} for row in candidate_lists)
    return np.array([[row[label] for label in labels] for row in rows], np.float32)

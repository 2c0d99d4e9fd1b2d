"""Fit a bundle's non-mated distance distribution to subjects outside its training set."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from gaitway_models.arrays import Floats, Integers
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import Calibration, DistanceMetric, NonMatedDistribution
from gaitway_models.embedding.distance import Distances, compute_distances
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.embedding.template import PartEmbeddings, Template
from gaitway_models.errors import AcquisitionError, UserError
from gaitway_models.inference.runtime import Runtime
from gaitway_models.matching import compute_threshold
from gaitway_models.occlusion.synthetic import sample_occlusion
from gaitway_models.samples.builder import MIN_SAMPLE_FRAMES
from gaitway_models.samples.sample import Sample
from gaitway_models.synthetic import Shot, Walker, render_sample
from gaitway_training.calibration.condition_matching import compute_descriptor, match_conditions
from gaitway_training.data import LabeledSequence
from gaitway_training.training.occlusion import occlude_sample

MIN_SUBJECTS = 5
MAX_SEQUENCES = 3000

_TAIL_QUANTILES = (0.1, 0.05, 0.02, 0.01, 0.005)
_MIN_PAIRS = 40
_OVERLAP_EDGES = (0.1, 0.35, 0.5, 0.65, 0.8, 0.93, 1.01)
_OCCLUSIONS = ("corner", "horizontal", "horizontal", "vertical", "moving")
_SYNTHETIC_SEEDS = range(900_000, 900_100)  # neither trained on nor used by any benchmark
# The scale that a typical calibration sample gets without a cohort. It is under 1 because the shape
# sensitivity falls less under a defect than the non-mated distances do.
_TYPICAL_SAMPLE_SCALE = 0.8


class EmbeddedSequence(NamedTuple):
    """A sequence's template, followed by one with a synthetic occlusion if there is a locator."""

    checksum: int
    subject_id: str
    descriptor: Floats
    templates: list[Template]


@dataclass(frozen=True)
class CalibrationSet:
    """Embedded sequences, in an order that depends on their content alone."""

    bundle: Bundle
    embedder: Embedder
    sequences: list[EmbeddedSequence]

    @classmethod
    def embed_sequences(
        cls,
        bundle: Bundle,
        sequences: Iterable[LabeledSequence],
        report_progress: Callable[[], None],
    ) -> Self:
        """Embed `sequences`, and omit those that the service would fail to acquire."""
        embedder, embedded = Embedder(bundle, Runtime()), []
        for sequence in sequences:
            report_progress()
            try:
                sample = sequence.load()
            except AcquisitionError:
                continue
            if len(sample) >= MIN_SAMPLE_FRAMES:
                embedded.append(_embed_sequence(bundle, embedder, sequence.subject, sample))
        return cls(bundle, embedder, sorted(embedded, key=lambda each: each.checksum))

    @cached_property
    def neighbors(self) -> Integers:
        """`match_conditions` of the sequences."""
        descriptors = np.array([sequence.descriptor for sequence in self.sequences])
        return match_conditions([sequence.subject_id for sequence in self.sequences], descriptors)

    def fit_calibration(self, description: str) -> Calibration:
        """Fit a calibration. It keeps the bundle's other normalization and fusion parameters."""
        manifest = self.bundle.manifest
        gait = self._fit_branch(lambda template: template.gait, manifest.gait.distance)
        if gait is None:
            raise UserError(
                f"Calibration needs usable sequences of at least {MIN_SUBJECTS} people, and "
                f"{_MIN_PAIRS} non-mated pairs. There are {len(self.sequences)} sequences of "
                f"{len({sequence.subject_id for sequence in self.sequences})} subjects."
            )
        rgb = None
        if manifest.rgb:
            rgb = self._fit_branch(lambda template: template.rgb, manifest.rgb.distance)
        if manifest.rgb and rgb is None:
            rgb = manifest.calibration.rgb if manifest.calibration else None
            description += "; the RGB branch keeps its calibration" if rgb else ""
        if manifest.rgb and rgb is None:
            rgb = self._fit_synthetic_rgb(manifest.rgb.distance)
            description += "; synthetic walkers for the RGB branch"
        previous = manifest.calibration or Calibration(data=description, gait=gait)
        sensitivity = np.median([each.templates[0].sensitivity or 0 for each in self.sequences])
        ratio = _TYPICAL_SAMPLE_SCALE * gait.locations[-1] / max(float(sensitivity), 1e-6)
        normalization = previous.normalization.model_copy(
            update={"sensitivity_ratio": round(ratio, 4)}
        )
        return Calibration(
            data=description,
            gait=gait,
            rgb=rgb,
            normalization=normalization,
            fusion=previous.fusion,
        )

    def _fit_branch(
        self, get_parts: Callable[[Template], PartEmbeddings | None], metric: DistanceMetric
    ) -> NonMatedDistribution | None:
        """Fit one branch's distribution. Return None if too few sequences have its modality."""
        parts = [list(filter(None, map(get_parts, each.templates))) for each in self.sequences]
        usable_indices = [index for index, variants in enumerate(parts) if variants]
        subject_count = len({self.sequences[index].subject_id for index in usable_indices})
        if subject_count < MIN_SUBJECTS:
            return None
        blocks = [
            compute_distances(parts[index], references, metric)
            for index in usable_indices
            if (references := [each for i in self.neighbors[index, 1:] for each in parts[i]])
        ]
        pairs = Distances(*(np.concatenate(each, axis=None) for each in zip(*blocks, strict=True)))
        return _fit_distribution(pairs, subject_count, len(usable_indices))

    def _fit_synthetic_rgb(self, metric: DistanceMetric) -> NonMatedDistribution | None:
        parts = [
            self.embedder.embed_rgb(
                render_sample(Walker.from_seed(seed), Shot(seed=seed), color=True, frames=3)
            )
            for seed in _SYNTHETIC_SEEDS
        ]
        upper_triangle = np.triu_indices(len(parts), k=1)
        pairs = Distances(
            *(values[upper_triangle] for values in compute_distances(parts, parts, metric))
        )
        return _fit_distribution(pairs, len(parts), len(parts))


def select_sequences(
    sequences: Sequence[LabeledSequence], subject_ids: Iterable[str], max_count: int
) -> list[LabeledSequence]:
    """Return these subjects' sequences, evenly subsampled to at most `max_count`."""
    selected_ids = set(subject_ids)
    selected = [sequence for sequence in sequences if sequence.subject in selected_ids]
    return selected[:: -(-len(selected) // max_count) or 1]


def build_distribution(
    curves: Floats, subject_count: int, sequence_count: int
) -> NonMatedDistribution:
    """Build a distribution from [bins, 3]: ascending overlaps, each with a mean and a std.

    Small overlaps have few pairs, so each is made at least as strict as every larger one.
    """
    overlaps, means, stds = curves[::-1].T
    threshold = compute_threshold(0.01)
    max_distances = np.minimum.accumulate(means - threshold * stds)
    stds = np.maximum.accumulate(stds)
    columns = (
        np.array([overlaps, max_distances + threshold * stds, stds])[:, ::-1].round(6).tolist()
    )
    return NonMatedDistribution(
        overlaps=columns[0],
        locations=columns[1],
        spreads=columns[2],
        people=subject_count,
        walks=sequence_count,
    )


def _embed_sequence(
    bundle: Bundle, embedder: Embedder, subject_id: str, sample: Sample
) -> EmbeddedSequence:
    silhouettes = sample.get_network_silhouettes()
    checksum, variants = zlib.crc32(silhouettes.tobytes()), [sample]
    if bundle.manifest.locator:
        occlusion = sample_occlusion(np.random.default_rng(checksum), _OCCLUSIONS)
        variants.append(occlude_sample(sample, occlusion)[0])
    templates = list(map(embedder.embed_sample, variants))
    return EmbeddedSequence(checksum, subject_id, compute_descriptor(silhouettes), templates)


def _fit_distribution(
    pairs: Distances, subject_count: int, sequence_count: int
) -> NonMatedDistribution | None:
    bins = np.digitize(pairs.overlap, _OVERLAP_EDGES)
    curves = [
        (float(np.median(pairs.overlap[in_bin])), *_fit_lower_tail(pairs.distance[in_bin]))
        for in_bin in (bins == index for index in range(1, len(_OVERLAP_EDGES)))
        if in_bin.sum() >= _MIN_PAIRS
    ]
    return build_distribution(np.array(curves), subject_count, sequence_count) if curves else None


def _fit_lower_tail(values: Floats) -> tuple[float, float]:
    """Return the mean and std of the normal distribution with the same low quantiles."""
    deviates = [NormalDist().inv_cdf(quantile) for quantile in _TAIL_QUANTILES]
    std, mean = np.polyfit(deviates, np.quantile(values, _TAIL_QUANTILES), 1)
    return float(mean), max(float(std), float(values.std()) / 2, 1e-6)

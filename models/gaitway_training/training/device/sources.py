"""The subjects of a sequence pool: recorded ones from disk, and rendered synthetic ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from torch.utils.data import DataLoader

from gaitway_models.bundles.manifest import KneeInput
from gaitway_models.embedding.knee_strip import extract_knee_strip
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.occlusion.geometry import mirror_frames
from gaitway_models.samples.sample import NETWORK_HEIGHT, Sample
from gaitway_models.synthetic import FIRST_TRAINING_SEED, Shot, Walker, render_sample
from gaitway_training.data import LabeledSequence
from gaitway_training.recipe import Sampling
from gaitway_training.training.device.sequence_pool import PoolSequence
from gaitway_training.training.subject_sources import load_usable_samples

_SYNTHETIC_LENGTH_FACTOR = 1.25  # relative to the clip length, as a margin for speed augmentation
_MAX_ELEVATION_DEGREES = 45
_OTHER_OUTFIT_PROBABILITY = 0.3
_BENT_ARMS_PROBABILITY = 0.15


def load_recorded_subject(
    sequences: Sequence[LabeledSequence], sampling: Sampling, knees: KneeInput | None
) -> list[PoolSequence]:
    """Load one subject's usable sequences, weighted by `sampling.favour`."""
    pool_sequences = []
    for sequence, sample in load_usable_samples(sequences, needs_color=False):
        weights = (
            w for prefix, w in sampling.favour.items() if sequence.condition.startswith(prefix)
        )
        pool_sequence = _build_sequence(sample, knees)
        pool_sequences.append(replace(pool_sequence, view=sequence.view, weight=math.prod(weights)))
    return pool_sequences


def render_synthetic_subject(
    index: int, sampling: Sampling, knees: KneeInput | None
) -> list[PoolSequence]:
    """Render `2 * sampling.batch.clips` sequences with random views and several outfits.

    A left-to-right sequence shows the other side of the body, and is mirrored as at inference.
    """
    rng = np.random.default_rng(index)
    frame_count = math.ceil(_SYNTHETIC_LENGTH_FACTOR * (sampling.frames + sampling.skip))
    sequences = []
    for _ in range(2 * sampling.batch.clips):
        outfit = int(rng.integers(2**31)) if rng.random() < _OTHER_OUTFIT_PROBABILITY else None
        walker = Walker.from_seed(FIRST_TRAINING_SEED + index, outfit)
        if rng.random() < _BENT_ARMS_PROBABILITY:
            gait = replace(
                walker.gait,
                arm_swing=rng.uniform(1, 6),
                arm_bias=rng.uniform(-10, 20),
                elbow_bend=rng.uniform(20, 140),
            )
            walker = replace(walker, gait=gait)
        shot = Shot.from_seed(int(rng.integers(2**31)), frame_count / FRAMES_PER_SECOND)
        shot = replace(shot, elevation=_MAX_ELEVATION_DEGREES * rng.random() ** 1.5)
        sample = render_sample(walker, shot, bool(knees and knees.colour), size=NETWORK_HEIGHT)
        if shot.heading > 180:
            color = None if sample.color is None else mirror_frames(sample.color)
            sample = Sample(mirror_frames(sample.silhouettes), color, sample.knees)
        sequences.append(_build_sequence(sample, knees))
    return sequences


def map_subjects[T](
    function: Callable[[T], list[PoolSequence]], items: Sequence[T], worker_count: int
) -> list[list[PoolSequence]]:
    """Apply `function` to each item in `worker_count` processes; 0 uses this process."""
    loader = DataLoader(items, None, num_workers=worker_count, collate_fn=function)  # type: ignore[arg-type, var-annotated]
    return list(loader)


def _build_sequence(sample: Sample, knees: KneeInput | None) -> PoolSequence:
    strip = extract_knee_strip(sample, knees.colour) if knees else None
    return PoolSequence(sample.get_network_silhouettes(), strip)

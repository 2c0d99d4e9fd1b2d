"""Sources of training clips: recorded subjects, and synthetic subjects rendered on demand."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gaitway_models.arrays import Integers
from gaitway_models.errors import AcquisitionError, UserError
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.samples.sample import NETWORK_HEIGHT, STORED_HEIGHT, Sample
from gaitway_models.synthetic import FIRST_TRAINING_SEED, Shot, Walker, render_sample
from gaitway_training.data import Dataset, LabeledSequence
from gaitway_training.recipe import Sampling

_MIN_SEQUENCE_FRAMES = 10  # shorter sequences are usually corrupt, and only a fallback
_OUTFIT_CHANGE_PROBABILITY = 0.4


def split_subjects(dataset: Dataset, held_out: list[str] | int) -> tuple[list[str], list[str]]:
    """Return the training and validation subject ids. See `Recipe.held_out`."""
    subject_ids = dataset.train_subjects
    if isinstance(held_out, int):
        validation_ids = subject_ids[max(len(subject_ids) - held_out, 0) :]
    else:
        validation_ids = [subject_id for subject_id in subject_ids if subject_id in held_out]
    if 2 * len(validation_ids) > len(subject_ids):
        validation_ids = []
    training_ids = [subject_id for subject_id in subject_ids if subject_id not in validation_ids]
    return training_ids, validation_ids


def group_sequences(
    sequences: Sequence[LabeledSequence], subjects: Sequence[str]
) -> list[list[LabeledSequence]]:
    """Return the sequences of each of `subjects`."""
    by_subject = defaultdict(list)
    for sequence in sequences:
        by_subject[sequence.subject].append(sequence)
    return [by_subject[subject] for subject in subjects]


def load_usable_samples(
    sequences: Sequence[LabeledSequence], needs_color: bool, min_frames: int = _MIN_SEQUENCE_FRAMES
) -> Iterator[tuple[LabeledSequence, Sample]]:
    """Lazily load one subject's sequences. Those under `min_frames` are only a fallback."""
    short_samples, error_message, has_long_sample = [], "", False
    for sequence in sequences:
        try:
            sample = sequence.load()
        except AcquisitionError as error:
            error_message = error.message
            continue
        if needs_color and sample.color is None:
            error_message = f"The RGB branch needs color, and {sequence.path} has none."
        elif len(sample) >= min_frames:
            has_long_sample = True
            yield sequence, sample
        else:
            short_samples.append((sequence, sample))
    if has_long_sample:
        return
    if not short_samples:
        raise UserError(f"{sequences[0].subject} has no usable sequence. {error_message}")
    yield from short_samples


class RecordedSubjects:
    """The sequences of a dataset by subject. A subject's label is its index in `subject_ids`."""

    def __init__(
        self,
        sequences: Sequence[LabeledSequence],
        subject_ids: Sequence[str],
        sampling: Sampling,
        needs_color: bool,
    ) -> None:
        self._sequences = group_sequences(sequences, subject_ids)
        self._sampling, self._needs_color = sampling, needs_color

    def __len__(self) -> int:
        return len(self._sequences)

    def shuffle_sequences(self, label: int, rng: np.random.Generator) -> list[LabeledSequence]:
        """Return a subject's sequences in a random order, weighted by `sampling.favour`."""
        sequences = self._sequences[label]
        weights = np.ones(len(sequences))
        for prefix, weight in self._sampling.favour.items():
            weights[[sequence.condition.startswith(prefix) for sequence in sequences]] *= weight
        return [sequences[index] for index in np.argsort(rng.exponential(1 / weights))]

    def sample_clip(self, sequences: Sequence[LabeledSequence], rng: np.random.Generator) -> Sample:
        """Sample a clip from the first usable one of `sequences`."""
        min_frames = 1 if self._sampling.frames == 1 else _MIN_SEQUENCE_FRAMES  # 1 for stills
        _, sample = next(load_usable_samples(sequences, self._needs_color, min_frames))
        return sample.select_frames(_sample_frame_indices(len(sample), self._sampling, rng))


def render_synthetic_clip(
    seed: int,
    shared_outfit_seed: int | None,
    camera_seed: int,
    frame_count: int,
    has_color: bool,
    rng: np.random.Generator,
) -> Sample:
    """Render a clip of one synthetic subject, in the training data's walking direction.

    Args:
        shared_outfit_seed: The seed of an outfit that the batch's subjects share, so that only gait
            separates them. Ignored with `has_color`, where each subject keeps one outfit.
        camera_seed: The seed of the view and the lighting.
    """
    outfit_seed = None if has_color else shared_outfit_seed
    if not has_color and rng.random() < _OUTFIT_CHANGE_PROBABILITY:
        outfit_seed = int(rng.integers(2**31))
    walker = Walker.from_seed(FIRST_TRAINING_SEED + seed, outfit_seed)
    shot = Shot.from_seed(camera_seed)
    shot = replace(shot, heading=shot.heading % 180, seed=int(rng.integers(2**31)))
    if not has_color:
        shot = replace(shot, seconds=frame_count / FRAMES_PER_SECOND)
        return render_sample(walker, shot, size=NETWORK_HEIGHT)
    return render_sample(walker, shot, color=True, frames=frame_count, size=STORED_HEIGHT)


def _sample_frame_indices(
    frame_count: int, sampling: Sampling, rng: np.random.Generator
) -> Integers:
    if not sampling.ordered:
        return rng.choice(frame_count, sampling.frames, replace=frame_count < sampling.frames)
    window = sampling.frames + sampling.skip
    start = rng.integers(max(frame_count - window, 0) + 1)
    offsets = np.sort(rng.choice(window, sampling.frames, replace=False))
    return np.asarray((start + offsets) % frame_count, int)

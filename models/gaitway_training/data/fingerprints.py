"""Identify subjects by the content of their sequences, independently of directory names."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gaitway_models.bundles.manifest import Manifest, TrainingSubject
from gaitway_models.embedding.inputs import select_frame_indices
from gaitway_models.errors import AcquisitionError
from gaitway_models.samples.alignment import crop_central_columns
from gaitway_models.samples.sample import Sample
from gaitway_training.data.parallel import DEFAULT_WORKER_COUNT, map_in_threads
from gaitway_training.data.sequence import LabeledSequence

_HASHED_FRAME_COUNT = 3
_DIGEST_BYTES = 6
_MAX_LOOKUP_SEQUENCES = 16  # per subject


class SequenceSummary(NamedTuple):
    fingerprint: str
    has_color: bool


def compute_fingerprint(sample: Sample) -> str:
    """Hash the first non-empty aligned silhouettes of `sample`.

    They are thresholded and cut to their central columns, so that raw masks and the pickles
    made from them have the same fingerprint.
    """
    indices = np.flatnonzero(sample.silhouettes.any(axis=(1, 2)))[:_HASHED_FRAME_COUNT]
    first_frames = Sample(sample.silhouettes[indices]).get_network_silhouettes()
    bits = np.packbits(crop_central_columns(first_frames) > 127)
    return hashlib.blake2b(bits.tobytes(), digest_size=_DIGEST_BYTES).hexdigest()


def summarize_subjects(sequences: Iterable[LabeledSequence]) -> dict[str, list[SequenceSummary]]:
    """Summarize the readable `sequences`, by subject id."""
    subjects = defaultdict(list)
    summaries = map_in_threads(_summarize_sequence, sequences, "Reading", DEFAULT_WORKER_COUNT)
    for sequence, summary in summaries.items():
        if summary:
            subjects[sequence.subject].append(summary)
    return dict(subjects)


def find_training_subjects(manifest: Manifest, sequences: Sequence[LabeledSequence]) -> set[str]:
    """Return the ids of the subjects in `sequences` that the bundle of `manifest` trained on."""
    return match_subjects(manifest.training_subjects, sequences)


def match_subjects(
    subjects: Iterable[TrainingSubject], sequences: Sequence[LabeledSequence]
) -> set[str]:
    """Return the subject ids in `sequences` that share a fingerprint with `subjects`.

    `subjects` list every training sequence, so a few sequences of each subject id are read.
    """
    known_fingerprints = {value for subject in subjects for value in subject.fingerprints}
    if not known_fingerprints:
        return set()
    by_subject = defaultdict(list)
    for sequence in sequences:
        by_subject[sequence.subject].append(sequence)
    selected = [
        group[index]
        for group in by_subject.values()
        for index in select_frame_indices(len(group), _MAX_LOOKUP_SEQUENCES)
    ]
    return {
        subject_id
        for subject_id, summaries in summarize_subjects(selected).items()
        if any(summary.fingerprint in known_fingerprints for summary in summaries)
    }


def _summarize_sequence(sequence: LabeledSequence) -> SequenceSummary | None:
    try:
        sample = sequence.load(_HASHED_FRAME_COUNT)
    except AcquisitionError:
        return None
    return SequenceSummary(compute_fingerprint(sample), sample.color is not None)

"""A dataset: the sequences under a directory, and its training and test subjects."""

from dataclasses import dataclass
from pathlib import Path

from gaitway_models.errors import UserError
from gaitway_training.data.layouts import (
    GREW_PROBE_SUBJECT,
    GREW_TRAIN_SUFFIX,
    find_sequences,
    is_grew_layout,
)
from gaitway_training.data.partition import PARTITION_FILE, Partition, read_partition
from gaitway_training.data.sequence import LabeledSequence, SequenceFormat


@dataclass(frozen=True)
class Dataset:
    """An index of sequences. It holds paths only, so memory use is independent of file sizes.

    Attributes:
        walks: The sequences of all subjects, in either partition or in neither.
        train_subjects: Ids of subjects with a sequence, in natural order, as are `test_subjects`.
    """

    root: Path
    walks: list[LabeledSequence]
    train_subjects: list[str]
    test_subjects: list[str]


def open_dataset(root: Path, partition: Path | None = None) -> Dataset:
    """Open a directory of silhouettes, pickles or prepared samples.

    `partition` defaults to `partition.json` in `root`. With neither, all subjects are for training.
    """
    entries = find_sequences(root)
    if any(entry.storage is SequenceFormat.STILL for entry in entries):
        raise UserError(f"{root} contains unmasked stills. Convert them with `gaitway prepare`.")
    sequences = [
        each
        for each in entries
        if each.storage not in (SequenceFormat.VIDEO, SequenceFormat.ACQUISITION_ERROR)
    ]
    if not sequences:
        if any(entry.storage is SequenceFormat.VIDEO for entry in entries):
            raise UserError(f"{root} contains videos. Convert them with `gaitway prepare`.")
        raise UserError(
            f"{root} contains no sequences. It needs one directory for each subject, with "
            "directories of mask images, OpenGait pickles or samples from `gaitway prepare`."
        )
    subjects = list(dict.fromkeys(sequence.subject for sequence in sequences))
    split = find_partition(root, partition, subjects) or Partition(frozenset(subjects), frozenset())
    return Dataset(
        root,
        sequences,
        [subject for subject in subjects if subject in split.train],
        [subject for subject in subjects if subject in split.test],
    )


def find_partition(root: Path, path: Path | None, subjects: list[str]) -> Partition | None:
    """Return the partition from `path`, else from the file in `root`, else from GREW's layout."""
    if path is None and (root / PARTITION_FILE).exists():
        path = root / PARTITION_FILE
    if path is not None:
        partition = read_partition(path)
        if (partition.train | partition.test).isdisjoint(subjects):
            raise UserError(
                f"{path} lists none of the subjects in {root}, such as {subjects[0]!r}. "
                "Its lists must contain their directory names."
            )
        return partition
    if is_grew_layout(root):
        train = frozenset(name for name in subjects if name.endswith(GREW_TRAIN_SUFFIX))
        return Partition(train, frozenset(subjects) - train - {GREW_PROBE_SUBJECT})
    return None

"""Find the sequences under a directory, and label them according to its layout."""

import re
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted

from gaitway_models.errors import UserError
from gaitway_training.data import files
from gaitway_training.data.market1501 import find_training_stills, is_market_layout
from gaitway_training.data.sequence import LabeledSequence, SequenceFormat

GREW_PROBE_SUBJECT = "probe"  # the subject id of GREW's unlabeled probes
GREW_TRAIN_SUFFIX = "train"

_STORAGE_BY_SUFFIX = {
    files.SAMPLE_SUFFIX: SequenceFormat.SAMPLE,
    files.ACQUISITION_ERROR_SUFFIX: SequenceFormat.ACQUISITION_ERROR,
    **dict.fromkeys(files.VIDEO_SUFFIXES, SequenceFormat.VIDEO),
}
_OU_MVLP_DIRECTORY = re.compile(r"Silhouette_(?P<view>\d{3})-(?P<condition>\d{2})")

type _Labels = tuple[str, ...]  # the path components below the root
type _Entry = tuple[_Labels, Path, SequenceFormat]


def find_sequences(root: Path) -> list[LabeledSequence]:
    """List every sequence under `root`, usable or not, in natural order. No file is opened."""
    if not root.is_dir():
        problem = "is a file; unpack it if it is an archive" if root.exists() else "does not exist"
        raise UserError(f"{root} {problem}. Give a directory with a subdirectory for each subject.")
    try:
        if is_market_layout(root):
            return find_training_stills(root)
        entries = _scan_directory(root, (), frozenset())
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if is_grew_layout(root):
        entries = list(_relabel_grew_entries(entries))
    return [_create_sequence(*entry) for entry in entries]


def is_grew_layout(root: Path) -> bool:
    """Return whether `root` has the layout in which GREW is distributed."""
    return (root / "test" / "gallery").is_dir()


def _scan_directory(directory: Path, labels: _Labels, ancestor_ids: frozenset[int]) -> list[_Entry]:
    status = directory.stat()
    directory_id = status.st_dev << 64 | status.st_ino
    if directory_id in ancestor_ids:  # a symbolic link cycle
        return []
    subdirectories, file_names = files.list_directory(directory)
    entries: list[_Entry] = []
    for name in natsorted(subdirectories):
        entries += _scan_directory(directory / name, (*labels, name), ancestor_ids | {directory_id})
    if labels:
        clip_names = [name for name in file_names if files.get_suffix(name) in _STORAGE_BY_SUFFIX]
        suffixes = set(map(files.get_suffix, file_names))
        # Images are frames only if the directory has no other sequence. Else they are previews.
        if files.PICKLE_SUFFIX in suffixes and not entries:
            entries.append((labels, directory, SequenceFormat.PICKLES))
        elif suffixes & files.IMAGE_SUFFIXES and not (entries or clip_names):
            entries.append((labels, directory, SequenceFormat.MASK_IMAGES))
        for name in natsorted(clip_names):
            storage = _STORAGE_BY_SUFFIX[files.get_suffix(name)]
            entries.append(((*labels, _strip_suffixes(name)), directory / name, storage))
    return entries


def _strip_suffixes(name: str) -> str:
    """Return `clip` for both `clip.mp4` and `clip.mp4.sample`."""
    stem = Path(name).stem
    return Path(stem).stem if files.get_suffix(stem) in files.VIDEO_SUFFIXES else stem


def _relabel_grew_entries(entries: list[_Entry]) -> Iterator[_Entry]:
    """Label GREW's sequences as in its pickle trees, and omit the distractors."""
    gallery_counts: dict[str, int] = {}
    for labels, path, storage in entries:
        match labels:
            case ("train", subject, sequence):
                yield (subject + GREW_TRAIN_SUFFIX, "00", sequence), path, storage
            case ("test", "gallery", subject, sequence):
                gallery_counts[subject] = gallery_counts.get(subject, 0) + 1
                yield (subject, f"{gallery_counts[subject]:02}", sequence), path, storage
            case ("test", "probe", sequence):
                yield (GREW_PROBE_SUBJECT, "03", sequence), path, storage


def _create_sequence(labels: _Labels, path: Path, storage: SequenceFormat) -> LabeledSequence:
    if len(labels) == 2 and (match := _OU_MVLP_DIRECTORY.fullmatch(labels[0])):
        return LabeledSequence(labels[1], match["condition"], match["view"], path, storage)
    return LabeledSequence(labels[0], "".join(labels[1:2]), "/".join(labels[2:]), path, storage)

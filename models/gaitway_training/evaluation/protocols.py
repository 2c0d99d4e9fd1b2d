"""The named evaluation protocols, and the selection of their subjects from a data directory."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from gaitway_models.errors import UserError
from gaitway_training.data import LabeledSequence
from gaitway_training.data.dataset import find_partition
from gaitway_training.data.layouts import GREW_PROBE_SUBJECT, find_sequences
from gaitway_training.data.stills import split_by_camera
from gaitway_training.evaluation import splits
from gaitway_training.evaluation.splits import ProtocolSplits, Split
from gaitway_training.evaluation.subject_selection import select_subjects


class Protocol(StrEnum):
    CASIA_B = "casia-b"
    CASIA_B_OCCLUDED = "casia-b-occluded"
    CASIA_B_OPEN_SET = "casia-b-open-set"
    KTH = "kth"
    KTH_OPEN_SET = "kth-open-set"
    COLOR_STILLS = "colour-stills"
    GREW = "grew"
    GREW_SUBMISSION = "grew-submission"
    GAIT3D = "gait3d"
    OU_MVLP = "ou-mvlp"
    FOLDERS = "folders"


@dataclass(frozen=True)
class DataSelection:
    """A data directory and the subjects to evaluate.

    These are given by `subject_expression` (as in `--people`), else by the partition's test set,
    else by the protocol's published test set.
    """

    root: Path
    subject_expression: str | None = None
    partition: Path | None = None

    def build_splits(self, protocol: Protocol) -> ProtocolSplits:
        """Build the gallery and probe splits of `protocol`. No sequence file is opened."""
        match protocol:
            case Protocol.CASIA_B | Protocol.CASIA_B_OCCLUDED:
                return splits.split_casia_b(self._select_sequences(_is_casia_b_test_subject))
            case Protocol.CASIA_B_OPEN_SET:
                return splits.split_casia_b_open_set(
                    self._select_sequences(_is_casia_b_test_subject)
                )
            case Protocol.KTH:
                return splits.split_kth(self._select_sequences())
            case Protocol.KTH_OPEN_SET:
                return splits.split_kth_open_set(self._select_sequences())
            case Protocol.OU_MVLP:
                return splits.split_ou_mvlp(self._select_sequences(_is_ou_mvlp_test_subject))
            case Protocol.GREW:
                return splits.split_grew_local(self._select_sequences(str.isdecimal))
            case Protocol.GAIT3D:
                return splits.split_gait3d(*self._filter_sequences(_require_sequences(self.root)))
            case Protocol.FOLDERS:
                return self._split_directories()
            case Protocol.COLOR_STILLS:
                return splits.split_color_stills(split_by_camera(self._select_sequences()))
            case Protocol.GREW_SUBMISSION:
                return ProtocolSplits(self.build_submission_split())

    def build_submission_split(self) -> Split:
        """Build GREW's official split: the selected subjects' gallery, and all unlabeled probes."""
        sequences = _require_sequences(self.root)
        labeled = [each for each in sequences if each.subject != GREW_PROBE_SUBJECT]
        unlabeled = [each for each in sequences if each.subject == GREW_PROBE_SUBJECT]
        selected, _ = self._filter_sequences(labeled, str.isdecimal)
        return splits.split_grew_official(selected + unlabeled)

    def _split_directories(self) -> ProtocolSplits:
        directories = self.root / "gallery", self.root / "probe"
        if not all(directory.is_dir() for directory in directories):
            raise UserError(
                f"{self.root} needs the directories gallery and probe, each with one subdirectory "
                "per subject."
            )
        gallery, probes = map(_require_sequences, directories)
        selected = set(self._filter_sequences(gallery + probes)[0])
        return splits.split_directories(
            [reference for reference in gallery if reference in selected],
            [probe for probe in probes if probe in selected],
        )

    def _select_sequences(
        self, is_test_subject: Callable[[str], bool] = bool
    ) -> list[LabeledSequence]:
        return self._filter_sequences(_require_sequences(self.root), is_test_subject)[0]

    def _filter_sequences(
        self, sequences: list[LabeledSequence], is_test_subject: Callable[[str], bool] = bool
    ) -> tuple[list[LabeledSequence], frozenset[str]]:
        """Return the selected subjects' sequences, and the partition's probe names."""
        subject_ids = list(dict.fromkeys(sequence.subject for sequence in sequences))
        partition = find_partition(self.root, self.partition, subject_ids)
        if self.subject_expression is not None:
            selected = set(select_subjects(self.subject_expression, subject_ids))
        else:
            selected = set(partition.test if partition else filter(is_test_subject, subject_ids))
        if selected.isdisjoint(subject_ids):
            raise UserError(
                f"No directory in {self.root}, such as {subject_ids[0]!r}, is a test subject. Give "
                "the parent of the subject directories, or select subjects with --people."
            )
        probe_names = partition.probes if partition else frozenset()
        return [sequence for sequence in sequences if sequence.subject in selected], probe_names


def _require_sequences(root: Path) -> list[LabeledSequence]:
    if sequences := find_sequences(root):
        return sequences
    raise UserError(f"{root} contains no sequences. It needs one directory for each subject.")


def _is_casia_b_test_subject(subject_id: str) -> bool:
    return subject_id.isdecimal() and int(subject_id) >= 75


def _is_ou_mvlp_test_subject(subject_id: str) -> bool:
    return subject_id.isdecimal() and (int(subject_id) % 2 == 0 or int(subject_id) == 10307)

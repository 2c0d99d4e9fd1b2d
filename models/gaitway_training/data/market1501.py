"""Market-1501's layout: person crops named `PPPP_cCsS_FFFFFF_NN.jpg` (subject, camera, ...)."""

import re
from pathlib import Path

from gaitway_models.errors import UserError
from gaitway_training.data.description import DatasetDescription
from gaitway_training.data.files import IMAGE_SUFFIXES, list_files
from gaitway_training.data.sequence import LabeledSequence, SequenceFormat

TRAINING_DIRECTORY = "bounding_box_train"

_FILE_NAME = re.compile(r"(?P<subject>-?\d+)_(?P<camera>c\d+)")
_UNLABELED_SUBJECTS = {-1, 0}  # junk boxes and distractors
_PUBLISHED_SIZE = (751, 12_936)  # subjects and images; other datasets use the layout too
_DESCRIPTION = DatasetDescription(
    name="Market-1501 (Zheng et al., 2015)",
    terms="Research use only, as Market-1501 requires.",
)


def is_market_layout(root: Path) -> bool:
    """Return whether `root` has Market-1501's training directory."""
    return (root / TRAINING_DIRECTORY).is_dir()


def find_training_stills(root: Path) -> list[LabeledSequence]:
    """List each labeled training image as a sequence of one frame, with its camera as the view."""
    stills = []
    for path in list_files(root / TRAINING_DIRECTORY, IMAGE_SUFFIXES):
        if not (match := _FILE_NAME.match(path.name)):
            raise UserError(
                f"{path} is not named SUBJECT_cCAMERA..., as in 0002_c1s1_000451_03.jpg. "
                "Rename or remove it."
            )
        if int(match["subject"]) not in _UNLABELED_SUBJECTS:
            stills.append(
                LabeledSequence(match["subject"], "", match["camera"], path, SequenceFormat.STILL)
            )
    if not stills:
        raise UserError(f"{root / TRAINING_DIRECTORY} contains no image of a labeled subject.")
    return stills


def identify_dataset(root: Path) -> DatasetDescription | None:
    """Return Market-1501's credit and terms if `root` has its subject and image counts."""
    stills = find_training_stills(root)
    size = len({still.subject for still in stills}), len(stills)
    return _DESCRIPTION if size == _PUBLISHED_SIZE else None

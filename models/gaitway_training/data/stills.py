"""Color stills of subjects, named SUBJECT/CAMERA_ANYTHING.png."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gaitway_models.boxes import Box
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media import Frame, decode_images
from gaitway_models.samples.sample import Sample
from gaitway_models.segmentation.base import PersonSegmenter, segment_person
from gaitway_training.data.files import IMAGE_SUFFIXES, list_files
from gaitway_training.data.masks import build_color_sample
from gaitway_training.data.sequence import LabeledSequence


def split_by_camera(sequences: Sequence[LabeledSequence]) -> list[LabeledSequence]:
    """Split each directory of stills into one sequence per camera, with the camera as its view."""
    return [
        replace(sequence, view=camera)
        for sequence in sequences
        if sequence.path.is_dir()
        for camera in dict.fromkeys(map(_parse_camera, list_files(sequence.path, IMAGE_SUFFIXES)))
    ]


def load_stills_sample(sequence: LabeledSequence, segmenter: PersonSegmenter) -> Sample:
    """Apply `mask_stills` to the stills of the camera `sequence.view`."""
    paths = (
        path
        for path in list_files(sequence.path, IMAGE_SUFFIXES)
        if _parse_camera(path) == sequence.view
    )
    return mask_stills(paths, segmenter)


def mask_stills(paths: Iterable[Path], segmenter: PersonSegmenter) -> Sample:
    """Segment and align tight person crops, and omit those that show no person.

    Raises:
        AcquisitionError: None of `paths` shows a person.
    """
    frames = map(_read_still, paths)
    observations = (
        segment_person(segmenter, frame, Box(0, 0, frame.width, frame.height)) for frame in frames
    )
    return build_color_sample((each.mask, each.crop) for each in observations if each)


def _read_still(path: Path) -> Frame:
    try:
        return next(decode_images([path.read_bytes()], 1, MediaLimits()))
    except OSError as error:
        raise AcquisitionError(
            Reason.DAMAGED_MEDIA, f"{path} cannot be read: {error.strerror}."
        ) from error


def _parse_camera(path: Path) -> str:
    return path.stem.partition("_")[0]

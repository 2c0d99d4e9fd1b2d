"""Build samples from a dataset's masks, with the standard silhouette preprocessing."""

from collections.abc import Iterable

import numpy as np

from gaitway_models.arrays import Pixels
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.samples.alignment import align_mask, crop_central_columns
from gaitway_models.samples.sample import STORED_HEIGHT, Sample

_PREALIGNED_SHAPE = (64, 44)


def build_silhouette_sample(masks: Iterable[Pixels], max_frames: int | None = None) -> Sample:
    """Align [H, W] masks and drop the empty ones. Unlike the service, require only one frame."""
    frames = []
    for mask in masks:
        if mask.shape == _PREALIGNED_SHAPE:
            if mask.any():
                frames.append(pad_to_square(mask))
        elif aligned := align_mask(mask):
            frames.append(aligned[0])
        if len(frames) == max_frames:
            break
    if not frames:
        raise create_no_person_error()
    return Sample(np.stack(frames))


def build_color_sample(frames: Iterable[tuple[Pixels, Pixels]]) -> Sample:
    """Align pairs of a mask [H, W] and its RGB image [H, W, 3], and zero the background."""
    silhouettes, crops = [], []
    for mask, image in frames:
        if aligned := align_mask(mask, STORED_HEIGHT):
            silhouette, alignment = aligned
            silhouettes.append(silhouette)
            crops.append((alignment.transform_image(image) * (silhouette[..., None] / 255)).round())
    if not silhouettes:
        raise create_no_person_error()
    return Sample(np.stack(silhouettes), crop_central_columns(np.stack(crops)).astype(np.uint8))


def pad_to_square(frames: Pixels) -> Pixels:
    """Pad [..., H, W] to [..., H, H] with empty columns on both sides."""
    margin = (frames.shape[-2] - frames.shape[-1]) // 2
    return np.pad(frames, [(0, 0)] * (frames.ndim - 1) + [(margin, margin)]) if margin else frames


def create_no_person_error() -> AcquisitionError:
    """Create the error for a sequence whose masks are all empty."""
    return AcquisitionError(
        Reason.NO_PERSON, "No frame shows a person. Remove or replace the sequence."
    )

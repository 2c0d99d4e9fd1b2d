"""Load a sample from a directory of an OpenGait pickle tree, with one array per modality."""

from pathlib import Path

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.samples.sample import Sample
from gaitway_training.data.files import PICKLE_SUFFIX, list_files
from gaitway_training.data.masks import (
    build_color_sample,
    build_silhouette_sample,
    create_no_person_error,
    pad_to_square,
)
from gaitway_training.data.unpickler import load_array

_ALIGNED_SHAPES = {(64, 64), (64, 44), (128, 128), (128, 88)}


def load_pickles(directory: Path) -> Sample:
    """Load the pickles in `directory`. Modalities are identified by shape; others are ignored."""
    arrays = [load_array(path) for path in list_files(directory, {PICKLE_SUFFIX})]
    if not all(array.size for array in arrays):
        raise create_no_person_error()
    pixel_arrays = [array for array in arrays if array.dtype == np.uint8]
    mask_arrays = [array for array in pixel_arrays if array.ndim == 3]
    if not mask_arrays:
        actual = ", ".join(f"{array.dtype} {list(array.shape)}" for array in arrays)
        raise AcquisitionError(
            Reason.INVALID_SILHOUETTES,
            f"Silhouettes must be uint8 [frames, height, width]; the pickles contain {actual}.",
        )
    if len({array.shape[:1] for array in arrays}) > 1:
        raise AcquisitionError(
            Reason.INVALID_FRAMES, "The pickles differ in frame count. Regenerate them together."
        )
    for rgb in (array for array in pixel_arrays if array.ndim == 4):
        images = rgb.transpose(0, 2, 3, 1) if rgb.shape[1] == 3 else rgb
        # If two mask arrays have the images' size, the aligned one sorts first: take the last.
        for masks in reversed(mask_arrays):
            if images.shape == (*masks.shape, 3):
                aspect_ratios = next((array for array in arrays if array.ndim == 1), None)
                return _build_sample_from_crops(_scale_masks(masks), images, aspect_ratios)
    silhouettes = _scale_masks(mask_arrays[0])
    if silhouettes.shape[1:] in _ALIGNED_SHAPES:
        return Sample(pad_to_square(silhouettes))
    return build_silhouette_sample(silhouettes)


def _scale_masks(masks: Pixels) -> Pixels:
    """Scale masks of 0 and 1 to 0 and 255."""
    max_value = masks.max()
    if max_value == 0:
        raise create_no_person_error()
    return masks * np.uint8(255) if max_value == 1 else masks


def _build_sample_from_crops(masks: Pixels, images: Pixels, aspect_ratios: Floats | None) -> Sample:
    """Resize each crop to its original aspect ratio (width / height), then mask and align it."""
    height, width = masks.shape[1:]
    if aspect_ratios is None:
        aspect_ratios = np.full(len(masks), width / height)
    if not np.all((aspect_ratios > 0) & (aspect_ratios < 100)):
        raise AcquisitionError(
            Reason.INVALID_FRAMES, "Each ratio must be a crop's width / height, between 0 and 100."
        )
    sizes = [(max(1, round(height * ratio)), height) for ratio in aspect_ratios]
    return build_color_sample(
        (
            np.asarray(cv2.resize(mask, size), np.uint8),
            np.asarray(cv2.resize(image, size), np.uint8),
        )
        for mask, image, size in zip(masks, images, sizes, strict=True)
    )

"""Synthetic occlusion of a clip. As in real video, occlusion precedes alignment."""

from dataclasses import replace

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.occlusion.geometry import BAND_COUNT, OcclusionGeometry
from gaitway_models.occlusion.synthetic import SyntheticOcclusion
from gaitway_models.samples.alignment import align_mask, crop_central_columns
from gaitway_models.samples.sample import NETWORK_HEIGHT, STORED_HEIGHT, Sample, resize_frames


def occlude_sample(
    sample: Sample, occlusion: SyntheticOcclusion
) -> tuple[Sample, OcclusionGeometry]:
    """Return the occluded and realigned sample, and its ground-truth occlusion geometry.

    A frame with too little foreground to align is left empty.
    """
    size = NETWORK_HEIGHT if sample.color is None else STORED_HEIGHT
    unoccluded = resize_frames(sample.silhouettes, size, size)
    visible = occlusion.erase_pixels(unoccluded)
    silhouettes = np.zeros_like(visible)
    images = None if sample.color is None else _pad_and_mask_crops(sample.color, visible)
    geometry = OcclusionGeometry.create_unoccluded(len(sample))
    for index, mask in enumerate(visible):
        if aligned := align_mask(mask, size):
            silhouettes[index], alignment = aligned
            if images is not None:
                images[index] = alignment.transform_image(images[index])
            geometry.top[index] = alignment.top / size
            geometry.height[index] = (alignment.bottom - alignment.top) / size
            geometry.shift[index] = alignment.center / alignment.scaled_width - 0.5
    observed = Sample(
        silhouettes,
        None if images is None else crop_central_columns(images),
        None if sample.knees is None else (sample.knees - geometry.top) / geometry.height,
    )
    band_visibility = (_sum_bands(visible) + 1e-3) / (_sum_bands(unoccluded) + 1e-3)
    return observed, replace(geometry, visibility=band_visibility)


def _pad_and_mask_crops(color: Pixels, masks: Pixels) -> Pixels:
    images = np.zeros((*masks.shape, 3), np.uint8)
    crop_central_columns(images)[:] = color
    return images * (masks > 0)[..., None]


def _sum_bands(masks: Pixels) -> Floats:
    sums = cv2.reduce(
        masks.reshape(len(masks) * BAND_COUNT, -1), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32F
    )
    return np.asarray(sums, np.float32).reshape(len(masks), BAND_COUNT)

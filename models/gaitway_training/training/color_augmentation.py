"""Augmentation of color crops for re-identification. Each is drawn once for a whole clip."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from gaitway_models.samples.sample import Sample

_BODY_WIDTH = 64  # the central columns of a crop, to which horizontal amounts are relative
_LEG_CUT_PROBABILITY = 0.1


def jitter_color(sample: Sample, rng: Generator) -> Sample:
    """Change saturation, gamma, gain, black level, sharpness and noise inside the mask."""
    if sample.color is None:
        return sample
    crops = sample.color / np.float32(255)
    luma = crops.mean(axis=-1, keepdims=True)
    crops = luma + rng.lognormal(0, 0.3) * (crops - luma)
    crops = crops.clip(1e-4, 1) ** rng.lognormal(0, 0.2)
    crops *= rng.lognormal(0, 0.22) * rng.lognormal(0, 0.05, 3)
    crops += rng.normal(0, 0.04) + rng.normal(0, 0.015, 3)
    detail = crops - np.array([cv2.blur(crop, (3, 3)) for crop in crops])
    crops += 0.8 * np.clip(rng.normal(), -1.2, 2) * detail
    crops += rng.uniform(0, 0.015) * rng.standard_normal(luma.shape, np.float32)
    mask = sample.color.any(axis=-1, keepdims=True)
    return replace(sample, color=np.rint(255 * crops.clip(0, 1) * mask).astype(np.uint8))


def convert_to_grayscale(sample: Sample, rng: Generator) -> Sample:
    """Replace each color channel with the mean of the three."""
    if sample.color is None:
        return sample
    luma = np.rint(sample.color.mean(axis=-1, keepdims=True)).astype(np.uint8)
    return replace(sample, color=luma.repeat(3, axis=-1))


def apply_cutout(sample: Sample, rng: Generator) -> Sample:
    """Erase one rectangle and, in some clips, everything below a row of the lower half."""
    if sample.color is None:
        return sample
    crops = sample.color.copy()
    height, width = crops.shape[1:3]
    rows = np.linspace(0, 1, height)[:, None]
    columns = 0.5 + (np.arange(width) - (width - 1) / 2) / _BODY_WIDTH
    in_rows = abs(rows - rng.random()) < rng.uniform(0, 0.2)
    crops[:, in_rows & (abs(columns - rng.random()) < rng.uniform(0, 0.4))] = 0
    if rng.random() < _LEG_CUT_PROBABILITY:
        crops[:, int(height * rng.uniform(0.5, 0.9)) :] = 0
    return replace(sample, color=crops)


def apply_affine_jitter(sample: Sample, rng: Generator) -> Sample:
    """Scale, shear and shift the crops by about 3%, and stretch their width by about 7%."""
    if sample.color is None:
        return sample
    height, width = sample.color.shape[1:3]
    normalized = np.eye(3)
    normalized[:2] += rng.normal(0, 0.03, (2, 3))
    normalized[0, 0] += rng.normal(0, 0.07)
    to_pixels = np.array(
        [[_BODY_WIDTH / 2, 0, (width - 1) / 2], [0, height / 2, (height - 1) / 2], [0, 0, 1]]
    )
    matrix = (to_pixels @ normalized @ np.linalg.inv(to_pixels))[:2]
    crops = [cv2.warpAffine(crop, matrix, (width, height)) for crop in sample.color]
    return replace(sample, color=np.array(crops, np.uint8))

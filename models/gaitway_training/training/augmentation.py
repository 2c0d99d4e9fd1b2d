"""Clip augmentation on the host. Parameters are sampled once and applied to every frame."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.random import Generator

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.occlusion.geometry import OcclusionGeometry, mirror_frames
from gaitway_models.occlusion.synthetic import sample_occlusion
from gaitway_models.samples.sample import Sample
from gaitway_training.recipe import Augmentation
from gaitway_training.training.color_augmentation import (
    apply_affine_jitter,
    apply_cutout,
    convert_to_grayscale,
    jitter_color,
)
from gaitway_training.training.occlusion import occlude_sample


@dataclass(frozen=True)
class TrainingExample:
    """An augmented clip with its ground-truth occlusion geometry and type."""

    sample: Sample
    geometry: OcclusionGeometry
    occlusion: str


def augment_sample(sample: Sample, augmentation: Augmentation, rng: Generator) -> TrainingExample:
    """Apply each transform with its probability in `augmentation`, and occlusion last."""
    for probability, transform in (
        (augmentation.soften, _soften_outline),
        (augmentation.relight, _apply_photometric_jitter),
        (augmentation.color_jitter, jitter_color),
        (augmentation.grayscale, convert_to_grayscale),
        (augmentation.cutout, apply_cutout),
        (augmentation.affine, apply_affine_jitter),
        (augmentation.perspective, _change_perspective),
        (augmentation.rotate, _rotate_sample),
        (augmentation.erase, _erase_rectangle),
    ):
        if rng.random() < probability:
            sample = transform(sample, rng)
    is_mirrored = rng.random() < augmentation.mirror
    if is_mirrored:
        color = None if sample.color is None else mirror_frames(sample.color)
        sample = Sample(mirror_frames(sample.silhouettes), color, sample.knees)
    geometry, name = OcclusionGeometry.create_unoccluded(len(sample)), "none"
    if rng.random() < augmentation.occlude:
        occlusion = sample_occlusion(rng, augmentation.occlusions, augmentation.amounts)
        if (name := occlusion.name) != "none":
            sample, geometry = occlude_sample(sample, occlusion)
    return TrainingExample(
        sample, replace(geometry, mirrored=np.full(len(sample), is_mirrored)), name
    )


def _soften_outline(sample: Sample, rng: Generator) -> Sample:
    """Smooth the mask, and erode or dilate it, to simulate another segmenter."""
    blur = rng.uniform(0.5, 1.4) * sample.silhouettes.shape[1] / 64
    threshold, steepness = rng.uniform(85, 150), rng.uniform(2, 6)
    lookup_table = ((np.arange(256) - threshold) * steepness + 128).clip(0, 255).astype(np.uint8)
    lookup_table[: int(threshold / 3)] = 0

    def soften_mask(mask: Pixels) -> MatLike:
        return cv2.LUT(cv2.GaussianBlur(mask, (0, 0), blur), lookup_table)

    return replace(sample, silhouettes=_map_frames(sample.silhouettes, soften_mask))


def _apply_photometric_jitter(sample: Sample, rng: Generator) -> Sample:
    """Randomize exposure, black level, white balance, saturation, sharpness and noise."""
    if sample.color is None:
        return sample
    saturation = np.exp(rng.normal(-0.1, 0.3))
    gains = np.exp(rng.normal(0.2, 0.3) + rng.normal(0, 0.06, (3, 1)))
    black_level = rng.uniform(-35, 30) + rng.normal(0, 7, 3)
    mixing = np.c_[gains * (saturation * np.eye(3) + (1 - saturation) / 3), black_level]
    lookup_table = (255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.18))).astype(np.uint8)
    blur, noise_std, sharpening = rng.uniform(0.3, 1.3), rng.uniform(0, 9), rng.uniform(0, 1)

    def jitter_image(image: Pixels) -> MatLike:
        noise = (rng.standard_normal(image.shape[:2], np.float32) * noise_std)[..., None]
        jittered = cv2.LUT(cv2.transform(image, mixing), lookup_table) + noise
        soft, blurred = (cv2.GaussianBlur(jittered, (0, 0), radius) for radius in (blur, 2))
        sharpened = (soft + sharpening * (soft - blurred)).clip(0, 255)
        return np.asarray(sharpened * image.any(axis=-1, keepdims=True))

    return replace(sample, color=_map_frames(sample.color, jitter_image))


def _rotate_sample(sample: Sample, rng: Generator) -> Sample:
    """Rotate by up to 10 degrees."""
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(-10, 10), 1)
    return _warp_sample(sample, np.vstack([matrix, [0, 0, 1]]))


def _change_perspective(sample: Sample, rng: Generator) -> Sample:
    """Move each corner inward by up to 9 of 64 columns."""
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32) / 2
    moved = corners.copy()
    moved[:, 0] -= np.sign(corners[:, 0]) * rng.uniform(0, 9 / 64, 4)
    return _warp_sample(sample, np.asarray(cv2.getPerspectiveTransform(corners, moved), np.float64))


def _erase_rectangle(sample: Sample, rng: Generator) -> Sample:
    """Erase one rectangle of 5 to 20% of the frame from the silhouettes."""
    side = sample.silhouettes.shape[1]
    area, aspect = rng.uniform(0.05, 0.2), rng.uniform(0.3, 3.3)
    height, width = int(side * (area * aspect) ** 0.5), int(side * (area / aspect) ** 0.5)
    top, left = rng.integers(side - height), rng.integers(side - width)
    silhouettes = sample.silhouettes.copy()
    silhouettes[:, top : top + height, left : left + width] = 0
    return replace(sample, silhouettes=silhouettes)


def _warp_sample(sample: Sample, matrix: Floats) -> Sample:
    """Apply a homography whose origin is the frame's center and whose unit is its height."""

    def warp_frames(frames: Pixels) -> Pixels:
        height, width = frames.shape[1:3]
        to_pixels = np.array([[height, 0, width / 2], [0, height, height / 2], [0, 0, 1]])
        in_pixels = to_pixels @ matrix @ np.linalg.inv(to_pixels)
        return _map_frames(
            frames, lambda frame: cv2.warpPerspective(frame, in_pixels, (width, height))
        )

    color = None if sample.color is None else warp_frames(sample.color)
    return Sample(warp_frames(sample.silhouettes), color, sample.knees)


def _map_frames(frames: Pixels, transform: Callable[[Pixels], MatLike]) -> Pixels:
    return np.array([transform(frame) for frame in frames], np.uint8)

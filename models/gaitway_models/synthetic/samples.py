"""Renders aligned samples directly from a walker, without video encoding or tracking."""

from dataclasses import replace

import cv2
import numpy as np

from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.samples.alignment import align_mask, crop_central_columns
from gaitway_models.samples.sample import STORED_HEIGHT, Sample
from gaitway_models.synthetic.camera import Camera
from gaitway_models.synthetic.rasterizer import (
    Person,
    PersonRenderer,
    convert_labels_to_mask,
    sample_gait,
)
from gaitway_models.synthetic.shot import Shot
from gaitway_models.synthetic.walker import Walker

_RENDER_HEIGHT = 150


def render_sample(
    walker: Walker,
    shot: Shot,
    color: bool = False,
    frames: int | None = None,
    size: int = STORED_HEIGHT,
) -> Sample:
    """Render the ground-truth sample of `walker`, at 25 fps regardless of `shot.fps`.

    Args:
        color: Whether to include RGB crops, which are always 128 pixels tall.
        frames: If set, render this many frames, evenly spaced over one gait cycle.
        size: Side of the silhouettes in pixels: 128, or 64, which is faster.
    """
    if frames is None:
        times = replace(shot, fps=FRAMES_PER_SECOND).compute_timestamps()
    else:
        cycles = np.arange(frames) / frames - 0.5
        times = shot.seconds / 2 + cycles / sample_gait(walker, shot.seed)[0].cycles_per_second
    renderer = PersonRenderer(Person(walker), Camera(shot, 100, (0, 0)), times)
    silhouettes, crops, knees = [], [], []
    for index, (origin, corner) in enumerate(renderer.corners):
        width, height = corner - origin
        scale = float(_RENDER_HEIGHT / height)
        shape = _RENDER_HEIGHT + 1, int(width * scale) + 2
        labels = renderer.render_labels(index, origin, scale, shape)
        mask = convert_labels_to_mask(labels)
        aligned = align_mask(mask, size)
        assert aligned is not None
        silhouettes.append(aligned[0])
        knees.append(
            aligned[1].compute_height_fraction((renderer.knee_rows[index] - origin[1]) * scale)
        )
        if color:
            full_size = aligned if size == STORED_HEIGHT else align_mask(mask, STORED_HEIGHT)
            assert full_size is not None
            image = renderer.render_color(index, origin, scale, labels)
            blurred = np.asarray(cv2.GaussianBlur(image, (3, 3), 0.6), np.uint8)
            crops.append(full_size[1].transform_image(blurred))
    return Sample(
        silhouettes=np.stack(silhouettes),
        color=np.ascontiguousarray(crop_central_columns(np.stack(crops))) if color else None,
        knees=np.array(knees, np.float32),
    )

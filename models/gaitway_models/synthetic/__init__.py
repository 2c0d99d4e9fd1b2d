"""Seeded synthetic walkers, rendered as aligned samples, masks or video. None is a real person."""

from gaitway_models.synthetic.rasterizer import Person
from gaitway_models.synthetic.rng import FIRST_TRAINING_SEED
from gaitway_models.synthetic.samples import render_sample
from gaitway_models.synthetic.scene import (
    Scene,
    compute_ground_truth_boxes,
    render_frames,
    render_masks,
)
from gaitway_models.synthetic.scenery import Obstacle
from gaitway_models.synthetic.shot import Light, Shot
from gaitway_models.synthetic.video import write_video
from gaitway_models.synthetic.walker import Walker

__all__ = [
    "FIRST_TRAINING_SEED",
    "Light",
    "Obstacle",
    "Person",
    "Scene",
    "Shot",
    "Walker",
    "compute_ground_truth_boxes",
    "render_frames",
    "render_masks",
    "render_sample",
    "write_video",
]

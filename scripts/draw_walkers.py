"""Render docs/walkers.png: synthetic walkers, each with its silhouettes and knee strip."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from gaitway_models.embedding.knee_strip import extract_knee_strip
from gaitway_models.samples.alignment import crop_central_columns
from gaitway_models.synthetic import Person, Scene, Shot, Walker, render_frames, render_sample

SEEDS = 24, 46, 13, 41
OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "walkers.png"
WIDTH, HEIGHT, STRIP_HEIGHT, GAP_PIXELS = 220, 200, 36, 4


def render_panel(seed: int) -> np.ndarray:
    walker, shot = Walker.from_seed(seed), Shot(seconds=3, seed=seed)
    frames = list(render_frames(Scene([Person(walker)], shot, WIDTH, HEIGHT, 0.8, noise=0)))
    stride = crop_central_columns(render_sample(walker, shot, frames=8).silhouettes[:4])
    silhouettes = cv2.resize(np.hstack(stride), (WIDTH, 80), interpolation=cv2.INTER_AREA)
    knees = extract_knee_strip(render_sample(walker, shot)).transpose(1, 0, 2)
    rows = (
        frames[len(frames) // 2],
        np.dstack([silhouettes] * 3),
        cv2.resize(knees, (WIDTH, STRIP_HEIGHT)),
    )
    padding = [(0, GAP_PIXELS), (0, GAP_PIXELS), (0, 0)]
    return np.vstack([np.pad(row, padding, constant_values=255) for row in rows])


def main() -> None:
    panels = np.hstack([render_panel(seed) for seed in SEEDS])
    Image.fromarray(panels[:-GAP_PIXELS, :-GAP_PIXELS]).save(OUTPUT_PATH, optimize=True)


if __name__ == "__main__":
    main()

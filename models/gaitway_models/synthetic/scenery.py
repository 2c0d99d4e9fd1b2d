"""Renders the static parts of a scene: a paved ground plane, a back wall and obstacles."""

import itertools
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.synthetic.camera import Camera
from gaitway_models.synthetic.outfit import Color
from gaitway_models.synthetic.rng import RngStream, SeededRng

_TILE_PIXELS = 256
_TILE_METERS = 4.0


@dataclass(frozen=True)
class Obstacle:
    """A cuboid on the ground, in meters. `right` and `behind` locate its center, as in `Person`."""

    width: float
    height: float
    depth: float
    right: float = 0.0
    behind: float = -0.8
    color: Color = (150, 112, 92)

    @classmethod
    def create_low_wall(cls, height: float = 0.6) -> Self:
        return cls(width=40, height=height, depth=0.2)

    @classmethod
    def create_pole(cls, right: float = 0.0) -> Self:
        return cls(width=0.18, height=3.5, depth=0.18, right=right, color=(88, 94, 98))

    @classmethod
    def create_box(cls, right: float = 0.0) -> Self:
        return cls(width=0.9, height=0.9, depth=0.5, right=right, color=(176, 142, 96))

    def render_image(self, camera: Camera, width: int, height: int) -> tuple[Pixels, Pixels]:
        """Return the obstacle's RGB image on a black background, and its mask."""
        corners = np.array(list(itertools.product((-0.5, 0.5), (0, 1), (-0.5, 0.5))))
        corners *= (self.width, self.height, self.depth)
        corners -= (-self.right, 0, self.behind)
        pixels = camera.project_points(corners)[0].round().astype(np.int32)
        shade = np.zeros((height, width), np.uint8)
        cv2.fillConvexPoly(shade, cv2.convexHull(pixels), 255)
        cv2.fillConvexPoly(shade, pixels[[1, 3, 7, 5]], 205)
        rng = SeededRng(RngStream.SCENERY, camera.shot.seed)
        noise = _sample_noise(rng, height, width, 6) * 0.04 + 1
        image = (shade * noise)[..., None] / 220 * self.color * camera.shot.light.gains
        return image.clip(0, 255).astype(np.uint8), (shade > 0).astype(np.uint8) * np.uint8(255)


def render_background(camera: Camera, width: int, height: int, wall_depth: float) -> Pixels:
    """Render the empty scene, with its wall `wall_depth` meters beyond the look-at point."""
    rng = SeededRng(RngStream.SCENERY, camera.shot.seed)
    columns, rows = np.meshgrid(np.arange(width), np.arange(height))
    offsets = np.dstack([columns, rows]) - np.array(camera.center)
    rays = np.dstack([offsets / camera.focal_length, np.ones((height, width))]) @ camera.axes
    origin = camera.position
    wall_distance = (origin[2] + wall_depth) / np.maximum(-rays[..., 2], 1e-6)
    ground_distance = origin[1] / np.maximum(-rays[..., 1], 1e-6)
    points = origin + rays * np.minimum(wall_distance, ground_distance)[..., None]
    ground = _sample_tile(_draw_paving(rng), points[..., 0], points[..., 2])
    wall = _sample_tile(
        _draw_facade(rng), points[..., 0] + rng.sample_uniform(0, _TILE_METERS), -points[..., 1]
    )
    is_ground = ground_distance < wall_distance
    image = np.where(is_ground[..., None], ground, wall) * camera.shot.light.gains
    return np.asarray(cv2.GaussianBlur(image, (3, 3), 0.7).clip(0, 255), np.uint8)


def _sample_tile(tile: Floats, u: Floats, v: Floats) -> Floats:
    x, y = ((meters / _TILE_METERS % 1 * _TILE_PIXELS).astype(np.float32) for meters in (u, v))
    return np.asarray(cv2.remap(tile, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP), np.float32)


def _sample_noise(rng: SeededRng, height: int, width: int, size: int) -> Floats:
    coarse = rng.generator.standard_normal((height // size + 1, width // size + 1), np.float32)
    return np.asarray(cv2.resize(coarse, (width, height)), np.float32)


def _draw_surface(rng: SeededRng, min_level: float, max_level: float) -> Floats:
    warmth = rng.sample_uniform(-0.04, 0.12)
    color = np.array([1 + warmth, 1, 1 - 1.4 * warmth]) * rng.sample_uniform(min_level, max_level)
    coarse, fine = (_sample_noise(rng, _TILE_PIXELS, _TILE_PIXELS, size) for size in (24, 3))
    noise = 1 + 0.03 * coarse + 0.03 * fine
    return np.asarray(noise[..., None] * color, np.float32)


def _draw_paving(rng: SeededRng) -> Floats:
    tile, slab_pixels = _draw_surface(rng, 105, 160), rng.sample_categorical({32: 1, 64: 1})
    tile[::slab_pixels] *= 0.8
    tile[:, ::slab_pixels] *= 0.8
    return tile


def _draw_facade(rng: SeededRng) -> Floats:
    tile = _draw_surface(rng, 140, 195)
    tile[:: rng.sample_categorical({8: 1, 16: 1, 32: 1})] *= 0.9
    tile[-rng.sample_integer(10, 36) :] *= 0.78
    top, bottom = rng.sample_integer(70, 100), rng.sample_integer(160, 190)
    width = rng.sample_integer(56, 96)
    for left in (16, 144):
        tile[top - 3 : bottom + 3, left - 3 : left + width + 3] *= 1.15
        tile[top:bottom, left : left + width] *= (0.56, 0.66, 0.78)
        tile[top:bottom, left + width // 2 : left + width // 2 + 2] *= 1.5
    return tile

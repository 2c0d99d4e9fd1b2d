"""Renders a scene of people and obstacles as frames, masks and ground-truth boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from gaitway_models.arrays import Pixels
from gaitway_models.samples.track import TimedBox
from gaitway_models.synthetic.camera import Camera
from gaitway_models.synthetic.rasterizer import Person, PersonRenderer, convert_labels_to_mask
from gaitway_models.synthetic.rng import RngStream, SeededRng
from gaitway_models.synthetic.scenery import Obstacle, render_background
from gaitway_models.synthetic.shot import Shot

_TYPICAL_HEIGHT_METERS = 1.72
_SUPERSAMPLING = 2
_SHADOW_RADIUS_METERS = 0.38
_NOISE_MARGIN = 32


@dataclass(frozen=True)
class Scene:
    """The content and camera settings of one synthetic video.

    Attributes:
        body_fraction: Height of a typical person at the look-at point, relative to frame height.
        pan: Rightward camera pan, in pixels per second.
        noise: Standard deviation of the sensor noise, in gray levels.
    """

    people: Sequence[Person]
    shot: Shot = field(default_factory=Shot)
    width: int = 320
    height: int = 240
    body_fraction: float = 0.58
    obstacles: Sequence[Obstacle] = ()
    pan: float = 0.0
    noise: float = 2.0


@dataclass(frozen=True)
class _Layer:
    """One object in one frame: its panorama region, premultiplied RGB image and alpha."""

    region: tuple[slice, slice]
    image: Pixels
    alpha: Pixels
    depth: float
    person_index: int | None = None


def render_frames(scene: Scene) -> Iterator[Pixels]:
    """Yield each frame of `scene` as [H, W, 3] RGB."""
    panorama, rng = _Panorama(scene), SeededRng(RngStream.SENSOR, scene.shot.seed)
    shape = scene.height + _NOISE_MARGIN, scene.width + _NOISE_MARGIN, 3
    noise = rng.generator.standard_normal(shape, np.float32) * scene.noise
    for frame, viewport in enumerate(panorama.viewports):
        canvas = panorama.background.copy()
        panorama.draw_shadows(canvas, frame)
        for layer in panorama.render_layers(frame):
            transmittance = cv2.merge([~layer.alpha] * 3)
            background = cv2.multiply(canvas[layer.region], transmittance, scale=1 / 255)
            canvas[layer.region] = cv2.add(background, layer.image)
        top, left = rng.sample_integer(0, _NOISE_MARGIN), rng.sample_integer(0, _NOISE_MARGIN)
        frame_noise = noise[top : top + scene.height, left : left + scene.width]
        yield np.asarray(cv2.add(canvas[:, viewport], frame_noise, dtype=cv2.CV_8U), np.uint8)


def render_masks(scene: Scene, person: int = 0) -> Pixels:
    """Return the uncropped visible masks of `scene.people[person]`: [T, H, W], foreground 255."""
    panorama = _Panorama(scene)
    masks = np.zeros((len(panorama.viewports), scene.height, scene.width), np.uint8)
    for frame, viewport in enumerate(panorama.viewports):
        canvas = np.zeros((scene.height, panorama.width), np.uint8)
        for layer in panorama.render_layers(frame):
            canvas[layer.region][layer.alpha > 127] = 255 if layer.person_index == person else 0
        masks[frame] = canvas[:, viewport]
    return masks


def compute_ground_truth_boxes(scene: Scene) -> list[tuple[TimedBox, ...]]:
    """Return each person's full-body box in every frame, even if occluded or out of frame."""
    panorama = _Panorama(scene)
    return [
        tuple(
            TimedBox(seconds, left - viewport.start, top, right - left, bottom - top)
            for seconds, viewport, ((left, top), (right, bottom)) in zip(
                panorama.times.tolist(), panorama.viewports, renderer.corners.tolist(), strict=True
            )
        )
        for renderer in panorama.renderers
    ]


class _Panorama:
    """Renders a scene on a panorama that spans the pan. `viewports` are each frame's columns."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.times = scene.shot.compute_timestamps()
        offsets = (self.times * scene.pan).round().astype(int)
        self.viewports = [
            slice(left, left + scene.width) for left in (offsets - offsets.min()).tolist()
        ]
        self.width = max(viewport.stop for viewport in self.viewports)
        scale = scene.body_fraction * scene.height / _TYPICAL_HEIGHT_METERS
        self._camera = Camera(scene.shot, scale, (self.width / 2, scene.height / 2))
        self.renderers = [
            PersonRenderer(person, self._camera, self.times) for person in scene.people
        ]
        region, size = (slice(None), slice(None)), (self.width, scene.height)
        self._obstacles = [
            _Layer(region, *obstacle.render_image(self._camera, *size), obstacle.behind)
            for obstacle in scene.obstacles
        ]

    @cached_property
    def background(self) -> Pixels:
        max_depth = max((-renderer.ground[:, 2].min() for renderer in self.renderers), default=0)
        return render_background(self._camera, self.width, self._scene.height, float(max_depth) + 3)

    def draw_shadows(self, canvas: Pixels, frame: int) -> None:
        angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        circle = np.stack([np.cos(angles), 0 * angles, np.sin(angles)], axis=1)
        shadow = np.full(canvas.shape, 255, np.uint8)
        for renderer in self.renderers:
            points = renderer.ground[frame] + _SHADOW_RADIUS_METERS * circle
            outline = self._camera.project_points(points)[0].astype(np.int32)
            cv2.fillConvexPoly(shadow, outline, (205, 205, 205))
        cv2.multiply(canvas, cv2.blur(shadow, (5, 3)), canvas, scale=1 / 255)

    def render_layers(self, frame: int) -> list[_Layer]:
        """Return the layers of one frame, sorted back to front."""
        people = (self._render_person(i, frame) for i in range(len(self.renderers)))
        return sorted([*filter(None, people), *self._obstacles], key=lambda layer: -layer.depth)

    def _render_person(self, person_index: int, frame: int) -> _Layer | None:
        renderer, bounds = self.renderers[person_index], (self.width, self._scene.height)
        origin = np.floor(renderer.corners[frame, 0]).clip(0, bounds)
        left, top = origin.astype(int).tolist()
        right, bottom = np.ceil(renderer.corners[frame, 1] + 1).clip(0, bounds).astype(int).tolist()
        size = right - left, bottom - top
        if min(size) == 0:
            return None
        shape = _SUPERSAMPLING * size[1], _SUPERSAMPLING * size[0]
        labels = renderer.render_labels(frame, origin, _SUPERSAMPLING, shape)
        color = renderer.render_color(frame, origin, _SUPERSAMPLING, labels)
        image, alpha = (
            np.asarray(cv2.resize(source, size, interpolation=cv2.INTER_AREA), np.uint8)
            for source in (color, convert_labels_to_mask(labels))
        )
        region = slice(top, bottom), slice(left, right)
        return _Layer(region, image, alpha, -renderer.ground[frame, 2], person_index)

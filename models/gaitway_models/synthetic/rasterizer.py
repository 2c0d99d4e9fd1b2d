"""Projects a posed walker through a camera and rasterizes each frame."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Integers, Pixels
from gaitway_models.synthetic import textures
from gaitway_models.synthetic.body_parts import build_body_parts
from gaitway_models.synthetic.camera import Camera
from gaitway_models.synthetic.kinematics import compute_standing_pose, compute_walking_pose
from gaitway_models.synthetic.rng import RngStream, SeededRng
from gaitway_models.synthetic.walker import Gait, Walker

_SUBPIXEL_BITS = 4
_ANGLES = (np.arange(16) + 0.5) * np.pi / 8
_COS, _SIN = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)


@dataclass(frozen=True)
class Person:
    """A walker and its position in a shot.

    Attributes:
        heading_offset: Degrees added to the shot's heading; 180 reverses the direction.
        right: Offset to the right of the camera's look-at point at mid-shot, in meters.
        behind: Offset beyond that point, in meters.
    """

    walker: Walker
    heading_offset: float = 0.0
    right: float = 0.0
    behind: float = 0.0
    standing: bool = False


def sample_gait(walker: Walker, shot_seed: int) -> tuple[Gait, float]:
    """Return the walker's gait in the shot with `shot_seed`, and its cycle phase at mid-shot."""
    rng = SeededRng(RngStream.SEQUENCE, walker.seed, shot_seed)
    return walker.gait.sample_variation(rng), rng.sample_uniform(0, 1)


def convert_labels_to_mask(labels: Pixels) -> Pixels:
    """Convert a label map to a binary mask of 0 and 255."""
    return (labels > 0).view(np.uint8) * np.uint8(255)


class PersonRenderer:
    """Renders one person at `times` (seconds), in the camera's pixel coordinates.

    Attributes:
        ground: [T, 3], the world position on the ground below the pelvis.
        corners: [T, 2, 2], the top left and bottom right corners of the bounding box.
        knee_rows: [T], the mean image row of the two knees.
    """

    def __init__(self, person: Person, camera: Camera, times: Floats) -> None:
        shot, walker, height = camera.shot, person.walker, person.walker.body.height
        gait, phase = sample_gait(walker, shot.seed)
        cycles = phase + (times - shot.seconds / 2) * gait.cycles_per_second
        compute_pose = compute_standing_pose if person.standing else compute_walking_pose
        pose = compute_pose(walker.body, gait, cycles)
        heading = np.radians(shot.heading + person.heading_offset)
        sine, cosine = np.sin(heading), np.cos(heading)
        to_world = height * np.array([[-sine, 0, cosine], [0, 1, 0], [cosine, 0, sine]])
        distance = pose.distance - (pose.distance[0] + pose.distance[-1]) / 2
        self.ground: Floats = distance[:, None] * to_world[0] + (person.right, 0, -person.behind)

        self._walker, self._light = walker, shot.light
        self._parts = build_body_parts(walker, pose)
        ellipsoids = [ellipsoid for part in self._parts for ellipsoid in part.ellipsoids]
        counts = np.array([len(part.ellipsoids) for part in self._parts])
        self._last_indices = counts.cumsum() - 1
        self._first_indices = self._last_indices - counts + 1

        centers = np.stack([center for center, _ in ellipsoids], axis=1) @ to_world
        self._centers, scale = camera.project_points(centers + self.ground[:, None])
        view_rays = self.ground + to_world[1] / 2 - camera.position
        radii = np.array([radii for _, radii in ellipsoids])
        self._ellipses = _project_ellipsoids(radii, to_world, camera, view_rays, scale)
        links = np.setdiff1d(np.arange(len(ellipsoids)), self._last_indices)
        self._outlines = _compute_hulls(self._centers, self._ellipses, links)
        self._part_indices = self._last_indices.searchsorted(links)
        self.corners: Floats = np.stack(
            [self._outlines.min(axis=(2, 3)), self._outlines.max(axis=(2, 3))]
        ).transpose(2, 0, 1)

        knees = sum(leg.knee for leg in pose.legs.values()) / np.float64(2)
        self.knee_rows: Floats = camera.project_points(knees @ to_world + self.ground)[0][:, 1]
        body_view_rays = view_rays @ to_world.T
        self._view_azimuths = np.arctan2(-body_view_rays[:, 2], -body_view_rays[:, 0])
        body_view_rays[:, 1] = -0.05 * np.linalg.norm(body_view_rays, axis=1)
        anchors = np.stack([part.anchor for part in self._parts], axis=1)
        depths = (anchors * body_view_rays[:, None]).sum(axis=2)
        self._draw_order = np.argsort(-depths[:, self._part_indices], axis=1, kind="stable")

    def render_labels(
        self, frame: int, origin: Floats, scale: float, shape: tuple[int, int]
    ) -> Pixels:
        """Return a map of 1-based part labels, cropped at `origin` and magnified by `scale`."""
        canvas = np.zeros(shape, np.uint8)
        points = (self._outlines[:, frame].transpose(1, 2, 0) - origin) * scale
        polygons: Integers = (points * 2**_SUBPIXEL_BITS).astype(np.int32, order="C")
        order = self._draw_order[frame]
        labels = (self._part_indices[order] + 1).tolist()
        for polygon, label in zip(polygons[order], labels, strict=True):
            cv2.fillConvexPoly(canvas, polygon, label, cv2.LINE_8, _SUBPIXEL_BITS)
        return canvas

    def render_color(self, frame: int, origin: Floats, scale: float, labels: Pixels) -> Pixels:
        """Return the textured RGB image of `labels` on black. Each part is shaded as a cylinder."""
        foreground = np.flatnonzero(labels > 0)
        rows, columns = np.divmod(foreground, labels.shape[1])
        x = columns.astype(np.float32) / scale + float(origin[0])
        y = rows.astype(np.float32) / scale + float(origin[1])
        mapping = self._texture_maps[frame].take(labels.ravel()[foreground] - 1, axis=1)
        lengthwise = (mapping[0] * x + mapping[1] * y + mapping[2]).clip(
            0, textures.TEXTURE_SIZE - 1
        )
        surface_angle = np.arcsin((mapping[3] * x + mapping[4] * y + mapping[5]).clip(-1, 1))
        azimuth = surface_angle + float(self._view_azimuths[frame])
        column = (azimuth / (2 * np.pi) + 1.5) * textures.TEXTURE_SIZE
        row = (mapping[6] + lengthwise).astype(np.int32)
        texel = row * textures.TEXTURE_SIZE + column.astype(np.int32) % textures.TEXTURE_SIZE
        diffuse = np.cos(surface_angle - float(np.radians(self._light.direction))).clip(0)
        shade = 1 + self._light.contrast * (diffuse - 0.8)
        image = np.zeros((labels.size, 3), np.uint8)
        image[foreground] = np.minimum(self._texels.take(texel, axis=0) * shade[:, None], 255)
        return image.reshape(*labels.shape, 3)

    @cached_property
    def _texels(self) -> Floats:
        atlas = textures.generate_atlas(self._walker.outfit)
        return np.asarray(atlas.reshape(-1, 3) * self._light.gains)

    @cached_property
    def _texture_maps(self) -> Floats:
        """[T, 7, parts]: affine maps from a pixel to the texture row (3 terms) and to -1..1 across
        the part (3 terms), followed by the material's first row in the atlas.
        """
        start, end = self._centers[:, self._first_indices], self._centers[:, self._last_indices]
        length = np.maximum(np.linalg.norm(end - start, axis=2), 1e-6)
        x, y = np.moveaxis(end - start, 2, 0) / length
        xx, xy, yy = (np.maximum.reduceat(s, self._first_indices, axis=1) for s in self._ellipses)
        half_width = 1.05 * np.sqrt(np.maximum(xx * y * y - 2 * xy * x * y + yy * x * x, 1e-6))
        first, last = (
            np.array([part.texture_range for part in self._parts]).T * textures.TEXTURE_SIZE
        )
        slope = (last - first) / length
        lengthwise = x * slope, y * slope, first - (start[..., 0] * x + start[..., 1] * y) * slope
        crosswise = np.array([y, -x, start[..., 1] * x - start[..., 0] * y]) / half_width
        atlas_rows = [part.material * textures.TEXTURE_SIZE for part in self._parts]
        terms = [*lengthwise, *crosswise, np.broadcast_to(atlas_rows, x.shape)]
        return np.stack(terms, axis=1).astype(np.float32)


def _project_ellipsoids(
    radii: Floats, to_world: Floats, camera: Camera, view_rays: Floats, scale: Floats
) -> Floats:
    """Return [3, T, ellipsoids]: the xx, xy and yy terms of each ellipsoid's image ellipse."""
    camera_rays, axes = view_rays @ camera.axes.T, to_world @ camera.axes.T
    x, y = (axes[:, i] - camera_rays[:, i, None] / camera_rays[:, 2:] * axes[:, 2] for i in (0, 1))
    return np.asarray(np.stack([x * x, x * y, y * y]) @ (radii**2).T * scale[..., 0] ** 2)


def _compute_hulls(centers: Floats, ellipses: Floats, links: Integers) -> Floats:
    """Return [2, T, links, vertices]: the convex hull of ellipses i and i + 1, for i in `links`.

    Each vertex is the support point of the ellipse that extends further in its direction.
    """
    xx, xy, yy = ellipses.astype(np.float32)[..., None]
    offsets = np.stack([xx * _COS + xy * _SIN, xy * _COS + yy * _SIN])
    offsets /= np.sqrt(offsets[0] * _COS + offsets[1] * _SIN)
    points = np.moveaxis(centers, 2, 0).astype(np.float32)[..., None] + offsets
    support = points[0] * _COS + points[1] * _SIN
    is_first = support[:, links] > support[:, links + 1]
    return np.asarray(np.where(is_first, points[:, :, links], points[:, :, links + 1]))

"""Pinhole camera model. World coordinates are (right, up, toward the camera), in meters."""

from dataclasses import dataclass

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.synthetic.shot import Shot

_LOOK_AT_HEIGHT_METERS = 0.9
_MIN_DEPTH_METERS = 0.5


@dataclass(frozen=True)
class Camera:
    """A camera whose look-at point has the scale `pixels_per_meter` and projects to `center`."""

    shot: Shot
    pixels_per_meter: float
    center: tuple[float, float]

    @property
    def axes(self) -> Floats:
        """[3, 3] rotation whose rows are the image x and y axes and the optical axis."""
        sine, cosine = np.sin(tilt := np.radians(self.shot.elevation)), np.cos(tilt)
        return np.array([[1, 0, 0], [0, -cosine, sine], [0, -sine, -cosine]])

    @property
    def position(self) -> Floats:
        return np.asarray((0, _LOOK_AT_HEIGHT_METERS, 0) - self.shot.distance * self.axes[2])

    @property
    def focal_length(self) -> float:
        return self.pixels_per_meter * self.shot.distance

    def project_points(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the pixels [..., 2] and pixels per meter [..., 1] of `points` [..., 3]."""
        camera_points = (points - self.position) @ self.axes.T
        if camera_points[..., 2].min() < _MIN_DEPTH_METERS:
            raise ValueError(
                f"The scene comes within {_MIN_DEPTH_METERS} m of the camera. Reduce Shot.seconds "
                f"({self.shot.seconds:g}) or increase Shot.distance ({self.shot.distance:g})."
            )
        scale = self.focal_length / camera_points[..., 2:]
        return camera_points[..., :2] * scale + self.center, scale

"""Camera, lighting and timing parameters of one recording."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.synthetic.rng import RngStream, SeededRng


@dataclass(frozen=True)
class Light:
    """The illumination of a scene.

    Attributes:
        brightness: Overall gain; 1 leaves colors unchanged.
        color_cast: Gains for red, green and blue.
        direction: Azimuth from the camera in degrees; positive lights from the image's right.
        contrast: 0 is diffuse light; at 1 the unlit side is black.
    """

    brightness: float = 1.0
    color_cast: tuple[float, float, float] = (1.0, 1.0, 1.0)
    direction: float = 25.0
    contrast: float = 0.45

    @property
    def gains(self) -> Floats:
        return np.array(self.color_cast, np.float32) * self.brightness


@dataclass(frozen=True)
class Shot:
    """Recording parameters. The walker passes the camera's look-at point at mid-shot.

    Attributes:
        heading: Degrees. 0 is toward the camera, 90 right to left, 180 away, 270 left to right.
        elevation: Downward tilt of the camera in degrees; non-negative.
        distance: Distance from the camera to the look-at point, in meters.
        seed: Determines the background, the sensor noise and the within-subject gait variation.
    """

    heading: float = 90.0
    elevation: float = 5.0
    distance: float = 8.0
    seconds: float = 2.0
    fps: float = 25.0
    light: Light = Light()
    seed: int = 0

    @classmethod
    def from_seed(cls, seed: int, seconds: float = 2.0) -> Self:
        """Sample a heading, an elevation from eye level to ceiling height, and typical light."""
        rng = SeededRng(RngStream.SHOT, seed)
        warmth = rng.sample_clipped_normal(0, 0.06)
        return cls(
            heading=rng.sample_uniform(0, 360),
            elevation=35 * rng.sample_uniform(0, 1) ** 2,
            distance=rng.sample_uniform(3, 11) + 1.2 * seconds,
            seconds=seconds,
            light=Light(
                brightness=rng.sample_clipped_normal(0.95, 0.16),
                color_cast=(1 + warmth, rng.sample_clipped_normal(1, 0.02), 1 - warmth),
                direction=rng.sample_uniform(-80, 80),
                contrast=rng.sample_uniform(0.2, 0.65),
            ),
            seed=seed,
        )

    def compute_timestamps(self) -> Floats:
        """Return the timestamp of each frame, in seconds."""
        return np.arange(max(1, round(self.seconds * self.fps))) / self.fps

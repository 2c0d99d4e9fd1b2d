"""Seeded random number generation, with an independent stream for each purpose."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

FIRST_TRAINING_SEED = 1_000_000
"""Minimum walker seed used in training. Lower seeds are for the demo, tests and evaluation."""

_MAX_Z_SCORE = 2.2


class RngStream(IntEnum):
    """The values are part of each seed: changing one changes every generated walker."""

    BODY = 1
    GAIT = 2
    OUTFIT = 3
    TEXTURE = 4
    SEQUENCE = 5
    SHOT = 6
    SCENERY = 7
    SENSOR = 8


class SeededRng:
    """A random number generator whose output depends only on `stream` and `seeds`."""

    def __init__(self, stream: RngStream, *seeds: int) -> None:
        self.generator = np.random.default_rng([stream, *seeds])

    def sample_uniform(self, low: float, high: float) -> float:
        return self.generator.uniform(low, high)

    def sample_clipped_normal(self, mean: float, std: float) -> float:
        """Sample a normal variate, clipped to `_MAX_Z_SCORE` to exclude implausible bodies."""
        return mean + std * min(_MAX_Z_SCORE, max(-_MAX_Z_SCORE, self.generator.normal()))

    def sample_integer(self, low: int, high: int) -> int:
        """Sample uniformly from `low` to `high`, inclusive."""
        return int(self.generator.integers(low, high + 1))

    def sample_bernoulli(self, probability: float) -> bool:
        return self.generator.random() < probability

    def sample_categorical[Key](self, weights: Mapping[Key, float]) -> Key:
        """Sample a key of `weights` with a probability proportional to its value."""
        cumulative = np.cumsum(list(weights.values()))
        return list(weights)[cumulative.searchsorted(self.sample_uniform(0, cumulative[-1]))]

"""A sequential test of whether a tracked person is upright or upside down."""

import math

from gaitway_models.segmentation.base import Observation, PersonSegmenter
from gaitway_models.tracking.config import TrackerConfig


class InversionTest:
    """Sums the segmenter's upright margins over a track until the sum is decisive.

    The segmenter masks an upside-down person cleanly and puts a head on the feet, so neither the
    mask nor the keypoint positions show the inversion.

    Attributes:
        margin: The sum so far; negative if it favors upside down, decisively or not.
    """

    def __init__(self, segmenter: PersonSegmenter, config: TrackerConfig) -> None:
        self._segmenter = segmenter
        self._config = config
        self._measurement_count = 0
        self._last_seconds = -math.inf
        self._measured_height = math.inf
        self.margin = 0.0

    @property
    def is_upright(self) -> bool:
        """Whether the person is decisively upright."""
        return self.margin >= self._config.decisive_upright_margin

    @property
    def is_inverted(self) -> bool:
        """Whether the person is decisively upside down."""
        return self.margin <= -self._config.decisive_upright_margin

    def add_observation(self, observation: Observation) -> None:
        """Measure `observation` if the test is undecided and a measurement is due."""
        # Measurements of a distant person are unreliable, so an approach reopens a negative result.
        growth = observation.box.height / self._measured_height
        if self.margin < 0 and growth > self._config.inversion_retest_growth:
            self.margin = max(self.margin, -self._config.decisive_upright_margin / 2)
            self._measurement_count = 0
        if (
            not (self.is_upright or self.is_inverted)
            and self._measurement_count < self._config.max_inversion_measurements
            and observation.seconds - self._last_seconds > self._config.inversion_interval_seconds
        ):
            self.margin += self._segmenter.measure_upright_margin(observation)
            if not self._measurement_count:
                self._measured_height = observation.box.height
            self._measurement_count += 1
            self._last_seconds = observation.seconds

from types import SimpleNamespace

import pytest

from gaitway_models.boxes import Box
from gaitway_models.tracking.config import TrackerConfig
from gaitway_models.tracking.inversion import InversionTest


@pytest.mark.parametrize(("near_margin", "is_upright"), [(1.0, True), (-1.0, False)])
def test_inversion_test_approaching_person_is_judged_when_near(near_margin, is_upright):
    def measure_upright_margin(observation):
        return near_margin if observation.box.height > 50 else -0.5

    segmenter = SimpleNamespace(measure_upright_margin=measure_upright_margin)
    inversion_test = InversionTest(segmenter, TrackerConfig())
    for index, height in enumerate(range(40, 80)):
        observation = SimpleNamespace(seconds=index / 10, box=Box(0, 0, 15, height))
        inversion_test.add_observation(observation)
    assert (inversion_test.is_upright, inversion_test.is_inverted) == (is_upright, not is_upright)

import pytest

from gaitway_models.pretrained.convert.quantization import _render_calibration_images

EXPECTED_MEANS = [
    114.3211, 129.196, 114.9006, 129.9097, 138.3437, 126.0448,
    171.6945, 136.4952, 95.7836, 129.0001, 122.5926, 131.0497,
]  # fmt: skip


def test_detector_calibration_images_match_pinned_means():
    """A renderer change alters the INT8 detector: measure detection again before updating these.

    A hash would not be portable, since a few pixels depend on the CPU's SIMD instructions.
    """
    means = [image.mean() for image in _render_calibration_images()]
    assert means == pytest.approx(EXPECTED_MEANS, abs=0.002)

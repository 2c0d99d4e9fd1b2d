"""Gray and tinted video gives a sample without color; plain clothes keep it."""

import cv2
import numpy as np
import pytest

from gaitway_models.samples.builder import SampleBuilder
from gaitway_models.samples.color_content import has_color
from testing.clips import ALICE, BOB, CAROL, render_walk_sample

TINTS = {
    "gray": lambda gray: np.dstack([gray] * 3),
    "pink": lambda gray: gray[..., None] + np.array([24, -16, 21]),
    "sepia": lambda gray: gray[..., None] * np.array([1.35, 1.2, 0.94]),
    "green": lambda gray: gray[..., None] * np.array([0.2, 1.2, 0.2]),
    "thermal": lambda gray: cv2.applyColorMap(gray // 2 + 80, cv2.COLORMAP_INFERNO)[..., ::-1],
}


def compress_image(rgb):
    bgr = np.clip(rgb[..., ::-1], 0, 255).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", bgr)[1], cv2.IMREAD_COLOR_RGB)


def build_sample(person, recolor_image):
    sample, builder = render_walk_sample(person, color=True), SampleBuilder()
    for index, (mask, crop) in enumerate(zip(sample.silhouettes, sample.color, strict=True)):
        mask = mask[:, 20:108]
        image = np.where(mask[..., None] > 0, crop, np.uint8(90))
        builder.add_observation(index / 25, mask, compress_image(recolor_image(image)))
    return builder.build_sample()


@pytest.mark.parametrize("person", [ALICE, BOB])
@pytest.mark.parametrize("tint", TINTS)
def test_builder_tinted_gray_image_returns_no_color(tint, person):
    sample = build_sample(person, lambda rgb: TINTS[tint](cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)))

    assert sample.color is None


@pytest.mark.parametrize("person", [ALICE, BOB, CAROL])
@pytest.mark.parametrize("clothes", [(20, 20, 22), (25, 35, 80), (128, 128, 128), (190, 30, 40)])
def test_builder_plain_clothes_keep_color(clothes, person):
    def paint_clothes(rgb):
        shading = 0.7 + 0.6 * cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None] / 255
        return np.vstack([rgb[:20], (shading * clothes)[20:]])

    assert build_sample(person, paint_clothes).color is not None


def test_has_color_black_crops_returns_false():
    assert not has_color(np.zeros((15, 128, 88, 3), np.uint8))

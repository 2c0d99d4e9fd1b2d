"""Defects that a camera or a segmenter puts on every silhouette of a site.

The score normalization was designed on `DESIGN_DEFECTS`. `HELD_OUT_DEFECTS` are for reporting.
"""

from collections.abc import Callable

import cv2
import numpy as np

from gaitway_models.arrays import Pixels

type Defect = Callable[[Pixels], Pixels]

BODY_HEIGHT = 128
MARGIN = 48
CANVAS_SIZE = BODY_HEIGHT + 2 * MARGIN
FOOT_ROW, CENTER = MARGIN + BODY_HEIGHT, CANVAS_SIZE // 2


def apply_defect(silhouettes: Pixels, defect: Defect) -> Pixels:
    """Enlarge aligned silhouettes [T, 64, 64] onto a canvas, and apply `defect` to the sequence."""
    enlarged = np.stack([cv2.resize(frame, (BODY_HEIGHT, BODY_HEIGHT)) for frame in silhouettes])
    padding = (0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)
    return defect(np.pad((enlarged > 127) * np.uint8(255), padding))


def map_frames(transform: Callable[[Pixels], Pixels]) -> Defect:
    return lambda masks: np.stack([transform(mask) for mask in masks])


def make_morphology(operation: int, radius: int) -> Defect:
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    return map_frames(lambda mask: cv2.morphologyEx(mask, operation, kernel))


def make_perspective(top_scale: float, bottom_scale: float, shear: float = 0) -> Defect:
    """Scale the width at the head and at the feet, and move the head by `shear` body heights."""

    def list_corners(top: float, bottom: float, offset: float) -> np.ndarray:
        rows = (MARGIN, top, offset * BODY_HEIGHT), (FOOT_ROW, bottom, 0)
        return np.float32([(CENTER + dx + x * w, y) for y, w, dx in rows for x in (-40, 40)])

    matrix = cv2.getPerspectiveTransform(
        list_corners(1, 1, 0), list_corners(top_scale, bottom_scale, shear)
    )
    return map_frames(lambda mask: cv2.warpPerspective(mask, matrix, mask.shape))


def make_roll(degrees: float) -> Defect:
    matrix = cv2.getRotationMatrix2D((CENTER, CENTER), degrees, 1)
    return map_frames(lambda mask: cv2.warpAffine(mask, matrix, mask.shape))


def make_ground_projection(length: float, slant: float) -> Defect:
    """Add the body mirrored about the feet: a shadow if it is flat, else a reflection."""
    matrix = np.float32(
        [[1, -slant, slant * FOOT_ROW], [0, -length, (FOOT_ROW - 2) * (1 + length)]]
    )
    return map_frames(lambda mask: np.maximum(mask, cv2.warpAffine(mask, matrix, mask.shape)))


def make_erased_rows(top: float, bottom: float) -> Defect:
    """Erase the rows between two fractions of the body's height."""
    rows = (np.arange(CANVAS_SIZE) - MARGIN) / BODY_HEIGHT
    return lambda masks: masks * ((rows < top) | (rows >= bottom))[:, None]


def make_block_quantization(block_size: int) -> Defect:
    def quantize(mask: Pixels) -> Pixels:
        scale = 1 / block_size
        blocks = cv2.resize(mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) > 100
        return cv2.resize(blocks * np.uint8(255), mask.shape, interpolation=cv2.INTER_NEAREST)

    return map_frames(quantize)


def add_motion_trail(masks: Pixels) -> Pixels:
    return np.maximum(masks, np.roll(masks, (2, 6), axis=(0, 2)))


def add_wall_shadow(masks: Pixels) -> Pixels:
    return np.maximum(masks, np.roll(masks, (5, -12), axis=(1, 2)))


def add_holes(masks: Pixels) -> Pixels:
    rng = np.random.default_rng(int(masks.sum()))
    fields = (cv2.resize(rng.normal(size=(32, 32)), mask.shape) for mask in masks)
    return masks * (np.stack(list(fields)) < 0.5)


def add_overlay(masks: Pixels) -> Pixels:
    masks[:, FOOT_ROW - 28 : FOOT_ROW - 16, CENTER - 30 : CENTER + 30] = 255
    return masks


def interlace_frames(masks: Pixels) -> Pixels:
    is_odd_field = (np.arange(CANVAS_SIZE) // 2 % 2 == 1)[:, None]
    return np.where(is_odd_field, np.roll(masks, (1, 4), axis=(0, 2)), masks)


def add_edge_noise(masks: Pixels) -> Pixels:
    blurred = map_frames(lambda mask: cv2.blur(mask, (9, 9)))(masks)
    thresholds = np.random.default_rng(int(masks.sum())).integers(20, 235, masks.shape, np.uint8)
    return (blurred > thresholds) * np.uint8(255)


def add_cart(masks: Pixels) -> Pixels:
    masks[:, FOOT_ROW - 55 : FOOT_ROW - 20, CENTER - 40 : CENTER - 5] = 255
    return masks


def add_row_wobble(masks: Pixels) -> Pixels:
    rows, columns = np.ogrid[:CANVAS_SIZE, :CANVAS_SIZE]
    return masks[:, rows, (columns + np.rint(4 * np.sin(rows / 9)).astype(int)) % CANVAS_SIZE]


DESIGN_DEFECTS: dict[str, Defect] = {
    "3 pixels fatter": make_morphology(cv2.MORPH_DILATE, 3),
    "6 pixels fatter": make_morphology(cv2.MORPH_DILATE, 6),
    "2 pixels thinner": make_morphology(cv2.MORPH_ERODE, 2),
    "ground shadow": make_ground_projection(0.08, 0.45),
    "a third wider": make_perspective(1.33, 1.33),
    "half width": make_perspective(0.5, 0.5),
    "rolled 15 degrees": make_roll(15),
    "legs only": make_erased_rows(0, 0.55),
    "motion trail": add_motion_trail,
    "wide at the head": make_perspective(1.25, 0.85),
    "floor reflection": make_ground_projection(0.35, 0),
    "wall shadow": add_wall_shadow,
    "three quarters width": make_perspective(0.75, 0.75),
    "sheared": make_perspective(1, 1, shear=0.15),
    "gaps closed": make_morphology(cv2.MORPH_CLOSE, 8),
    "coarse blocks": make_block_quantization(7),
    "holes": add_holes,
    "overlay on the shins": add_overlay,
    "waist missing": make_erased_rows(0.42, 0.55),
    "interlaced": interlace_frames,
    "upside down": make_roll(180),
    "head missing": make_erased_rows(-1, 0.14),
    "feet missing": make_erased_rows(0.9, 2),
    "wide at the feet": make_perspective(0.8, 1.2),
    "long shadow": make_ground_projection(0.2, -0.3),
    "outlines only": make_morphology(cv2.MORPH_GRADIENT, 2),
    "thin parts lost": make_morphology(cv2.MORPH_OPEN, 4),
    "ragged edges": add_edge_noise,
    "cart in front": add_cart,
    "rolling shutter": add_row_wobble,
}
HELD_OUT_DEFECTS: dict[str, Defect] = {
    "shoulders missing": make_erased_rows(0.15, 0.25),
    "shins missing": make_erased_rows(0.72, 0.85),
    "wider and sheared": make_perspective(1.2, 1.2, shear=-0.06),
    "short reflection": make_ground_projection(0.12, 0),
    "rolled 5 degrees": make_roll(-5),
    "fine blocks": make_block_quantization(4),
    "double image": lambda masks: np.maximum(masks, np.roll(masks, 9, axis=2)),
    "vertical smear": lambda masks: np.maximum(masks, np.roll(masks, 7, axis=1)),
}

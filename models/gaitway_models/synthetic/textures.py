"""Generates an outfit's texture atlas. Rows run down a body part; columns wrap from its back."""

from enum import IntEnum
from functools import lru_cache

import cv2
import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.synthetic.outfit import Bag, Color, Outfit, Pattern
from gaitway_models.synthetic.rng import RngStream, SeededRng

TEXTURE_SIZE = 64
_FRONT_COLUMN = TEXTURE_SIZE // 2
_FRONT_DISTANCE = abs(np.arange(TEXTURE_SIZE) - _FRONT_COLUMN + 0.5)
_SKIRT_PATTERNS = {Pattern.PLAIN: 5, Pattern.CHECKS: 1, Pattern.SPECKLES: 2}
_BAG_PATTERNS = {Pattern.PLAIN: 3, Pattern.YOKE: 1}
_ROWS, _COLUMNS = np.indices((TEXTURE_SIZE, TEXTURE_SIZE))


class Material(IntEnum):
    TORSO = 0
    ARM = 1
    LEG = 2
    HEAD = 3
    SHOE = 4
    SKIRT = 5
    BAG = 6
    HAIR = 7
    SKIN = 8


@lru_cache(maxsize=16)
def generate_atlas(outfit: Outfit) -> Floats:
    """Return the textures of `outfit` as [material, TEXTURE_SIZE, TEXTURE_SIZE, 3], RGB 0..255."""
    rng = SeededRng(RngStream.TEXTURE, outfit.seed)
    cloth = _draw_cloth(outfit.top, outfit.accent, outfit.pattern, rng)
    skirt_pattern = rng.sample_categorical(_SKIRT_PATTERNS)
    textures = {
        Material.TORSO: _draw_torso(outfit, cloth, rng),
        Material.ARM: _draw_arm(outfit, cloth, rng),
        Material.LEG: _draw_leg(outfit, rng),
        Material.HEAD: _draw_head(outfit, rng),
        Material.SHOE: _fill_texture(outfit.shoes),
        Material.SKIRT: _draw_cloth(outfit.bottom, outfit.accent, skirt_pattern, rng),
        Material.BAG: _draw_cloth(
            outfit.bag_color, outfit.accent, rng.sample_categorical(_BAG_PATTERNS), rng
        ),
        Material.HAIR: _fill_texture(outfit.hair),
        Material.SKIN: _fill_texture(outfit.skin),
    }
    atlas = np.stack([textures[material] for material in Material])
    folds = _sample_noise(rng, 14, 9) * rng.sample_uniform(0.03, 0.09)
    atlas[: Material.HEAD] *= 1 + folds[..., None]
    atlas[Material.SKIRT : Material.SKIN] *= 1 + 0.08 * _sample_noise(rng, 3, 24)[..., None]
    return atlas


def _fill_texture(color: Color) -> Floats:
    return np.tile(np.array(color, np.float32), (TEXTURE_SIZE, TEXTURE_SIZE, 1))


def _sample_noise(rng: SeededRng, rows: int, columns: int) -> Floats:
    coarse = rng.generator.standard_normal((rows, columns), np.float32)
    noise = cv2.resize(coarse, (TEXTURE_SIZE, TEXTURE_SIZE), interpolation=cv2.INTER_CUBIC)
    return np.asarray(noise, np.float32)


def _draw_cloth(base: Color, accent: Color, pattern: Pattern, rng: SeededRng) -> Floats:
    texture = _fill_texture(base)
    period, duty_cycle = rng.sample_integer(6, 16), rng.sample_uniform(0.25, 0.5)
    hoops = _ROWS % period < period * duty_cycle
    stripes = _COLUMNS % (period // 2 + 1) < (period // 2 + 1) * duty_cycle
    match pattern:
        case Pattern.HOOPS:
            texture[hoops] = accent
        case Pattern.STRIPES:
            texture[stripes] = accent
        case Pattern.CHECKS:
            texture += (_fill_texture(accent) - texture) * (hoops / 2 + stripes / 2)[..., None]
        case Pattern.SPECKLES:
            texture[_sample_noise(rng, 2 * period, 2 * period) > 0.6] = accent
        case Pattern.YOKE:
            start = rng.sample_categorical({0: 1, rng.sample_integer(12, 28): 1})
            texture[start : start + rng.sample_integer(8, 22)] = accent
    return texture


def _draw_torso(outfit: Outfit, cloth: Floats, rng: SeededRng) -> Floats:
    texture = cloth.copy()
    for distance, probability in ((_FRONT_DISTANCE, 0.35), (_FRONT_COLUMN - _FRONT_DISTANCE, 0.14)):
        if rng.sample_bernoulli(probability):
            top, width = rng.sample_integer(13, 22), rng.sample_integer(3, 7)
            logo = (distance < width) & (top <= _ROWS) & (top + rng.sample_integer(5, 20) > _ROWS)
            texture[logo & (_sample_noise(rng, 24, 32) > -0.5)] = outfit.accent
    if outfit.shirt:
        texture[:, rng.sample_uniform(2, 6) > _FRONT_DISTANCE] = outfit.shirt
    elif rng.sample_bernoulli(0.35):
        texture[:, _FRONT_COLUMN] *= 0.6
    texture[rng.sample_uniform(5, 11) > _ROWS + 0.6 * _FRONT_DISTANCE] = outfit.skin
    if not outfit.coat_length:
        hem = rng.sample_integer(44, 58)
        texture[hem:] = outfit.bottom
        texture[hem : hem + 2] *= 0.65
    if outfit.bag is Bag.BACKPACK:
        is_strap = (abs(_FRONT_DISTANCE - 7) < 1.5) | (abs(_FRONT_DISTANCE - 26) < 1.5)
        texture[:30, is_strap] = outfit.bag_color
    elif outfit.bag is Bag.SHOULDER:
        azimuth = np.arcsin(np.sin((_COLUMNS - _FRONT_COLUMN) * 2 * np.pi / TEXTURE_SIZE))
        azimuth *= outfit.bag_side
        texture[abs(_ROWS - 19 - 21 * azimuth) < 3] = outfit.bag_color
    return texture


def _draw_arm(outfit: Outfit, cloth: Floats, rng: SeededRng) -> Floats:
    texture = _fill_texture(outfit.accent) if rng.sample_bernoulli(0.08) else cloth.copy()
    if outfit.sleeve_fraction < 0.8:
        texture[round(outfit.sleeve_fraction * TEXTURE_SIZE) :] = outfit.skin
    return texture


def _draw_leg(outfit: Outfit, rng: SeededRng) -> Floats:
    texture = _fill_texture(outfit.bottom)
    if rng.sample_bernoulli(0.3):
        texture[8:36] *= 1 + 0.25 * np.outer(np.hanning(28), np.hanning(TEXTURE_SIZE))[..., None]
    if rng.sample_bernoulli(0.07):
        texture[:, abs(_FRONT_DISTANCE - 16) < 2] = outfit.accent
    has_tights = outfit.skirt_length and rng.sample_bernoulli(0.35)
    hem = round(outfit.trouser_fraction * TEXTURE_SIZE)
    texture[hem:] = (34, 32, 34) if has_tights else outfit.skin
    return texture


def _draw_head(outfit: Outfit, rng: SeededRng) -> Floats:
    texture = _fill_texture(outfit.skin)
    eye_distance = abs(_FRONT_DISTANCE - 4.5)
    texture[26:36, eye_distance < 3] *= 0.88
    texture[26:28, eye_distance < 2.6] = outfit.hair
    texture[31:34, eye_distance < 1.6] = (48, 38, 36)
    texture[41:43, _FRONT_DISTANCE < 2] *= 0.72
    texture[48:51, _FRONT_DISTANCE < 3.6] *= (0.8, 0.56, 0.56)
    texture[32:42, abs(_FRONT_DISTANCE - 17) < 1.5] *= 0.84
    fringe = rng.sample_uniform(12, 21)
    nape = TEXTURE_SIZE if outfit.hair_length else rng.sample_uniform(42, 52)
    temple = TEXTURE_SIZE if outfit.hair_length else 31
    hairline = np.interp(
        _FRONT_DISTANCE, (0, 9, 14, 18, 23), (fringe, fringe + 2, temple, temple, nape)
    )
    texture[hairline > _ROWS] = outfit.hair
    return texture

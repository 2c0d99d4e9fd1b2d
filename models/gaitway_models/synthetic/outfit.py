"""A walker's appearance: clothes, bag, hair and skin."""

import colorsys
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from gaitway_models.synthetic.rng import RngStream, SeededRng

type Color = tuple[float, float, float]


class Pattern(Enum):
    PLAIN = auto()
    HOOPS = auto()
    STRIPES = auto()
    CHECKS = auto()
    SPECKLES = auto()
    YOKE = auto()


class Bag(Enum):
    NONE = auto()
    BACKPACK = auto()
    SHOULDER = auto()
    HAND = auto()


_BLACK, _CHARCOAL, _GRAY, _WHITE = (28, 28, 31), (62, 63, 68), (135, 136, 140), (228, 227, 222)
_NAVY, _DENIM, _SKY = (35, 45, 78), (68, 94, 134), (145, 175, 210)
_BEIGE, _BROWN, _OLIVE, _RED = (188, 168, 135), (95, 66, 46), (82, 92, 60), (170, 42, 46)

# Sampling weight of each color. The key None selects a random hue.
type _Palette = dict[Color | None, float]
_TOP_COLORS: _Palette = {
    _BLACK: 18, _CHARCOAL: 7, _GRAY: 9, _WHITE: 15, _NAVY: 8, _DENIM: 5, _SKY: 5,
    _BEIGE: 4, _BROWN: 3, _OLIVE: 3, _RED: 6, None: 20,
}  # fmt: skip
_BOTTOM_COLORS: _Palette = {
    _BLACK: 28, _CHARCOAL: 10, _GRAY: 7, _WHITE: 4, _NAVY: 14, _DENIM: 17, _SKY: 4,
    _BEIGE: 7, _BROWN: 3, _OLIVE: 3, None: 5,
}  # fmt: skip
_LEATHER_COLORS: _Palette = {_BLACK: 40, _CHARCOAL: 8, _GRAY: 8, _WHITE: 18, _BROWN: 14, None: 12}
_HAIR_COLORS: _Palette = {
    (24, 21, 20): 50, (62, 42, 30): 25, (112, 78, 48): 9, (190, 158, 104): 8,
    (165, 163, 160): 6, (140, 68, 36): 2,
}  # fmt: skip
_SKIN_COLORS: _Palette = {
    (236, 198, 174): 3, (220, 174, 140): 4, (190, 140, 104): 3, (144, 98, 68): 2, (96, 64, 46): 2,
}  # fmt: skip
_BAG_WEIGHTS = {Bag.NONE: 68, Bag.BACKPACK: 14, Bag.SHOULDER: 11, Bag.HAND: 7}
_SLEEVE_WEIGHTS: dict[float, float] = {0.0: 1, 0.26: 9, 0.55: 2, 0.85: 6}
_PATTERN_WEIGHTS = dict(zip(Pattern, (62, 9, 4, 9, 6, 10), strict=True))


@dataclass(frozen=True)
class Outfit:
    """Colors are RGB in 0..255. Lengths are fractions of body height unless noted below.

    Attributes:
        sleeve_fraction: Covered fraction of the arm.
        trouser_fraction: Covered fraction of the leg.
        skirt_length: Length in thighs (1 reaches the knee), or 0 for no skirt.
        coat_length: The same for the tail of a coat.
        shirt: Color visible under an open jacket, or None if the top is closed.
        bag_side: 1 for left, -1 for right.
    """

    seed: int
    skin: Color
    hair: Color
    hair_length: float
    hair_volume: float
    top: Color
    accent: Color
    pattern: Pattern
    shirt: Color | None
    sleeve_fraction: float
    top_slack: float
    coat_length: float
    bottom: Color
    trouser_fraction: float
    trouser_slack: float
    skirt_length: float
    shoes: Color
    bag: Bag
    bag_color: Color
    bag_size: float
    bag_side: int

    @classmethod
    def from_seed(cls, seed: int) -> Self:
        rng = SeededRng(RngStream.OUTFIT, seed)
        coat = rng.sample_uniform(0.15, 0.85) if rng.sample_bernoulli(0.18) else 0.0
        has_jacket = coat > 0 or rng.sample_bernoulli(0.3)
        skirt = rng.sample_uniform(0.65, 1.25) if rng.sample_bernoulli(0.1) else 0.0
        has_shorts = not has_jacket and rng.sample_bernoulli(0.22)
        slack = rng.sample_uniform(0.004, 0.012) if has_jacket else rng.sample_uniform(0, 0.005)
        return cls(
            seed=seed,
            skin=_sample_color(rng, _SKIN_COLORS),
            hair=_sample_color(rng, _HAIR_COLORS),
            hair_length=rng.sample_uniform(0.03, 0.14)
            if rng.sample_bernoulli(0.7 if skirt else 0.22)
            else 0.0,
            hair_volume=rng.sample_uniform(0, 0.006),
            top=_sample_color(rng, _TOP_COLORS),
            accent=_sample_color(rng, _TOP_COLORS),
            pattern=rng.sample_categorical(_PATTERN_WEIGHTS),
            shirt=_sample_color(rng, _TOP_COLORS)
            if has_jacket and rng.sample_bernoulli(0.45)
            else None,
            sleeve_fraction=0.86 if has_jacket else rng.sample_categorical(_SLEEVE_WEIGHTS),
            top_slack=slack + (0.005 if coat else 0),
            coat_length=coat,
            bottom=_sample_color(rng, _TOP_COLORS if skirt else _BOTTOM_COLORS),
            trouser_fraction=0.0 if skirt else rng.sample_uniform(0.3, 0.62) if has_shorts else 1.0,
            trouser_slack=rng.sample_uniform(0.001, 0.011),
            skirt_length=skirt,
            shoes=_sample_color(rng, _LEATHER_COLORS),
            bag=rng.sample_categorical(_BAG_WEIGHTS),
            bag_color=_sample_color(
                rng, _LEATHER_COLORS if rng.sample_bernoulli(0.6) else _TOP_COLORS
            ),
            bag_size=rng.sample_uniform(0.75, 1.2),
            bag_side=rng.sample_categorical({1: 1, -1: 1}),
        )


def _sample_color(rng: SeededRng, palette: _Palette) -> Color:
    base = rng.sample_categorical(palette)
    if base is None:
        hue, saturation = rng.sample_uniform(0, 1), rng.sample_uniform(0.25, 0.85)
        base = colorsys.hsv_to_rgb(hue, saturation, rng.sample_uniform(90, 230))
    gain = rng.sample_clipped_normal(1, 0.08)
    red, green, blue = (
        min(250.0, value * gain * rng.sample_clipped_normal(1, 0.025)) for value in base
    )
    return red, green, blue

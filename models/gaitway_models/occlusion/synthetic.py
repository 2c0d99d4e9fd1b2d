"""Synthetic occlusions of aligned silhouettes, for training and evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gaitway_models.arrays import Pixels
from gaitway_models.occlusion.kinds import OcclusionKind
from gaitway_models.samples.sample import resize_frames

OCCLUSION_GROUPS: dict[str, tuple[str, ...]] = {
    "consistent": tuple(kind.value for kind in OcclusionKind),
    "corner": ("top_right", "top_left", "bottom_left", "bottom_right"),
    "horizontal": ("bottom", "top"),
    "vertical": ("left", "right"),
    "moving": ("small_patch", "tall_patch"),
    "jagged": ("jagged",),
}
OCCLUSION_TYPES = (*OCCLUSION_GROUPS["consistent"], *OCCLUSION_GROUPS["moving"], "jagged")
PAPER_AMOUNTS = (0.2, 0.5)


@dataclass(frozen=True)
class SyntheticOcclusion:
    """One sampled occlusion, which applies to frames of any size.

    Attributes:
        name: One of `OCCLUSION_TYPES`.
        amount: The fraction of the height that a corner, a cut or foliage occludes.
        seed: Determines the size and path of a moving patch, and the shape of foliage.
    """

    name: str
    amount: float
    seed: int = 0

    def build_mask(self, frame_count: int, size: int) -> NDArray[np.bool_]:
        """Return a [frame_count, size, size] mask that is true on the occluder."""
        centers = (np.arange(size) + 0.5) / size
        time, y, x = np.ix_(np.arange(frame_count), centers, centers)
        rng = np.random.default_rng(self.seed)
        if self.name in OCCLUSION_GROUPS["moving"]:
            is_small = self.name == "small_patch"
            width, height = rng.uniform(0.3, 0.5, 2) if is_small else (rng.uniform(0.2, 0.4), 1.0)
            top = rng.uniform(0, 1 - height)
            left = rng.random() + time * rng.choice((-1, 1)) * rng.uniform(0.5, 1.0) / 64
            is_covered = ((x - left) % 1 < width) & (y >= top) & (y < top + height)
        elif self.name == "jagged":
            blade_heights = rng.uniform(0.5, 1.3, 64) * self.amount
            positions = np.asarray((x * 24 + time * 0.5) % 63, np.float64)
            is_covered = y > 1 - np.interp(positions, np.arange(64), blade_heights)
        else:
            regions = {
                "none": x < 0,
                "top": y < self.amount,
                "bottom": y > 1 - self.amount,
                "left": x < 0.5,
                "right": x > 0.5,
            }
            first, _, second = self.name.partition("_")
            is_covered = regions[first] & regions[second or first]
        return np.broadcast_to(is_covered, (frame_count, size, size))

    def erase_pixels(self, silhouettes: Pixels) -> Pixels:
        """Set the occluded pixels of [T, S, S] to 0."""
        return silhouettes * ~self.build_mask(*silhouettes.shape[:2])

    def occlude_frames(self, silhouettes: Pixels) -> Pixels:
        """Occlude [T, S, S] as the paper does: top and bottom cuts are stretched to full size."""
        if self.name not in OCCLUSION_GROUPS["horizontal"]:
            return self.erase_pixels(silhouettes)
        size = silhouettes.shape[1]
        rows = size - round(self.amount * size)
        top, left = (size - rows if self.name == "top" else 0), (size - rows) // 2
        return resize_frames(silhouettes[:, top : top + rows, left : left + rows], size, size)


def expand_occlusion_types(names: Sequence[str]) -> list[str]:
    """Expand names of types and of groups into types."""
    types = [name for group in names for name in OCCLUSION_GROUPS.get(group, (group,))]
    if unknown := [name for name in types if name not in OCCLUSION_TYPES]:
        known = ", ".join(dict.fromkeys([*OCCLUSION_GROUPS, *OCCLUSION_TYPES]))
        raise ValueError(f"unknown occlusion {unknown[0]!r}; choose from {known}")
    return types


def sample_occlusion(
    rng: np.random.Generator,
    names: Sequence[str] = ("consistent",),
    amounts: tuple[float, float] = PAPER_AMOUNTS,
) -> SyntheticOcclusion:
    """Sample uniformly from the named types and groups, by default the paper's nine classes.

    Args:
        amounts: The range of `SyntheticOcclusion.amount`.
    """
    types = expand_occlusion_types(names)
    name = types[rng.integers(len(types))]
    return SyntheticOcclusion(name, rng.uniform(*amounts), int(rng.integers(2**32)))

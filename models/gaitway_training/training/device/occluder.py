"""Synthetic occlusion of a batch, with the geometry of `gaitway_models.occlusion.synthetic`."""

import numpy as np
import torch
from torch import Tensor

from gaitway_models.occlusion.geometry import BAND_COUNT
from gaitway_models.occlusion.synthetic import sample_occlusion
from gaitway_models.samples.sample import NETWORK_HEIGHT
from gaitway_training.recipe import Augmentation
from gaitway_training.training.device.geometry import (
    add_margin,
    get_coordinates,
    remove_margin,
    warp_canvas,
)
from gaitway_training.training.device.random_source import RandomSource

_MASK_COUNT = 512
_CUT_ERROR, _SHIFT_ERROR = 0.012, 0.005  # the locator's deviations, as fractions of the height


class Occluder:
    """Holds `_MASK_COUNT` occlusion masks [T, 64, 64] in device memory."""

    def __init__(self, augmentation: Augmentation, frame_count: int, device: torch.device) -> None:
        rng = np.random.default_rng(0)
        names, amounts = augmentation.occlusions, augmentation.amounts
        occlusions = [sample_occlusion(rng, names, amounts) for _ in range(_MASK_COUNT)]
        is_occluded = np.stack(
            [each.build_mask(frame_count, NETWORK_HEIGHT) for each in occlusions]
        )
        self._visible = torch.from_numpy(~is_occluded).to(device)

    def draw_masks(self, count: int, random: RandomSource) -> Tensor:
        """Return [count, T, 64, 64], true where a pixel stays visible."""
        return self._visible[random.to_device(random.host.integers(_MASK_COUNT, size=count))]


def measure_visibility(clips: Tensor, masks: Tensor) -> Tensor:
    """Return [N, BANDS], the mean fraction of the body in each band that `masks` leave visible."""

    def sum_bands(frames: Tensor) -> Tensor:
        return frames.reshape(*frames.shape[:2], BAND_COUNT, -1).sum(dim=-1)

    fractions = (sum_bands(clips * masks) + 1e-3) / (sum_bands(clips) + 1e-3)
    return (fractions * (sum_bands(masks) > 0)).mean(dim=1)


def add_locator_error(clips: Tensor, masks: Tensor, random: RandomSource) -> Tensor:
    """Displace occluded clips as realignment does: sideways, and in scale if an end is cut off."""
    count = len(clips)
    x, y = get_coordinates(clips.device)
    is_top_cut, is_bottom_cut = (~masks[:, 0, row].any(dim=1)[:, None, None] for row in (0, -1))
    error = random.draw_normal(_CUT_ERROR, count, 1, 1) * (is_top_cut | is_bottom_cut)
    source_x = x * (1 + error) + random.draw_normal(_SHIFT_ERROR, count, 1, 1)
    return remove_margin(
        warp_canvas(add_margin(clips), source_x, y + error * (y - 1.0 * is_top_cut))
    )

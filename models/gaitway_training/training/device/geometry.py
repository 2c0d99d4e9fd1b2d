"""Resampling of silhouette clips [N, T, H, 64] with values in 0..1.

Augmentation works on a canvas with `MARGIN` empty rows above and below the body, so that it can
move the head and the feet. Coordinates are fractions of the body's height: `x` from the median
column, and `y` from the top of the head.
"""

import torch
from torch import Tensor
from torch.nn import functional

from gaitway_models.samples.sample import NETWORK_HEIGHT

MARGIN = 8
CANVAS_HEIGHT = NETWORK_HEIGHT + 2 * MARGIN
_MIN_FOREGROUND = 0.2


def add_margin(clips: Tensor) -> Tensor:
    return functional.pad(clips, (0, 0, MARGIN, MARGIN))


def remove_margin(canvas: Tensor) -> Tensor:
    return canvas[:, :, MARGIN:-MARGIN]


def get_coordinates(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the canvas's `x` [64] and `y` [CANVAS_HEIGHT, 1]."""
    columns = torch.arange(NETWORK_HEIGHT, device=device) - NETWORK_HEIGHT // 2
    rows = torch.arange(CANVAS_HEIGHT, device=device)[:, None] - MARGIN + 0.5
    return columns / NETWORK_HEIGHT, rows / NETWORK_HEIGHT


def warp_canvas(canvas: Tensor, source_x: Tensor, source_y: Tensor) -> Tensor:
    """Sample each clip at coordinates that broadcast to [N, CANVAS_HEIGHT, 64]."""
    grid_x = 2 * source_x + 1 / NETWORK_HEIGHT
    grid_y = (2 * source_y - 1) * NETWORK_HEIGHT / CANVAS_HEIGHT
    grid = _build_grid(grid_x, grid_y).expand(len(canvas), *canvas.shape[2:], 2)
    return functional.grid_sample(canvas, grid, align_corners=False)


def align_clips(clips: Tensor) -> Tensor:
    """Align clips [N, T, 64, 64]: the batched, bilinear form of `align_mask`."""
    frames = clips.flatten(0, 1)
    height, width = frames.shape[1:]
    is_filled = (frames.amax(dim=2) > _MIN_FOREGROUND).byte()
    top, bottom = is_filled.argmax(dim=1), height - is_filled.flip(1).argmax(dim=1)
    scale = ((bottom - top) / NETWORK_HEIGHT)[:, None]
    mass = frames.sum(dim=1).cumsum(dim=1)
    median = (mass <= mass[:, -1:] / 2).sum(dim=1, keepdim=True)
    pixels = torch.arange(NETWORK_HEIGHT, device=clips.device)
    rows = (top[:, None] + (pixels + 0.5) * scale) * (2 / height) - 1
    columns = (median + 0.5 + (pixels - NETWORK_HEIGHT // 2) * scale) * (2 / width) - 1
    grid = _build_grid(columns[:, None], rows[:, :, None])
    aligned = functional.grid_sample(frames[:, None], grid, align_corners=False)
    return aligned.reshape(*clips.shape[:2], NETWORK_HEIGHT, NETWORK_HEIGHT)


def mirror_clips(clips: Tensor) -> Tensor:
    """Flip about the median column, as `mirror_frames` does."""
    return clips.flip(-1).roll(1, dims=-1)


def estimate_side_view(clips: Tensor) -> Tensor:
    """Return [N, 1, 1]: 0 for a frontal or rear view, rising to 1 for a side view.

    It is measured by how much the horizontal spread of the shins varies over an aligned clip.
    """
    shins = clips[:, :, -NETWORK_HEIGHT // 4 :].sum(dim=2) + 1e-5
    weights = shins / shins.sum(dim=2, keepdim=True)
    x, _ = get_coordinates(clips.device)
    variances = (weights * x**2).sum(dim=2) - (weights * x).sum(dim=2) ** 2
    spreads = variances.clamp(min=0).sqrt().sort(dim=1).values
    outlier_count = clips.shape[1] // 10
    variation = spreads[:, -1 - outlier_count] - spreads[:, outlier_count]
    return ((variation - 0.015) / 0.095).clamp(0, 1)[:, None, None]


def _build_grid(x: Tensor, y: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(x, y), dim=-1)  # type: ignore[no-untyped-call]

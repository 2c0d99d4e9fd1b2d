"""The random numbers of one training step."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


class RandomSource:
    """Depends on `seed` and `step` alone, so that a resumed run draws the same batches.

    Attributes:
        host: For choices that determine control flow or tensor shapes.
    """

    def __init__(self, seed: int, step: int, device: torch.device) -> None:
        self.host = np.random.default_rng([seed, step])
        self.device = device
        self._generator = torch.Generator(device).manual_seed(int(self.host.integers(2**63)))

    def draw_normal(self, std: float, *shape: int) -> Tensor:
        values = torch.empty(shape, device=self.device)
        return values.normal_(0, std, generator=self._generator)

    def draw_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        values = torch.empty(shape, device=self.device)
        return values.uniform_(low, high, generator=self._generator)

    def draw_curves(self, std: float, count: int, knots: int, length: int) -> Tensor:
        """Return [count, length, 1]: cubic curves through `knots` normally distributed values."""
        values = self.draw_normal(std, count, 1, knots, 1)
        return functional.interpolate(values, (length, 1), mode="bicubic", align_corners=True)[:, 0]

    def draw_field(self, clips: Tensor, cell_size: int) -> Tensor:
        """Return smooth noise of the shape of `clips` [N, T, H, W]. Half its variance is static."""
        count, frame_count, height, width = clips.shape
        grid = height // cell_size, width // cell_size
        static, dynamic = (self.draw_normal(0.7, count, n, *grid) for n in (1, frame_count))
        return functional.interpolate(static + dynamic, (height, width), mode="bilinear")

    def to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

"""GaitGL (Lin et al., 2021): 3-D convolutions over the whole body and over its strips."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_training.networks.backbone import Backbone, InputWidths, compute_strip_spans


class GaitGL(Backbone):
    stem_channels = 32

    def __init__(self, widths: InputWidths, is_large: bool = False) -> None:
        super().__init__()
        self.channels = self.head_channels = 256 if is_large else 128
        self.spans = 2 * compute_strip_spans(32)
        self.entry = nn.Sequential(_build_conv3d(widths.frames, 32), nn.LeakyReLU())
        if is_large:
            self.entry.extend(nn.Sequential(_build_conv3d(32, 32), nn.LeakyReLU()))
        self.shorten = nn.Conv3d(widths.trunk or 32, 32, (3, 1, 1), (3, 1, 1), bias=False)
        strip_count = 2 if is_large else 8
        early_channels = (32, 64, 64) if is_large else (32, 64)
        late_channels = (64, 128, 128, 256) if is_large else (64, 128)
        self.body = nn.Sequential(
            *(_GlobalLocalConv(*pair, strip_count) for pair in pairwise(early_channels)),
            nn.MaxPool3d((1, 2, 2)),
            *(_GlobalLocalConv(*pair, strip_count) for pair in pairwise(late_channels)),
            _GlobalLocalConv(self.channels, self.channels, strip_count, concatenates=True),
        )
        self.exponent = nn.Parameter(torch.tensor([6.5]))

    def forward_stem(self, clips: Tensor) -> Tensor:
        return torch.transpose(self.entry(clips.transpose(1, 2)), 1, 2)

    def forward_trunk(self, clips: Tensor) -> Tensor:
        volumes: Tensor = self.body(functional.leaky_relu(self.shorten(clips.transpose(1, 2))))
        powers = volumes.amax(dim=2).float().clamp(min=1e-6).pow(self.exponent)  # [N, C, H, W]
        return powers.mean(dim=-1).clamp(min=1e-37).pow(1 / self.exponent).transpose(1, 2)


class _GlobalLocalConv(nn.Module):
    """Sums the global and local features [N, C, T, H, W], or concatenates them in height."""

    def __init__(
        self, in_channels: int, out_channels: int, strip_count: int, concatenates: bool = False
    ) -> None:
        super().__init__()
        self.whole = _build_conv3d(in_channels, out_channels)
        self.local = _build_conv3d(in_channels, out_channels)
        self.strip_count, self.concatenates = strip_count, concatenates

    def forward(self, volumes: Tensor) -> Tensor:
        strips = [self.local(strip) for strip in volumes.chunk(self.strip_count, dim=3)]
        global_map = functional.leaky_relu(self.whole(volumes))
        local_map = functional.leaky_relu(torch.cat(strips, dim=3))
        return (
            torch.cat([global_map, local_map], dim=3)
            if self.concatenates
            else global_map + local_map
        )


def _build_conv3d(in_channels: int, out_channels: int) -> nn.Conv3d:
    layer = nn.Conv3d(in_channels, out_channels, 3, padding=1, bias=False)
    nn.init.xavier_uniform_(layer.weight)
    return layer

"""GaitPart (Fan et al., 2020): focal convolutions on strips, and micro-motion capture."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_training.networks.backbone import Backbone, InputWidths, compute_strip_spans
from gaitway_training.networks.layers import apply_per_frame, build_conv2d, pool_strips

_PART_COUNT = 16


class GaitPart(Backbone):
    stem_channels = 32

    def __init__(self, widths: InputWidths, is_large: bool = False) -> None:
        super().__init__()
        self.channels = self.head_channels = 256 if is_large else 128
        self.spans = compute_strip_spans(_PART_COUNT)
        self.entry = nn.Sequential(
            _FocalConv(widths.frames, 32, 1, kernel_size=5), _FocalConv(32, 32, 1), nn.MaxPool2d(2)
        )
        strip_count = 1 if is_large else 4
        self.body = nn.Sequential(
            *(
                _FocalConv(widths.trunk or 32, 64, strip_count),
                _FocalConv(64, 64, strip_count),
                nn.MaxPool2d(2),
            ),
            *(_FocalConv(64, 128, 8), _FocalConv(128, 128, 8)),
            *([_FocalConv(128, 256, 8), _FocalConv(256, 256, 8)] if is_large else []),
        )
        self.short = _MicroMotionModule(self.channels, gate_size=1, window=3)
        self.long = _MicroMotionModule(self.channels, gate_size=3, window=5)

    def forward_stem(self, clips: Tensor) -> Tensor:
        return apply_per_frame(self.entry, clips)

    def forward_trunk(self, clips: Tensor) -> Tensor:
        parts = apply_per_frame(lambda frames: pool_strips(self.body(frames), _PART_COUNT), clips)
        series = parts.flatten(2).transpose(1, 2)  # [N, P x C, T]
        motions: Tensor = self.short(series) + self.long(series)
        return motions.amax(dim=-1).reshape(-1, _PART_COUNT, self.channels)


class _FocalConv(nn.Module):
    """Applies one kernel to each horizontal strip, with separate padding."""

    def __init__(
        self, in_channels: int, out_channels: int, strip_count: int, kernel_size: int = 3
    ) -> None:
        super().__init__()
        self.convolution = build_conv2d(in_channels, out_channels, kernel_size)
        self.strip_count = strip_count

    def forward(self, frames: Tensor) -> Tensor:
        strips = [self.convolution(strip) for strip in frames.chunk(self.strip_count, dim=2)]
        return functional.leaky_relu(torch.cat(strips, dim=2))


class _MicroMotionModule(nn.Module):
    """A gated temporal sliding window. Grouped convolutions give each part its own weights."""

    def __init__(self, channels: int, gate_size: int, window: int) -> None:
        super().__init__()
        width, hidden = _PART_COUNT * channels, _PART_COUNT * channels // 4
        self.gate = nn.Sequential(
            nn.Conv1d(width, hidden, 3, padding=1, groups=_PART_COUNT, bias=False),
            nn.LeakyReLU(),
            nn.Conv1d(
                hidden, width, gate_size, padding=gate_size // 2, groups=_PART_COUNT, bias=False
            ),
            nn.Sigmoid(),
        )
        self.mean = nn.AvgPool1d(window, 1, window // 2)
        self.maximum = nn.MaxPool2d((1, window), 1, (0, window // 2))  # 1-D exports a fixed length

    def forward(self, series: Tensor) -> Tensor:
        return torch.mul(
            self.gate(series), self.mean(series) + self.maximum(series[:, :, None])[:, :, 0]
        )

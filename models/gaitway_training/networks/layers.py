"""Layers that several networks share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


def apply_per_frame(layer: Callable[[Tensor], Tensor], clips: Tensor) -> Tensor:
    """Apply a 2-D layer to each frame of [N, T, C, H, W]."""
    frames = layer(clips.flatten(0, 1))
    return frames.reshape(clips.shape[0], -1, *frames.shape[1:])


def apply_over_time(layer: Callable[[Tensor], Tensor], clips: Tensor) -> Tensor:
    """Apply a 2-D layer to [N, C, T, H x W]. With channels last, this copies nothing."""
    return layer(clips.flatten(3).transpose(1, 2)).transpose(1, 2).reshape(clips.shape)


def pool_strips(maps: Tensor, strip_count: int) -> Tensor:
    """Pool [N, C, H, W] to [N, strip_count, C]: each horizontal strip's mean plus maximum."""
    cells = maps.reshape(maps.shape[0], maps.shape[1], strip_count, -1)
    return (cells.mean(dim=-1) + cells.amax(dim=-1)).transpose(1, 2)


def build_conv2d(in_channels: int, out_channels: int, kernel_size: int = 3) -> nn.Conv2d:
    """Build a convolution with same padding, no bias and Xavier initialization."""
    layer = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False)
    nn.init.xavier_uniform_(layer.weight)  # without batch norm, the default shrinks activations
    return layer


def build_conv_bn(
    in_channels: int,
    out_channels: int,
    kernel_size: tuple[int, int] = (3, 3),
    stride: int | tuple[int, int] = 1,
) -> nn.Sequential:
    """Build a convolution followed by batch normalization."""
    padding = (kernel_size[0] // 2, kernel_size[1] // 2)
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False),
        nn.BatchNorm2d(out_channels),
    )


class TemporalBlock(nn.Module):
    """A residual convolution over three consecutive frames."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = build_conv_bn(channels, channels, (3, 1))

    def forward(self, clips: Tensor) -> Tensor:
        return apply_over_time(lambda maps: functional.relu(maps + self.mix(maps)), clips)


class ResidualBlock(nn.Module):
    """ResNet's basic block on each frame; with `is_temporal`, DeepGaitV2's pseudo-3-D block."""

    def __init__(
        self, in_channels: int, out_channels: int, stride: int = 1, is_temporal: bool = False
    ) -> None:
        super().__init__()
        self.first = build_conv_bn(in_channels, out_channels, stride=stride)
        self.time = TemporalBlock(out_channels) if is_temporal else nn.Identity()
        self.second = build_conv_bn(out_channels, out_channels)
        self.shortcut: nn.Module = nn.Identity()
        if stride != 1 or in_channels != out_channels:
            self.shortcut = build_conv_bn(in_channels, out_channels, (1, 1), stride)

    def forward(self, clips: Tensor) -> Tensor:
        hidden = self.time(functional.relu(apply_per_frame(self.first, clips)))
        return functional.relu(
            apply_per_frame(self.second, hidden) + apply_per_frame(self.shortcut, clips)
        )


class PartLinear(nn.Module):
    """A separate linear layer for each part: [N, P, in_channels] to [N, P, out_channels]."""

    def __init__(self, part_count: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            torch.randn(part_count, in_channels, out_channels) * 0.5 / in_channels**0.5
        )

    def forward(self, parts: Tensor) -> Tensor:
        return (parts.transpose(0, 1) @ self.weight).transpose(0, 1)

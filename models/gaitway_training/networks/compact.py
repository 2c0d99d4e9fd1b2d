"""The compact backbone, designed for training and inference on a CPU."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_training.networks.backbone import Backbone, InputWidths, compute_strip_spans
from gaitway_training.networks.layers import TemporalBlock, apply_per_frame, build_conv_bn

ROW_COUNT = 32
POSITION_PLANES = 4


class Compact(Backbone):
    """Stacks three frames as channels, downsamples the width early, and has a part per two rows.

    Maps are transposed, [..., W, H]: convolutions are 1.5 times as fast along the long axis.
    """

    channels = 256
    head_channels = 128
    stem_stride = 3

    def __init__(self, widths: InputWidths, is_large: bool = False) -> None:
        super().__init__()
        self.spans = compute_strip_spans(ROW_COUNT)
        self.stem_channels, mid_channels, late_channels = (
            (48, 96, 128) if is_large else (32, 64, 96)
        )
        plane_count = 4 * self.stem_stride * widths.frames + POSITION_PLANES
        self.entry = _build_strided_block(plane_count, self.stem_channels)
        self.first = _build_strided_block(widths.trunk or self.stem_channels, mid_channels)
        self.first_time = TemporalBlock(mid_channels)
        self.second = _build_strided_block(mid_channels, late_channels)
        self.second_time = TemporalBlock(late_channels)
        self.third = build_conv_bn(late_channels, late_channels)
        self.widen = nn.Conv2d(late_channels, self.channels, 1, bias=False)
        self.of_rows = nn.BatchNorm1d(ROW_COUNT * self.channels)

    def forward_stem(self, clips: Tensor) -> Tensor:
        return apply_per_frame(self.entry, fold_pixels(clips, self.stem_stride))

    def forward_trunk(self, clips: Tensor) -> Tensor:
        maps = self.first_time(apply_per_frame(self.first, clips))
        maps = self.second_time(apply_per_frame(self.second, maps))
        maps = apply_per_frame(lambda x: self.widen(functional.relu(x + self.third(x))), maps)
        return pool_rows(maps, self.of_rows)


def fold_pixels(clips: Tensor, stride: int) -> Tensor:
    """Reshape [N, T, C, H, W] to [N, T / stride, 4 * stride * C + POSITION_PLANES, W/2, H/2]."""
    clip_count, frame_count, channels, height, width = clips.shape
    trimmed = clips.narrow(1, 0, frame_count // stride * stride)
    stacked = trimmed.reshape(clip_count, -1, stride * channels, height, width)
    return apply_per_frame(_unshuffle_with_positions, stacked)


def pool_rows(maps: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """Pool [N, T, C, W, H] to [N, H, C]: the maximum over time, `norm`, then width pooling."""
    maps = maps.permute(0, 1, 3, 4, 2)  # [N, T, W, H, C]
    maxima = _pool_global_max(maps) if norm.training else _pool_window_max(maps)
    normalized = norm(maxima.float().reshape(-1, norm.num_features))
    rows = functional.relu(normalized).reshape(maxima.shape)
    return (rows.mean(dim=2) + rows.amax(dim=2)).mean(dim=1)


def _build_strided_block(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(*build_conv_bn(in_channels, out_channels, stride=(2, 1)), nn.ReLU(True))


def _unshuffle_with_positions(images: Tensor) -> Tensor:
    """Move each 2x2 pixel block into channels, and append positional encoding planes."""
    channels, height, width = map(int, images.shape[1:])
    blocks = images.reshape(-1, channels, height // 2, 2, width // 2, 2)
    pixels = blocks.permute(0, 4, 2, 1, 3, 5).flatten(3)  # transposed pixel_unshuffle
    ramps = (torch.linspace(-1, 1, size // 2, device=pixels.device) for size in (width, height))
    x, y = torch.meshgrid(*ramps, indexing="ij")
    planes = torch.stack([y, x, torch.cos(math.pi * y), torch.sin(2 * math.pi * y)], dim=-1) / 2
    concatenated = torch.cat([pixels, planes.expand(pixels.shape[0], -1, -1, -1)], dim=-1)
    return concatenated.contiguous().permute(0, 3, 1, 2)


def _pool_global_max(maps: Tensor) -> Tensor:
    """Return the maximum over time. Max pooling keeps the gradient channels-last, with no copy."""
    maximum = functional.max_pool2d(maps.flatten(2, 3).permute(0, 3, 1, 2), (maps.shape[1], 1))
    return maximum.permute(0, 2, 3, 1).reshape(len(maps), 1, *maps.shape[2:])


def _pool_window_max(maps: Tensor) -> Tensor:
    """Return the maxima of circular windows of a training clip's length, at a stride of 2.

    A global maximum would grow with the clip's length, and make long clips similar to each other.
    """
    frame_count = maps.shape[1]
    starts = torch.arange(0, frame_count, 2, device=maps.device)
    # index_select exports as one Gather; maps[:, starts] as a GatherND between two transposes.
    maxima = maps.index_select(1, starts).maximum(maps.index_select(1, (starts + 1) % frame_count))
    window_count = maxima.shape[1]
    for offset in (1, 2):  # the window grows from 2 to 4, then to 8
        maxima = maxima.maximum(maxima.index_select(1, (starts // 2 + offset) % window_count))
    return maxima

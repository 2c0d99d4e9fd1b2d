"""A deeper compact backbone: three residual stages that convolve over space and time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_training.networks.backbone import Backbone, InputWidths, compute_strip_spans
from gaitway_training.networks.compact import POSITION_PLANES, ROW_COUNT, fold_pixels, pool_rows
from gaitway_training.networks.layers import TemporalBlock, apply_per_frame, build_conv_bn


class CompactDeep(Backbone):
    """Has the input layout, parts and pooling of `Compact`, with one more level of resolution."""

    channels = 256
    head_channels = 128
    stem_stride = 3

    def __init__(self, widths: InputWidths, stage_channels: tuple[int, int, int]) -> None:
        super().__init__()
        self.spans = compute_strip_spans(ROW_COUNT)
        self.stem_channels, mid_channels, late_channels = stage_channels
        plane_count = 4 * self.stem_stride * widths.frames + POSITION_PLANES
        self.entry = _Stage(plane_count, self.stem_channels, width_stride=1)
        self.stages = nn.Sequential(
            _Stage(widths.trunk or self.stem_channels, mid_channels, width_stride=2),
            _Stage(mid_channels, late_channels, width_stride=2),
        )
        self.expand = nn.Conv2d(late_channels, self.channels, 1, bias=False)
        self.row_norm = nn.BatchNorm1d(ROW_COUNT * self.channels)
        self.output_norm = nn.BatchNorm1d(ROW_COUNT * self.channels)

    def forward_stem(self, clips: Tensor) -> Tensor:
        maps: Tensor = self.entry(fold_pixels(clips, self.stem_stride))
        return maps

    def forward_trunk(self, clips: Tensor) -> Tensor:
        rows = pool_rows(apply_per_frame(self.expand, self.stages(clips)), self.row_norm)
        return torch.reshape(self.output_norm(rows.flatten(1)), rows.shape)


class _Stage(nn.Module):
    """A spatial convolution, then a residual temporal one and a residual spatial one."""

    def __init__(self, in_channels: int, out_channels: int, width_stride: int) -> None:
        super().__init__()
        self.entry = build_conv_bn(in_channels, out_channels, stride=(width_stride, 1))
        self.temporal = TemporalBlock(out_channels)
        self.spatial = build_conv_bn(out_channels, out_channels)

    def forward(self, clips: Tensor) -> Tensor:
        maps = self.temporal(functional.relu(apply_per_frame(self.entry, clips)))
        return functional.relu(maps + apply_per_frame(self.spatial, maps))

"""GaitSet (Chao et al., 2019): a gait sequence as an unordered set of frames."""

import torch
from torch import Tensor, nn

from gaitway_training.networks.backbone import Backbone, InputWidths, compute_strip_spans
from gaitway_training.networks.layers import apply_per_frame, build_conv2d, pool_strips

_PYRAMID = (16, 8, 4, 2, 1)


class GaitSet(Backbone):
    head_channels = 256

    def __init__(self, widths: InputWidths, is_large: bool = False) -> None:
        super().__init__()
        first, second, third = (64, 128, 256) if is_large else (32, 64, 128)
        self.stem_channels, self.channels = first, third
        self.spans = 2 * compute_strip_spans(*_PYRAMID)
        self.set_first = _build_stage(widths.frames, first, has_pooling=True, kernel_size=5)
        self.set_second = _build_stage(widths.trunk or first, second, has_pooling=True)
        self.set_third = _build_stage(second, third, has_pooling=False)
        self.global_second = _build_stage(widths.trunk or first, second, has_pooling=True)
        self.global_third = _build_stage(second, third, has_pooling=False)

    def forward_stem(self, clips: Tensor) -> Tensor:
        return apply_per_frame(self.set_first, clips)

    def forward_trunk(self, clips: Tensor) -> Tensor:
        second = apply_per_frame(self.set_second, clips)
        set_maps = apply_per_frame(self.set_third, second).amax(dim=1)
        global_map = self.global_third(self.global_second(clips.amax(dim=1)) + second.amax(dim=1))
        maps = set_maps, global_map + set_maps
        return torch.cat([pool_strips(map_, n) for map_ in maps for n in _PYRAMID], dim=1)


def _build_stage(
    in_channels: int, out_channels: int, has_pooling: bool, kernel_size: int = 3
) -> nn.Sequential:
    return nn.Sequential(
        *(build_conv2d(in_channels, out_channels, kernel_size), nn.LeakyReLU()),
        *(build_conv2d(out_channels, out_channels), nn.LeakyReLU()),
        nn.MaxPool2d(2) if has_pooling else nn.Identity(),
    )

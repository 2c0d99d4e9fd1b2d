"""GaitBase (Fan et al., 2023), and DeepGaitV2, which is GaitBase with temporal convolutions."""

from torch import Tensor, nn

from gaitway_training.networks.backbone import Backbone, InputWidths, compute_strip_spans
from gaitway_training.networks.layers import (
    ResidualBlock,
    apply_per_frame,
    build_conv_bn,
    pool_strips,
)

_LAYERS = ((64, 1), (128, 2), (256, 2), (512, 1))  # channels and stride


class GaitBase(Backbone):
    stem_channels = 64
    channels = 512
    head_channels = 256

    def __init__(
        self,
        widths: InputWidths,
        is_temporal: bool = False,
        block_counts: tuple[int, ...] = (1, 1, 1, 1),
    ) -> None:
        super().__init__()
        self.spans = compute_strip_spans(16)
        self.entry = nn.Sequential(build_conv_bn(widths.frames, 64), nn.ReLU())
        self.layers = nn.Sequential()
        in_channels = widths.trunk or 64
        for index, (out_channels, stride) in enumerate(_LAYERS):
            is_3d = is_temporal and index > 0
            blocks = [ResidualBlock(in_channels, out_channels, stride, is_3d)]
            for _ in range(block_counts[index] - 1):
                blocks.append(ResidualBlock(out_channels, out_channels, 1, is_3d))
            self.layers.append(nn.Sequential(*blocks))
            in_channels = out_channels

    def forward_stem(self, clips: Tensor) -> Tensor:
        return apply_per_frame(self.entry, clips)

    def forward_trunk(self, clips: Tensor) -> Tensor:
        return pool_strips(self.layers(clips).amax(dim=1), len(self.spans))

"""The locator: an occlusion regressor that predicts where the visible part lies in the body."""

import torch
from torch import Tensor, nn

from gaitway_models.occlusion.geometry import LOCATOR_OUTPUT_COUNT, MIRRORED_LOGIT
from gaitway_training.networks.layers import build_conv_bn
from gaitway_training.networks.settings import LocatorNetwork

_HIDDEN_CHANNELS = 256
_GEOMETRY_SCALE = 0.1  # cuts and shifts are small compared with logits


class Locator(nn.Module):
    """Maps uint8 silhouettes [T, 64, 64] to [T, LOCATOR_OUTPUT_COUNT], at about 5 MMAC a frame."""

    scale: Tensor

    def __init__(self, settings: LocatorNetwork) -> None:
        super().__init__()
        channels = settings.channels
        self.convolutions = nn.Sequential(
            nn.PixelUnshuffle(4),
            *(build_conv_bn(16, channels), nn.ReLU()),
            *(build_conv_bn(channels, 2 * channels, stride=2), nn.ReLU()),
            *(build_conv_bn(2 * channels, 3 * channels, stride=2), nn.ReLU()),
            *(build_conv_bn(3 * channels, 3 * channels), nn.ReLU()),
        )
        self.hidden = nn.Sequential(
            nn.Flatten(),
            nn.Linear(48 * channels, _HIDDEN_CHANNELS),
            nn.BatchNorm1d(_HIDDEN_CHANNELS),
            nn.ReLU(),
        )
        self.output = nn.Linear(_HIDDEN_CHANNELS, LOCATOR_OUTPUT_COUNT)
        is_geometry = torch.arange(LOCATOR_OUTPUT_COUNT) < MIRRORED_LOGIT
        self.register_buffer("scale", torch.where(is_geometry, _GEOMETRY_SCALE, 1.0), False)

    def forward(self, frames: Tensor) -> Tensor:
        hidden = self.hidden(self.convolutions(frames[:, None] / 255))
        return self.scale * torch.Tensor.float(self.output(hidden))

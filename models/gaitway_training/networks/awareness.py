"""The occlusion paper's awareness modules, which inject the occlusion feature into a backbone.

Their layers are initialized to the identity, so adding one barely changes a trained network.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_training.networks.layers import PartLinear, apply_per_frame
from gaitway_training.networks.occlusion_detector import FEATURE_CHANNELS


class GuidedAdd(nn.Module):
    """Adds each frame's occlusion feature, projected to `channels`, to every pixel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fit = nn.Linear(FEATURE_CHANNELS, channels)
        nn.init.zeros_(self.fit.weight)
        nn.init.zeros_(self.fit.bias)

    def forward(self, clips: Tensor, occlusion: Tensor) -> Tensor:
        return torch.add(clips, self.fit(occlusion)[..., None, None])


class OcclusionConvolution(nn.Module):
    """The paper's Learnable 3D Conv: 1x1x1 over the stem's output and the occlusion feature.

    The feature is constant over a frame, so its term is computed once per frame.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.of_pixels = nn.Conv2d(in_channels, out_channels, 1, bias=False)
        self.of_pixels.weight.data[:in_channels, :, 0, 0] = torch.eye(
            min(in_channels, out_channels), in_channels
        )
        self.of_feature = GuidedAdd(out_channels)

    def forward(self, clips: Tensor, occlusion: Tensor) -> Tensor:
        return functional.leaky_relu(
            self.of_feature(apply_per_frame(self.of_pixels, clips), occlusion)
        )


class DeferredConcat(nn.Module):
    """Concatenates the clip's mean occlusion feature to each part, then applies 1 or 2 layers."""

    def __init__(self, part_count: int, channels: int, is_complex: bool) -> None:
        super().__init__()
        width = channels + FEATURE_CHANNELS
        hidden = [_build_identity(part_count, width, width), nn.LeakyReLU()] if is_complex else []
        self.mix = nn.Sequential(*hidden, _build_identity(part_count, width, channels))

    def forward(self, parts: Tensor, occlusion: Tensor) -> Tensor:
        cumulative = occlusion.mean(dim=1, keepdim=True).expand(-1, parts.shape[1], -1)
        mixed: Tensor = self.mix(torch.cat([parts, cumulative], dim=-1))
        return mixed


def _build_identity(part_count: int, in_channels: int, out_channels: int) -> PartLinear:
    layer = PartLinear(part_count, in_channels, out_channels)
    layer.weight.data.copy_(torch.eye(in_channels, out_channels))
    return layer

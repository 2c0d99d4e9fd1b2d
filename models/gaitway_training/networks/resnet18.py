"""ResNet-18 with optional ImageNet weights: the RGB branch's backbone and the knee branch."""

import hashlib
import re
from pathlib import Path

import torch
from safetensors.torch import load
from torch import Tensor, nn

from gaitway_models.errors import UserError
from gaitway_training.networks.backbone import Backbone, InputWidths, compute_strip_spans
from gaitway_training.networks.layers import (
    ResidualBlock,
    apply_per_frame,
    build_conv_bn,
    pool_strips,
)

_IMAGENET_REPOSITORY = "timm/resnet18.a1_in1k"
IMAGENET_CREDIT = f"initial weights from ImageNet ({_IMAGENET_REPOSITORY}, Apache-2.0)"
_IMAGENET_SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
_IMAGENET_NAMES = {
    r"^conv1": "entry.0.0",
    r"^bn1": "entry.0.1",
    r"^layer(\d)": r"layers.\1",
    r"conv1": "first.0",
    r"bn1": "first.1",
    r"conv2": "second.0",
    r"bn2": "second.1",
    r"downsample": "shortcut",
}


class InstanceBatchNorm(nn.Module):
    """Instance normalization on the first half of the channels, batch normalization on the rest.

    This is IBN-a (Pan et al., 2018). It reduces the dependence on a camera's color and contrast.
    """

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.instance = nn.InstanceNorm2d(channel_count // 2, affine=True)
        self.batch = nn.BatchNorm2d(channel_count // 2)

    def forward(self, maps: Tensor) -> Tensor:
        first, second = maps.chunk(2, dim=1)
        return torch.cat([self.instance(first), self.batch(second)], dim=1)


class ResNet18(nn.Module):
    """The first `depth` of the four layers, per frame. The first `ibn_depth` layers use IBN-a."""

    def __init__(self, widths: InputWidths, depth: int = 4, ibn_depth: int = 0) -> None:
        super().__init__()
        self.entry = nn.Sequential(
            build_conv_bn(widths.frames, 64, (7, 7), 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.layers = nn.Sequential(nn.Identity())  # layer indices start at 1, as in timm
        self.channels = widths.trunk or 64
        for layer_index in range(depth):
            out_channels = 64 * 2**layer_index
            first = ResidualBlock(self.channels, out_channels, 2 if layer_index else 1)
            second = ResidualBlock(out_channels, out_channels)
            if layer_index < ibn_depth:
                first.first[1], second.first[1] = (
                    InstanceBatchNorm(out_channels) for _ in range(2)
                )
            self.layers.append(nn.Sequential(first, second))
            self.channels = out_channels

    def load_imagenet(self) -> None:
        """Load each pretrained tensor of a matching shape. The download is cached."""
        from huggingface_hub import hf_hub_download

        data = Path(hf_hub_download(_IMAGENET_REPOSITORY, "model.safetensors")).read_bytes()
        if hashlib.sha256(data).hexdigest() != _IMAGENET_SHA256:
            raise UserError(f"The weights of {_IMAGENET_REPOSITORY} do not match their SHA-256.")
        state = self.state_dict()
        for name, tensor in load(data).items():
            for pattern, replacement in _IMAGENET_NAMES.items():
                name = re.sub(pattern, replacement, name)
            if name in state and state[name].shape == tensor.shape:
                state[name].copy_(tensor)
            layer, _, parameter = name.rpartition(".")
            if f"{layer}.instance.{parameter}" in state:  # an InstanceBatchNorm's scale or bias
                for norm_name, values in zip(("instance", "batch"), tensor.chunk(2), strict=True):
                    state[f"{layer}.{norm_name}.{parameter}"].copy_(values)


class ResNetBackbone(Backbone):
    """The first two layers, which encode color and texture, as 8 strips averaged over time."""

    stem_channels = 64
    head_channels = 64
    height = 128

    def __init__(self, widths: InputWidths, depth: int = 2, ibn_depth: int = 0) -> None:
        super().__init__()
        self.resnet = ResNet18(widths, depth, ibn_depth)
        self.channels = self.resnet.channels
        self.spans = compute_strip_spans(8)

    def forward_stem(self, clips: Tensor) -> Tensor:
        return apply_per_frame(self.resnet.entry, clips)

    def forward_trunk(self, clips: Tensor) -> Tensor:
        maps = self.resnet.layers(clips)
        return apply_per_frame(lambda frames: pool_strips(frames, len(self.spans)), maps).mean(
            dim=1
        )


class IbnBackbone(ResNetBackbone):
    """The re-identification backbone: three layers, two with IBN-a, on the central 64 columns."""

    width = 64

    def __init__(self, widths: InputWidths) -> None:
        super().__init__(widths, depth=3, ibn_depth=2)

    def forward_stem(self, clips: Tensor) -> Tensor:
        margin = (clips.shape[-1] - self.width) // 2
        return super().forward_stem(clips[..., margin : margin + self.width])


class KneeBranch(nn.Module):
    """GaitPattern: maps knee strips [N, I, 3, L, W] to one part, max-pooled over intervals."""

    span = (0.65, 0.78)

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.resnet = ResNet18(InputWidths(frames=3))
        self.fit = nn.Linear(self.resnet.channels, channels, bias=False)

    def forward(self, strips: Tensor) -> Tensor:
        maps = self.resnet.layers(apply_per_frame(self.resnet.entry, strips))
        return torch.unsqueeze(self.fit(maps.mean(dim=(3, 4)).amax(dim=1)), 1)

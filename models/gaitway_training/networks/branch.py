"""A branch: the backbone, awareness module, knee branch, head and neck that a recipe combines."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.bundles.manifest import BranchInput
from gaitway_models.embedding.inputs import Modality
from gaitway_training.networks.awareness import DeferredConcat, GuidedAdd, OcclusionConvolution
from gaitway_training.networks.backbone import Backbone, InputWidths
from gaitway_training.networks.compact import Compact
from gaitway_training.networks.compact_deep import CompactDeep
from gaitway_training.networks.gaitbase import GaitBase
from gaitway_training.networks.gaitgl import GaitGL
from gaitway_training.networks.gaitpart import GaitPart
from gaitway_training.networks.gaitset import GaitSet
from gaitway_training.networks.layers import PartLinear, apply_per_frame
from gaitway_training.networks.resnet18 import IbnBackbone, KneeBranch, ResNet18, ResNetBackbone
from gaitway_training.networks.settings import BackboneName, BranchNetwork
from gaitway_training.networks.whitening import WithinClassWhitening

BACKBONES: dict[BackboneName, Callable[[InputWidths], Backbone]] = {
    "compact": Compact,
    "compact_large": partial(Compact, is_large=True),
    "compact_deep": partial(CompactDeep, stage_channels=(48, 96, 128)),
    "compact_deep_large": partial(CompactDeep, stage_channels=(64, 128, 192)),
    "gaitset": GaitSet,
    "gaitset_large": partial(GaitSet, is_large=True),
    "gaitpart": GaitPart,
    "gaitpart_large": partial(GaitPart, is_large=True),
    "gaitgl": GaitGL,
    "gaitgl_large": partial(GaitGL, is_large=True),
    "gaitbase": GaitBase,
    "deepgaitv2": partial(GaitBase, is_temporal=True),
    "deepgaitv2_deep": partial(GaitBase, is_temporal=True, block_counts=(1, 4, 4, 1)),
    "resnet18": ResNetBackbone,
    "resnet18_ibn": IbnBackbone,
}
_LUMA_WEIGHTS = torch.tensor([0.299, 0.587, 0.114])
_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
_IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]


class Branch(nn.Module):
    """Maps the arrays of `build_branch_inputs`, with a batch axis, to embeddings [N, P, D].

    Attributes:
        centre: [P, D], the mean training embedding. Subtracting it at inference preserves Euclidean
            distances and makes angles, and therefore SimHash codes, meaningful.
        lengths: [P, 1], the scale factors that weight the parts in a distance.
    """

    centre: Tensor
    lengths: Tensor

    def __init__(self, settings: BranchNetwork, modality: Modality = "gait") -> None:
        super().__init__()
        self.settings, self.modality = settings, modality
        awareness = settings.awareness
        has_conv3d = awareness is not None and "conv3d" in awareness.module
        trunk_channels = awareness.channels if awareness and has_conv3d else None
        backbone = BACKBONES[settings.backbone](
            InputWidths(3 if modality == "rgb" else 1, trunk_channels)
        )
        self.backbone = backbone
        self.knees = KneeBranch(backbone.channels) if settings.knees else None
        self.spans = [*backbone.spans, *([KneeBranch.span] if self.knees else [])]
        part_count = len(self.spans)
        self.channels = settings.channels or backbone.head_channels

        self.transient: nn.Module | None = None
        if has_conv3d:
            stem_channels = backbone.stem_channels
            self.transient = OcclusionConvolution(stem_channels, trunk_channels or stem_channels)
        elif awareness and awareness.is_transient:
            self.transient = GuidedAdd(backbone.stem_channels)
        self.deferred = None
        self._is_deferred_after_head = awareness is not None and awareness.position == "after_head"
        if awareness and awareness.is_deferred:
            channel_count = self.channels if self._is_deferred_after_head else backbone.channels
            self.deferred = DeferredConcat(part_count, channel_count, "complex" in awareness.module)

        self.head = PartLinear(part_count, backbone.channels, self.channels)
        neck_channels = {"bnneck": part_count * self.channels, "shared": self.channels}
        self.neck = (
            nn.BatchNorm1d(neck_channels[settings.neck]) if settings.neck != "none" else None
        )
        self.register_buffer("centre", torch.zeros(part_count, self.channels))
        below_hips = (torch.tensor(self.spans).sum(dim=1, keepdim=True) - 1).clamp(min=0)
        weights = 1 + (settings.foot_weight - 1) * below_hips
        lengths = weights.sqrt() if settings.distance == "cosine" else weights
        self.register_buffer("lengths", lengths, persistent=False)
        self.standardiser = (
            WithinClassWhitening(part_count, self.channels) if settings.standardise else None
        )

    @property
    def input(self) -> BranchInput:
        """The input specification. A transient module needs one feature per stem output frame."""
        settings, awareness = self.settings, self.settings.awareness
        build_input = partial(BranchInput, frames=settings.frames, knees=settings.knees)
        if awareness and awareness.is_transient:
            return build_input(occlusion_frames=None, occlusion_step=self.backbone.stem_stride)
        return build_input(occlusion_frames=awareness.frames if awareness else 0)

    def forward(
        self, frames: Tensor, occlusion: Tensor | None = None, knee_strips: Tensor | None = None
    ) -> Tensor:
        parts = self.compute_embeddings(frames, occlusion, knee_strips)[0] - self.centre
        if self.standardiser:
            parts = self.standardiser.forward(parts, self.compute_visibility(frames))
        return parts * self.lengths

    def compute_visibility(self, frames: Tensor) -> Tensor:
        """Return [N, P], the fraction of frames in which each part's center row is not empty."""
        height = int(frames.shape[2])
        center_rows = [int(height * (top + bottom) / 2) for top, bottom in self.spans]
        rows = frames[:, :, center_rows].flatten(3)
        return (rows.float().amax(dim=3) > 0).float().mean(dim=1)

    def compute_embeddings(
        self, frames: Tensor, occlusion: Tensor | None = None, knee_strips: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the uncentered embeddings and the neck's output (the classifier's input)."""
        clips = self.backbone.forward_stem(self._preprocess_frames(frames))
        if self.transient and occlusion is not None:
            clips = self.transient(clips, occlusion[:, : clips.shape[1]])
        parts = self.backbone.forward_trunk(clips)
        if self.knees and knee_strips is not None:
            knees = self.knees(_normalize_color(knee_strips))
            parts = torch.cat([parts, knees.to(parts.dtype)], dim=1)
        if self.deferred and not self._is_deferred_after_head:
            parts = self.deferred(parts, occlusion)
        parts = self.head(parts)
        if self.deferred and self._is_deferred_after_head:
            parts = self.deferred(parts, occlusion)
        parts = parts.float()
        neck = self._apply_neck(parts)
        return neck if self.settings.embedding == "neck" else parts, neck

    def load_imagenet(self) -> None:
        """Load ImageNet weights into every ResNet-18 of the branch."""
        for module in self.modules():
            if isinstance(module, ResNet18):
                module.load_imagenet()

    def _preprocess_frames(self, frames: Tensor) -> Tensor:
        if self.modality == "rgb":
            clips = _normalize_color(
                frames if self.training else self._adjust_inference_crops(frames)
            )
        else:
            clips = (frames if self.settings.full_width else frames[..., 10:54])[:, :, None] / 255
        scale = self.backbone.height / (128 if self.modality == "rgb" else 64)
        if scale == 1:
            return clips
        resize = partial(functional.interpolate, scale_factor=scale, mode="bilinear")
        return apply_per_frame(resize, clips)

    def _adjust_inference_crops(self, crops: Tensor) -> Tensor:
        """Apply `inference_saturation` and `inference_mirroring` to crops [N, T, H, W, 3]."""
        crops = crops.float()
        if (saturation := self.settings.inference_saturation) < 1:
            mixing = saturation * torch.eye(3) + (1 - saturation) * _LUMA_WEIGHTS[:, None]
            crops = crops @ mixing.to(crops.device)
        if self.settings.inference_mirroring:
            is_odd = torch.arange(crops.shape[1], device=crops.device) % 2 == 1
            crops = torch.where(is_odd[:, None, None, None], crops.flip(3), crops)
        return crops

    def _apply_neck(self, parts: Tensor) -> Tensor:
        if self.neck is None:
            return parts
        if self.settings.neck == "shared":
            return torch.transpose(self.neck(parts.transpose(1, 2)), 1, 2)
        return functional.normalize(self.neck(parts.flatten(1)).reshape(parts.shape), dim=-1)


def _normalize_color(images: Tensor) -> Tensor:
    """Convert uint8 [N, T, H, W, 3] to [N, T, 3, H, W], normalized with ImageNet's statistics."""
    scaled = images.permute(0, 1, 4, 2, 3) / 255
    return (scaled - _IMAGENET_MEAN.to(scaled.device)) / _IMAGENET_STD.to(scaled.device)

"""Network architecture settings, which are stored with the weights."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from gaitway_models.bundles.manifest import DistanceMetric, FrozenModel, KneeInput

BackboneName = Literal[
    "compact",
    "compact_large",
    "compact_deep",
    "compact_deep_large",
    "gaitset",
    "gaitset_large",
    "gaitpart",
    "gaitpart_large",
    "gaitgl",
    "gaitgl_large",
    "gaitbase",
    "deepgaitv2",
    "deepgaitv2_deep",
    "resnet18",
    "resnet18_ibn",
]


class DetectorNetwork(FrozenModel):
    layers: Literal[1, 3, 5] = 3


class LocatorNetwork(FrozenModel):
    channels: PositiveInt = 32


class Awareness(FrozenModel):
    """How the occlusion detector's feature is injected into a backbone.

    Attributes:
        position: Where a deferred module is inserted. The other modules always follow the stem.
        channels: The 3D convolution's output channels. None keeps the stem's; the paper's wide
            variant has 96.
        frames: The number of frames that the detector reads for a deferred module. None is all.
    """

    module: Literal[
        "guided_add",
        "conv3d",
        "deferred_concat",
        "complex_deferred_concat",
        "conv3d_and_deferred_concat",
    ]
    position: Literal["before_head", "after_head"] = "after_head"
    channels: PositiveInt | None = None
    frames: PositiveInt | None = None

    @property
    def is_transient(self) -> bool:
        return self.module == "guided_add" or "conv3d" in self.module

    @property
    def is_deferred(self) -> bool:
        return "deferred" in self.module


class BranchNetwork(FrozenModel):
    """A backbone, its head and its optional modules.

    Attributes:
        channels: The dimension of a part's embedding. None is the backbone's published value.
        neck: "bnneck" normalizes each part's channels separately; "shared" is GaitGL's original.
        embedding: Whether templates take the head's output or the neck's.
        standardise: Apply within-class whitening at inference.
        foot_weight: The weight of the lowest part at inference. It is 1 down to the hips and rises
            linearly below them, because coats and bags do not affect the legs.
        restore: Realign occluded bodies and weight parts by visibility, using the locator.
        full_width: Take all 64 columns, as the occlusion paper does, and not the central 44.
        frames: The number of a sample's frames that are used at inference. None is all.
        imagenet: Initialize its ResNet-18, as backbone or knee branch, with ImageNet weights.
        inference_mirroring: RGB branch: mirror every second frame at inference, which averages
            over both walking directions at no extra cost.
        inference_saturation: RGB branch: the factor on color saturation at inference. Lower values
            tolerate more difference in white balance between cameras, and use color less.
    """

    backbone: BackboneName
    channels: PositiveInt | None = None
    neck: Literal["none", "bnneck", "shared"] = "none"
    embedding: Literal["head", "neck"] = "head"
    distance: DistanceMetric = "euclidean"
    awareness: Awareness | None = None
    knees: KneeInput | None = None
    standardise: bool = False
    foot_weight: PositiveFloat = 1
    restore: bool = False
    full_width: bool = False
    frames: int | None = Field(default=None, ge=3)
    imagenet: bool = False
    inference_mirroring: bool = False
    inference_saturation: float = Field(default=1, ge=0, le=1)

"""Import an OpenGait checkpoint. It contains no network settings, so they are inferred."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from gaitway_models.errors import UserError
from gaitway_training.networks.branch import Branch
from gaitway_training.networks.settings import BackboneName, BranchNetwork

type StateDict = dict[str, Tensor]
type EmbeddingSource = Literal["head", "neck"]

_ORDINALS = {"1": "first", "2": "second", "3": "third"}
_CLASSIFIER_KEYS = ("Head1.fc_bin", "BNNecks.fc_bin")
_HEAD_PATTERNS = {r"^(Head|Head0|FCs)\.fc_bin": "head.weight", r"^(Bn|BNNecks\.bn1d)\.": "neck."}
_RESIDUAL_PATTERNS = {f"layer{n}": f"backbone.layers.{n - 1}" for n in range(1, 5)} | {
    "downsample": "shortcut"
}
_GAITSET_PATTERNS = {
    **{rf"^set_block{n}\.forward_block": f"backbone.set_{o}" for n, o in _ORDINALS.items()},
    **{rf"^gl_block{n}": f"backbone.global_{o}" for n, o in _ORDINALS.items()},
    r"\.conv\.": ".",
}
_GAITPART_PATTERNS = {
    rf"^Backbone\.forward_block\.feature\.{index}\.conv": f"backbone.{name}.convolution"
    for index, name in zip(
        (0, 2, 5, 7, 10, 12, 14, 16),
        ("entry.0", "entry.1", "body.0", "body.1", "body.3", "body.4", "body.5", "body.6"),
        strict=True,
    )
}
_GAITGL_PATTERNS = {
    r"^conv3d\.": "backbone.entry.",
    r"^LTA\.0": "backbone.shorten",
    r"^HPP\.p": "backbone.exponent",
    "global_conv3d": "whole",
    "local_conv3d": "local",
    r"\.conv3d\.": ".",
}
_GAITGL_SMALL_INDICES = {"^GLConvA0": 0, "^GLConvA1": 2, "^GLConvB2": 3}
_GAITGL_LARGE_INDICES = {
    rf"^GLConv{name}\.{index}": first + index
    for name, first in (("A0", 0), ("A1", 3), ("B2", 5))
    for index in (0, 1)
}
_GAITBASE_PATTERNS = {
    r"^Backbone\.forward_block\.": "",
    r"^conv1\.conv": "backbone.entry.0.0",
    r"^layer0\.forward_block": "backbone.entry.0",
    r"^bn1": "backbone.entry.0.1",
    r"^layer1\.forward_block": "layer1",
    r"conv1\.forward_block": "first",
    r"conv2\.forward_block": "second",
    "conv1": "first.0",
    "bn1": "first.1",
    "conv2": "second.0",
    "bn2": "second.1",
    "shortcut3d": "time.mix.0",
    "sbn": "time.mix.1",
    **_RESIDUAL_PATTERNS,
}


def read_checkpoint(path: Path, embedding: EmbeddingSource | None, full_width: bool) -> Branch:
    """Load the network in the checkpoint at `path`. No code in the file is executed.

    Args:
        embedding: The feature to compare. None selects the one in the backbone's publication.
        full_width: Whether the network was trained on 64 columns rather than 44.
    """
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)["model"]
        source_state = {
            key: tensor for key, tensor in checkpoint.items() if key not in _CLASSIFIER_KEYS
        }
    except pickle.UnpicklingError, AttributeError, EOFError, LookupError, RuntimeError, TypeError:
        raise UserError(
            f"{path} is not an OpenGait checkpoint: a file of only tensors, under `model`."
        ) from None
    backbone, patterns = _detect_backbone(source_state)
    neck: Literal["none", "bnneck", "shared"] = "none"
    if "Bn.weight" in source_state or "BNNecks.bn1d.weight" in source_state:
        neck = "shared" if "Bn.weight" in source_state else "bnneck"
    state = {
        _rename_key(key, _HEAD_PATTERNS | patterns): tensor
        for key, tensor in _concatenate_gates(source_state).items()
    }
    try:
        settings = BranchNetwork(
            backbone=backbone,
            channels=state["head.weight"].shape[-1],
            neck=neck,
            embedding=embedding or ("neck" if neck == "shared" else "head"),
            full_width=full_width,
        )
        branch = Branch(settings)
        branch.load_state_dict(_convert_layout(state, branch))
    except (KeyError, RuntimeError) as error:
        raise UserError(f"{path} has {backbone}'s keys, but fails to load: {error}") from error
    return branch.eval()


def _detect_backbone(state: StateDict) -> tuple[BackboneName, dict[str, str]]:
    """Return the backbone, and the patterns that map its keys to Gaitway's tensor names."""
    if (first := state.get("set_block1.forward_block.0.conv.weight")) is not None:
        return "gaitset_large" if len(first) == 64 else "gaitset", _GAITSET_PATTERNS
    if "Backbone.forward_block.feature.12.conv.weight" in state:
        is_large = "Backbone.forward_block.feature.14.conv.weight" in state
        return "gaitpart_large" if is_large else "gaitpart", _GAITPART_PATTERNS
    if "LTA.0.conv3d.weight" in state:
        is_large = "conv3d.2.conv3d.weight" in state
        layer_indices = _GAITGL_LARGE_INDICES if is_large else _GAITGL_SMALL_INDICES
        patterns = {pattern: f"backbone.body.{index}" for pattern, index in layer_indices.items()}
        return "gaitgl_large" if is_large else "gaitgl", _GAITGL_PATTERNS | patterns
    if "Backbone.forward_block.conv1.conv.weight" in state:
        return "gaitbase", _GAITBASE_PATTERNS
    if "layer2.0.shortcut3d.weight" in state:
        is_deep = "layer2.1.shortcut3d.weight" in state
        return "deepgaitv2_deep" if is_deep else "deepgaitv2", _GAITBASE_PATTERNS
    raise UserError("The checkpoint is none of GaitSet, GaitPart, GaitGL, GaitBase and DeepGaitV2.")


def _rename_key(key: str, patterns: Mapping[str, str]) -> str:
    for pattern, replacement in patterns.items():
        key = re.sub(pattern, replacement, key)
    return key


def _concatenate_gates(state: StateDict) -> StateDict:
    """Concatenate GaitPart's per-part gates into the groups of one convolution."""
    joined = dict(state)
    for source, target in (("conv1d3x1", "short"), ("conv1d3x3", "long")):
        for layer in (0, 2):
            keys = [f"TFA.pooling_func.{source}.{part}.{layer}.conv.weight" for part in range(16)]
            if all(key in joined for key in keys):
                gates = [joined.pop(key) for key in keys]
                joined[f"backbone.{target}.gate.{layer}.weight"] = torch.cat(gates)
    return joined


def _convert_layout(state: StateDict, branch: Branch) -> StateDict:
    target_state, converted = branch.state_dict(), {}
    for key, tensor in state.items():
        if key in target_state and tensor.ndim == 5 and target_state[key].ndim == 4:
            tensor = tensor.squeeze(-1)
        elif key.startswith("neck.") and branch.settings.neck == "bnneck" and tensor.ndim:
            tensor = tensor.reshape(branch.channels, -1).T.flatten()  # from channel-major order
        converted[key] = tensor
    converted["centre"] = target_state["centre"]
    if branch.settings.neck == "bnneck" and branch.settings.embedding == "head":
        converted["centre"] = converted["neck.running_mean"].reshape(target_state["centre"].shape)
    return converted

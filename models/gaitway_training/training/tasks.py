"""The task of each stage: its input encoding, losses and validation metrics."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from gaitway_models.bundles.manifest import BranchInput
from gaitway_models.embedding.distance import compute_distances
from gaitway_models.embedding.inputs import Modality, build_branch_inputs
from gaitway_models.embedding.template import PartEmbeddings
from gaitway_models.occlusion.geometry import BAND_LOGITS, MIRRORED_LOGIT, OcclusionGeometry
from gaitway_models.occlusion.kinds import OcclusionKind
from gaitway_training.networks.backbone import Span
from gaitway_training.networks.branch import Branch
from gaitway_training.networks.layers import PartLinear
from gaitway_training.recipe import Losses
from gaitway_training.training.augmentation import TrainingExample
from gaitway_training.training.batches import Arrays, Encoder
from gaitway_training.training.losses import (
    compute_classification_loss,
    compute_contrastive_loss,
    compute_margin_softmax_loss,
    compute_threshold_loss,
    compute_triplet_loss,
    subtract_batch_mean,
)

Tensors = dict[str, Tensor]

_KINDS = [kind.value for kind in OcclusionKind]
_GEOMETRY_WEIGHT = 20
_MIN_VISIBILITY = 0.3  # parts at or below it are excluded from the losses
_CUT_ERROR, _SHIFT_ERROR = 0.012, 0.005  # the locator's errors, as fractions of the height


class Task(nn.Module, ABC):
    """Only `network` is exported; other submodules are needed only to compute the losses."""

    network: nn.Module
    encode: Encoder

    @abstractmethod
    def forward(self, batch: Tensors) -> Tensors:
        """Return the weighted losses by name. The trainer sums them."""

    def compute_metrics(self, batch: Tensors) -> Tensors:
        """Return the metrics of a validation batch by name."""
        return self.forward(batch)

    def fit_statistics(self, batches: Iterable[Tensors]) -> None:
        """Estimate from `batches` the statistics that the network uses only at inference."""


class DetectorTask(Task):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.encode = network, _encode_detector_example

    def forward(self, batch: Tensors) -> Tensors:
        _, logits = self.network(batch["frames"].flatten(0, 1))
        return {"kind": functional.cross_entropy(logits.float(), batch["kind"].flatten())}

    def compute_metrics(self, batch: Tensors) -> Tensors:
        _, logits = self.network(batch["frames"].flatten(0, 1))
        return {"accuracy": (logits.argmax(dim=1) == batch["kind"].flatten()).float().mean()}


class LocatorTask(Task):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.encode = network, _encode_locator_example

    def forward(self, batch: Tensors) -> Tensors:
        predicted = self.network(batch["frames"].flatten(0, 1))
        target = batch["placement"].flatten(0, 1)
        compute_bce = functional.binary_cross_entropy_with_logits
        geometry = functional.l1_loss(predicted[:, :MIRRORED_LOGIT], target[:, :MIRRORED_LOGIT])
        return {
            "geometry": _GEOMETRY_WEIGHT * geometry,
            "direction": compute_bce(predicted[:, MIRRORED_LOGIT], target[:, MIRRORED_LOGIT]) / 2,
            "visibility": compute_bce(predicted[:, BAND_LOGITS], target[:, BAND_LOGITS]),
        }


class BranchTask(Task):
    """Metric learning for a branch. The occlusion detector is frozen."""

    network: Branch

    def __init__(
        self, network: Branch, losses: Losses, detector: nn.Module | None, class_count: int
    ) -> None:
        super().__init__()
        self.network, self.losses = network, losses
        self.detector = None if detector is None else detector.requires_grad_(False)
        self.classifier = None
        if losses.cross_entropy or losses.margin_softmax:
            self.classifier = PartLinear(len(network.spans), network.channels, max(class_count, 1))
        elif network.neck and network.settings.embedding == "head":
            network.neck.requires_grad_(False)
        self.encode = _BranchEncoder(
            network.modality, network.input, network.spans, network.settings.restore
        )

    def forward(self, batch: Tensors) -> Tensors:
        features, neck = self._compute_embeddings(batch)
        with torch.autocast(features.device.type, enabled=False):
            return self._compute_losses(features, neck, batch["label"], batch["visibility"])

    def compute_metrics(self, batch: Tensors) -> Tensors:
        """Return the leave-one-out rank-1 accuracy within `batch`."""
        features = self._compute_embeddings(batch)[0]
        embeddings = (features - features.mean(dim=0)).cpu().numpy()
        parts = list(
            map(PartEmbeddings, embeddings, batch["visibility"].cpu().numpy(), strict=True)
        )
        distance_matrix = compute_distances(parts, parts, self.network.settings.distance).distance
        np.fill_diagonal(distance_matrix, np.inf)
        labels = batch["label"].cpu()
        return {"rank_1": (labels[distance_matrix.argmin(axis=1)] == labels).float().mean()}

    def fit_statistics(self, batches: Iterable[Tensors]) -> None:
        network = self.network
        outputs = (
            (self._compute_embeddings(b)[0], network.compute_visibility(b["frames"]), b["label"])
            for b in batches
        )
        embeddings, visibility, labels = map(torch.cat, zip(*outputs, strict=True))
        weights = visibility[..., None] + 1e-6
        network.centre.copy_((embeddings * weights).sum(dim=0) / weights.sum(dim=0))
        if network.standardiser:
            with torch.autocast(embeddings.device.type, enabled=False):
                network.standardiser.fit_directions(embeddings - network.centre, visibility, labels)

    def _compute_embeddings(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        occlusion = None
        if self.detector:
            feature, _ = self.detector(batch["observed"].flatten(0, 1))
            occlusion = feature.unflatten(0, batch["observed"].shape[:2])
        return self.network.compute_embeddings(batch["frames"], occlusion, batch.get("knee_strips"))

    def _compute_losses(
        self, features: Tensor, neck: Tensor, labels: Tensor, visibility: Tensor
    ) -> Tensors:
        weights, losses = self.losses, {}
        is_visible = visibility > _MIN_VISIBILITY
        if self.classifier:
            matrices: Tensor = self.classifier.weight
            if self.network.settings.neck == "bnneck":
                matrices = functional.normalize(matrices, dim=1)
            scores = torch.einsum("npd,pdk->npk", neck, matrices)
            if weights.cross_entropy:
                logits = weights.logit_scale * scores
                loss = compute_classification_loss(logits, labels, is_visible, weights.smoothing)
                losses["cross_entropy"] = weights.cross_entropy * loss
            if weights.margin_softmax:
                loss = compute_margin_softmax_loss(scores, labels, is_visible)
                losses["margin_softmax"] = weights.margin_softmax * loss
        embeddings, visibility, labels = map(_gather_global_batch, (features, visibility, labels))
        is_visible = visibility > _MIN_VISIBILITY
        if weights.center == "batch_mean":
            embeddings = subtract_batch_mean(embeddings, is_visible)
        if weights.triplet:
            loss = compute_triplet_loss(embeddings, labels, is_visible, weights.margin)
            losses["triplet"] = weights.triplet * loss
        if weights.contrastive:
            loss = compute_contrastive_loss(embeddings, labels, is_visible, weights.sharpness)
            losses["contrastive"] = weights.contrastive * loss
        if weights.joint_contrastive:
            concatenated = (embeddings * is_visible[..., None]).flatten(1)[:, None]
            is_any_visible = is_visible.any(dim=1, keepdim=True)
            loss = compute_contrastive_loss(concatenated, labels, is_any_visible, weights.sharpness)
            losses["joint_contrastive"] = weights.joint_contrastive * loss
        if weights.threshold:
            loss = compute_threshold_loss(embeddings, labels, is_visible, weights.sharpness)
            losses["threshold"] = weights.threshold * loss
        return losses


def _encode_detector_example(example: TrainingExample, rng: np.random.Generator) -> Arrays:
    frames = example.sample.get_network_silhouettes()
    return {"frames": frames, "kind": np.full(len(frames), _KINDS.index(example.occlusion))}


def _encode_locator_example(example: TrainingExample, rng: np.random.Generator) -> Arrays:
    target = example.geometry
    bottom = 1 - target.top - target.height
    columns = target.top, bottom, target.shift, target.mirrored, target.visibility
    geometry = np.column_stack(columns).astype(np.float32)
    return {"frames": example.sample.get_network_silhouettes(), "placement": geometry}


@dataclass(frozen=True)
class _BranchEncoder:
    modality: Modality
    spec: BranchInput
    spans: list[Span]
    realigns: bool

    def __call__(self, example: TrainingExample, rng: np.random.Generator) -> Arrays:
        geometry = OcclusionGeometry.create_unoccluded(len(example.sample))
        if self.realigns and example.occlusion != "none":
            geometry = _add_locator_error(example.geometry, rng)
        spec = self.spec.model_copy(update={"frames": len(example.sample)})
        inputs = build_branch_inputs(self.modality, spec, example.sample, geometry)
        return {**inputs, "visibility": geometry.compute_part_visibility(self.spans)}


def _add_locator_error(target: OcclusionGeometry, rng: np.random.Generator) -> OcclusionGeometry:
    """Add noise like the locator's error. Mirroring is an augmentation, so it is not undone."""
    top = target.top + (target.top > 0) * rng.normal(0, _CUT_ERROR)
    bottom = 1 - target.top - target.height
    bottom = bottom + (bottom > 0) * rng.normal(0, _CUT_ERROR)
    shift = target.shift + rng.normal(0, _SHIFT_ERROR, len(top))
    estimate = OcclusionGeometry.from_cuts(top, bottom, shift, target.mirrored, target.visibility)
    return replace(estimate, mirrored=np.zeros(len(top), bool))


def _gather_global_batch(tensor: Tensor) -> Tensor:
    """Concatenate `tensor` across processes. Gradients flow only to this process's shard."""
    if not distributed.is_initialized():
        return tensor
    world_size = distributed.get_world_size()
    shards = [torch.empty_like(tensor.contiguous()) for _ in range(world_size)]
    distributed.all_gather(shards, tensor.contiguous())
    # DDP averages gradients over processes; scale this one so that the result is their sum.
    shards[distributed.get_rank()] = tensor + (world_size - 1) * (tensor - tensor.detach())
    return torch.cat(shards)

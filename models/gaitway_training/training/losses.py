"""Losses on embeddings [N, P, D]. Each ignores the parts where `is_visible` [N, P] is false."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_MASKED_LOGIT = -1e4
_COSFACE_SCALE, _COSFACE_MARGIN = 24, 0.15
_MIN_OVERLAP = 0.6


def compute_triplet_loss(
    embeddings: Tensor, labels: Tensor, is_visible: Tensor, margin: float
) -> Tensor:
    """Return the batch-all triplet loss, averaged over active triplets, then over parts."""
    parts, visible = embeddings.transpose(0, 1), is_visible.T
    distances = torch.cdist(parts, parts, compute_mode="donot_use_mm_for_euclid_dist")
    is_same_label = labels[:, None] == labels
    anchors, positives = is_same_label.nonzero(as_tuple=True)
    hinges = functional.relu(
        margin + distances[:, anchors, positives, None] - distances[:, anchors]
    )
    pairs = visible[:, anchors] & visible[:, positives]
    hinges = (hinges * (pairs[..., None] & visible[:, None] & ~is_same_label[anchors])).flatten(1)
    return (hinges.sum(dim=1) / (hinges > 0).sum(dim=1).clamp(min=1)).mean()


def compute_contrastive_loss(
    embeddings: Tensor, labels: Tensor, is_visible: Tensor, inverse_temperature: float
) -> Tensor:
    """Contrast each mated pair with the anchor's non-mated pairs, by per-part cosine."""
    logits, visible = inverse_temperature * _compute_cosines(embeddings), is_visible.T
    is_mated, is_non_mated = _classify_pairs(labels)
    non_mated = logits.masked_fill(~(is_non_mated & visible[:, None]), _MASKED_LOGIT)
    losses = functional.softplus(non_mated.logsumexp(dim=-1, keepdim=True) - logits)
    return compute_masked_mean(losses, is_mated & visible[:, None] & visible[:, :, None])


def compute_threshold_loss(
    embeddings: Tensor, labels: Tensor, is_visible: Tensor, inverse_temperature: float
) -> Tensor:
    """Contrast each mated pair with every non-mated pair, by the mean cosine over parts.

    The other losses only rank, so scores within a group, such as subjects in one uniform, can stay
    high. This one trains for a single global threshold, as inference uses.
    """
    both_visible = is_visible.T[:, None] & is_visible.T[:, :, None]
    cosine_sums = (_compute_cosines(embeddings) * both_visible).sum(0)
    logits = 2 * inverse_temperature * cosine_sums / both_visible.sum(0).clamp(min=1)
    is_mated, is_non_mated = _classify_pairs(labels)
    is_comparable = both_visible.float().mean(dim=0) > _MIN_OVERLAP
    non_mated = logits.masked_fill(~(is_non_mated & is_comparable), _MASKED_LOGIT)
    losses = functional.softplus(non_mated.logsumexp(dim=(0, 1)) - math.log(len(labels)) - logits)
    return compute_masked_mean(losses, is_mated & is_comparable)


def subtract_batch_mean(embeddings: Tensor, is_visible: Tensor) -> Tensor:
    """Center each part on its mean over the clips in which it is visible."""
    weights = is_visible[..., None] / is_visible.sum(dim=0).clamp(min=1)[:, None]
    return embeddings - (embeddings * weights).sum(dim=0)


def compute_classification_loss(
    logits: Tensor, labels: Tensor, is_visible: Tensor, smoothing: float
) -> Tensor:
    """Return the cross-entropy of `logits` [N, P, classes], ignoring out-of-range labels."""
    classes = labels.clamp(0, logits.shape[2] - 1)
    targets = classes.repeat_interleave(logits.shape[1])
    losses = functional.cross_entropy(
        logits.flatten(0, 1), targets, reduction="none", label_smoothing=smoothing
    )
    return compute_masked_mean(losses, (is_visible & (labels == classes)[:, None]).flatten())


def compute_margin_softmax_loss(cosines: Tensor, labels: Tensor, is_visible: Tensor) -> Tensor:
    """Return the CosFace loss (Wang et al., 2018) of part-averaged `cosines` [N, P, classes]."""
    weights = is_visible / is_visible.sum(dim=1, keepdim=True).clamp(min=1)
    mean_cosines = (cosines * weights[..., None]).sum(dim=1)
    is_target = labels[:, None] == torch.arange(cosines.shape[2], device=labels.device)
    logits = _COSFACE_SCALE * (mean_cosines - _COSFACE_MARGIN * is_target)
    return compute_classification_loss(
        logits[:, None], labels, is_visible.any(dim=1, keepdim=True), 0
    )


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return torch.sum(values * mask) / mask.sum().clamp(min=1)


def _compute_cosines(embeddings: Tensor) -> Tensor:
    """Return the pairwise cosine similarities [P, N, N]."""
    normalized = functional.normalize(embeddings.transpose(0, 1), dim=-1)
    return normalized @ normalized.mT


def _classify_pairs(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return masks [N, N] of the mated and non-mated pairs. Synthetic labels are negative.

    A recorded clip and a synthetic one are neither: separating them rewards a network for
    encoding the kind of mask, which all the clips of a site have in common.
    """
    is_same_label, is_synthetic = labels[:, None] == labels, labels < 0
    diagonal = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return is_same_label & ~diagonal, ~is_same_label & (is_synthetic[:, None] == is_synthetic)

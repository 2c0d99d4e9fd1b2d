"""Within-class whitening (compare WCCN and NAP), fitted in closed form, applied at inference."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_DIRECTION_COUNT = 96
_HALVED_RANK = 40  # the variance along the direction of this rank is halved; larger ones, more


class WithinClassWhitening(nn.Module):
    """Attenuates the nuisance directions of centered embeddings [N, P, D].

    Clothing, view and segmenter shift many parts together, which a per-part loss cannot penalize.

    Attributes:
        nuisance: [directions, P, D], orthogonal. A direction's squared norm is the fraction that is
            removed. The first is the difference between synthetic and recorded masks, and is
            removed entirely: it encodes the segmenter's smoothness, which raises non-mated scores
            within a camera. The others are the principal components of within-subject variation.
    """

    nuisance: Tensor

    def __init__(self, part_count: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("nuisance", torch.zeros(_DIRECTION_COUNT, part_count, channels))

    def forward(self, embeddings: Tensor, visibility: Tensor) -> Tensor:
        """Whiten `embeddings`. `visibility` [N, P] keeps empty parts from affecting the others."""
        normalized, directions = functional.normalize(embeddings, dim=-1), self.nuisance.flatten(1)
        projections = functional.linear((normalized * visibility[..., None]).flatten(1), directions)
        return functional.normalize(
            normalized - (projections @ directions).reshape(normalized.shape), dim=-1
        )

    def fit_directions(self, embeddings: Tensor, visibility: Tensor, labels: Tensor) -> None:
        """Estimate `nuisance`. `labels` [N] are negative for synthetic subjects."""
        normalized, weights = functional.normalize(embeddings, dim=-1), visibility[..., None]
        domain_direction = torch.zeros_like(normalized[0]).flatten()
        if (is_synthetic := labels < 0).any() and not is_synthetic.all():
            domain_means = _compute_group_means(normalized, weights, is_synthetic.long())
            domain_direction = functional.normalize(
                (domain_means[1] - domain_means[0]).flatten(), dim=0
            )
        classes = torch.unique(labels, return_inverse=True)[1]
        residuals = (
            (normalized - _compute_group_means(normalized, weights, classes)[classes]) * weights
        ).flatten(1)
        residuals -= torch.outer(residuals @ domain_direction, domain_direction)
        variances, eigenvectors = torch.linalg.eigh((residuals @ residuals.T).double())
        count = min(_DIRECTION_COUNT - 1, len(variances))
        variances, eigenvectors = (
            variances.flip(0)[:count].clamp(min=0),
            eigenvectors.flip(1)[:, :count],
        )
        reference_variance = variances[min(_HALVED_RANK, count - 1)].clamp(min=1e-3)
        fractions = (1 - (1 + variances / reference_variance).rsqrt()).float()
        directions = (
            functional.normalize(eigenvectors.T.float() @ residuals, dim=1)
            * fractions.sqrt()[:, None]
        )
        self.nuisance.zero_().flatten(1)[: 1 + count] = torch.cat(
            [domain_direction[None], directions]
        )


def _compute_group_means(normalized: Tensor, weights: Tensor, groups: Tensor) -> Tensor:
    """Return [groups, P, D], each part's mean weighted by its visibility."""
    members = functional.one_hot(groups).float()
    sums, totals = (
        torch.einsum("nk,npd->kpd", members, x) for x in (normalized * weights, weights)
    )
    return sums / totals.clamp(min=1e-6)

"""Distances between part embeddings, weighted by the visibility of each part."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.bundles.manifest import DistanceMetric
from gaitway_models.embedding.template import PartEmbeddings

_MAX_PART_PAIRS_PER_BLOCK = 4_000_000
_EPSILON = 1e-6


class Distances(NamedTuple):
    """[N, M] each. `overlap` is the fraction of the body that is visible in both templates."""

    distance: Floats
    overlap: Floats


class EmbeddingStack(NamedTuple):
    """The stacked part embeddings of N templates."""

    embeddings: Floats  # [P, N, D]
    squares: Floats  # [P, N], the squared norms
    visibility: Floats  # [P, N]


def compute_distances(
    probes: Sequence[PartEmbeddings], gallery: Sequence[PartEmbeddings], kind: DistanceMetric
) -> Distances:
    """Return the [N, M] distances. A part's weight is the lower of its two visibilities."""
    references = _stack_parts(gallery)
    block_size = max(1, _MAX_PART_PAIRS_PER_BLOCK // references.squares.size)
    blocks = [
        compute_stacked_distances(
            _stack_parts(probes[start : start + block_size]), references, kind
        )
        for start in range(0, len(probes), block_size)
    ]
    return Distances(*(np.concatenate(arrays) for arrays in zip(*blocks, strict=True)))


def compute_part_similarities(first: PartEmbeddings, second: PartEmbeddings) -> Floats:
    """Return [P], the cosine similarity of each part's two embeddings."""
    pair = _stack_parts([first, second])
    products = pair.embeddings.prod(axis=1).sum(axis=-1)
    return np.asarray(products / np.sqrt(pair.squares.prod(axis=1) + _EPSILON))


def _stack_parts(entries: Sequence[PartEmbeddings]) -> EmbeddingStack:
    embeddings = np.stack([entry.embedding for entry in entries], axis=1, dtype=np.float32)
    visibility = np.stack([entry.visibility for entry in entries], axis=1, dtype=np.float32)
    return EmbeddingStack(embeddings, np.einsum("pnd,pnd->pn", embeddings, embeddings), visibility)


def compute_stacked_distances(
    probes: EmbeddingStack, references: EmbeddingStack, kind: DistanceMetric
) -> Distances:
    """Return `compute_distances` for embeddings that are already stacked."""
    products = probes.embeddings @ references.embeddings.transpose(0, 2, 1)  # [P, N, M]
    weights = np.minimum(probes.visibility[:, :, None], references.visibility[:, None]) + _EPSILON
    total_weight = weights.sum(axis=0)
    if kind == "cosine":
        probe_squares = np.einsum("pnm,pn->nm", weights, probes.squares)
        reference_squares = np.einsum("pnm,pm->nm", weights, references.squares)
        norms = np.sqrt(probe_squares * reference_squares) + _EPSILON
        distance = 1 - np.einsum("pnm,pnm->nm", weights, products) / norms
    else:
        squared = probes.squares[:, :, None] + references.squares[:, None] - 2 * products
        distance = np.einsum("pnm,pnm->nm", weights, np.sqrt(squared.clip(0))) / total_weight
    return Distances(distance, total_weight / len(weights))

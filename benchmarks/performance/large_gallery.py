"""Bulk-loads distractor templates into a store, in about a minute instead of hours.

Each distractor has its rows and its entry in the stored index, but no sample or attributes. Its
embedding and subject id are written only if a search will read them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sqlalchemy import insert, select, update

from gaitway_models.embedding.template import PartEmbeddings, Template
from gaitway_server.store import IndexConfig, Store
from gaitway_server.store.db import blobs, data_keys, queries
from gaitway_server.store.db.data_keys import TEMPLATE_ROWS, get_template_context
from gaitway_server.store.db.schema import galleries, subjects, template_data_keys, templates
from gaitway_server.store.galleries.insertion import NewSubject, ensure_subject
from gaitway_server.store.index import blocks

GALLERY = "everyone"
BLOCK_SIZE = IndexConfig().block_size

_POOL_SIZE = 4096
_DRAWS_PER_DISTRACTOR = 4
# The subject key and the template key of distractor n are both this plus n.
_FIRST_KEY = 1_000_000


@dataclass(frozen=True)
class Distractors:
    """Samples of a normal distribution with the mean and full covariance of real embeddings.

    Each has the part norms and visibility of a real template, and is a separate subject.
    """

    real: list[Template]
    part_norms: np.ndarray
    mean: np.ndarray
    pool: np.ndarray
    pool_indices: np.ndarray

    @classmethod
    def fit_templates(cls, real: list[Template], count: int) -> Self:
        """Fit the distribution to the templates `real`, and sample `count` distractors."""
        rng = np.random.default_rng(0)
        embeddings = np.stack([template.gait.embedding for template in real], dtype=np.float32)
        mean = embeddings.mean(axis=0)
        divisor = (len(real) * _DRAWS_PER_DISTRACTOR) ** 0.5
        weights = rng.standard_normal((_POOL_SIZE, len(real)), np.float32) / divisor
        pool = np.tensordot(weights, embeddings - mean, 1)
        # A sum of pooled draws is also normally distributed, and much cheaper than a new draw.
        pool_indices = rng.integers(_POOL_SIZE, size=(count, _DRAWS_PER_DISTRACTOR), dtype=np.int16)
        return cls(real, np.linalg.norm(embeddings, axis=2), mean, pool, pool_indices)

    def generate_templates(self, indices: Sequence[int]) -> list[Template]:
        """Return the templates of the distractors at `indices`."""
        mixed = self.mean + self.pool[self.pool_indices[indices, 0]]
        for column in range(1, _DRAWS_PER_DISTRACTOR):
            mixed += self.pool[self.pool_indices[indices, column]]
        bases = [self.real[index % len(self.real)] for index in indices]
        scale = self.part_norms[np.asarray(indices) % len(self.real)]
        mixed *= (scale / np.sqrt(np.einsum("npd,npd->np", mixed, mixed)))[..., None]
        return [
            replace(base, gait=PartEmbeddings(embedding, base.gait.visibility), rgb=None)
            for base, embedding in zip(bases, mixed.astype(np.float16), strict=True)
        ]


def add_distractors(store: Store, first_index: int, sketches: np.ndarray) -> None:
    """Append rows and index entries for `sketches`, numbering them from `first_index`."""
    keys = _FIRST_KEY + first_index + np.arange(len(sketches))
    entries = np.empty(len(sketches), blocks.create_entry_dtype(sketches.shape[1]))
    entries["template"] = entries["subject"] = keys
    entries["expires_at"], entries["sketch"] = blocks.NO_EXPIRY, sketches
    with store.database.begin_write() as transaction:
        gallery = queries.find_gallery(transaction, GALLERY)
        first_block = -(-gallery["next_position"] // BLOCK_SIZE)
        first_position = first_block * BLOCK_SIZE
        common = {"gallery_key": gallery["key"], "created_at": transaction.now, "details": b""}
        new_subjects = [{**common, "key": key, "digest": _format_key(key)} for key in keys.tolist()]
        common["created_revision"] = transaction.revision
        new_templates = [
            {**common, "key": key, "id": _format_key(key), "subject_key": key, "position": position}
            for position, key in enumerate(keys.tolist(), first_position)
        ]
        transaction.connection.execute(insert(subjects), new_subjects)
        transaction.connection.execute(insert(templates), new_templates)
        starts = range(0, len(sketches), BLOCK_SIZE)
        for index, start in enumerate(starts, first_block):
            block = blocks.Block(gallery["key"], transaction.bundle_id, index)
            block.save_entries(transaction, entries[start : start + BLOCK_SIZE])
        counts = {
            "subject_count": gallery["subject_count"] + len(sketches),
            "template_count": gallery["template_count"] + len(sketches),
            "next_position": first_position + len(sketches),
            "changed_revision": transaction.revision,
        }
        transaction.execute(update(galleries), counts)


def complete_distractors(
    store: Store, distractors: Distractors, subject_keys: Iterable[int] | None = None
) -> None:
    """Write the embedding and subject id of the distractors in `subject_keys` (default: all)."""
    with store.database.begin_read() as transaction:
        if subject_keys is None:
            subject_keys = transaction.connection.execute(select(subjects.c.key)).scalars().all()
    keys = sorted(key for key in set(subject_keys) if key >= _FIRST_KEY)
    for start in range(0, len(keys), 2000):
        batch = keys[start : start + 2000]
        generated = distractors.generate_templates([key - _FIRST_KEY for key in batch])
        with store.database.begin_write() as transaction:
            gallery = queries.find_gallery(transaction, GALLERY)
            query = TEMPLATE_ROWS.where(templates.c.key.in_(batch)).order_by(templates.c.key)
            for row, template in zip(transaction.fetch_all(query), generated, strict=True):
                key = row["key"]
                wrapped = data_keys.generate_data_key(transaction.cipher, get_template_context(row))
                parent = {"template_key": key}
                data_keys.replace_data_key(transaction, template_data_keys, wrapped, parent)
                blobs.save_embedding(transaction, {**row, "data_key": wrapped}, template)
                subject = NewSubject(
                    format_distractor_id(key - _FIRST_KEY), _format_key(key), row["created_at"]
                )
                ensure_subject(transaction, gallery, subject)


def format_distractor_id(index: int) -> str:
    return f"distractor {index}"


def _format_key(key: int) -> str:
    return f"{key:032x}"

"""Measuring a bundle's true match rate on the store's own mated pairs, before activating it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from sqlalchemy import func, select

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import Calibration
from gaitway_models.embedding.template import Template
from gaitway_models.matching import Scorer
from gaitway_models.samples.codec import decode_sample
from gaitway_models.samples.sample import Sample
from gaitway_server.store.db import blobs
from gaitway_server.store.db.data_keys import TEMPLATE_ROWS
from gaitway_server.store.db.queries import is_unexpired
from gaitway_server.store.db.schema import subjects, templates
from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import StoreCorruptError

MAX_SUBJECTS = 24

type TemplatePair = tuple[Template, Template]


@dataclass(frozen=True)
class MatedPair:
    """Two samples of one subject, or the two halves of the subject's only sample."""

    probe: Sample
    reference: Sample


def load_mated_pairs(transaction: Transaction, gallery_key: int) -> list[MatedPair]:
    """Return a pair for each of up to `MAX_SUBJECTS` subjects, those with several samples first."""
    is_eligible = (templates.c.gallery_key == gallery_key) & is_unexpired(transaction.now)
    # A digest is pseudorandom, so its order gives a repeatable random sample of subjects.
    subject_query = (
        select(subjects.c.key)
        .join_from(subjects, templates)
        .where(is_eligible)
        .group_by(subjects.c.key, subjects.c.digest)
        .order_by((func.count() > 1).desc(), subjects.c.digest)
        .limit(MAX_SUBJECTS)
    )
    pairs = []
    for subject_key in transaction.connection.scalars(subject_query).all():
        query = TEMPLATE_ROWS.where(is_eligible, templates.c.subject_key == subject_key)
        rows = transaction.fetch_all(query.order_by(templates.c.position.desc()).limit(2))
        with suppress(StoreCorruptError):
            samples = [decode_sample(blobs.load_sample(transaction, row)) for row in rows]
            if len(samples) == 1 and len(samples[0]) > 1:
                halves = np.array_split(np.arange(len(samples[0])), 2)
                samples = [samples[0].select_frames(indices) for indices in halves]
            pairs.append(MatedPair(samples[0], samples[-1]))
    return pairs


def embed_pairs(
    pairs: Sequence[MatedPair], embed: Callable[[Sample], Template]
) -> list[TemplatePair]:
    return [(embed(pair.probe), embed(pair.reference)) for pair in pairs]


def count_matches(
    pairs: Sequence[TemplatePair], bundle: Bundle, calibration: Calibration | None
) -> int:
    """Return how many of one gallery's `pairs` Verify matches at its default error rate."""
    scorer = Scorer(bundle, calibration)
    references = {index: [reference] for index, (_, reference) in enumerate(pairs)}
    return sum(
        scorer.verify(probe, index, references).decision.is_match
        for index, (probe, _) in enumerate(pairs)
    )

"""The interface through which the store uses its index, and the parameters of a search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.template import Template
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.errors import StoreCorruptError


@dataclass(frozen=True)
class IndexConfig:
    """Search parameters.

    Attributes:
        max_exact_templates: Galleries up to this size are scored exhaustively, without the index.
        estimated_templates: Templates that the Hamming search passes to score estimation, for an
            unoccluded probe. Higher values raise recall and latency.
        shortlist_subjects: Subjects that score estimation passes to exact scoring, likewise.
        template_cache_size: Decrypted templates that a process keeps in memory.
        block_size: Template positions per stored block. It is part of the stored format: every
            process must use the value that the database was written with.
    """

    max_exact_templates: int = 1000
    estimated_templates: int = 5120
    shortlist_subjects: int = 48
    template_cache_size: int = 4096
    block_size: int = 128


DEFAULT_INDEX_CONFIG = IndexConfig()


class IndexCorruptError(StoreCorruptError):
    """A gallery's index is missing, stale or corrupt. `rebuild_index` repairs it."""


class CandidateIndex(Protocol):
    """Selects the subjects to score exactly. Thread-safe; changes commit with their transaction."""

    def add_template(
        self, transaction: Transaction, bundle: Bundle, row: Row, template: Template
    ) -> None:
        """Index a row of `templates`. `bundle` computed `template`, and need not be active."""

    def remove_templates(
        self, transaction: Transaction, gallery_key: int, rows: Sequence[Row]
    ) -> None:
        """Erase rows of `templates` from the gallery's index, for every bundle."""

    def find_candidates(
        self, transaction: Transaction, bundle: Bundle, gallery: Row, probe: Template, top_k: int
    ) -> list[int]:
        """Return subject keys that probably include the best `top_k` under the active `bundle`.

        Raises IndexCorruptError if the index does not match the gallery.
        """

    def rebuild_index(self, database: EncryptedDatabase, bundle: Bundle, gallery: Row) -> None:
        """Recompute the gallery's index from its embeddings, concurrently with other writers."""

    def evict_deleted(self, transaction: Transaction, bundle: Bundle) -> None:
        """Remove from this process's memory whatever any process has deleted."""

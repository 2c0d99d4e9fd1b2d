"""One gallery's sketches in memory, and the two-stage candidate search. Not thread-safe."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.embedding.template import Template
from gaitway_server.store.errors import StoreCorruptError
from gaitway_server.store.index.base import IndexConfig
from gaitway_server.store.index.blocks import Entries
from gaitway_server.store.index.encoder import CODE_BYTES, SketchEncoder
from gaitway_server.store.index.hamming import HammingSearcher, RowIndices

_GROWTH_FACTOR = 1.125
# An occluded probe's sketch is less discriminative, so each stage passes on more candidates.
# Below this visibility, the nearest template ranks no lower in either stage.
_MIN_VISIBILITY = 0.55


class SketchTable:
    """Unordered, contiguous columns. A removal moves the last entries into the gaps."""

    def __init__(
        self,
        encoder: SketchEncoder,
        searcher: HammingSearcher,
        config: IndexConfig,
        expected_size: int,
    ) -> None:
        capacity = int(expected_size * _GROWTH_FACTOR)  # Unwritten pages use no physical memory.
        self.encoder = encoder
        self._searcher = searcher
        self._config = config
        self._size = 0
        self._block_numbers: set[int] = set()
        self._columns: dict[str, NDArray[Any]] = {
            "code": np.empty((capacity, CODE_BYTES), np.uint8),
            "parts": np.empty((capacity, encoder.sketch_bytes - CODE_BYTES), np.uint8),
            "template": np.empty(capacity, np.int64),
            "subject": np.empty(capacity, np.int64),
            "expires_at": np.empty(capacity, np.int64),
            "block": np.empty(capacity, np.int32),
        }

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column][: self._size]

    def replace_blocks(self, blocks: Iterable[tuple[int, Entries]]) -> None:
        """Insert (block number, entries) pairs, replacing earlier versions of those blocks."""
        previous_size, replaced = self._size, []
        for number, entries in blocks:
            if number in self._block_numbers:
                replaced.append(number)
            self._block_numbers.add(number)
            self._append_entries(number, entries)
        if replaced:
            self._remove_rows(np.flatnonzero(np.isin(self["block"][:previous_size], replaced)))

    def find_candidates(self, probe: Template, top_k: int, now: int) -> list[int]:
        """Return subject keys by descending estimated score, ignoring entries expired at `now`."""
        code, parts = np.split(self.encoder.encode_template(probe), [CODE_BYTES])
        oversampling_factor = max(float(probe.gait.visibility.mean()), _MIN_VISIBILITY) ** -3
        subject_count = max(round(self._config.shortlist_subjects * oversampling_factor), 2 * top_k)
        template_count = round(self._config.estimated_templates * oversampling_factor)
        while True:
            if template_count < self._size:
                row_indices = self._searcher.find_nearest(self["code"], code, template_count)
            else:
                row_indices = np.arange(self._size)
            row_indices = row_indices[self["expires_at"][row_indices] > now]
            subjects = (
                self._rank_subjects(parts, row_indices, subject_count) if len(row_indices) else []
            )
            if len(subjects) == subject_count or template_count >= self._size:
                return subjects
            template_count *= 4

    def _rank_subjects(
        self, parts: NDArray[np.uint8], row_indices: RowIndices, max_count: int
    ) -> list[int]:
        scores = self.encoder.estimate_scores(parts, self["parts"], row_indices)
        subjects: dict[int, None] = {}
        for subject in self["subject"][row_indices[np.argsort(-scores)]]:
            subjects[int(subject)] = None
            if len(subjects) == max_count:
                break
        return list(subjects)

    def _append_entries(self, number: int, entries: Entries) -> None:
        if entries["sketch"].shape[1] != self.encoder.sketch_bytes:
            raise StoreCorruptError("The stored sketches do not have the bundle's sketch length.")
        start, end = self._size, self._size + len(entries)
        sketches = entries["sketch"]
        derived_columns = {
            "code": sketches[:, :CODE_BYTES],
            "parts": sketches[:, CODE_BYTES:],
            "block": number,
        }
        for name, column in self._columns.items():
            if end > len(column):
                grown = np.empty_like(column, shape=(int(end * _GROWTH_FACTOR), *column.shape[1:]))
                grown[:start] = column[:start]
                column = self._columns[name] = grown
            column[start:end] = derived_columns[name] if name in derived_columns else entries[name]
        self._searcher.invalidate_rows(np.arange(start, end))
        self._size = end

    def _remove_rows(self, row_indices: RowIndices) -> None:
        size = self._size - len(row_indices)
        gap_indices = row_indices[row_indices < size]
        tail_indices = np.setdiff1d(np.arange(size, self._size), row_indices)
        for column in self._columns.values():
            column[gap_indices] = column[tail_indices]
            column[size : self._size] = 0
        self._searcher.invalidate_rows(np.concatenate([gap_indices, np.arange(size, self._size)]))
        self._size = size

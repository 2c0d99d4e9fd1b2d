"""The `CandidateIndex` on sketches: encrypted blocks in the database, mirrored in memory."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from sqlalchemy import select, update

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.template import Template
from gaitway_server.store.db.blobs import load_embeddings
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.queries import recount_gallery
from gaitway_server.store.db.schema import galleries
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.errors import StoreCorruptError
from gaitway_server.store.index.base import DEFAULT_INDEX_CONFIG, IndexConfig, IndexCorruptError
from gaitway_server.store.index.blocks import (
    Block,
    create_entries,
    iterate_changed_blocks,
    remove_entries,
)
from gaitway_server.store.index.encoder import SketchEncoder
from gaitway_server.store.index.hamming import HammingSearcher
from gaitway_server.store.index.sketch_table import SketchTable

_REBUILD_BATCH_BLOCKS = 8
# Rounding differs between machines, so a few bits of a recomputed sketch may differ.
_MAX_DIFFERING_BIT_FRACTION = 0.05
_MAX_ENTRIES_CHECKED = 8

_log = logging.getLogger(__name__)


class _GalleryMirror:
    """The in-memory copy of one gallery's blocks, as of `revision`. `lock` guards it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.rebuild_lock = threading.Lock()
        self.table: SketchTable | None = None
        self.revision = 0


class SketchIndex:
    """Implements `CandidateIndex`, where the methods are documented."""

    def __init__(
        self,
        config: IndexConfig = DEFAULT_INDEX_CONFIG,
        create_searcher: Callable[[], HammingSearcher] = HammingSearcher,
    ) -> None:
        self._config = config
        self._create_searcher = create_searcher
        # By bundle id, for writing. Only score estimation depends on the calibration.
        self._encoders: dict[str, SketchEncoder] = {}
        self._mirrors: tuple[str, dict[int, _GalleryMirror]] = "", {}

    def add_template(
        self, transaction: Transaction, bundle: Bundle, row: Row, template: Template
    ) -> None:
        block = Block(row["gallery_key"], bundle.id, row["position"] // self._config.block_size)
        entries = create_entries(self._get_encoder(bundle), [(row, template)])
        block.append_entries(transaction, entries)

    def remove_templates(
        self, transaction: Transaction, gallery_key: int, rows: Sequence[Row]
    ) -> None:
        keys_by_block = defaultdict(list)
        for row in rows:
            keys_by_block[row["position"] // self._config.block_size].append(row["key"])
        remove_entries(transaction, gallery_key, keys_by_block)

    def find_candidates(
        self, transaction: Transaction, bundle: Bundle, gallery: Row, probe: Template, top_k: int
    ) -> list[int]:
        mirror = self._get_mirror(transaction, gallery)
        with mirror.lock:
            table = self._update_mirror(mirror, transaction, bundle, gallery)
            return table.find_candidates(probe, top_k, transaction.now)

    def rebuild_index(self, database: EncryptedDatabase, bundle: Bundle, gallery: Row) -> None:
        this_gallery = select(galleries).where(galleries.c.key == gallery["key"])
        with database.begin_read() as transaction:
            mirror = self._get_mirror(transaction, gallery)
        with mirror.rebuild_lock:
            with database.begin_read() as transaction, suppress(IndexCorruptError):
                current = transaction.fetch_first(this_gallery)
                if current is None or transaction.bundle_id != bundle.id:
                    return
                # Another thread or replica may already have rebuilt it.
                gallery = current
                self.load_table(transaction, bundle, gallery)
                return
            _log.warning("Rebuilding the index of %d templates", gallery["template_count"])
            self.rebuild_blocks(database, bundle, gallery)

    def evict_deleted(self, transaction: Transaction, bundle: Bundle) -> None:
        mirrors = self._get_mirrors(transaction)
        for key, mirror in mirrors.copy().items():
            gallery = transaction.fetch_first(select(galleries).where(galleries.c.key == key))
            with mirror.lock, suppress(IndexCorruptError):
                if gallery is None:
                    mirrors.pop(key, None)
                elif mirror.table is not None:
                    self._update_mirror(mirror, transaction, bundle, gallery)

    def load_table(self, transaction: Transaction, bundle: Bundle, gallery: Row) -> SketchTable:
        """Return the gallery's in-memory table. Later searches and evictions modify it."""
        mirror = self._get_mirror(transaction, gallery)
        with mirror.lock:
            return self._update_mirror(mirror, transaction, bundle, gallery)

    def rebuild_blocks(self, database: EncryptedDatabase, bundle: Bundle, gallery: Row) -> None:
        """Recompute all of the gallery's blocks, a few in each transaction."""
        block_size, encoder = self._config.block_size, self._get_encoder(bundle)
        block_count = gallery["next_position"] // block_size + 1
        update_gallery = update(galleries).where(galleries.c.key == gallery["key"])
        for start in range(0, block_count, _REBUILD_BATCH_BLOCKS):
            with database.begin_write() as transaction:
                statement = update_gallery.values(changed_revision=transaction.revision)
                gallery_exists = transaction.connection.execute(statement).rowcount
                if not gallery_exists or transaction.bundle_id != bundle.id:
                    return
                for number in range(start, min(start + _REBUILD_BATCH_BLOCKS, block_count)):
                    block = Block(gallery["key"], bundle.id, number)
                    block.rebuild_entries(transaction, encoder, block_size)
                if start == 0:
                    recount_gallery(transaction, gallery["key"])

    def _get_encoder(self, bundle: Bundle) -> SketchEncoder:
        if bundle.id not in self._encoders:
            self._encoders[bundle.id] = SketchEncoder(bundle)
        return self._encoders[bundle.id]

    def _get_mirrors(self, transaction: Transaction) -> dict[int, _GalleryMirror]:
        """Return the mirrors by gallery key. A change of the bundle digest discards them."""
        digest, mirrors = self._mirrors
        if digest != transaction.bundle_digest:
            mirrors = {}
            self._mirrors = transaction.bundle_digest, mirrors
        return mirrors

    def _get_mirror(self, transaction: Transaction, gallery: Row) -> _GalleryMirror:
        return self._get_mirrors(transaction).setdefault(gallery["key"], _GalleryMirror())

    def _update_mirror(
        self, mirror: _GalleryMirror, transaction: Transaction, bundle: Bundle, gallery: Row
    ) -> SketchTable:
        """Return the table with every change that `transaction` sees, and possibly later ones."""
        table, revision, count = mirror.table, mirror.revision, gallery["template_count"]
        if table is not None and revision >= gallery["changed_revision"]:
            return table
        if table is None:
            table = SketchTable(SketchEncoder(bundle), self._create_searcher(), self._config, count)
            revision = 0
        # Unset until the update is complete, so that a failure causes a full reload.
        mirror.table = None
        try:
            table.replace_blocks(iterate_changed_blocks(transaction, gallery["key"], revision))
        except StoreCorruptError as error:
            raise IndexCorruptError(str(error)) from error
        if len(table) != count or (revision == 0 and not _matches_encoder(transaction, table)):
            raise IndexCorruptError("The gallery is corrupt. Restore a backup into an empty store.")
        mirror.table, mirror.revision = table, gallery["changed_revision"]
        return table


def _matches_encoder(transaction: Transaction, table: SketchTable) -> bool:
    """Return whether the table's encoder reproduces the oldest valid template's stored sketch."""
    unexpired = np.flatnonzero(table["expires_at"] > transaction.now)
    for index in unexpired[table["template"][unexpired].argsort()[:_MAX_ENTRIES_CHECKED]]:
        key = int(table["template"][index])
        if stored := load_embeddings(transaction, [key]).get(key):
            sketch = np.concatenate([table["code"][index], table["parts"][index]])
            differing = np.unpackbits(sketch ^ table.encoder.encode_template(stored.template))
            return bool(differing.mean() <= _MAX_DIFFERING_BIT_FRACTION)
    return not len(unexpired)

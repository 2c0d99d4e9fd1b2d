"""The per-process caches of decrypted templates and of per-gallery scorers."""

import threading
from collections import OrderedDict
from collections.abc import Mapping

from sqlalchemy import RowMapping, select

from gaitway_models.matching import Scorer
from gaitway_server.store.bundles import ActiveBundle
from gaitway_server.store.db.blobs import StoredTemplate, load_embeddings
from gaitway_server.store.db.calibrations import load_calibration
from gaitway_server.store.db.schema import templates
from gaitway_server.store.db.transaction import Transaction


class TemplateCache:
    """A thread-safe LRU cache of up to `max_size` decrypted templates of one bundle."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._lock = threading.Lock()
        self._templates: OrderedDict[int, StoredTemplate] = OrderedDict()

    def load_templates(
        self, transaction: Transaction, ids: Mapping[int, tuple[str, int]]
    ) -> dict[int, StoredTemplate]:
        """Return the templates by key, without the corrupt ones.

        Args:
            ids: Each template's id and subject key. A cached template is used only if both still
                agree, because a database that is rolled back reuses keys.
        """
        cache_hits = {}
        with self._lock:
            for key, identity in ids.items():
                cached = self._templates.get(key)
                if cached and (cached.template_id, cached.subject_key) == identity:
                    cache_hits[key] = cached
                    self._templates.move_to_end(key)
        loaded = load_embeddings(transaction, [key for key in ids if key not in cache_hits])
        with self._lock:
            self._templates.update(loaded)
            while len(self._templates) > self._max_size:
                self._templates.popitem(last=False)
        return cache_hits | loaded

    def evict_deleted(self, transaction: Transaction) -> None:
        """Remove the cached templates that are no longer in the database."""
        with self._lock:
            keys = list(self._templates)
        query = select(templates.c.key).where(templates.c.key.in_(keys))
        deleted_keys = set(keys) - set(transaction.connection.execute(query).scalars())
        with self._lock:
            for key in deleted_keys:
                self._templates.pop(key, None)


class BundleCaches:
    """The caches of one bundle. Activating another bundle replaces them."""

    def __init__(self, active: ActiveBundle, template_cache_size: int) -> None:
        self.active = active
        self.templates = TemplateCache(template_cache_size)
        self._scorers: dict[int, tuple[bytes, Scorer]] = {}

    def get_scorer(self, transaction: Transaction, gallery: RowMapping) -> Scorer:
        """Return the scorer for a row of `galleries`, with its own calibration if it has one."""
        if gallery["calibration"] is None:
            return self.active.scorer
        cached = self._scorers.get(gallery["key"])
        if cached is None or cached[0] != gallery["calibration"]:
            scorer = Scorer(self.active.bundle, load_calibration(transaction, gallery))
            cached = self._scorers[gallery["key"]] = gallery["calibration"], scorer
        return cached[1]

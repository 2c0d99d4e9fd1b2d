"""1:N and 1:1 matching: candidates from the index, ranked by the exact score.

The index only selects subjects. Their templates and ids are read from the database, so a wrong
index can cause a miss but never a wrong subject id. Corrupt rows are logged and skipped.
"""

import logging
from typing import NamedTuple

from sqlalchemy import RowMapping, bindparam, select

from gaitway_models.embedding.template import Template
from gaitway_models.matching import Policy
from gaitway_server.store.bundles import BundleCache, require_bundle
from gaitway_server.store.db import queries
from gaitway_server.store.db.blobs import StoredTemplate
from gaitway_server.store.db.data_keys import SUBJECT_ROWS
from gaitway_server.store.db.schema import subjects, templates
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.errors import InvalidValueError, StoreCorruptError
from gaitway_server.store.index.base import CandidateIndex, IndexConfig, IndexCorruptError
from gaitway_server.store.records import SearchCandidate, SearchResult
from gaitway_server.store.search.caches import BundleCaches

_log = logging.getLogger(__name__)
_PARENT_KEYS = bindparam("parent_keys", expanding=True, type_=subjects.c.key.type)
_SELECT_UNEXPIRED = select(
    templates.c.key, templates.c.id, templates.c.subject_key, templates.c.gallery_key
).where(queries.is_unexpired(bindparam("now")))
_SELECT_BY_GALLERY = _SELECT_UNEXPIRED.where(templates.c.gallery_key.in_(_PARENT_KEYS))
_SELECT_BY_SUBJECT = _SELECT_UNEXPIRED.where(templates.c.subject_key.in_(_PARENT_KEYS))
_SELECT_SUBJECTS = SUBJECT_ROWS.where(subjects.c.key.in_(_PARENT_KEYS))


class _Query(NamedTuple):
    """An Identify query, or with `claim` a Verify query, which searches for its cohort."""

    gallery: str
    probe: Template
    top_k: int
    policy: Policy
    claim: queries.SubjectName | None = None


class Searcher:
    def __init__(
        self,
        database: EncryptedDatabase,
        bundles: BundleCache,
        index: CandidateIndex,
        config: IndexConfig,
    ) -> None:
        self._index = index
        self._config = config
        self._database = database
        self._bundles = bundles
        self._caches: BundleCaches | None = None

    def identify_probe(
        self, gallery: str, probe: Template, top_k: int, policy: Policy
    ) -> SearchResult:
        if top_k < 1:
            raise InvalidValueError(f"top_k is {top_k}; it must be at least 1.")
        return self._match_with_rebuild(_Query(gallery, probe, top_k, policy))

    def verify_probe(
        self, name: queries.SubjectName, probe: Template, policy: Policy
    ) -> SearchResult:
        return self._match_with_rebuild(_Query(name.gallery, probe, 1, policy, claim=name))

    def evict_deleted(self) -> None:
        """Remove deleted templates and their index entries from memory."""
        with self._database.begin_read() as transaction:
            caches = self._get_caches(transaction)
            caches.templates.evict_deleted(transaction)
            self._index.evict_deleted(transaction, caches.active.bundle)

    def _match_with_rebuild(self, query: _Query) -> SearchResult:
        try:
            return self._match_query(query)
        except IndexCorruptError:
            with self._database.begin_read() as transaction:
                gallery = queries.find_gallery(transaction, query.gallery)
                bundle = self._bundles.get_active_bundle(transaction).bundle
            self._index.rebuild_index(self._database, bundle, gallery)
            return self._match_query(query)

    def _match_query(self, query: _Query) -> SearchResult:
        with self._database.begin_read() as transaction:
            require_bundle(transaction, query.probe.bundle_id)
            claim = queries.find_subject(transaction, query.claim) if query.claim else None
            gallery = queries.find_gallery(transaction, query.gallery)
            claimed_keys = [claim["key"]] if claim else []
            stored = self._load_references(transaction, gallery, query, claimed_keys)
            references = {key: [item.template for item in group] for key, group in stored.items()}
            scorer = self._get_caches(transaction).get_scorer(transaction, gallery)
            gallery_size = gallery["subject_count"]
            while references and (claim is None or claim["key"] in references):
                ranked, decision = (
                    scorer.verify(query.probe, claim["key"], references, gallery_size, query.policy)
                    if claim
                    else scorer.identify(query.probe, references, gallery_size, query.policy)
                )
                ranked = ranked[: query.top_k]
                ranked_keys = [candidate.subject for candidate in ranked]
                subject_ids = _read_subject_ids(transaction, ranked_keys)
                if len(subject_ids) == len(ranked):
                    candidates = [
                        SearchCandidate(
                            subject_ids[candidate.subject],
                            stored[candidate.subject][candidate.best_template].template_id,
                            candidate,
                        )
                        for candidate in ranked
                    ]
                    return SearchResult(candidates, decision)
                # The decision belongs to the first candidate, so decide again without these.
                for corrupt_key in set(ranked_keys) - subject_ids.keys():
                    del references[corrupt_key]
        if claim:
            raise StoreCorruptError(
                f"The stored subject {claim['digest']} is corrupt, or all its templates are. "
                "Restore a backup to repair it, or delete it."
            )
        return SearchResult([], None)

    def _load_references(
        self, transaction: Transaction, gallery: RowMapping, query: _Query, required_keys: list[int]
    ) -> dict[int, list[StoredTemplate]]:
        """Return unexpired templates by subject key: of all subjects, or of a shortlist."""
        caches = self._get_caches(transaction)
        statement, parent_keys = _SELECT_BY_GALLERY, [gallery["key"]]
        if gallery["template_count"] > self._config.max_exact_templates:
            candidate_keys = self._index.find_candidates(
                transaction, caches.active.bundle, gallery, query.probe, query.top_k
            )
            statement, parent_keys = _SELECT_BY_SUBJECT, [*candidate_keys, *required_keys]
        result = transaction.connection.execute(
            statement, {"parent_keys": parent_keys, "now": transaction.now}
        )
        # Oldest first, so that ties are broken identically on every replica.
        unexpired = sorted(row[:3] for row in result if row[3] == gallery["key"])
        ids = {key: (template_id, subject) for key, template_id, subject in unexpired}
        stored = caches.templates.load_templates(transaction, ids)
        by_subject: dict[int, list[StoredTemplate]] = {}
        for key, _, subject in unexpired:
            if key in stored:
                by_subject.setdefault(subject, []).append(stored[key])
        return by_subject

    def _get_caches(self, transaction: Transaction) -> BundleCaches:
        caches = self._caches
        if caches is None or caches.active.digest != transaction.bundle_digest:
            active = self._bundles.get_active_bundle(transaction)
            caches = self._caches = BundleCaches(active, self._config.template_cache_size)
        return caches


def _read_subject_ids(transaction: Transaction, subject_keys: list[int]) -> dict[int, str]:
    """Return the subject ids by key, without those that are corrupt."""
    subject_ids = {}
    for row in transaction.fetch_all(_SELECT_SUBJECTS, {"parent_keys": subject_keys}):
        try:
            subject_ids[row["key"]] = queries.read_subject_id(transaction.cipher, row)
        except StoreCorruptError as error:
            _log.error("Skipping a subject: %s", error)
    return subject_ids

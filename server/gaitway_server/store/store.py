"""The store's facade, which the server and the maintenance commands use."""

import logging
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Self

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.template import Template
from gaitway_models.matching import IDENTIFY_POLICY, VERIFY_POLICY, Policy
from gaitway_server.store.api_keys import ApiKeys
from gaitway_server.store.audit_log import AuditLog
from gaitway_server.store.bundles import (
    ActiveBundle,
    BundleCache,
    require_bundle,
    try_activate_bundle,
)
from gaitway_server.store.db.queries import SubjectName
from gaitway_server.store.db.transaction import EncryptedDatabase
from gaitway_server.store.errors import InvalidTemplateError, StoreCorruptError, StoreError
from gaitway_server.store.galleries import erasure
from gaitway_server.store.galleries.enrollment import enroll_template, find_enrollment
from gaitway_server.store.galleries.repositories import Galleries, Subjects, Templates
from gaitway_server.store.index.base import DEFAULT_INDEX_CONFIG, CandidateIndex, IndexConfig
from gaitway_server.store.index.hamming import IndexDevice, create_searcher_factory
from gaitway_server.store.index.sketch_index import SketchIndex
from gaitway_server.store.initialization import open_database
from gaitway_server.store.records import (
    EnrollmentRequest,
    EnrollmentResult,
    Requester,
    SearchResult,
    StoreLocation,
)
from gaitway_server.store.search.searcher import Searcher

_SEALED_CONTEXT = ("sealed template",)
_log = logging.getLogger(__name__)


class Store:
    """Galleries, API keys and the audit log.

    Calls block and are thread-safe. A change is durable when its call returns, and the next call
    in any process that shares the database sees it.
    """

    def __init__(
        self,
        database: EncryptedDatabase,
        data_dir: Path,
        index: CandidateIndex | None = None,
        index_config: IndexConfig = DEFAULT_INDEX_CONFIG,
    ) -> None:
        self.database = database
        self.index: CandidateIndex = index or SketchIndex(index_config)
        self.galleries = Galleries(database, self.index)
        self.subjects = Subjects(database, self.index)
        self.templates = Templates(database, self.index)
        self.keys = ApiKeys(database)
        self.audit = AuditLog(database)
        self._bundles = BundleCache(data_dir)
        self._searcher = Searcher(database, self._bundles, self.index, index_config)

    @classmethod
    def open(
        cls,
        location: StoreLocation,
        bundle_directory: Path | None = None,
        index_device: IndexDevice = "cpu",
        index_config: IndexConfig = DEFAULT_INDEX_CONFIG,
    ) -> Self:
        """Open or create a store. Without `bundle_directory`, it keeps its active bundle."""
        index = SketchIndex(index_config, create_searcher_factory(index_device))
        store = cls(
            open_database(location, bundle_directory), location.data_dir, index, index_config
        )
        try:
            if bundle_directory is not None:
                store._apply_bundle(Bundle.load_directory(bundle_directory))
            store.get_active_bundle()
            store.database.scrub_deleted_data()
        except BaseException:
            store.close()
            raise
        return store

    def _apply_bundle(self, bundle: Bundle) -> None:
        """Activate `bundle` in an empty store. Only an upgrade replaces stored thresholds."""
        active, command = (
            self.get_active_bundle().bundle,
            f"`gaitway upgrade --bundle {bundle.directory}`",
        )
        if bundle.id == active.id:
            if bundle.manifest != active.manifest:
                _log.warning(
                    "Keeping the stored manifest and thresholds. To apply those of --bundle, "
                    "run %s",
                    command,
                )
        elif not try_activate_bundle(self.database, bundle):
            raise StoreError(
                f"The galleries were enrolled with bundle {active.id}, not with the one in "
                f"{bundle.directory}. Omit --bundle, or re-embed them with {command}."
            )

    def close(self) -> None:
        self.database.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get_active_bundle(self) -> ActiveBundle:
        """Return the active bundle. Each call queries the database, so it follows an upgrade."""
        with self.database.begin_read() as transaction:
            return self._bundles.ensure_unpacked(transaction)

    def enroll_template(self, enrollment: EnrollmentRequest) -> EnrollmentResult:
        """Store a template, or replay the earlier enrollment with the same request id."""
        begin = self.database.begin_erase if enrollment.replace else self.database.begin_write
        with begin() as transaction:
            bundle = self._bundles.get_active_bundle(transaction).bundle
            return enroll_template(transaction, self.index, bundle, enrollment)

    def find_enrollment(
        self, gallery: str, subject_id: str, request_id: str, requester: Requester | None = None
    ) -> EnrollmentResult | None:
        """Return the earlier enrollment with `request_id`, so that a retry skips embedding."""
        name = SubjectName.parse(gallery, subject_id)
        with self.database.begin_read() as transaction:
            return find_enrollment(transaction, name, request_id, requester or Requester())

    def search_gallery(
        self, gallery: str, probe: Template, top_k: int, policy: Policy = IDENTIFY_POLICY
    ) -> SearchResult:
        """Return the `top_k` best subjects for `probe` (1:N), and the decision under `policy`."""
        return self._searcher.identify_probe(gallery, probe, top_k, policy)

    def compare_with_subject(
        self, gallery: str, subject_id: str, probe: Template, policy: Policy = VERIFY_POLICY
    ) -> SearchResult:
        """Compare `probe` with one subject (1:1). The result has one candidate."""
        return self._searcher.verify_probe(SubjectName.parse(gallery, subject_id), probe, policy)

    def seal_template(self, template: Template) -> bytes:
        """Encrypt a template for a caller to keep. Only this store's key decrypts it."""
        return self.database.cipher.encrypt(template.to_bytes(), _SEALED_CONTEXT, pad_to=0)

    def is_sealed(self, data: bytes) -> bool:
        with suppress(StoreCorruptError):
            return bool(self.database.cipher.decrypt(data, _SEALED_CONTEXT))
        return False

    def unseal_template(self, sealed: bytes) -> Template:
        """Decrypt a sealed template. Raises InvalidTemplateError or BundleMismatchError."""
        try:
            template = Template.from_bytes(self.database.cipher.decrypt(sealed, _SEALED_CONTEXT))
        except StoreCorruptError:
            raise InvalidTemplateError(
                "The template was altered, truncated or sealed by another installation. "
                "Embed the media again."
            ) from None
        with self.database.begin_read() as transaction:
            require_bundle(transaction, template.bundle_id)
        return template

    def compute_pseudonym(self, gallery: str, subject_id: str) -> str:
        """Return the subject's id in the audit log: a keyed hash of its gallery and id."""
        return SubjectName.parse(gallery, subject_id).compute_digest(self.database.cipher)

    def erase_expired(self) -> Counter[erasure.AuditSubject]:
        """Erase expired templates and scrub deleted data. Return the expired counts by subject."""
        erased_counts = erasure.erase_expired(self.database, self.index)
        self.database.scrub_deleted_data()
        self._searcher.evict_deleted()
        return erased_counts

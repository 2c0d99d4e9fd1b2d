"""Restoring a backup by merging it: a row of either side is kept, unless either deleted it.

A restore is idempotent, and safe while servers are running. A row that is corrupt in the backup is
skipped, and one that is corrupt in the store is replaced.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from sqlalchemy import bindparam, delete, select

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.template import Template
from gaitway_models.samples.codec import decode_sample
from gaitway_server.store.audit_log import AuditLog
from gaitway_server.store.bundles import (
    BundleCache,
    is_bundle_corrupt,
    require_bundle,
    try_activate_bundle,
)
from gaitway_server.store.db import blobs, calibrations, queries
from gaitway_server.store.db.cipher import load_cipher
from gaitway_server.store.db.data_keys import TEMPLATE_ROWS, Row, unwrap_template_key
from gaitway_server.store.db.schema import TombstoneKind, galleries, templates, tombstones
from gaitway_server.store.db.sqlite_database import find_structure_errors, translate_corruption
from gaitway_server.store.db.tombstones import (
    Tombstone,
    find_tombstones,
    has_tombstone,
    verify_tombstone,
)
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.errors import (
    BundleMismatchError,
    CorruptPageError,
    EncryptionKeyError,
    StoreCorruptError,
)
from gaitway_server.store.galleries.erasure import apply_tombstone, erase_templates
from gaitway_server.store.galleries.insertion import (
    NewSubject,
    NewTemplate,
    ensure_gallery,
    insert_template,
)
from gaitway_server.store.index.base import DEFAULT_INDEX_CONFIG, CandidateIndex, IndexConfig
from gaitway_server.store.index.sketch_index import SketchIndex
from gaitway_server.store.initialization import get_key_file, open_database
from gaitway_server.store.maintenance.backup import open_backup
from gaitway_server.store.maintenance.restore_access import (
    merge_api_keys,
    merge_audit_log,
    merge_requests,
)
from gaitway_server.store.maintenance.upgrade import EmbedFunction
from gaitway_server.store.maintenance.verification import count_templates, verify_template
from gaitway_server.store.records import ProgressCallback, StoreLocation, ignore_progress

type _Outcome = Literal["added", "repaired", "already_present", "deleted_or_expired", "corrupt"]

_TEMPLATE_BATCH_SIZE = 32
_ROW_BATCH_SIZE = 256
_SELECT_TEMPLATE_KEY = select(templates.c.key).where(templates.c.id == bindparam("id"))


@dataclass
class RestoreCounts:
    """Counts of templates, and of other rows.

    Attributes:
        erased: Templates in the store whose deletion the backup records.
        corrupt: Templates that are corrupt in the backup.
        repaired: Templates that were corrupt in the store.
        corrupt_rows: Other items that are corrupt in the backup.
        dropped_calibrations: Gallery calibrations for a bundle that the store does not use.
    """

    added: int = 0
    already_present: int = 0
    deleted_or_expired: int = 0
    erased: int = 0
    corrupt: int = 0
    repaired: int = 0
    corrupt_rows: int = 0
    dropped_calibrations: int = 0


def restore_backup(
    location: StoreLocation,
    path: Path,
    get_embedder: Callable[[Bundle], EmbedFunction],
    progress: ProgressCallback = ignore_progress,
    backup_key_file: Path | None = None,
    index_config: IndexConfig = DEFAULT_INDEX_CONFIG,
) -> RestoreCounts:
    """Merge the backup at `path` into the store at `location`, creating the store if necessary.

    A store without templates takes the backup's bundle; any other keeps its own.

    Args:
        get_embedder: Called for each sample that must be re-embedded, so it should cache.
        backup_key_file: The backup's key, if the store's key has been rotated since.
    """
    with open_backup(path, location, backup_key_file) as backup:
        if load_cipher(get_key_file(location)).digest_key != backup.cipher.digest_key:
            raise EncryptionKeyError(
                f"The key {get_key_file(location)} and the key of {path} belong to different "
                "installations. A backup restores under its own key, or one rotated from it."
            )
        bundles, backup_bundle = BundleCache(location.data_dir), None
        with suppress(StoreCorruptError), translate_corruption():
            backup_bundle = bundles.get_active_bundle(backup).bundle
        database = open_database(location, backup_bundle.directory if backup_bundle else None)
        with closing(database.backend):
            index = SketchIndex(index_config)
            merger = _BackupMerger(backup, database, index, bundles, get_embedder)
            counts = merger.merge_backup(backup_bundle, progress)
            database.scrub_deleted_data()
    return counts


class _BackupMerger:
    def __init__(
        self,
        backup: Transaction,
        database: EncryptedDatabase,
        index: CandidateIndex,
        bundles: BundleCache,
        get_embedder: Callable[[Bundle], EmbedFunction],
    ) -> None:
        self._backup = backup
        self._database = database
        self._index = index
        self._bundles = bundles
        self._get_embedder = get_embedder
        self._counts: Counter[str] = Counter()

    def merge_backup(
        self, backup_bundle: Bundle | None, progress: ProgressCallback
    ) -> RestoreCounts:
        audit = AuditLog(self._database)
        # Logged first as well, because an interrupted restore has already changed the store.
        audit.append_command("Restore", "STARTED")
        self._counts["corrupt_rows"] += len(find_structure_errors(self._backup.connection))
        self._merge_bundle(backup_bundle)
        for merge_table in (
            self._apply_deletions,
            partial(self._merge_rows, merge_api_keys),
            self._merge_galleries,
            partial(self._merge_templates, progress),
            partial(self._merge_rows, merge_requests),
            partial(self._merge_rows, merge_audit_log),
        ):
            try:
                with translate_corruption():
                    merge_table()
            except CorruptPageError:  # The rest of that table of the backup is unreachable.
                self._counts["corrupt_rows"] += 1
        self._correct_galleries()
        counts = RestoreCounts(**self._counts)
        outcome = f"ADDED {counts.added} REPAIRED {counts.repaired} ERASED {counts.erased}"
        audit.append_command("Restore", outcome)
        return counts

    def _merge_rows(self, merge: Callable[[Transaction, EncryptedDatabase], int]) -> None:
        self._counts["corrupt_rows"] += merge(self._backup, self._database)

    def _merge_bundle(self, backup_bundle: Bundle | None) -> None:
        # Later deletions must rank after everything in the backup, even if this clock is behind.
        with self._database.begin_write(after_revision=self._backup.revision) as target:
            is_empty = target.fetch_first(select(templates.c.key).limit(1)) is None
            is_same_bundle = target.bundle_digest == self._backup.bundle_digest
            needs_repair = is_same_bundle and is_bundle_corrupt(target)
        if backup_bundle is None:
            self._counts["corrupt_rows"] += 1
        elif is_empty or needs_repair:
            try_activate_bundle(self._database, backup_bundle)

    def _apply_deletions(self) -> None:
        for batch in self._backup.iterate_batches(select(tombstones), _ROW_BATCH_SIZE):
            with self._database.begin_erase() as target:
                for row in batch:
                    try:
                        tombstone = verify_tombstone(self._backup.cipher, row)
                    except StoreCorruptError:
                        self._counts["corrupt_rows"] += 1
                    else:
                        self._counts["erased"] += apply_tombstone(target, self._index, tombstone)

    def _is_deleted(
        self, target: Transaction, kind: TombstoneKind, name: str, revision: int
    ) -> bool:
        """Return whether the store has deleted what the backup created at `revision`.

        A deletion that the backup does not record covers everything in it under that name, so
        the result does not depend on the clock that set `revision`.
        """
        return any(
            revision <= tombstone.revision or not self._is_in_backup(tombstone)
            for tombstone in find_tombstones(target, kind, name)
        )

    def _is_in_backup(self, tombstone: Tombstone) -> bool:
        with suppress(CorruptPageError), translate_corruption():
            return has_tombstone(self._backup, tombstone)
        return False

    def _merge_galleries(self) -> None:
        for gallery in self._backup.fetch_all(select(galleries).order_by(galleries.c.key)):
            self._merge_gallery(gallery)

    def _merge_gallery(self, row: Row) -> None:
        try:
            name = queries.read_gallery_record(self._backup.cipher, row).name
        except StoreCorruptError:
            self._counts["corrupt_rows"] += 1
            return
        with self._database.begin_write() as target:
            revision = row["created_revision"]
            if not self._is_deleted(target, TombstoneKind.GALLERY, row["digest"], revision):
                gallery = ensure_gallery(target, row["digest"], name, revision, row["created_at"])
                self._merge_calibration(target, row, gallery)

    def _merge_calibration(self, target: Transaction, row: Row, gallery: Row) -> None:
        revision = row["calibration_revision"]
        if target.bundle_id != self._backup.bundle_id:
            self._counts["dropped_calibrations"] += row["calibration"] is not None
        elif calibrations.is_calibration_corrupt(self._backup, row):
            self._counts["corrupt_rows"] += 1
        elif revision > gallery["calibration_revision"] or (
            revision == gallery["calibration_revision"]
            and calibrations.is_calibration_corrupt(target, gallery)
        ):
            calibration = calibrations.load_calibration(self._backup, row)
            calibrations.save_calibration(target, gallery, calibration, revision)

    def _merge_templates(self, progress: ProgressCallback) -> None:
        completed, total = 0, count_templates(self._backup)
        query = TEMPLATE_ROWS.order_by(templates.c.key)
        for batch in self._backup.iterate_batches(query, _TEMPLATE_BATCH_SIZE):
            self._merge_batch(batch)
            completed += len(batch)
            progress(completed, total)

    def _merge_batch(self, batch: Sequence[Row]) -> None:
        while True:
            # An upgrade can switch the bundle between the two transactions of an attempt.
            with suppress(BundleMismatchError):
                self._counts.update(self._attempt_merge(batch))
                return

    def _attempt_merge(self, batch: Sequence[Row]) -> list[_Outcome]:
        with self._database.begin_read() as target:
            active = self._bundles.get_active_bundle(target)
            outcomes = [self._classify_template(target, row) for row in batch]
        # Read and embed outside the write lock; then classify again, in case of a new deletion.
        new_templates = {}
        for index, row in enumerate(batch):
            if outcomes[index] in ("added", "repaired"):
                try:
                    with translate_corruption():
                        new_templates[index] = self._read_template(row["key"], active.bundle)
                except StoreCorruptError:
                    outcomes[index] = "corrupt"
        with self._database.begin_write() as target:
            require_bundle(target, active.bundle.id)
            for index, new_template in new_templates.items():
                outcomes[index] = self._classify_template(target, batch[index])
                if outcomes[index] == "repaired":
                    is_this_template = templates.c.id == new_template.template_id
                    erase_templates(target, self._index, is_this_template)
                if outcomes[index] in ("added", "repaired"):
                    gallery = self._get_gallery(target, batch[index])
                    insert_template(target, self._index, active.bundle, gallery, new_template)
        return outcomes

    def _classify_template(self, target: Transaction, row: Row) -> _Outcome:
        try:
            unwrap_template_key(self._backup.cipher, row)
        except StoreCorruptError:
            return "corrupt"
        if stored := target.fetch_first(_SELECT_TEMPLATE_KEY, {"id": row["id"]}):
            with suppress(StoreCorruptError):
                verify_template(target, stored["key"])
                return "already_present"
        names = {
            TombstoneKind.GALLERY: row["gallery_digest"],
            TombstoneKind.SUBJECT: row["subject_digest"],
            TombstoneKind.TEMPLATE: row["id"],
        }
        # Checked before a repair too: a corrupt row can outlive the deletion of its subject.
        if any(
            self._is_deleted(target, kind, name, row["created_revision"])
            for kind, name in names.items()
        ):
            return "deleted_or_expired"
        if stored:
            return "repaired"
        is_expired = row["expires_at"] is not None and row["expires_at"] <= target.now
        return "deleted_or_expired" if is_expired else "added"

    def _get_gallery(self, target: Transaction, template: Row) -> Row:
        """Return the store's gallery for a template. It is missing if the backup's is corrupt."""
        digest, name = template["gallery_digest"], None
        if gallery := queries.find_gallery_by_digest(target, digest):
            return gallery
        with suppress(StoreCorruptError), translate_corruption():
            row = self._backup.fetch_one(select(galleries).filter_by(key=template["gallery_key"]))
            name = queries.read_gallery_name(self._backup.cipher, row)
        revision, created_at = template["created_revision"], template["created_at"]
        return ensure_gallery(target, digest, name, revision, created_at)

    def _read_template(self, key: int, bundle: Bundle) -> NewTemplate:
        cipher, row = self._backup.cipher, queries.get_stored_template(self._backup, key)
        subject_id = queries.read_template_subject_id(cipher, row)
        sample = blobs.load_sample(self._backup, row)
        return NewTemplate(
            template_id=row["id"],
            subject=NewSubject(subject_id, row["subject_digest"], row["subject_created_at"]),
            revision=row["created_revision"],
            created_at=row["created_at"],
            expires_at=row["expires_at"],
            details=queries.read_template_details(cipher, row),
            sample=sample,
            template=self._obtain_embedding(key, sample, bundle),
            is_restored=True,
        )

    def _obtain_embedding(self, key: int, sample: bytes, bundle: Bundle) -> Template:
        if bundle.id == self._backup.bundle_id:
            with suppress(StoreCorruptError), translate_corruption():
                return blobs.load_embedding(self._backup, key)
        return self._get_embedder(bundle)(decode_sample(sample))

    def _correct_galleries(self) -> None:
        """Recount the store's galleries, and delete corrupt ones that the repair has emptied."""
        with self._database.begin_write() as target:
            for gallery in target.fetch_all(select(galleries)):
                template_count = queries.recount_gallery(target, gallery["key"])["template_count"]
                try:
                    queries.read_gallery_name(target.cipher, gallery)
                except StoreCorruptError:
                    if not template_count:
                        target.execute(delete(galleries).filter_by(key=gallery["key"]))

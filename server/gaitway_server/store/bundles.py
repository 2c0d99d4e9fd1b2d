"""The bundle copies in the database, which keep results independent of the installed package."""

import hashlib
import logging
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select, update

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.errors import BundleError
from gaitway_models.matching import Scorer
from gaitway_server.store.db.calibrations import drop_calibrations
from gaitway_server.store.db.cipher import Cipher, Context
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.schema import BundleState, bundle_files, bundles, templates
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.errors import BundleMismatchError, StoreCorruptError
from gaitway_server.store.files import replace_private_file

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ActiveBundle:
    """The bundle of the stored templates. `digest` also covers its calibration."""

    bundle: Bundle
    scorer: Scorer
    digest: str


def get_bundle_file_context(row: Row) -> Context:
    return "bundle file", row["path"], row["bundle_id"]


def _read_files(bundle: Bundle) -> dict[str, bytes]:
    return {Path(path).as_posix(): (bundle.directory / path).read_bytes() for path in bundle.files}


def compute_files_digest(bundle: Bundle) -> str:
    """Return a digest of all files of `bundle`. Unlike its id, it covers the calibration."""
    return _compute_digest(_read_files(bundle))


def _compute_digest(files: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for path, content in sorted(files.items()):
        digest.update(path.encode() + b"\0" + hashlib.sha256(content).digest())
    return digest.hexdigest()[:32]


def load_bundle_files(transaction: Transaction) -> dict[str, bytes]:
    """Return the active bundle's files by path. Raises StoreCorruptError if one is corrupt."""
    query = select(bundle_files).where(bundle_files.c.bundle_id == transaction.bundle_id)
    with suppress(StoreCorruptError):
        files = {
            row["path"]: transaction.cipher.decrypt(row["content"], get_bundle_file_context(row))
            for row in transaction.fetch_all(query)
        }
        if _compute_digest(files) == transaction.bundle_digest:
            return files
    raise StoreCorruptError(
        f"The stored bundle {transaction.bundle_id} is corrupt. "
        "Restore a backup, or run `gaitway upgrade --bundle` with a copy of that bundle."
    )


def is_bundle_corrupt(transaction: Transaction) -> bool:
    with suppress(StoreCorruptError):
        load_bundle_files(transaction)
        return False
    return True


def save_bundle(connection: Connection, cipher: Cipher, bundle: Bundle, state: BundleState) -> None:
    """Copy `bundle` into the database. Embeddings stored under the same bundle id are kept."""
    values = {"state": state.value, "files_digest": compute_files_digest(bundle)}
    if not connection.execute(update(bundles).where(bundles.c.id == bundle.id), values).rowcount:
        connection.execute(insert(bundles), {"id": bundle.id, "embedded_through": 0, **values})
    connection.execute(delete(bundle_files).where(bundle_files.c.bundle_id == bundle.id))
    for path, content in _read_files(bundle).items():
        row = {"bundle_id": bundle.id, "path": path}
        encrypted = cipher.encrypt(content, get_bundle_file_context(row), pad_to=0)
        connection.execute(insert(bundle_files), {**row, "content": encrypted})


def try_activate_bundle(database: EncryptedDatabase, bundle: Bundle) -> bool:
    """Activate `bundle` if that requires no re-embedding. Return whether it is now active."""
    digest = compute_files_digest(bundle)
    with database.begin_read() as transaction:
        if transaction.bundle_digest == digest and not is_bundle_corrupt(transaction):
            return True
    with database.begin_write() as transaction:
        if bundle.id != transaction.bundle_id:
            if transaction.fetch_first(select(templates.c.key).limit(1)):
                return False
            transaction.execute(delete(bundles))
            drop_calibrations(transaction)
        save_bundle(transaction.connection, database.cipher, bundle, BundleState.ACTIVE)
    return True


def require_bundle(transaction: Transaction, bundle_id: str) -> None:
    """Raise BundleMismatchError unless `bundle_id` is the active bundle's id."""
    if bundle_id != transaction.bundle_id:
        raise BundleMismatchError(bundle_id, transaction.bundle_id)


def _stat_files(bundle: Bundle) -> list[tuple[int, int]]:
    """Return each file's size and modification time, or an empty list if a file is missing."""
    with suppress(OSError):
        stats = [(bundle.directory / name).stat() for name in bundle.files]
        return [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    return []


class BundleCache:
    """Unpacks the active bundle into `data_dir`, and reloads it when its digest changes."""

    def __init__(self, data_dir: Path) -> None:
        self._bundles_directory = data_dir / "bundles"
        self._lock = threading.Lock()
        self._active: ActiveBundle | None = None
        self._file_stats: list[tuple[int, int]] = []

    def get_active_bundle(self, transaction: Transaction) -> ActiveBundle:
        """Return the bundle that is active in `transaction`."""
        with self._lock:
            if self._active is None or self._active.digest != transaction.bundle_digest:
                bundle = Bundle.load_directory(self._unpack_bundle(transaction))
                digest = transaction.bundle_digest
                self._active = ActiveBundle(bundle, Scorer(bundle), digest)
                self._file_stats = _stat_files(bundle)
            return self._active

    def ensure_unpacked(self, transaction: Transaction) -> ActiveBundle:
        """Return the active bundle, after unpacking it again if a file was removed or changed."""
        active = self.get_active_bundle(transaction)
        with self._lock:
            if _stat_files(active.bundle) != self._file_stats:
                self._unpack_bundle(transaction)
                self._file_stats = _stat_files(active.bundle)
        return active

    def _unpack_bundle(self, transaction: Transaction) -> Path:
        directory = self._bundles_directory / transaction.bundle_digest
        try:
            files = load_bundle_files(transaction)
        except StoreCorruptError as error:
            with suppress(BundleError):
                if (
                    compute_files_digest(Bundle.load_directory(directory))
                    == transaction.bundle_digest
                ):
                    _log.error("Using the unpacked copy of the bundle: %s", error)
                    return directory
            raise
        for name, content in files.items():
            path = directory / name
            if not path.is_file() or path.read_bytes() != content:
                with replace_private_file(path) as temporary_path:
                    temporary_path.write_bytes(content)
        return directory

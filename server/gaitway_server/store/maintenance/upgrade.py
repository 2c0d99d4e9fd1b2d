"""Re-embedding a store with another bundle while the old one continues to serve.

Template keys increase in commit order, so one stored key records the progress. Concurrent
enrollments have higher keys, and deletions cascade to the new embeddings.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import RowMapping, delete, func, select, update

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.template import Template
from gaitway_models.samples.codec import decode_sample
from gaitway_models.samples.sample import Sample
from gaitway_server.store.bundles import save_bundle, try_activate_bundle
from gaitway_server.store.db import blobs
from gaitway_server.store.db.calibrations import drop_calibrations
from gaitway_server.store.db.data_keys import TEMPLATE_ROWS
from gaitway_server.store.db.schema import BundleState, bundles, embeddings, templates
from gaitway_server.store.db.transaction import EncryptedDatabase, Transaction
from gaitway_server.store.errors import StoreError
from gaitway_server.store.records import ProgressCallback, ignore_progress
from gaitway_server.store.store import Store

EmbedFunction = Callable[[Sample], Template]

BATCH_SIZE = 16
_EMBEDDING_THREADS = 4  # Decoding and preprocessing a sample are single-threaded.
MAX_SAMPLES_UNDER_LOCK = 4
_DELETE_BATCH_SIZE = 1000


def upgrade_bundle(
    store: Store, bundle: Bundle, embed: EmbedFunction, progress: ProgressCallback = ignore_progress
) -> int:
    """Embed every sample with `bundle`, then activate it. Return this run's sample count."""
    database, embedded_count = store.database, 0
    if not try_activate_bundle(database, bundle):
        _register_pending_bundle(database, bundle)
        embedded_count = _BundleUpgrader(store, bundle, embed).embed_samples(progress)
    with database.begin_write() as transaction:
        _retire_bundles(transaction, BundleState.PENDING)
    _delete_retired_bundles(database)
    return embedded_count


def _register_pending_bundle(database: EncryptedDatabase, bundle: Bundle) -> None:
    with database.begin_write() as transaction:
        _retire_bundles(transaction, BundleState.PENDING, except_id=bundle.id)
    _delete_retired_bundles(database)
    with database.begin_write() as transaction:
        states = {row["id"]: row["state"] for row in transaction.fetch_all(select(bundles))}
        state = states.pop(bundle.id, BundleState.PENDING)
        if state != BundleState.PENDING or BundleState.PENDING in states.values():
            raise _create_superseded_error()
        save_bundle(transaction.connection, database.cipher, bundle, BundleState.PENDING)


class _BundleUpgrader:
    def __init__(self, store: Store, bundle: Bundle, embed: EmbedFunction) -> None:
        self._database = store.database
        self._index = store.index
        self._embed = embed
        self._bundle = bundle
        self._is_new_bundle = bundles.c.id == bundle.id

    def embed_samples(self, progress: ProgressCallback) -> int:
        with self._database.begin_read() as transaction:
            last_embedded_key = self._get_last_embedded_key(transaction)
            count_query = select(
                func.count().label("total"),
                func.count().filter(templates.c.key <= last_embedded_key).label("completed"),
            )
            counts = transaction.fetch_one(count_query.select_from(templates))
        embedded_count, is_activated = 0, False
        while not is_activated:
            completed = counts["completed"] + embedded_count
            progress(completed, max(completed, counts["total"]))
            count, is_activated = self._embed_batch()
            embedded_count += count
        progress(counts["completed"] + embedded_count, counts["completed"] + embedded_count)
        return embedded_count

    def _embed_batch(self) -> tuple[int, bool]:
        """Embed one batch outside the write lock, save it, and switch if it was the last."""
        with self._database.begin_read() as transaction:
            pending_rows = self._fetch_pending_rows(transaction, BATCH_SIZE)
            samples = {row["key"]: blobs.load_sample(transaction, row) for row in pending_rows}
        with ThreadPoolExecutor(_EMBEDDING_THREADS) as pool:
            new_templates = dict(
                zip(samples, pool.map(self._embed_sample, samples.values()), strict=True)
            )
        with self._database.begin_write() as transaction:
            pending_rows = self._fetch_pending_rows(
                transaction, BATCH_SIZE + MAX_SAMPLES_UNDER_LOCK + 1
            )
            embedded_rows = [row for row in pending_rows if row["key"] in new_templates]
            # Embed the last few under the lock, or continuous enrollment could prevent the switch.
            is_last = len(pending_rows) - len(embedded_rows) <= MAX_SAMPLES_UNDER_LOCK
            for row in pending_rows if is_last else embedded_rows:
                if row["key"] not in new_templates:
                    new_templates[row["key"]] = self._embed_sample(
                        blobs.load_sample(transaction, row)
                    )
                self._save_embedding(transaction, row, new_templates[row["key"]])
            if is_last:
                _retire_bundles(transaction, BundleState.ACTIVE)
                drop_calibrations(transaction)
                active = {"state": BundleState.ACTIVE.value}
                transaction.execute(update(bundles).where(self._is_new_bundle), active)
            return len(pending_rows if is_last else embedded_rows), is_last

    def _embed_sample(self, encoded_sample: bytes) -> Template:
        return self._embed(decode_sample(encoded_sample))

    def _save_embedding(
        self, transaction: Transaction, row: RowMapping, template: Template
    ) -> None:
        blobs.save_embedding(transaction, row, template)
        self._index.add_template(transaction, self._bundle, row, template)
        transaction.execute(
            update(bundles).where(self._is_new_bundle), {"embedded_through": row["key"]}
        )

    def _fetch_pending_rows(self, transaction: Transaction, limit: int) -> list[RowMapping]:
        is_pending = templates.c.key > self._get_last_embedded_key(transaction)
        return transaction.fetch_all(
            TEMPLATE_ROWS.where(is_pending).order_by(templates.c.key).limit(limit)
        )

    def _get_last_embedded_key(self, transaction: Transaction) -> int:
        row = transaction.fetch_first(select(bundles).where(self._is_new_bundle))
        if row is None or row["state"] != BundleState.PENDING:
            raise _create_superseded_error()
        return int(row["embedded_through"])


def _create_superseded_error() -> StoreError:
    return StoreError("Another upgrade has superseded this one. Run one upgrade at a time.")


def _retire_bundles(transaction: Transaction, state: BundleState, except_id: str = "") -> None:
    statement = update(bundles).where(bundles.c.state == state.value, bundles.c.id != except_id)
    transaction.execute(statement, {"state": BundleState.RETIRED.value})


def _delete_retired_bundles(database: EncryptedDatabase) -> None:
    """Delete retired bundles and their embeddings, in batches to limit lock time."""
    retired = select(bundles.c.id).where(bundles.c.state == BundleState.RETIRED.value).limit(1)
    while True:
        with database.begin_erase() as transaction:
            bundle = transaction.fetch_first(retired)
            if bundle is None:
                return
            is_retired = embeddings.c.bundle_id == bundle["id"]
            batch_keys = (
                select(embeddings.c.template_key).where(is_retired).limit(_DELETE_BATCH_SIZE)
            )
            statement = delete(embeddings).where(
                is_retired, embeddings.c.template_key.in_(batch_keys)
            )
            if not transaction.connection.execute(statement).rowcount:
                transaction.execute(delete(bundles).where(bundles.c.id == bundle["id"]))

"""The persistent index: each gallery's sketches in encrypted blocks, updated transactionally.

A template's position determines its block, so a change rewrites one block at any gallery size.
A block stores the revision of its last change, which other processes use to find updates.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import RowMapping, bindparam, delete, insert, select

from gaitway_models.embedding.template import Template
from gaitway_server.store.db import data_keys
from gaitway_server.store.db.blobs import load_embeddings
from gaitway_server.store.db.cipher import ERASABLE_BYTES, Context, Encryptor
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.schema import block_data_keys, bundles, index_blocks, templates
from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import StoreCorruptError
from gaitway_server.store.index.encoder import SketchEncoder

NO_EXPIRY = np.iinfo(np.int64).max

type Entries = NDArray[np.void]

_HEADER_BYTES = 4
_IS_BLOCK = (
    (index_blocks.c.gallery_key == bindparam("gallery_key"))
    & (index_blocks.c.bundle_id == bindparam("bundle_id"))
    & (index_blocks.c.number == bindparam("number"))
)
_BLOCK_ROWS = select(index_blocks, block_data_keys.c.data_key).outerjoin(
    block_data_keys,
    (block_data_keys.c.gallery_key == index_blocks.c.gallery_key)
    & (block_data_keys.c.number == index_blocks.c.number),
)
_SELECT_BLOCK = _BLOCK_ROWS.where(_IS_BLOCK)
_SELECT_DATA_KEY = select(block_data_keys.c.data_key).filter_by(
    gallery_key=bindparam("gallery_key"), number=bindparam("number")
)
_DELETE_BLOCK = delete(index_blocks).where(_IS_BLOCK)


def create_entry_dtype(sketch_bytes: int) -> np.dtype[np.void]:
    integer_fields = [("template", "<i8"), ("subject", "<i8"), ("expires_at", "<i8")]
    return np.dtype([*integer_fields, ("sketch", np.uint8, (sketch_bytes,))])


def create_entries(encoder: SketchEncoder, items: Sequence[tuple[Row, Template | None]]) -> Entries:
    """Return an entry for each row of `templates` and its template.

    A corrupt template, given as None, gets an expired entry: it is counted, but never returned.
    """
    entries = np.zeros(len(items), create_entry_dtype(encoder.sketch_bytes))
    entries["template"] = [row["key"] for row, _ in items]
    for index, (row, template) in enumerate(items):
        if template is not None:
            expires_at = NO_EXPIRY if row["expires_at"] is None else row["expires_at"]
            sketch = encoder.encode_template(template)
            entries[index] = row["key"], row["subject_key"], expires_at, sketch
    return entries


@dataclass(frozen=True)
class Block:
    """The primary key of a row of `index_blocks`. The field names are its column names."""

    gallery_key: int
    bundle_id: str
    number: int

    def load_entries(self, transaction: Transaction) -> Entries | None:
        """Return None if the block is missing or corrupt. The next search then rebuilds it."""
        row = transaction.fetch_first(_SELECT_BLOCK, vars(self))
        with suppress(StoreCorruptError):
            return None if row is None else self.decrypt_entries(transaction, row)
        return None

    def decrypt_entries(self, transaction: Transaction, row: RowMapping) -> Entries:
        encryptor = self._unwrap_data_key(transaction, row["data_key"])
        data = encryptor.decrypt(row["content"], self._get_context(row["revision"]))
        sketch_bytes = int.from_bytes(data[:_HEADER_BYTES], "little")
        return np.frombuffer(data, create_entry_dtype(sketch_bytes), offset=_HEADER_BYTES)

    def save_entries(self, transaction: Transaction, entries: Entries) -> None:
        data = entries["sketch"].shape[1].to_bytes(_HEADER_BYTES, "little") + entries.tobytes()
        padding = ERASABLE_BYTES if len(entries) else 0
        try:
            wrapped_key = transaction.connection.scalar(_SELECT_DATA_KEY, vars(self))
            encryptor = self._unwrap_data_key(transaction, wrapped_key or b"")
        except StoreCorruptError:  # The block is new, or its data key is corrupt.
            encryptor = self._unwrap_data_key(transaction, self.replace_data_key(transaction))
        content = encryptor.encrypt(data, self._get_context(transaction.revision), padding)
        transaction.execute(_DELETE_BLOCK, vars(self))
        values = {**vars(self), "revision": transaction.revision, "content": content}
        transaction.execute(insert(index_blocks), values)

    def append_entries(self, transaction: Transaction, entries: Entries) -> None:
        existing = self.load_entries(transaction)
        if existing is not None and existing.dtype == entries.dtype:
            entries = np.concatenate([existing, entries])
        self.save_entries(transaction, entries)

    def rebuild_entries(
        self, transaction: Transaction, encoder: SketchEncoder, block_size: int
    ) -> None:
        """Recompute the entries from the active bundle's embeddings."""
        first_position = self.number * block_size
        rows = transaction.fetch_all(
            select(templates.c.key, templates.c.subject_key, templates.c.expires_at)
            .where(templates.c.gallery_key == self.gallery_key)
            .where(templates.c.position.between(first_position, first_position + block_size - 1))
        )
        loaded = load_embeddings(transaction, [row["key"] for row in rows])
        valid = {key: stored.template for key, stored in loaded.items()}
        items = [(row, valid.get(row["key"])) for row in rows]
        self.save_entries(transaction, create_entries(encoder, items))

    def replace_data_key(self, transaction: Transaction) -> bytes:
        """Make every stored version of this block number unreadable. Return the new wrapped key."""
        context = data_keys.get_block_context(vars(self))
        wrapped_key = data_keys.generate_data_key(transaction.cipher, context)
        data_keys.replace_data_key(transaction, block_data_keys, wrapped_key, vars(self))
        return wrapped_key

    def _unwrap_data_key(self, transaction: Transaction, wrapped_key: bytes) -> Encryptor:
        context = data_keys.get_block_context(vars(self))
        return data_keys.unwrap_data_key(transaction.cipher, wrapped_key, context)

    def _get_context(self, revision: int) -> Context:
        return "index block", f"{self.gallery_key}/{self.number}", self.bundle_id, str(revision)


def remove_entries(
    transaction: Transaction, gallery_key: int, keys_by_block: dict[int, list[int]]
) -> None:
    """Remove template keys from the numbered blocks of every bundle, under new data keys."""
    bundle_ids = transaction.connection.scalars(select(bundles.c.id)).all()
    for number, keys in keys_by_block.items():
        versions = [Block(gallery_key, bundle_id, number) for bundle_id in bundle_ids]
        loaded = [block.load_entries(transaction) for block in versions]
        versions[0].replace_data_key(transaction)
        for block, entries in zip(versions, loaded, strict=True):
            if entries is None:
                transaction.execute(_DELETE_BLOCK, vars(block))
            else:
                block.save_entries(transaction, entries[~np.isin(entries["template"], keys)])


def iterate_changed_blocks(
    transaction: Transaction, gallery_key: int, after_revision: int
) -> Iterator[tuple[int, Entries]]:
    """Yield the number and entries of the active bundle's blocks changed after a revision."""
    query = _BLOCK_ROWS.where(
        index_blocks.c.gallery_key == gallery_key,
        index_blocks.c.bundle_id == transaction.bundle_id,
        index_blocks.c.revision > after_revision,
    )
    for rows in transaction.iterate_batches(query, 32):
        for row in rows:
            block = Block(gallery_key, transaction.bundle_id, row["number"])
            yield block.number, block.decrypt_entries(transaction, row)

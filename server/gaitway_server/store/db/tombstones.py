"""Tombstones: the records of deletions, which prevent a restore from undoing them.

A tombstone is identified by its kind, name and revision. Whether a database contains one shows
whether its rows were written after that deletion, without comparing clocks.
"""

from dataclasses import asdict, dataclass
from typing import Self

from sqlalchemy import bindparam, delete, insert, select

from gaitway_server.store.db.cipher import Cipher
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.schema import TombstoneKind, tombstones
from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import StoreCorruptError

_SELECT_BY_NAME = select(tombstones).where(
    tombstones.c.kind == bindparam("kind"), tombstones.c.name == bindparam("name")
)


@dataclass(frozen=True)
class Tombstone:
    """One deletion.

    Attributes:
        kind: A value of `TombstoneKind`.
        name: The digest of the gallery or subject, or the template id.
        is_cumulative: 1 if it also covers all earlier deletions of `name`, as in format 1.
    """

    kind: str
    name: str
    revision: int
    is_cumulative: int = 0

    @classmethod
    def from_row(cls, row: Row) -> Self:
        return cls(row["kind"], row["name"], row["revision"], row["is_cumulative"])

    def compute_tag(self, cipher: Cipher) -> str:
        return cipher.compute_digest("tombstone", *map(str, asdict(self).values()))


def verify_tombstone(cipher: Cipher, row: Row) -> Tombstone:
    """Return the tombstone in `row`. Raises StoreCorruptError if its tag does not match."""
    tombstone = Tombstone.from_row(row)
    if tombstone.compute_tag(cipher) != row["tag"]:
        raise StoreCorruptError(f"The stored tombstone of {row['kind']} {row['name']} is corrupt.")
    return tombstone


def find_tombstones(
    transaction: Transaction, kind: TombstoneKind | str, name: str
) -> list[Tombstone]:
    rows = transaction.fetch_all(_SELECT_BY_NAME, {"kind": str(kind), "name": name})
    return [Tombstone.from_row(row) for row in rows]


def has_tombstone(transaction: Transaction, tombstone: Tombstone) -> bool:
    """Return whether the database records this deletion."""
    return any(
        stored.revision == tombstone.revision
        or (stored.is_cumulative and stored.revision > tombstone.revision)
        for stored in find_tombstones(transaction, tombstone.kind, tombstone.name)
    )


def save_tombstone(transaction: Transaction, tombstone: Tombstone) -> None:
    values = asdict(tombstone)
    primary_key = {column.name: values[column.name] for column in tombstones.primary_key}
    transaction.execute(delete(tombstones).filter_by(**primary_key))
    transaction.execute(
        insert(tombstones), {**values, "tag": tombstone.compute_tag(transaction.cipher)}
    )

"""Per-gallery calibrations, which override the active bundle's calibration."""

from contextlib import suppress

from sqlalchemy import update

from gaitway_models.bundles.manifest import Calibration
from gaitway_server.store.db.cipher import Context
from gaitway_server.store.db.data_keys import Row
from gaitway_server.store.db.schema import galleries
from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import StoreCorruptError


def get_calibration_context(gallery: Row, bundle_id: str) -> Context:
    return "calibration of gallery", gallery["digest"], bundle_id


def load_calibration(transaction: Transaction, gallery: Row) -> Calibration | None:
    """Return the calibration in a row of `galleries`, or None if it uses the bundle's."""
    if gallery["calibration"] is None:
        return None
    context = get_calibration_context(gallery, transaction.bundle_id)
    return Calibration.model_validate_json(
        transaction.cipher.decrypt(gallery["calibration"], context)
    )


def is_calibration_corrupt(transaction: Transaction, gallery: Row) -> bool:
    with suppress(StoreCorruptError):
        load_calibration(transaction, gallery)
        return False
    return True


def save_calibration(
    transaction: Transaction, gallery: Row, calibration: Calibration | None, revision: int
) -> None:
    """Store `calibration` for the active bundle, or remove the gallery's if it is None.

    Args:
        revision: The revision of the original change. A restore keeps the later of two changes.
    """
    content = calibration and transaction.cipher.encrypt(
        calibration.model_dump_json().encode(),
        get_calibration_context(gallery, transaction.bundle_id),
        pad_to=0,
    )
    values = {"calibration": content, "calibration_revision": revision}
    transaction.execute(update(galleries).where(galleries.c.key == gallery["key"]), values)


def drop_calibrations(transaction: Transaction) -> None:
    """Remove every gallery's calibration. Call it in the transaction that changes the bundle id."""
    statement = update(galleries).where(galleries.c.calibration.is_not(None))
    transaction.execute(statement, {"calibration": None, "calibration_revision": 0})

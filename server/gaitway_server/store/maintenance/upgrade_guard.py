"""Rejecting a bundle or calibration under which most of a gallery's mated pairs stop matching."""

from collections.abc import Callable
from dataclasses import dataclass

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import Calibration
from gaitway_server.store.db.transaction import EncryptedDatabase
from gaitway_server.store.errors import StoreError
from gaitway_server.store.maintenance.match_rates import (
    count_matches,
    embed_pairs,
    load_mated_pairs,
)
from gaitway_server.store.maintenance.upgrade import EmbedFunction

# A change is rejected if it retains less than this fraction of the current matches.
MIN_RETAINED_FRACTION = 0.25


@dataclass(frozen=True)
class Matcher:
    """A gallery's bundle and calibration. `calibration` is None if it uses the bundle's."""

    bundle: Bundle
    calibration: Calibration | None

    def has_same_decisions(self, other: Matcher) -> bool:
        return self.bundle.id == other.bundle.id and (
            self.calibration or self.bundle.manifest.calibration
        ) == (other.calibration or other.bundle.manifest.calibration)


def require_matches(
    database: EncryptedDatabase,
    gallery_key: int,
    gallery_name: str,
    old: Matcher,
    new: Matcher,
    get_embedder: Callable[[Bundle], EmbedFunction],
) -> None:
    """Raise StoreError if `new` loses most of the mated pairs that `old` matches in a gallery."""
    if old.has_same_decisions(new):
        return
    with database.begin_read() as transaction:
        pairs = load_mated_pairs(transaction, gallery_key)
    if not pairs:
        return
    template_pairs = embed_pairs(pairs, get_embedder(old.bundle))
    old_count = count_matches(template_pairs, old.bundle, old.calibration)
    if new.bundle.id != old.bundle.id:
        template_pairs = embed_pairs(pairs, get_embedder(new.bundle))
    new_count = count_matches(template_pairs, new.bundle, new.calibration)
    if new_count < MIN_RETAINED_FRACTION * old_count:
        raise StoreError(
            f"This change would match almost nobody in gallery {gallery_name!r}: {new_count} of "
            f"{len(pairs)} mated pairs of its stored samples, against {old_count} now. Nothing was "
            "changed. Run `gaitway calibrate` on the bundle with your own clips, or add --force."
        )

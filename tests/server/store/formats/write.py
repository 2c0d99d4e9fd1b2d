"""Write the golden store and backup of the current format. Run this file as a module.

Run it once for each new format. The files of earlier formats must not change.
"""

import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from gaitway_server.store import AuditEntry, Store, StoreLocation
from gaitway_server.store.db.schema import FORMAT
from gaitway_server.store.maintenance.backup import write_backup
from testing.stores import GALLERY, create_probe, enroll_pattern
from testing.tiny_bundle import write_tiny_bundle


def populate_store(store):
    attributes = {"consent_reference": "form 7", "expires_at": datetime(2999, 1, 1, tzinfo=UTC)}
    enroll_pattern(store, "Zoë", 1, metadata={"desk": "4"}, request_id="first", **attributes)
    enroll_pattern(store, "bob", 2)
    enroll_pattern(store, "deleted", 3, request_id="third")
    store.subjects.delete(GALLERY, "deleted")
    key = store.keys.create("live secret", "door", ["IDENTIFY"], [GALLERY])
    store.keys.revoke(store.keys.create("revoked secret", "old", ["ADMIN"], []).key_id)
    pseudonyms = (store.compute_pseudonym(GALLERY, "Zoë"),)
    store.audit.append(
        [AuditEntry(datetime.now(UTC), key.key_id, "Enroll", "OK", GALLERY, pseudonyms)]
    )


if __name__ == "__main__":
    directory = Path(__file__).with_name(FORMAT)
    directory.mkdir()
    with tempfile.TemporaryDirectory() as temporary_directory:
        location = StoreLocation(Path(temporary_directory), key_file=directory / "not-a-secret.txt")
        with Store.open(
            location, write_tiny_bundle(Path(temporary_directory, "bundle")).directory
        ) as store:
            populate_store(store)
            write_backup(store.database, directory / "backup.bin")
            (directory / "sealed.bin").write_bytes(store.seal_template(create_probe(store, 1)))
        shutil.copy(Path(temporary_directory, "gaitway.db"), directory / "gallery.bin")

"""`gaitway upgrade`"""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from sqlalchemy import select

from gaitway.cli.terminal import print_message
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.errors import UserError
from gaitway_server.commands.store_options import (
    DatabaseOption,
    DataDirOption,
    DeviceOption,
    KeyFileOption,
    create_embedder_cache,
    report_progress,
    resolve_location,
)
from gaitway_server.store import Store, StoreCorruptError
from gaitway_server.store.bundles import compute_files_digest, require_bundle, try_activate_bundle
from gaitway_server.store.db import calibrations, queries
from gaitway_server.store.db.schema import galleries
from gaitway_server.store.initialization import open_database
from gaitway_server.store.maintenance.upgrade import EmbedFunction, upgrade_bundle
from gaitway_server.store.maintenance.upgrade_guard import Matcher, require_matches
from gaitway_server.store.names import normalize_gallery_name
from gaitway_server.store.records import ProgressCallback

app = typer.Typer(add_completion=False)


@app.command()
def upgrade(
    bundle: Annotated[
        Path | None,
        typer.Option(
            envvar="GAITWAY_BUNDLE",
            help="The new bundle's directory.",
            show_default="the default bundle",
        ),
    ] = None,
    gallery: Annotated[
        str | None,
        typer.Option(help="Apply only the calibration of --bundle, to this gallery only."),
    ] = None,
    remove_calibration: Annotated[
        bool,
        typer.Option("--remove-calibration", help="Return --gallery to the bundle's calibration."),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Accept a bundle that rejects most mated pairs.")
    ] = False,
    allow_uncalibrated: Annotated[
        bool,
        typer.Option("--allow-uncalibrated", help="Accept a bundle without a calibration."),
    ] = False,
    data_dir: DataDirOption = None,
    database: DatabaseOption = None,
    encryption_key_file: KeyFileOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Embed every stored sample with another bundle, then switch to it in one step.

    Servers can keep running. If it is interrupted, run it again to resume.
    """
    location = resolve_location(data_dir, database, encryption_key_file)
    with report_progress("Embedding") as progress:
        if remove_calibration and gallery is None:
            raise UserError("--remove-calibration needs --gallery NAME.")
        if gallery is not None and not (bundle or remove_calibration):
            raise UserError("--gallery needs --bundle DIR, or --remove-calibration.")
        new = None if remove_calibration else Bundle.load_directory(bundle and bundle.expanduser())
        with closing(Store(open_database(location, create=False), location.data_dir)) as store:
            command = _UpgradeCommand(store, create_embedder_cache(device), force)
            if new is None:
                messages = command.remove_calibration(str(gallery))
            elif gallery is not None:
                messages = command.calibrate_gallery(gallery, new)
            else:
                messages = command.switch_bundle(new, bool(bundle), allow_uncalibrated, progress)
            store.database.scrub_deleted_data()
    for message in messages:
        print_message(message)


class _UpgradeCommand:
    """Each public method makes one kind of change, audits it, and returns the lines to print."""

    def __init__(
        self, store: Store, get_embedder: Callable[[Bundle], EmbedFunction], force: bool
    ) -> None:
        self._store = store
        self._database = store.database
        self._get_embedder = get_embedder
        self._force = force

    def switch_bundle(
        self,
        requested: Bundle,
        is_explicit: bool,
        allow_uncalibrated: bool,
        progress: ProgressCallback,
    ) -> list[str]:
        old = self._load_active_bundle(requested, is_explicit)
        # Only an explicit --bundle replaces the operator's own thresholds.
        new = old if requested.id == old.id and not is_explicit else requested
        if old.calibrated and not (new.calibrated or allow_uncalibrated or self._force):
            raise UserError(
                f"The bundle in {new.directory} has no thresholds, so nothing would match. "
                "Run `gaitway calibrate` on it first, or add --allow-uncalibrated."
            )
        calibrated_names = self._check_galleries(old, new)
        embedded_count = upgrade_bundle(self._store, new, self._get_embedder(new), progress)
        if new.id != old.id:
            self._store.audit.append_command("Upgrade", f"BUNDLE {old.id} TO {new.id}")
            for name in calibrated_names:
                self._store.audit.append_command("Upgrade", "CALIBRATION DROPPED", name)
            return [
                f"Moved from bundle {old.id} to {new.id}. "
                f"Samples embedded in this run: {embedded_count:,}.",
                *(
                    f"Dropped the calibration of gallery {name!r}, which was for bundle {old.id}. "
                    "Calibrate the new bundle for it, and run `gaitway upgrade --gallery` again."
                    for name in calibrated_names
                ),
            ]
        if new.manifest != old.manifest:
            self._store.audit.append_command("Upgrade", f"MANIFEST OF BUNDLE {new.id}")
            return [
                f"Applied the new manifest of bundle {new.id}, with its thresholds. "
                "Templates are kept.",
                *(f"Gallery {name!r} keeps its own calibration." for name in calibrated_names),
            ]
        messages = [f"The galleries already use bundle {new.id}."]
        if requested.manifest != old.manifest:
            messages.append(
                "They keep their own thresholds. For the defaults, add --bundle "
                f"{requested.directory}"
            )
        return messages

    def calibrate_gallery(self, name: str, source: Bundle) -> list[str]:
        active, calibration = self._store.get_active_bundle().bundle, source.manifest.calibration
        if source.id != active.id:
            raise UserError(
                f"--gallery takes only a calibration, but {source.directory} holds bundle "
                f"{source.id} and the store uses bundle {active.id}. Calibrate a copy of the "
                f"store's bundle, {active.directory}, or leave out --gallery to move every gallery."
            )
        if calibration is None:
            raise UserError(
                f"The bundle in {source.directory} has no calibration. Run `gaitway calibrate`."
            )
        with self._database.begin_read() as transaction:
            gallery, old_calibration = queries.find_gallery(transaction, name), None
            with suppress(StoreCorruptError):
                old_calibration = calibrations.load_calibration(transaction, gallery)
        if not self._force:
            old, new = Matcher(active, old_calibration), Matcher(active, calibration)
            require_matches(self._database, gallery["key"], name, old, new, self._get_embedder)
        with self._database.begin_write() as transaction:
            require_bundle(transaction, source.id)
            gallery = queries.find_gallery(transaction, name)
            calibrations.save_calibration(transaction, gallery, calibration, transaction.revision)
        self._store.audit.append_command("Upgrade", "CALIBRATION SET", normalize_gallery_name(name))
        return [f"Gallery {name!r} now uses the calibration in {source.directory}."]

    def remove_calibration(self, name: str) -> list[str]:
        with self._database.begin_write() as transaction:
            gallery = queries.find_gallery(transaction, name)
            if gallery["calibration"] is None:
                return [f"Gallery {name!r} has no calibration of its own."]
            calibrations.save_calibration(transaction, gallery, None, transaction.revision)
        self._store.audit.append_command(
            "Upgrade", "CALIBRATION REMOVED", normalize_gallery_name(name)
        )
        return [f"Gallery {name!r} now uses the bundle's calibration."]

    def _load_active_bundle(self, requested: Bundle, is_explicit: bool) -> Bundle:
        """Return the store's bundle, after repairing it from `requested` if it is corrupt."""
        try:
            return self._store.get_active_bundle().bundle
        except StoreCorruptError:
            with self._database.begin_read() as transaction:
                is_identical = compute_files_digest(requested) == transaction.bundle_digest
                if not (is_identical or (is_explicit and requested.id == transaction.bundle_id)):
                    raise
        try_activate_bundle(self._database, requested)
        self._store.audit.append_command("Upgrade", f"REPAIRED BUNDLE {requested.id}")
        return requested

    def _check_galleries(self, old: Bundle, new: Bundle) -> list[str]:
        """Apply the match rate guard. Return the names of galleries with their own calibration."""
        targets = []
        with self._database.begin_read() as transaction:
            for gallery in transaction.fetch_all(select(galleries).order_by(galleries.c.key)):
                with suppress(StoreCorruptError):
                    name = queries.read_gallery_name(transaction.cipher, gallery)
                    calibration = calibrations.load_calibration(transaction, gallery)
                    targets.append((gallery["key"], name, calibration))
        if new.calibrated and not self._force:
            for key, name, calibration in targets:
                new_calibration = calibration if new.id == old.id else None
                matchers = Matcher(old, calibration), Matcher(new, new_calibration)
                require_matches(self._database, key, name, *matchers, self._get_embedder)
        return [name for _, name, calibration in targets if calibration]

"""Per-gallery calibrations, and the guard against a bundle that rejects most mated pairs."""

from dataclasses import replace

import pytest

from gaitway_models.bundles.bundle import Bundle
from gaitway_server.store import StoreCorruptError
from testing.stores import (
    GALLERY,
    enroll_pattern,
    flip_bit,
    list_audit_outcomes,
    run_store_command,
    search_candidates,
    sqlite_only,
)
from testing.tiny_bundle import write_tiny_bundle


@pytest.fixture
def write_bundle(tmp_path_factory):
    """Writes a tiny bundle whose non-mated distances are calibrated to have the given mean."""

    def write(mean, seed=0):
        bundle = write_tiny_bundle(tmp_path_factory.mktemp("bundle"), seed, calibrated=True)
        calibration = bundle.manifest.calibration
        gait = calibration.gait.model_copy(update={"locations": [mean]})
        update = {"calibration": calibration.model_copy(update={"gait": gait})}
        return Bundle.write_manifest(bundle.directory, bundle.manifest.model_copy(update=update))

    return write


@pytest.fixture
def bundle(write_bundle):
    return write_bundle(mean=22)


@pytest.fixture(autouse=True)
def _populate_store(store):
    for gallery in (GALLERY, "visitors"):
        enroll_pattern(store, "alice", 1, gallery=gallery)


def get_score(store, gallery=GALLERY):
    return search_candidates(store, 1, gallery)[0][2]


def run_upgrade(location, *arguments, code=0):
    return " ".join(run_store_command("upgrade", location, *arguments, exit_code=code).split())


def test_upgrade_gallery_changes_only_that_gallery_until_removed(
    store, replica, location, write_bundle
):
    default = get_score(replica)
    for mean in (30, 40):
        previous = get_score(replica)
        run_upgrade(location, "--bundle", write_bundle(mean).directory, "--gallery", GALLERY)
        assert get_score(replica) > previous
    assert get_score(replica, "visitors") == default

    run_upgrade(location, "--gallery", GALLERY, "--remove-calibration")
    assert get_score(replica) == default
    outcomes = ["CALIBRATION SET", "CALIBRATION SET", "CALIBRATION REMOVED"]
    assert list_audit_outcomes(store, "Upgrade") == [(outcome, GALLERY) for outcome in outcomes]


def test_gallery_calibration_survives_restore_and_key_rotation(
    store, location, new_location, open_store, write_bundle, tmp_path
):
    default = get_score(store)
    run_upgrade(location, "--bundle", write_bundle(30).directory, "--gallery", GALLERY)
    expected = get_score(store)
    run_store_command("backup", location, backup := tmp_path / "backup")
    run_store_command("restore", target := new_location(), backup)
    run_store_command("rotate_key", target, tmp_path / "new.key")
    assert get_score(open_store(replace(target, key_file=tmp_path / "new.key"))) == expected

    flip_bit(store, "galleries", "calibration", "calibration IS NOT NULL")
    with pytest.raises(StoreCorruptError, match="calibration"):
        get_score(store)
    run_store_command("restore", location, backup)
    assert get_score(store) == expected

    run_upgrade(location, "--gallery", GALLERY, "--remove-calibration")
    run_store_command("restore", location, backup)
    assert get_score(store) == default


def test_gallery_calibration_is_dropped_only_when_the_bundle_id_changes(
    store, location, write_bundle, bundle, tmp_path
):
    run_upgrade(location, "--bundle", write_bundle(30).directory, "--gallery", GALLERY)
    expected = get_score(store)
    run_store_command("backup", location, backup := tmp_path / "backup")
    assert "keeps its own" in run_upgrade(location, "--bundle", write_bundle(25).directory)
    assert get_score(store) == expected

    other = write_bundle(25, seed=1)
    output = run_upgrade(location, "--bundle", other.directory)
    assert f"Dropped the calibration of gallery '{GALLERY}'" in output
    assert "calibrations dropped" in run_store_command("restore", location, backup)
    assert get_score(store) == get_score(store, "visitors")
    assert list_audit_outcomes(store, "Upgrade")[1:] == [
        (f"MANIFEST OF BUNDLE {bundle.id}", ""),
        (f"BUNDLE {bundle.id} TO {other.id}", ""),
        ("CALIBRATION DROPPED", GALLERY),
    ]


@sqlite_only
def test_upgrade_gallery_with_invalid_options_changes_nothing(
    store, location, write_bundle, bundle, tmp_path
):
    uncalibrated = write_tiny_bundle(tmp_path)
    for arguments, message in [
        (["--gallery", GALLERY], "needs --bundle"),
        (["--remove-calibration"], "needs --gallery"),
        (["--gallery", "typo", "--bundle", bundle.directory], "no gallery 'typo'"),
        (["--gallery", GALLERY, "--bundle", uncalibrated.directory], "has no calibration"),
        (["--gallery", GALLERY, "--bundle", write_bundle(22, seed=1).directory], "uses bundle"),
    ]:
        assert message in run_upgrade(location, *arguments, code=2)
    assert list_audit_outcomes(store, "Upgrade") == []


@pytest.mark.parametrize(
    ("seed", "options"),
    [(0, []), (1, []), (0, ["--gallery", GALLERY])],
    ids=["calibration", "bundle", "gallery"],
)
def test_upgrade_that_rejects_mated_pairs_fails_unless_forced(
    store, location, write_bundle, seed, options
):
    enroll_pattern(store, "alice", 1, sequence_seed=1)
    enroll_pattern(store, "bob", 2)
    expected = get_score(store)
    arguments = "--bundle", write_bundle(mean=1, seed=seed).directory, *options
    assert "0 of 2 mated pairs" in run_upgrade(location, *arguments, code=2)
    assert get_score(store) == expected
    run_upgrade(location, *arguments, "--force")
    assert get_score(store) < expected

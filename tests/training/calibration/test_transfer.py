import pytest

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import Calibration, NonMatedDistribution
from gaitway_training.calibration.transfer import transfer_calibration
from testing.training import run_training_command, write_recipe


def create_calibration(mean, std, subject_count):
    curve = {"overlaps": [1], "locations": [mean], "spreads": [std]}
    return Calibration(
        data="Test", gait=NonMatedDistribution(**curve, people=subject_count, walks=99)
    )


def test_transfer_calibration_other_scale_preserves_standardized_shift():
    unseen, seen = (
        create_calibration(0.9, 0.15, subject_count=10),
        create_calibration(1, 0.1, subject_count=60),
    )
    transferred = transfer_calibration(
        unseen, seen, create_calibration(50, 2, subject_count=60)
    ).gait
    assert (*transferred.locations, *transferred.spreads) == pytest.approx((48, 3))
    assert transferred.people == 10


def test_export_with_twin_transfers_thresholds(sample_directory, tmp_path):
    holdout, run = tmp_path / "twin", tmp_path / "run"
    run_training_command(
        "train",
        write_recipe(tmp_path, top_level={"held_out": 6}),
        "--data",
        sample_directory,
        "--out",
        holdout,
    )
    options = "--data", sample_directory, "--out", run, "--start-from", holdout
    assert f"export {run} --twin {holdout} --out" in run_training_command(
        "train", write_recipe(tmp_path), *options
    )
    output = run_training_command("export", run, "--out", tmp_path / "bundle", "--twin", holdout)
    assert "24 sequences of 6 people" in output
    calibration = Bundle.load_directory(tmp_path / "bundle").manifest.calibration
    assert calibration.gait.people == 6
    assert "twin" in calibration.data

    output = run_training_command(
        "export", holdout, "--out", tmp_path / "other", "--twin", run, exit_code=2
    )
    assert "--twin needs 5 held-out subjects" in output
    assert not (tmp_path / "other").exists()

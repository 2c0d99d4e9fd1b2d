"""The calibration step of `gaitway export --twin`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from gaitway.cli.terminal import print_message
from gaitway_models.bundles.bundle import Bundle
from gaitway_training.calibration.transfer import HoldoutRun, transfer_calibration
from gaitway_training.commands._calibration import (
    calibrate_in_place,
    fit_calibration,
    write_calibration,
)
from gaitway_training.data import open_dataset
from gaitway_training.export.bundle import gather_weights, write_bundle

_MAX_TRAINING_SEQUENCES = 1000  # lower, as they span many subjects and are embedded twice


def calibrate_from_holdout(bundle: Bundle, holdout: HoldoutRun) -> None:
    """Export and calibrate the run `holdout`, then transfer its calibration to `bundle`."""
    dataset = open_dataset(holdout.record.data, holdout.record.partition)
    with TemporaryDirectory() as directory:
        gather_weights(Path(directory), holdout.directory, bundle.directory)
        holdout_bundle = write_bundle(Path(directory), holdout.record.build_manifest_metadata())
        holdout_unseen = calibrate_in_place(holdout_bundle, dataset, holdout.record.unseen_subjects)
        holdout_seen, target_seen = (
            fit_calibration(each, dataset, holdout.training_subjects, _MAX_TRAINING_SEQUENCES)[1]
            for each in (holdout_bundle, bundle)
        )
    write_calibration(bundle, transfer_calibration(holdout_unseen, holdout_seen, target_seen))
    print_message(
        "These are the --twin run's error rates. Its thresholds were transferred to the bundle."
    )

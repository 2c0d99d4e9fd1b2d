"""Transfer a calibration from a hold-out run (`--twin`) to a bundle trained on all subjects.

Non-mated distances differ between a network's training subjects and unseen subjects. The hold-out
run measures that shift in standard deviations of the training subjects' distances, so it applies
at any embedding scale.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.bundles.manifest import Calibration, NonMatedDistribution
from gaitway_models.errors import UserError
from gaitway_training.calibration.fit import MIN_SUBJECTS, build_distribution
from gaitway_training.run_record import RunRecord
from gaitway_training.weights import get_weights_path


@dataclass(frozen=True)
class HoldoutRun:
    """A run with held-out subjects. It and the target run both trained on `training_subjects`."""

    directory: Path
    record: RunRecord
    training_subjects: list[str]

    @classmethod
    def load_run(cls, target: RunRecord, directory: Path) -> Self:
        """Load the run in `directory`, and check that it can calibrate the run `target`."""
        record = RunRecord.read_json(directory)
        training_subjects = sorted(set(target.trained_on).intersection(record.trained_on))
        if not get_weights_path(directory, "gait").exists():
            raise UserError(f"--twin {directory} has no gait network.")
        if min(len(record.unseen_subjects), len(training_subjects)) < MIN_SUBJECTS:
            raise UserError(
                f"--twin needs {MIN_SUBJECTS} held-out subjects, and as many that both runs "
                f"trained on. {directory} has {len(record.unseen_subjects)} and "
                f"{len(training_subjects)}."
            )
        return cls(directory, record, training_subjects)


def transfer_calibration(
    holdout_unseen: Calibration, holdout_seen: Calibration, target_seen: Calibration
) -> Calibration:
    """Estimate the target bundle's calibration on unseen subjects.

    Args:
        holdout_unseen: The hold-out run's calibration on its held-out subjects.
        holdout_seen: The hold-out run's calibration on subjects that both runs trained on.
        target_seen: The target's calibration on the same sequences as `holdout_seen`.
    """
    rgb = None
    if holdout_unseen.rgb and holdout_seen.rgb and target_seen.rgb:
        rgb = _transfer_distribution(holdout_unseen.rgb, holdout_seen.rgb, target_seen.rgb)
    return Calibration(
        data=f"{holdout_unseen.data}; transferred from a twin run that held those subjects out",
        gait=_transfer_distribution(holdout_unseen.gait, holdout_seen.gait, target_seen.gait),
        rgb=rgb,
        normalization=holdout_unseen.normalization,
        fusion=holdout_unseen.fusion,
    )


def _transfer_distribution(
    unseen: NonMatedDistribution, seen: NonMatedDistribution, target: NonMatedDistribution
) -> NonMatedDistribution:
    def interpolate_curves(distribution: NonMatedDistribution) -> list[Floats]:
        curves = distribution.locations, distribution.spreads
        return [np.interp(target.overlaps, distribution.overlaps, curve) for curve in curves]

    unseen_mean, unseen_std = interpolate_curves(unseen)
    seen_mean, seen_std = interpolate_curves(seen)
    scale = target.spreads / seen_std
    mean = target.locations + scale * (unseen_mean - seen_mean)
    curves = np.column_stack((target.overlaps, mean, scale * unseen_std))
    return build_distribution(curves, unseen.people, unseen.walks)

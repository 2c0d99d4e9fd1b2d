"""The calibration steps that `export` and `calibrate` share."""

from collections.abc import Sequence

from gaitway.cli.terminal import build_text_table, console, create_progress_bar, print_message
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import Calibration
from gaitway_models.matching import Scorer
from gaitway_training.calibration.error_rates import measure_error_rates
from gaitway_training.calibration.fit import MAX_SEQUENCES, CalibrationSet, select_sequences
from gaitway_training.data import Dataset


def calibrate_in_place(bundle: Bundle, dataset: Dataset, subject_ids: Sequence[str]) -> Calibration:
    """Fit a calibration to these subjects, write it into the bundle, and print the error rates."""
    calibration_set, calibration = fit_calibration(bundle, dataset, subject_ids, MAX_SEQUENCES)
    scorers = {"Before": Scorer(bundle)} if bundle.calibrated else {}
    scorers["After"] = Scorer(write_calibration(bundle, calibration))
    rates = {
        label: measure_error_rates(scorer, calibration_set) for label, scorer in scorers.items()
    }
    print_message(
        f"Calibrated on {calibration.data}. Error rates on those sequences, with 95% intervals:"
    )
    rows = [(name, *(column[name] for column in rates.values())) for name in rates["After"]]
    console.print(build_text_table(["Rate", *rates], rows))
    return calibration


def fit_calibration(
    bundle: Bundle, dataset: Dataset, subject_ids: Sequence[str], max_sequences: int
) -> tuple[CalibrationSet, Calibration]:
    """Embed up to `max_sequences` of these subjects' sequences, and fit a calibration to them."""
    sequences = select_sequences(dataset.walks, subject_ids, max_sequences)
    with create_progress_bar() as progress:
        task = progress.add_task("Embedding", total=len(sequences))
        calibration_set = CalibrationSet.embed_sequences(
            bundle, sequences, lambda: progress.advance(task)
        )
    counts = f"{len(calibration_set.sequences):,} sequences of {len(subject_ids):,} people"
    return calibration_set, calibration_set.fit_calibration(f"{counts} in {dataset.root.name}")


def write_calibration(bundle: Bundle, calibration: Calibration) -> Bundle:
    """Rewrite the manifest of `bundle` with `calibration`."""
    manifest = bundle.manifest.model_copy(update={"calibration": calibration})
    return Bundle.write_manifest(bundle.directory, manifest)

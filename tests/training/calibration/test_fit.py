import shutil

import numpy as np

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import TrainingSubject
from gaitway_models.synthetic import Shot, Walker, render_sample
from gaitway_training.calibration.condition_matching import (
    NO_SEQUENCE,
    compute_descriptor,
    match_conditions,
)
from gaitway_training.data import open_dataset
from gaitway_training.data.fingerprints import compute_fingerprint
from testing.training import run_training_command


def test_match_conditions_pairs_same_view():
    labels = [(subject, heading) for subject in range(4) for heading in (0, 40, 90)] + [(4, 90)]
    samples = (
        render_sample(Walker.from_seed(subject), Shot(heading=heading), frames=8, size=64)
        for subject, heading in labels
    )
    descriptors = np.array([compute_descriptor(sample.silhouettes) for sample in samples])
    neighbors = match_conditions([str(subject) for subject, _ in labels], descriptors)
    assert neighbors[-1, 0] == NO_SEQUENCE
    subjects, headings = np.transpose(labels)
    for subject, row in zip(subjects, neighbors[:, 1:], strict=True):
        assert set(subjects[row]) == set(range(5)) - {subject}
    # Pairs drawn at random would have the same view a third of the time.
    is_same_view = headings[neighbors[:, 1:]] == headings[:, None]
    assert is_same_view[subjects[neighbors[:, 1:]] != 4].mean() > 0.75


def test_calibrate_ignores_directory_names_and_training_subjects(sample_directory, tmp_path):
    bundle = Bundle.load_directory(
        shutil.copytree(Bundle.load_directory().directory, tmp_path / "bundle")
    )
    trained = [
        sequence for sequence in open_dataset(sample_directory).walks if sequence.subject >= "06"
    ]
    fingerprints = [compute_fingerprint(sequence.load()) for sequence in trained]
    update = {"training_subjects": [TrainingSubject(fingerprints=fingerprints)]}
    Bundle.write_manifest(bundle.directory, bundle.manifest.model_copy(update=update))
    for path in sample_directory.glob("0[0-5]/*.sample"):
        directory = tmp_path / "renamed" / f"x{9 - int(path.parent.name)}" / f"{9 - int(path.stem)}"
        directory.mkdir(parents=True)
        shutil.copy(path, directory / "090.sample")

    outputs, distributions = [], []
    for index, data in enumerate([sample_directory, tmp_path / "renamed"]):
        output_directory = tmp_path / str(index)
        outputs.append(
            run_training_command(
                "calibrate", "--bundle", bundle.directory, "--data", data, "--out", output_directory
            )
        )
        distributions.append(Bundle.load_directory(output_directory).manifest.calibration.gait)
    assert "Excluding 6 of 12 subjects" in outputs[0]
    assert distributions[0].people == 6
    assert distributions[0] == distributions[1]

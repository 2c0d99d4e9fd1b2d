import json
import shutil

import pytest
import yaml

from gaitway_models.bundles.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_training.data import open_dataset
from gaitway_training.data.fingerprints import find_training_subjects
from gaitway_training.run_record import RunRecord
from testing.datasets import write_tree
from testing.training import RECIPE_DIRECTORY, run_training_command, write_recipe

SHORT_RUN = "--steps", 1, "--batch", "4x2"


def train_default_rgb_stage(data_directory, run_directory):
    options = "--data", data_directory, "--out", run_directory, "--only", "rgb", *SHORT_RUN
    run_training_command("train", RECIPE_DIRECTORY / "default.yaml", *options)
    return RunRecord.read_json(run_directory).build_manifest_metadata()


@pytest.mark.parametrize("path", sorted(RECIPE_DIRECTORY.iterdir()), ids=lambda path: path.stem)
def test_shipped_recipe_states_no_training_data(path):
    assert not {"training_data", "terms"} & yaml.safe_load(path.read_text()).keys()


def test_default_recipe_rgb_stage_reads_subjects_with_color(sample_directory, tmp_path):
    data_directory = write_tree(tmp_path / "site", ["gray"], ["walk"])
    for subject_id in ("00", "01", "02"):
        shutil.copytree(sample_directory / subject_id, data_directory / subject_id)
    fields = train_default_rgb_stage(data_directory, tmp_path / "run")
    assert "rgb: 12 sequences of 3 subjects from the directory site;" in fields["training_data"]
    assert "CASIA" not in fields["training_data"] + fields["terms"]


def test_default_recipe_without_color_trains_rgb_on_synthetic_walkers(tmp_path):
    data_directory = write_tree(tmp_path / "site", ["a", "b"], ["walk"])
    fields = train_default_rgb_stage(data_directory, tmp_path / "run")
    assert fields["training_data"].startswith("rgb: Gaitway's synthetic walkers; initial weights")
    assert not fields["training_subjects"]


def test_export_records_the_data_of_every_source_run(tmp_path):
    first_data = write_tree(tmp_path / "a", ["Alice", "Bob"], ["walk"])
    second_data = write_tree(tmp_path / "b", ["Carol", "Dave", "Erin", "Frank"], ["walk"])
    description = json.dumps({"name": "Gate camera", "terms": "Internal use."})
    (first_data / "dataset.json").write_text(description, encoding="utf-8-sig")
    first, second, bundle = tmp_path / "first", tmp_path / "second", tmp_path / "bundle"
    run_training_command("train", write_recipe(tmp_path), "--data", first_data, "--out", first)
    recipe = write_recipe(tmp_path, top_level={"held_out": ["Frank"]})
    run_training_command(
        "train", recipe, "--data", second_data, "--out", second, "--start-from", first
    )
    run_training_command("export", second, "--out", bundle, "--with", DEFAULT_BUNDLE)

    manifest = Bundle.load_directory(bundle).manifest
    assert manifest.training_data.startswith(
        "gait: 3 sequences of 3 subjects from the directory b; "
        "2 sequences of 2 subjects from Gate camera. "
        "detector, locator, rgb: weights from the bundle default"
    )
    assert "Internal use." in manifest.terms
    sequences = open_dataset(first_data).walks + open_dataset(second_data).walks
    subject_ids = find_training_subjects(manifest, sequences)
    assert subject_ids == {"Alice", "Bob", "Carol", "Dave", "Erin"}
    assert not any(subject_id in manifest.model_dump_json() for subject_id in subject_ids)


def test_export_held_out_subjects_known_under_other_ids_are_not_calibrated_on(
    sample_directory, tmp_path
):
    first, second, renamed = tmp_path / "first", tmp_path / "second", tmp_path / "renamed"
    for subject_directory in sample_directory.iterdir():
        shutil.copytree(subject_directory, renamed / f"new-{subject_directory.name}")
    run_training_command(
        "train", write_recipe(tmp_path), "--data", sample_directory, "--out", first
    )
    recipe = write_recipe(tmp_path, top_level={"held_out": 6})
    run_training_command("train", recipe, "--data", renamed, "--out", second, "--start-from", first)
    assert "no thresholds" in run_training_command("export", second, "--out", tmp_path / "bundle")


def test_train_invalid_dataset_description_names_the_file(tmp_path):
    data_directory = write_tree(tmp_path / "site", ["a", "b"], ["walk"])
    (data_directory / "dataset.json").write_text('{"title": "Site"}')
    options = "--data", data_directory, "--out", tmp_path / "run"
    assert "dataset.json" in run_training_command(
        "train", write_recipe(tmp_path), *options, exit_code=2
    )

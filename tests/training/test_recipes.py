import pytest
import torch
import yaml

from gaitway_models.errors import UserError
from gaitway_training.recipe import load_recipe
from gaitway_training.training.optimizers import build_optimizers
from gaitway_training.training.trainer import Trainer
from gaitway_training.weights import build_network, load_network
from testing.training import RECIPE_DIRECTORY, run_training_command, write_recipe

RECIPES = {path.stem: path for path in sorted(RECIPE_DIRECTORY.iterdir())}
# The other published schedules differ from these only in width and length.
TRAINED_RECIPES = [
    name for name in RECIPES if name.startswith(("compact", "default")) or "casia_b" in name
]
DETECTOR_WITH_SLOW_CAMERA = {
    "sampling": {"batch": "2x2"},
    "schedule": {"steps": 1},
    "augmentation": {"slow_camera": 0.5},
}


@pytest.mark.parametrize("name", RECIPES)
def test_shipped_recipe_matches_its_name_and_builds_its_networks(name):
    recipe = load_recipe(RECIPES[name])
    name_parts = name.split("_")
    assert bool({"dme", "market1501"} & set(name_parts)) == bool(
        recipe.rgb and not recipe.rgb.sampling.synthetic_batches
    )
    if recipe.gait and name_parts[0] != "default":
        assert recipe.gait.network.backbone.split("_")[0] == name_parts[0]
    for stage_name, stage in recipe.get_stages().items():
        with torch.device("meta"):
            network = build_network(stage_name, stage.network.model_dump_json())
        assert build_optimizers(network, stage.schedule)
        assert all(step < stage.schedule.steps for step in stage.schedule.milestones)
        assert stage.schedule.warmup < stage.schedule.steps


@pytest.mark.parametrize(
    "name",
    [*TRAINED_RECIPES, "gaitpart_occlusion_aware", "gaitgl_dme_indoor", "resnet18_ibn_market1501"],
)
def test_train_shipped_recipe_changes_the_weights_of_every_stage(
    name, sample_directory, tmp_path, monkeypatch
):
    initial_weights, train_stage = {}, Trainer.train_stage

    def record_and_train(trainer, task, batches, validation_batches, checkpoints, report):
        parameters = task.network.named_parameters()
        initial_weights[checkpoints.name] = {
            key: value.detach().clone() for key, value in parameters if value.ndim > 1
        }
        return train_stage(trainer, task, batches, validation_batches, checkpoints, report)

    monkeypatch.setattr(Trainer, "train_stage", record_and_train)
    fields = yaml.safe_load(RECIPES[name].read_text())
    stages = load_recipe(RECIPES[name]).get_stages()
    for stage in stages:
        fields[stage]["sampling"]["frames"] = 3  # to shorten the test
        fields[stage]["schedule"]["weight_decay"] = 0  # so that only gradients change weights
    (recipe := tmp_path / "short.yaml").write_text(yaml.safe_dump(fields))
    # A half-synthetic batch has non-mated pairs only with two subjects of each kind.
    batch = "4x2" if name == "default" else "2x2"
    output = run_training_command(
        "train",
        recipe,
        "--data",
        sample_directory,
        "--out",
        tmp_path,
        "--steps",
        2,
        "--batch",
        batch,
    )
    for stage in stages:
        assert f"{stage} 2/2" in output
        saved, initial = load_network(tmp_path, stage).state_dict(), initial_weights[stage]
        assert initial
        assert [key for key in initial if torch.equal(saved[key], initial[key])] == []


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"network": {"bakbone": "x"}}, "gait.network.bakbone"),
        ({"sampling": {"batch": "8"}}, "subjects x clips"),
        ({"augmentation": {"occlusions": ["fog"]}}, "unknown occlusion 'fog'"),
        (
            {"top_level": {"detector": DETECTOR_WITH_SLOW_CAMERA}},
            "detector.augmentation.slow_camera applies to",
        ),
        ({"losses": {"cross_entropy": 1}}, "needs a network with a neck"),
    ],
)
def test_load_recipe_invalid_field_names_the_key(tmp_path, overrides, expected_message):
    with pytest.raises(UserError, match=expected_message):
        load_recipe(write_recipe(tmp_path, **overrides))


def test_load_recipe_toml_with_bom_and_crlf_equals_yaml(tmp_path):
    text = (
        'description = "For tests"\r\n[gait]\r\nnetwork.backbone = "compact"\r\n'
        'sampling = {batch = "2X2", frames = 3}\r\nschedule.steps = 2\r\n'
    )
    (path := tmp_path / "RECIPE.TOML").write_bytes(text.encode("utf-8-sig"))
    assert load_recipe(path) == load_recipe(write_recipe(tmp_path))

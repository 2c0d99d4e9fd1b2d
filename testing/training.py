"""Runs the training commands in-process, on recipes small enough for tests."""

from importlib import import_module

import yaml
from typer.testing import CliRunner

from testing.paths import REPOSITORY_ROOT

RECIPE_DIRECTORY = REPOSITORY_ROOT / "models" / "configs"


def run_training_command(name, *arguments, exit_code=0):
    """Run the training command `name`, assert its exit code, and return its output."""
    app = import_module(f"gaitway_training.commands.{name}").app
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def write_recipe(directory, network=None, steps=2, top_level=None, **stage):
    """Write a gait recipe, with the compact backbone unless `network` overrides it."""
    gait = {
        "network": {"backbone": "compact", **(network or {})},
        "sampling": {"batch": "2x2", "frames": 3},
        "schedule": {"steps": steps},
        **stage,
    }
    path = directory / "recipe.yaml"
    path.write_text(yaml.safe_dump({"description": "For tests", "gait": gait, **(top_level or {})}))
    return path

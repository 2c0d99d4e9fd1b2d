"""Reads the files in deploy/ as Compose does, and runs the programs that validate them."""

import json
import os
import re
import shlex
import shutil
import subprocess
from functools import cache

import pytest

from testing.paths import REPOSITORY_ROOT

DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"


def require_program(name):
    """Return the path of the executable `name`, or skip the test if it is not on PATH."""
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


def run_program(*command, **options):
    """Run `command`, assert that it exits with 0, and return its stdout."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@cache
def load_compose_services(*overrides):
    """Return the services of compose.yaml merged with each compose.OVERRIDE.yaml."""
    files = [
        f"--file={DEPLOY_DIRECTORY}/compose{name}.yaml"
        for name in ("", *(f".{o}" for o in overrides))
    ]
    command = require_program("docker-compose"), *files, "config", "--format=json"
    return json.loads(run_program(*command, env={"PATH": os.environ["PATH"]}))["services"]


def read_dockerfile_instruction(instruction):
    """Return the arguments of each occurrence of `instruction` in the Dockerfile."""
    text = (DEPLOY_DIRECTORY / "Dockerfile").read_text().replace("\\\n", " ")
    return re.findall(rf"^{instruction} +(.*)", text, re.MULTILINE)


def read_image_settings():
    """Return the GAITWAY_ environment variables that the Dockerfile sets."""
    pairs = (
        word.split("=", 1)
        for line in read_dockerfile_instruction("ENV")
        for word in shlex.split(line)
    )
    return {name: value for name, value in pairs if name.startswith("GAITWAY_")}

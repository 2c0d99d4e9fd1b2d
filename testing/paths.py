"""Directories of the repository that tests and benchmarks read."""

from pathlib import Path

REPOSITORY_ROOT = next(p for p in Path(__file__).parents if (p / "pyproject.toml").exists())

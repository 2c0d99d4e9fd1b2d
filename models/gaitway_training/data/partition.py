"""OpenGait's partition files: the training and test subjects."""

import json
from dataclasses import dataclass
from pathlib import Path

from gaitway_models.errors import UserError

PARTITION_FILE = "partition.json"


@dataclass(frozen=True)
class Partition:
    """Subject directory names. `probes` lists Gait3D's probes as subject-condition-view."""

    train: frozenset[str]
    test: frozenset[str]
    probes: frozenset[str] = frozenset()


def read_partition(path: Path) -> Partition:
    """Read and validate the partition file at `path`."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the partition file {path}: {error}") from error
    if not isinstance(content, dict) or not {"TRAIN_SET", "TEST_SET"} <= content.keys():
        raise UserError(f"{path} must be a JSON object with the lists TRAIN_SET and TEST_SET.")

    def read_names(key: str) -> frozenset[str]:
        names = content.get(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise UserError(f'{key} in {path} must be a list of names in quotes, such as ["001"].')
        return frozenset(names)

    partition = Partition(read_names("TRAIN_SET"), read_names("TEST_SET"), read_names("PROBE_SET"))
    if overlap := partition.train & partition.test:
        raise UserError(
            f"{path} has {min(overlap)!r} in both TRAIN_SET and TEST_SET. Remove it from one."
        )
    return partition

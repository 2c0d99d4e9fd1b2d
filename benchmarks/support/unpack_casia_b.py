"""Convert CASIA-B from one NNN.npz file per subject to an OpenGait pickle tree.

python -m benchmarks.support.unpack_casia_b PACKED OUT
"""

import argparse
import json
import pickle
from pathlib import Path

import numpy as np

MAX_TRAINING_SUBJECT = 74
DATASET_DESCRIPTION = {
    "name": "CASIA-B (Institute of Automation, Chinese Academy of Sciences)",
    "terms": "Research use only, since CASIA-B states no other license. Train on your own data for "
    "any other use.",
}


def read_packed_sequences(path: Path) -> dict[str, np.ndarray]:
    """Read one subject's silhouette sequences, keyed by names such as nm-01/090."""
    with np.load(path) as arrays:
        sequences = np.split(arrays["frames"], np.cumsum(arrays["lengths"])[:-1])
        return dict(zip(arrays["names"].tolist(), sequences, strict=True))


def unpack_dataset(packed_directory: Path, output_directory: Path) -> None:
    paths = sorted(packed_directory.glob("[0-9][0-9][0-9].npz"))
    if not paths:
        raise SystemExit(f"{packed_directory} contains no NNN.npz files.")
    for path in paths:
        for name, frames in read_packed_sequences(path).items():
            directory = output_directory / path.stem / name
            directory.mkdir(parents=True, exist_ok=True)
            (directory / f"{directory.name}.pkl").write_bytes(pickle.dumps(frames))
    subject_ids = [path.stem for path in paths]
    partition = {
        "TRAIN_SET": [id_ for id_ in subject_ids if int(id_) <= MAX_TRAINING_SUBJECT],
        "TEST_SET": [id_ for id_ in subject_ids if int(id_) > MAX_TRAINING_SUBJECT],
    }
    (output_directory / "partition.json").write_text(json.dumps(partition, indent=2))
    (output_directory / "dataset.json").write_text(json.dumps(DATASET_DESCRIPTION, indent=2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packed", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    unpack_dataset(arguments.packed, arguments.out)

"""Writes small datasets in the supported directory layouts."""

import json
import pickle
import zlib
from functools import cache

from PIL import Image

from gaitway_models.synthetic import Shot, Walker, render_sample


@cache
def render_subject_silhouettes(subject_id):
    """Return one aligned sequence, [20, 64, 64], determined by `subject_id`."""
    walker = Walker.from_seed(zlib.crc32(subject_id.encode()) % 1000)
    return render_sample(walker, Shot(), frames=20, size=64).silhouettes


def write_pickle(directory, array, name="walk.pkl"):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_bytes(pickle.dumps(array))


def write_pngs(directory, masks):
    directory.mkdir(parents=True, exist_ok=True)
    for number, mask in enumerate(masks, start=1):
        Image.fromarray(mask).save(directory / f"frame-{number}.png")


def write_tree(root, subject_ids, sequence_names):
    """Write a pickle tree in which all sequences of a subject are identical."""
    for subject_id in subject_ids:
        for name in sequence_names:
            write_pickle(root / subject_id / name, render_subject_silhouettes(subject_id))
    return root


def write_partition(root, train=(), test=(), **extra_keys):
    content = {"TRAIN_SET": list(train), "TEST_SET": list(test), **extra_keys}
    (root / "partition.json").write_text(json.dumps(content))

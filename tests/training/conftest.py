import sys

import pytest

from gaitway_models.samples.codec import encode_sample
from gaitway_models.synthetic import Shot, Walker, render_sample


@pytest.fixture(scope="session")
def sample_directory(tmp_path_factory):
    """A dataset of 12 synthetic subjects with 4 short color sequences each."""
    root = tmp_path_factory.mktemp("people")
    for subject_index in range(12):
        (directory := root / f"{subject_index:02}").mkdir()
        for sequence_index in range(4):
            shot = Shot(seconds=0.64, seed=sequence_index)
            sample = render_sample(Walker.from_seed(subject_index), shot, color=True)
            (directory / f"{sequence_index}.sample").write_bytes(encode_sample(sample))
    return root


@pytest.fixture(autouse=True)
def _single_torch_thread():
    """Limit torch to one thread, if imported: tests run in parallel and idle threads spin."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)

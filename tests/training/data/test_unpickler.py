import pickle

import numpy as np
import pytest

from gaitway_models.errors import AcquisitionError
from gaitway_training.data.unpickler import load_array

VALUES = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize(
    "array",
    [
        VALUES.astype(np.uint8),
        VALUES.astype(">f4"),
        VALUES > 5,
        np.asfortranarray(VALUES),
        VALUES.transpose(1, 2, 0),
        VALUES[:, ::2],
    ],
    ids=["bytes", "big-endian", "bool", "fortran", "transposed", "strided"],
)
def test_load_array_any_memory_layout_round_trips(tmp_path, array, protocol):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(array, protocol))
    assert np.array_equal(load_array(tmp_path / "a.pkl"), array)


def test_load_array_numpy_1_pickle_is_read(tmp_path):
    content = pickle.dumps(VALUES, 3).replace(b"numpy._core", b"numpy.core")
    (tmp_path / "a.pkl").write_bytes(content)
    assert np.array_equal(load_array(tmp_path / "a.pkl"), VALUES)


def test_load_array_callable_in_pickle_is_not_executed(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(FileCreator()))
    with pytest.raises(AcquisitionError, match="references the global"):
        load_array(tmp_path / "a.pkl")
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(np.array([{}, []], object)),
        pickle.dumps(np.array(["text"])),
        pickle.dumps([VALUES]),
        pickle.dumps(VALUES)[:-30],
        b"",
    ],
    ids=["objects", "text", "list", "truncated", "empty"],
)
def test_load_array_non_numeric_or_corrupt_content_raises(tmp_path, content):
    (tmp_path / "a.pkl").write_bytes(content)
    with pytest.raises(AcquisitionError, match=r"a\.pkl is not a pickled NumPy array"):
        load_array(tmp_path / "a.pkl")

"""Read a pickled NumPy array without executing code from the file.

NumPy's own constructors are excluded too: they would build object arrays over the file's bytes.
"""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.errors import AcquisitionError, Reason


class _NumericDtype:
    """A replacement for numpy.dtype."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biuf][1248]", code):
            raise pickle.UnpicklingError(f"its dtype {code!r} is not numeric")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """A replacement for numpy.ndarray."""

    values: NDArray[Any]

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, numeric_dtype, is_fortran, buffer = state
        self.values = _rebuild_array(
            buffer, numeric_dtype, shape, "F" if is_fortran else "C"
        ).values


def _rebuild_array(
    buffer: bytes, numeric_dtype: _NumericDtype, shape: Any, order: Any, axes: Any = None
) -> _Array:
    """Rebuild an array. `axes` is given if it was transposed before it was pickled."""
    values = np.frombuffer(buffer, numeric_dtype.dtype)
    array = _Array()
    if axes is None:
        array.values = values.reshape(shape, order=order).copy()
    else:
        array.values = values.reshape(shape).transpose(axes).copy()
    return array


def _encode_latin1(text: str = "", _encoding: str = "") -> bytes:
    """Rebuild bytes, which pickle protocol 2 stores as Latin-1 text."""
    return text.encode("latin1")


_ALLOWED_GLOBALS: dict[tuple[str, str], object] = {
    ("numpy", "dtype"): _NumericDtype,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy._core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.numeric", "_frombuffer"): _rebuild_array,
    ("numpy._core.numeric", "_frombuffer"): _rebuild_array,
    ("_codecs", "encode"): _encode_latin1,
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        if (module, name) not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it references the global {f'{module}.{name}'!r}")
        return _ALLOWED_GLOBALS[module, name]


def load_array(path: Path) -> NDArray[Any]:
    """Load a pickled numeric array. Any other content raises AcquisitionError."""
    with path.open("rb") as file:
        try:
            loaded = _ArrayUnpickler(file).load()
            if not isinstance(loaded, _Array) or not isinstance(loaded.values, np.ndarray):
                raise pickle.UnpicklingError("it contains another type")
        except Exception as error:  # a corrupt pickle can raise almost any exception type
            raise AcquisitionError(
                Reason.DAMAGED_MEDIA,
                f"{path.name} is not a pickled NumPy array ({error}). Regenerate or remove it.",
            ) from error
    return loaded.values

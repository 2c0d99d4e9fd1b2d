"""GPU inference: half precision, bound I/O buffers and a fixed batch size.

The batch size is fixed because the CUDA provider plans every convolution again when the input shape
differs from the previous run's, and TensorRT builds a new engine for a shape outside its profile.
"""

import logging
import threading
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import InferenceSession, OrtValue
from onnxruntime.transformers.float16 import convert_float_to_float16

from gaitway_models.inference.session import Arrays, DeviceError, Model

# The networks that process each image independently, so that padding a batch changes no result.
_BATCH_SIZES = {"body": 8, "locator": 80, "occlusion_detector": 16}
# The default list is longer, and in 1.26 it breaks a graph in which two of them share an input.
_FLOAT32_OPERATORS = ["NonMaxSuppression", "Range"]

_log = logging.getLogger(__name__)


class GpuModel(Model):
    """A network in half precision, which falls back to single precision on the same device.

    Args:
        create_session: Loads a model's bytes on the device, given whether it is in half precision.
        memory_device: The device of the I/O buffers: "cuda" or "cpu".
    """

    def __init__(
        self,
        name: str,
        source: Path | bytes,
        create_session: Callable[[bytes, bool], InferenceSession],
        memory_device: str,
    ) -> None:
        self._name, self._memory_device = name, memory_device
        self._source, self._create_session = source, create_session
        self._lock = threading.Lock()
        self._buffers: dict[str, OrtValue] = {}
        model = onnx.load_from_string(_read_model_bytes(source))
        half = convert_float_to_float16(model, keep_io_types=True, op_block_list=_FLOAT32_OPERATORS)
        try:
            self._session, self.is_half = create_session(half.SerializeToString(), True), True
        except DeviceError:
            self._use_single_precision()
        super().__init__(self._session)
        declared_size = self._session.get_inputs()[0].shape[0]
        self._batch_size = _BATCH_SIZES.get(name)
        if self._batch_size and isinstance(declared_size, int):
            self._batch_size = declared_size

    def run_batch(self, inputs: Arrays) -> Arrays:
        if self._batch_size is None:
            return self._run_with_fallback(inputs)
        ((name, items),) = inputs.items()
        batches = []
        for start in range(0, len(items), self._batch_size):
            padded = items.take(range(start, start + self._batch_size), axis=0, mode="clip")
            batches.append(self._run_with_fallback({name: padded}))
        return {
            output: np.concatenate([batch[output] for batch in batches])[: len(items)]
            for output in self.outputs
        }

    def submit_items(self, items: Iterable[NDArray[Any]]) -> list[Callable[[], Arrays]]:
        if not (stacked := list(items)):
            return []
        outputs = self.run_batch({self.inputs[0]: np.stack(stacked)})
        return [partial(self._get_item, outputs, index) for index in range(len(stacked))]

    def _run_with_fallback(self, inputs: Arrays) -> Arrays:
        with self._lock:
            outputs = self._run_with_binding(inputs)
            if self.is_half and not all(np.isfinite(output).all() for output in outputs):
                self._use_single_precision()
                outputs = self._run_with_binding(inputs)
        return dict(zip(self.outputs, outputs, strict=True))

    def _run_with_binding(self, inputs: Arrays) -> list[NDArray[Any]]:
        binding = self._session.io_binding()
        for name, array in inputs.items():
            if name not in self._buffers or tuple(self._buffers[name].shape()) != array.shape:
                self._buffers[name] = OrtValue.ortvalue_from_shape_and_type(
                    array.shape, array.dtype.type, self._memory_device
                )
            self._buffers[name].update_inplace(np.ascontiguousarray(array))
            binding.bind_ortvalue_input(name, self._buffers[name])
        for name in self.outputs:
            binding.bind_output(name, self._memory_device)
        binding.synchronize_inputs()
        self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return list(binding.copy_outputs_to_cpu())

    def _use_single_precision(self) -> None:
        self._session = self._create_session(_read_model_bytes(self._source), False)
        self.is_half = False
        _log.warning("The %s network does not work in half precision; using single.", self._name)


def _read_model_bytes(source: Path | bytes) -> bytes:
    """Return the serialized model, including any weights in external data files."""
    return source if isinstance(source, bytes) else onnx.load(source).SerializeToString()

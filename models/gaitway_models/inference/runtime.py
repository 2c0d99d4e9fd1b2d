"""Creation of ONNX Runtime sessions on the requested device."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import platformdirs

from gaitway_models.inference.devices import Device, get_cpu_count
from gaitway_models.inference.session import DeviceError, Model

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import

import onnxruntime

_PROVIDERS: dict[Device, str] = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
_ERROR_LOG_SEVERITY = 3
_log = logging.getLogger(__name__)


class Runtime:
    """Loads networks on one device.

    Args:
        device: "auto" selects CUDA if it works and the CPU otherwise, and logs the choice. Any
            other value raises `DeviceError` if that device is unusable.
        threads: CPU threads for one network; by default, all that this process may use.
        force_gpu_code_path: Use the GPU code path even on the CPU, which is slower.

    Attributes:
        devices: The device that each loaded network runs on, by name.
    """

    def __init__(
        self, device: Device = "auto", threads: int | None = None, force_gpu_code_path: bool = False
    ) -> None:
        self._forces_gpu_code_path = force_gpu_code_path
        self._is_device_required = device != "auto"
        self._device = choose_device(device, onnxruntime.get_available_providers())
        self.threads = threads or get_cpu_count()
        self.devices: dict[str, str] = {}
        if self._device != "cpu":
            onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed

    @property
    def is_accelerated(self) -> bool:
        """Whether the next network will be loaded through the GPU code path."""
        return self._device != "cpu" or self._forces_gpu_code_path

    def load_model(self, name: str, model: Path | bytes, concurrency: int = 1) -> Model:
        """Load an ONNX file, or its bytes, and record its device under `name`.

        Args:
            concurrency: How many items of `Model.submit_items` a CPU runs concurrently. For a
                network of small layers, that uses two cores better than intra-operator threads.
        """
        try:
            loaded = self._create_model(name, model, concurrency)
        except DeviceError as error:
            if self._is_device_required:
                raise
            _log.warning("Using the CPU. %s", error)
            self._device = "cpu"
            loaded = self._create_model(name, model, concurrency)
        self.devices[name] = self._device
        _log.info("%s runs on %s", name, self._device)
        return loaded

    def _create_model(self, name: str, model: Path | bytes, concurrency: int) -> Model:
        if self.is_accelerated:
            from gaitway_models.inference.gpu_session import GpuModel

            memory_device = "cpu" if self._device == "cpu" else "cuda"
            create_session = partial(self._create_session, self._device, self.threads)
            return GpuModel(name, model, create_session, memory_device)
        concurrency = min(concurrency, self.threads)
        # Each concurrent run has its calling thread, and all share the remaining threads.
        session = self._create_session("cpu", self.threads - concurrency + 1, model)
        return Model(session, concurrency)

    @staticmethod
    def _create_session(
        device: Device, threads: int, model: Path | bytes, half: bool = False
    ) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERROR_LOG_SEVERITY
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        try:
            # With fallback enabled, any GPU error, even mid-run, moves the session to the CPU.
            session = onnxruntime.InferenceSession(
                model,
                options,
                providers=build_providers(device, model, half),
                enable_fallback=False,
            )
        except Exception as error:  # the library's errors have no narrower base class
            if device == "cpu":
                raise
            raise _create_start_error(device, str(error)) from error
        confirm_device(device, session.get_providers())
        return session


def choose_device(device: Device, available_providers: Sequence[str]) -> Device:
    """Return the device to try, given the providers in this build of ONNX Runtime."""
    if device == "auto":
        return "cuda" if _PROVIDERS["cuda"] in available_providers else "cpu"
    if _PROVIDERS[device] not in available_providers:
        raise DeviceError(
            f"Device {device} is not in this build of ONNX Runtime. Install gaitway[gpu] instead "
            "of gaitway[server], in a new environment, or use --device cpu."
        )
    return device


def confirm_device(device: Device, session_providers: Sequence[str]) -> None:
    """Raise unless a session runs on `device`: ONNX Runtime silently drops a failed provider."""
    if session_providers[0] != _PROVIDERS[device]:
        raise _create_start_error(device, f"ONNX Runtime chose {session_providers[0]} instead")


def _create_start_error(device: Device, cause: str) -> DeviceError:
    if reason := re.search(r"CUD\w+ failure \d+: [^;]*", cause):  # omits the C++ signatures
        cause = reason[0].strip()
    return DeviceError(
        f"Device {device} did not start: {cause}. Check that the GPU is visible (nvidia-smi) and "
        "that the driver and NVIDIA libraries match this onnxruntime-gpu, or use --device cpu."
    )


def build_providers(
    device: Device, model: Path | bytes, half: bool
) -> list[tuple[str, dict[str, str]]]:
    """Return providers in order of preference; a later one runs only the operators left over."""
    if device == "cpu":
        return [(_PROVIDERS["cpu"], {})]
    # The default search is slower, and the gait network would repeat it for each clip length.
    cuda = (_PROVIDERS["cuda"], {"cudnn_conv_algo_search": "HEURISTIC"})
    if device == "cuda":
        return [cuda]
    # The engine cache key ignores the weights, so a retrained network would get a stale engine.
    digest = hashlib.sha256(model if isinstance(model, bytes) else model.read_bytes()).hexdigest()
    cache = platformdirs.user_cache_path("gaitway") / "tensorrt" / onnxruntime.__version__ / digest
    cache.mkdir(parents=True, exist_ok=True)
    options = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(cache)}
    return [(_PROVIDERS["tensorrt"], options | {"trt_fp16_enable": str(half)}), cuda]

"""Compute devices and the CPU count, without importing ONNX Runtime."""

import os
from typing import Literal

Device = Literal["auto", "cpu", "cuda", "tensorrt"]


def get_cpu_count(max_count: int | None = None) -> int:
    """Return the number of CPUs that this process may use, up to `max_count`."""
    count = os.process_cpu_count() or 1
    return min(count, max_count or count)

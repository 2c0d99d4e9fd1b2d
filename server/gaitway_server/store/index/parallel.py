"""Parallelizing one search over chunks of the gallery. FAISS parallelizes over probes only."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from gaitway_models.inference.devices import get_cpu_count

_MAX_THREADS = 4  # Memory bandwidth limits the gain from more.
_EXECUTOR = ThreadPoolExecutor(get_cpu_count(_MAX_THREADS), "search")


def map_chunks[Result](
    function: Callable[[slice], Result], length: int, chunk_size: int
) -> list[Result]:
    """Call `function` on consecutive slices of `range(length)`. Return the results in order."""
    chunks = [slice(start, start + chunk_size) for start in range(0, length, chunk_size)]
    return list((_EXECUTOR.map if len(chunks) > 1 else map)(function, chunks))

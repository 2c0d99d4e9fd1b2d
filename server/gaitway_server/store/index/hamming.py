"""Hamming-distance nearest-neighbor search with FAISS, on the CPU or on a GPU."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import faiss
import numpy as np
from numpy.typing import NDArray

from gaitway_models.arrays import Pixels
from gaitway_server.store.errors import StoreError
from gaitway_server.store.index.parallel import map_chunks

IndexDevice = Literal["cpu", "cuda"]
RowIndices = NDArray[np.int64]

_SAMPLED_NEIGHBORS = 512
_MAX_GPU_NEIGHBORS = 1024
_GPU_SCRATCH_BYTES = 64 << 20
# FAISS's GPU resources are not thread-safe, even for searches.
_GPU_LOCK = threading.Lock()


class HammingSearcher:
    """Scans the caller's codes in place on the CPU, `chunk_size` codes to a task."""

    def __init__(self, chunk_size: int = 65_536) -> None:
        self._chunk_size = chunk_size

    def invalidate_rows(self, row_indices: RowIndices) -> None:
        """Discard any copy of the codes at `row_indices`, which were written or removed."""

    def find_nearest(self, codes: Pixels, code: Pixels, count: int) -> RowIndices:
        """Return the ascending indices of about `count` rows of `codes` nearest to `code`."""
        distances = np.empty(len(codes), np.int32)

        def compute_distances(chunk: slice) -> None:
            references, pointer = codes[chunk], faiss.swig_ptr
            faiss.hammings(  # type: ignore[attr-defined]
                pointer(code),
                pointer(references),
                1,
                len(references),
                len(code),
                pointer(distances[chunk]),
            )

        map_chunks(compute_distances, len(codes), self._chunk_size)
        # Estimating the distance threshold from a sample is much cheaper than an exact top-k.
        step = count // _SAMPLED_NEIGHBORS | 1
        return np.flatnonzero(distances <= np.sort(distances[::step])[(count - 1) // step])


class ShardedHammingSearcher(HammingSearcher):
    """Copies the codes to GPU indexes. They have no removal, so a changed shard is rebuilt."""

    def __init__(self, create_index: Callable[[int], Any], shard_size: int = 16_384) -> None:
        super().__init__()
        self._shard_size = shard_size
        self._create_index = create_index
        self._shards: dict[int, Any] = {}

    def invalidate_rows(self, row_indices: RowIndices) -> None:
        with _GPU_LOCK:
            for number in np.unique(row_indices // self._shard_size).tolist():
                self._shards.pop(number, None)

    def find_nearest(self, codes: Pixels, code: Pixels, count: int) -> RowIndices:
        """Take at most `_MAX_GPU_NEIGHBORS` from each shard, which is FAISS's limit."""
        if count > _MAX_GPU_NEIGHBORS * max(len(codes) // self._shard_size, 1):
            return super().find_nearest(codes, code, count)
        # FAISS parallelizes over probes, so more threads would only spin. This is thread-local.
        faiss.omp_set_num_threads(1)
        distances, row_indices, max_neighbors = [], [], min(count, _MAX_GPU_NEIGHBORS)
        with _GPU_LOCK:
            for number, start in enumerate(range(0, len(codes), self._shard_size)):
                if number not in self._shards:
                    shard = self._create_index(8 * len(code))
                    shard.add(codes[start : start + self._shard_size])
                    self._shards[number] = shard
                shard = self._shards[number]
                (shard_distances,), (shard_indices,) = shard.search(
                    code[None], min(max_neighbors, shard.ntotal)
                )
                distances.append(shard_distances)
                row_indices.append(start + shard_indices)
        order = np.concatenate(distances).argsort(kind="stable")[:count]
        return np.asarray(np.sort(np.concatenate(row_indices)[order]), np.int64)


def create_searcher_factory(device: IndexDevice) -> Callable[[], HammingSearcher]:
    """Return a factory of searchers on `device`. Raises StoreError if it is unusable."""
    if device == "cpu":
        return HammingSearcher
    hint = "Install gaitway[gpu] and check nvidia-smi, or use --index-device cpu."
    try:
        resources = faiss.StandardGpuResources()
        resources.setTempMemory(_GPU_SCRATCH_BYTES)
        if not faiss.get_num_gpus():
            raise RuntimeError("no GPU is visible")
        faiss.GpuIndexBinaryFlat(resources, 8)
    except (AttributeError, RuntimeError) as error:
        raise StoreError(f"FAISS cannot use a GPU ({error}). {hint}") from error
    return partial(ShardedHammingSearcher, partial(faiss.GpuIndexBinaryFlat, resources))

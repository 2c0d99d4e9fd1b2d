"""Baseline implementations that the service's latency is compared with, in the same run."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import av
import cv2
import faiss
import numpy as np
import torch

from gaitway_models.inference.devices import Device
from gaitway_models.inference.runtime import Runtime
from gaitway_models.pretrained import ModelRegistry, fetch_models
from gaitway_training.networks.branch import Branch
from gaitway_training.networks.settings import BranchNetwork

_GALLERY_SIZE, _TEMPLATE_FLOATS = 1000, 4096


def measure_median_seconds(function: Callable[[], object], repeats: int) -> float:
    """Return the median duration of `repeats` calls to `function`, after one warm-up call."""
    function()
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def decode_to_rgb(clip: Path) -> int:
    """Decode `clip` with PyAV on all cores, and return the frame count."""
    with av.open(clip) as container:
        container.streams.video[0].cctx.thread_type = "AUTO"
        return sum(frame.to_ndarray(format="rgb24").size > 0 for frame in container.decode(video=0))


def time_gaitbase(frame_count: int, repeats: int) -> float:
    """Time eager GaitBase on the CPU. Its random weights do not affect the duration."""
    network = Branch(BranchNetwork(backbone="gaitbase")).eval()
    clip = torch.randint(0, 256, (1, frame_count, 64, 64), dtype=torch.uint8)
    with torch.inference_mode():
        return measure_median_seconds(lambda: network(clip), repeats)


def time_frame_models(clip: Path, device: Device, repeats: int) -> float:
    """Time the float detector on one full-resolution frame, plus the segmenter on one crop.

    Both run in ONNX Runtime, which is faster than eager PyTorch would be.
    """
    directory, runtime = fetch_models(), Runtime(device)
    registry = ModelRegistry.read_directory(directory)
    detector = runtime.load_model("detector", registry.detector.verify_file(directory))
    segmenter = runtime.load_model("body", registry.segmenter.verify_file(directory))
    with av.open(clip) as container:
        image = next(container.decode(video=0)).to_ndarray(format="rgb24")

    def process_frame() -> None:
        detector.run_batch({"picture": image[None]})
        segmenter.run_batch({"crop": cv2.resize(image, (256, 256))[None]})

    return measure_median_seconds(process_frame, repeats)


def time_flat_scan(repeats: int) -> float:
    """Time one exhaustive search of `_GALLERY_SIZE` templates."""
    vectors = np.random.default_rng(0).random((_GALLERY_SIZE, _TEMPLATE_FLOATS), np.float32)
    index = faiss.IndexFlatL2(_TEMPLATE_FLOATS)
    index.add(vectors)
    return measure_median_seconds(lambda: index.search(vectors[:1], 5), repeats)

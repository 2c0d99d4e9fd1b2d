"""Latency of search, enrollment, deletion and restart in a gallery of a million templates.

    GAITWAY_TEST_DATA=DIR python -m benchmarks.performance.search [--quick] [--bundle DIR]

The gallery is CASIA-B subjects 075-124 (nm-01, six views) among distractors from the same
distribution; large_gallery.py lists what those omit. The probes are other sequences of the same
subjects, and every second one is occluded. Exact search scores every template. Two baselines are
extrapolated linearly: the flat scan from 25,000 templates, and the index rebuild from 1,000. Files
are in the page cache. Requires about 3 GB of disk and 4 GB of memory.
"""

import argparse
import os
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from benchmarks.performance import large_gallery
from benchmarks.performance.large_gallery import GALLERY, Distractors
from benchmarks.support.common import add_data_directory_option
from benchmarks.support.unpack_casia_b import read_packed_sequences
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.embedding.template import Template
from gaitway_models.inference.devices import get_cpu_count
from gaitway_models.inference.runtime import Runtime
from gaitway_models.limits import MediaLimits
from gaitway_models.matching import Scorer
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.occlusion.synthetic import sample_occlusion
from gaitway_models.samples.codec import encode_sample
from gaitway_models.samples.from_masks import build_mask_track
from gaitway_models.samples.sample import Sample
from gaitway_server.store import EnrollmentRequest, Store, StoreLocation
from gaitway_server.store.db import queries as rows
from gaitway_server.store.index.encoder import SketchEncoder
from gaitway_server.store.index.hamming import IndexDevice, create_searcher_factory
from gaitway_server.store.index.sketch_index import SketchIndex

SMALL_GALLERY_SIZE = 1000
TOP_K = 5

_NEAREST_COUNT = 32  # the distractors that can affect a decision, as its cohort
_CHUNK_SIZE = 64 * large_gallery.BLOCK_SIZE
_WRITE_COUNT = 30
_worker_state: dict[str, Any] = {}

type LabeledSamples = list[tuple[str, Sample]]  # (subject id, sample)


def load_samples(
    data: Path, subjects: range, probe_count: int
) -> tuple[LabeledSamples, LabeledSamples]:
    """Return the reference and the probe samples. Probes at odd indices are occluded."""
    references, candidates = [], []
    for subject in subjects:
        for name, frames in read_packed_sequences(data / f"{subject:03d}.npz").items():
            condition, view = name.split("/")
            is_enrolled = condition == "nm-01" and int(view) % 36 == 0
            if len(frames) >= 15 and (is_enrolled or condition in ("nm-05", "bg-01", "cl-01")):
                samples = references if is_enrolled else candidates
                samples.append((str(subject), Sample(frames.copy())))
    rng, probes = np.random.default_rng(0), []
    for index in rng.permutation(len(candidates)):
        subject, sample = candidates[index]
        if len(probes) % 2:
            kinds = ["corner", "horizontal", "vertical"]
            occluded = sample_occlusion(rng, kinds).occlude_frames(sample.silhouettes)
            sample = build_mask_track(occluded, FRAMES_PER_SECOND, MediaLimits()).sample
            if sample is None:
                continue
        probes.append((subject, sample))
        if len(probes) == probe_count:
            break
    return references, probes


def embed_samples(bundle: Bundle, samples: LabeledSamples) -> list[Template]:
    embed = Embedder(bundle, Runtime("cpu", threads=1)).embed_sample
    with ThreadPoolExecutor(get_cpu_count()) as pool:
        return list(pool.map(embed, [sample for _, sample in samples]))


def _initialize_worker(bundle: Bundle, distractors: Distractors, probes: list[Template]) -> None:
    _worker_state.update(scorer=Scorer(bundle), encoder=SketchEncoder(bundle))
    _worker_state.update(distractors=distractors, probes=probes)


def _score_distractors(indices: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return these distractors' sketches, and each probe's top exact scores and distractors."""
    scorer, sketches, scores = _worker_state["scorer"], [], []
    for start in range(0, len(indices), 256):
        generated = _worker_state["distractors"].generate_templates(indices[start : start + 256])
        sketches += map(_worker_state["encoder"].encode_template, generated)
        scores.append(scorer.compare_all(_worker_state["probes"], generated).fused)
    scores = np.hstack(scores)
    columns = np.argsort(-scores, axis=1)[:, :_NEAREST_COUNT]
    return np.stack(sketches), np.take_along_axis(scores, columns, axis=1), indices[0] + columns


def populate_gallery(
    store: Store,
    distractors: Distractors,
    count: int,
    probes: list[Template],
    real: dict[str, list[Template]],
) -> list[str]:
    """Add `count` distractors, and return each probe's rank-1 subject id by exact search."""
    active = store.get_active_bundle()
    top_scores, top_indices = [], []
    chunks = [
        range(start, min(start + _CHUNK_SIZE, count)) for start in range(0, count, _CHUNK_SIZE)
    ]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    shared = (active.bundle, distractors, probes)
    with ProcessPoolExecutor(None, get_context("spawn"), _initialize_worker, shared) as pool:
        results = pool.map(_score_distractors, chunks)
        for chunk, (sketches, scores, indices) in zip(chunks, results, strict=True):
            large_gallery.add_distractors(store, chunk[0], sketches)
            top_scores.append(scores)
            top_indices.append(indices)
    top_ids = []
    for probe, scores, indices in zip(
        probes, np.hstack(top_scores), np.hstack(top_indices), strict=True
    ):
        nearest = {
            large_gallery.format_distractor_id(index): distractors.generate_templates([index])
            for index in indices[np.argsort(-scores)[:_NEAREST_COUNT]].tolist()
        }
        result = active.scorer.identify(probe, real | nearest, len(real) + count)
        top_ids.append(result.candidates[0].subject)
    return top_ids


def load_index(store: Store, probes: list[Template], device: IndexDevice) -> tuple[int, set[int]]:
    """Return the bytes that the index allocates, and the subject keys shortlisted for `probes`."""
    bundle = store.get_active_bundle().bundle
    index = SketchIndex(create_searcher=create_searcher_factory(device))
    with store.database.begin_read() as transaction:
        tracemalloc.start()
        gallery = rows.find_gallery(transaction, GALLERY)
        table = index.load_table(transaction, bundle, gallery)
        _, allocated = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    shortlists = (table.find_candidates(probe, TOP_K, 0) for probe in probes)
    return allocated, {key for shortlist in shortlists for key in shortlist}


def time_call(function: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    """Call `function`, and return the elapsed seconds and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def time_flat_scan(distractors: Distractors, count: int, probes: list[Template]) -> float:
    """Return the median IndexFlatL2 search time, in seconds per indexed template."""
    flat = faiss.IndexFlatL2(distractors.mean.size)
    for start in range(0, count, _CHUNK_SIZE):
        generated = distractors.generate_templates(range(start, min(start + _CHUNK_SIZE, count)))
        flat.add(
            np.stack([template.gait.embedding.ravel() for template in generated], dtype=np.float32)
        )
    queries = [probe.gait.embedding.astype(np.float32).reshape(1, -1) for probe in probes[:15]]
    return statistics.median(time_call(flat.search, query, TOP_K)[0] for query in queries) / count


def time_writes(
    stores: tuple[Store, ...], create_enrollment: Callable[[int], EnrollmentRequest]
) -> np.ndarray:
    """Return median seconds as [store, (enroll, delete)], interleaving stores to share noise."""
    enroll = [
        [time_call(store.enroll_template, create_enrollment(n))[0] for store in stores]
        for n in range(_WRITE_COUNT)
    ]
    delete = [
        [
            time_call(store.subjects.delete, GALLERY, create_enrollment(n).subject_id)[0]
            for store in stores
        ]
        for n in range(_WRITE_COUNT)
    ]
    return np.median([enroll, delete], axis=1).T


def time_rebuild(store: Store) -> float:
    """Return the index rebuild time, in seconds per template."""
    with store.database.begin_read() as transaction:
        gallery = rows.find_gallery(transaction, GALLERY)
    bundle = store.get_active_bundle().bundle
    seconds, _ = time_call(SketchIndex().rebuild_blocks, store.database, bundle, gallery)
    return seconds / gallery["template_count"]


def measure_search(
    directory: Path,
    bundle: Bundle,
    references: LabeledSamples,
    probe_samples: LabeledSamples,
    size: int,
    device: IndexDevice,
) -> None:
    real, probes = embed_samples(bundle, references), embed_samples(bundle, probe_samples)
    sample, by_subject = encode_sample(references[0][1]), {}
    location = StoreLocation(directory / "large")
    small, large = (
        Store.open(where, bundle.directory) for where in (StoreLocation(directory), location)
    )
    for (subject, _), template in zip(references, real, strict=True):
        by_subject.setdefault(subject, []).append(template)
        for store in (small, large):
            store.enroll_template(EnrollmentRequest(GALLERY, subject, template, sample))

    distractors = Distractors.fit_templates(real, size - len(real))
    small_distractors = distractors.generate_templates(range(SMALL_GALLERY_SIZE - len(real)))
    large_gallery.add_distractors(
        small, 0, np.stack([*map(SketchEncoder(bundle).encode_template, small_distractors)])
    )
    large_gallery.complete_distractors(small, distractors)
    exact = populate_gallery(large, distractors, size - len(real), probes, by_subject)
    allocated, shortlisted = load_index(large, probes, device)
    large_gallery.complete_distractors(large, distractors, shortlisted)
    large.close()

    open_seconds, large = time_call(Store.open, location, None, device)
    restart = open_seconds + time_call(large.search_gallery, GALLERY, probes[0], TOP_K)[0]
    searches = [time_call(large.search_gallery, GALLERY, probe, TOP_K) for probe in probes]
    seconds = np.array([duration for duration, _ in searches])
    top_ids = np.array([result.candidates[0].subject_id for _, result in searches])
    agrees = top_ids == exact
    is_correct = np.array([subject for subject, _ in probe_samples]) == exact
    flat = size * time_flat_scan(distractors, min(size - len(real), 25_000), probes)
    rebuild = size * time_rebuild(small)
    write_seconds = time_writes(
        (small, large), lambda n: EnrollmentRequest(GALLERY, f"new {n}", real[n], sample)
    )
    small.close()
    large.close()

    print(f"{size:,} templates of {distractors.mean.size:,} values, {len(real)} of them real")
    print(f"Flat scan: {flat * 1e3:.0f} ms")
    for label, selection in (("all", np.s_[:]), ("clear", np.s_[::2]), ("occluded", np.s_[1::2])):
        median, p95 = np.percentile(seconds[selection], [50, 95])
        print(
            f"Search, {label} probes ({len(agrees[selection])}): median {median * 1e3:.1f} ms, "
            f"{flat / median:.0f} times as fast; p95 {p95 * 1e3:.1f} ms. Rank-1 "
            f"agreement with exact search: {agrees[selection].mean():.2%}. Exact rank-1: "
            f"{is_correct[selection].mean():.0%}."
        )
    print(f"Agreement on correct exact results: {agrees[is_correct].sum()} of {is_correct.sum()}")
    print(f"Index memory: {allocated / size:.0f} bytes per template, including spare capacity")
    for label, (small_seconds, large_seconds) in zip(
        ("Enroll", "Delete"), write_seconds.T, strict=True
    ):
        print(
            f"{label}: {large_seconds * 1e3:.1f} ms; at {SMALL_GALLERY_SIZE:,} templates "
            f"{small_seconds * 1e3:.1f} ms; ratio {large_seconds / small_seconds:.2f}"
        )
    print(
        f"Restart to the first search result: {restart:.2f} s; rebuild {rebuild:.1f} s; "
        f"ratio {restart / rebuild:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="20,000 templates, 10 subjects")
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--index-device", choices=["cpu", "cuda"], default="cpu")
    add_data_directory_option(parser, "casia-b")
    options = parser.parse_args()
    size, subject_count, probe_count = (20_000, 10, 40) if options.quick else (1_000_000, 50, 400)
    samples = load_samples(options.data, range(75, 75 + subject_count), probe_count)
    with tempfile.TemporaryDirectory(prefix="gaitway-search-") as directory:
        measure_search(
            Path(directory),
            Bundle.load_directory(options.bundle),
            *samples,
            size,
            options.index_device,
        )


if __name__ == "__main__":
    main()

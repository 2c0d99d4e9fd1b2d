"""Latency of the SDK and command-line operations other than video Identify, at two input sizes.

All media is synthetic: videos are 320 x 240, and stored samples are 30 silhouettes. A command's
time includes process startup. Run it on an idle machine, or use --cpu-time.
"""

import argparse
import os
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

from benchmarks.performance.stopwatch import Stopwatch, read_cpu_seconds
from benchmarks.support.common import write_json
from gaitway import Client, Silhouettes
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.inference.runtime import Runtime
from gaitway_models.samples.codec import encode_sample
from gaitway_models.samples.sample import Sample
from gaitway_server.store import EnrollmentRequest, Store, StoreLocation
from gaitway_server.store.initialization import get_key_file
from gaitway_server.subprocess_server import RunningServer, run_server_subprocess
from testing.clips import ALICE, render_walk_video, repeat_clip
from testing.datasets import render_subject_silhouettes, write_pickle
from testing.server import render_small_masks
from testing.tiny_bundle import write_tiny_bundle
from testing.training import RECIPE_DIRECTORY

_CLIP_SECONDS = 2
_DISTINCT_WALKERS = 8
_SEQUENCE_NAMES = [
    f"{condition}/{view}" for condition in ("nm-01", "nm-05", "nm-06") for view in ("054", "090")
]


@dataclass(frozen=True)
class Sizes:
    """The small and the large input size of each kind of operation."""

    clip_repeats: tuple[int, int] = 1, 10
    frames: tuple[int, int] = 30, 180
    megabytes: tuple[int, int] = 16, 256
    clips: tuple[int, int] = 2, 16
    templates: tuple[int, int] = 120, 1200
    subjects: tuple[int, int] = 10, 100
    steps: tuple[int, int] = 3, 24
    repeats: int = 20


QUICK_SIZES = Sizes((1, 2), (30, 90), (4, 32), (1, 3), (10, 100), (2, 8), (1, 3), repeats=5)


def measure_cold_start(watch: Stopwatch, directory: Path, _: Sizes) -> None:
    """Time a start with no cached models. Pip's and Hugging Face's caches may still be used."""
    with ExitStack() as stack, watch.time_block("First start, models fetched"):
        stack.enter_context(
            run_server_subprocess(directory / "data", "--models-dir", directory / "models")
        )


def measure_calls(watch: Stopwatch, directory: Path, sizes: Sizes) -> None:
    with ExitStack() as stack:
        with watch.time_block("First start, models cached"):
            server = stack.enter_context(run_server_subprocess(directory / "data"))
        client = stack.enter_context(Client(server.address, api_key=server.api_key))
        stack.enter_context(_patch_cli_environment(server))
        clip = render_walk_video(seconds=_CLIP_SECONDS)
        watch.time_calls("Enroll, the first call", 1, "", partial(client.enroll, "alice", clip))
        for frames in sizes.frames:
            probe = Silhouettes(np.resize(render_small_masks(ALICE), (frames, 64, 64)))
            time_calls = partial(
                watch.time_calls, size=frames, unit="frames", repeats=sizes.repeats
            )
            time_calls("Embed, silhouettes", function=partial(client.embed, probe))
            time_calls("Verify, silhouettes", function=partial(client.verify, "alice", probe))
        for repeat_count in sizes.clip_repeats:
            path, size = directory / f"{repeat_count}.mp4", (repeat_count * _CLIP_SECONDS, "s")
            path.write_bytes(repeat_clip(clip, repeat_count))
            watch.time_calls("Embed, video", *size, partial(client.embed, path))
            watch.time_calls(
                "Verify, video", *size, partial(client.verify, "alice", path, track_id=1)
            )
            watch.time_command(
                "gaitway embed", *size, "embed", path, "--out", directory / str(repeat_count)
            )
            watch.time_command("gaitway verify", *size, "verify", "alice", path, "--track", 1)
        for megabytes in sizes.megabytes:
            path = _write_padded_video(clip, megabytes, directory / "padded.mp4")
            watch.time_calls("Upload, with Embed", megabytes, "MB", partial(client.embed, path))
        for count in sizes.clips:
            arguments = "enroll", "--from", _write_video_tree(directory, count), "--gallery", count
            watch.time_command("gaitway enroll --from", count, "clips", *arguments)
            watch.time_command("  again, to resume", count, "clips", *arguments)
    watch.time_command("gaitway --help", 1, "", "--help")


def measure_store(watch: Stopwatch, directory: Path, sizes: Sizes) -> None:
    bundle = write_tiny_bundle(directory / "tiny")
    for count in sizes.templates:
        data, size = directory / f"data-{count}", (count, "templates")
        _populate_store(data, bundle, count)
        watch.time_command("gaitway upgrade", *size, "upgrade", "--data-dir", data)
        backup = directory / f"{count}.backup"
        watch.time_command("gaitway backup", *size, "backup", backup, "--data-dir", data)
        key = "--encryption-key-file", get_key_file(StoreLocation(data))
        watch.time_command(
            "gaitway restore", *size, "restore", backup, "--data-dir", data / "restored", *key
        )
        with ExitStack() as stack:
            with watch.time_block("Restart, for silhouettes only", *size):
                server = stack.enter_context(run_server_subprocess(data, "--no-preload"))
            stack.enter_context(_patch_cli_environment(server))
            client = stack.enter_context(Client(server.address, api_key=server.api_key))
            _measure_gallery_calls(watch, client, size, sizes.repeats)


def _measure_gallery_calls(
    watch: Stopwatch, client: Client, size: tuple[int, str], repeats: int
) -> None:
    template = client.embed(Silhouettes(render_small_masks(ALICE))).tracks[0].template
    client.identify(template)
    watch.time_calls("Verify, a template", *size, partial(client.verify, "0", template), repeats)
    watch.time_calls("Identify, a template", *size, partial(client.identify, template), repeats)
    watch.time_calls("List subjects", *size, lambda: list(client.list_subjects()), repeats // 5)
    watch.time_calls("List templates", *size, lambda: list(client.list_templates()), repeats // 5)
    watch.time_command("gaitway subjects list --json", *size, "subjects", "list", "--json")
    watch.time_command("gaitway templates list", *size, "templates", "list", "--limit", size[0])
    subject_ids = map(str, range(repeats))
    watch.time_calls(
        "Delete a subject", *size, lambda: client.delete_subject(next(subject_ids)), repeats
    )
    watch.time_calls("Delete the gallery", *size, partial(client.delete_gallery, "default"))


def measure_training(watch: Stopwatch, directory: Path, sizes: Sizes) -> None:
    for count in sizes.clips:
        videos, output = _write_video_tree(directory, count), directory / f"samples-{count}"
        watch.time_command("gaitway prepare", count, "clips", "prepare", videos, "--out", output)
    for subject_count in sizes.subjects:
        data = directory / f"pickles-{subject_count}"
        for subject in range(subject_count):
            for name in _SEQUENCE_NAMES:
                masks = render_subject_silhouettes(str(subject % _DISTINCT_WALKERS))
                write_pickle(data / f"{75 + subject:03}" / name, masks)
        arguments = "evaluate", "--data", data, "--protocol", "casia-b"
        watch.time_command(
            "gaitway evaluate", subject_count * len(_SEQUENCE_NAMES), "sequences", *arguments
        )
    for steps in sizes.steps:
        arguments = (
            "train",
            RECIPE_DIRECTORY / "compact_baseline_1.yaml",
            "--data",
            data,
            "--steps",
            steps,
        )
        watch.time_command(
            "gaitway train", steps, "steps", *arguments, "--out", directory / f"run-{steps}"
        )


def _patch_cli_environment(server: RunningServer):
    variables = {"GAITWAY_SERVER": server.address, "GAITWAY_API_KEY": server.api_key}
    return mock.patch.dict(os.environ, variables)


def _write_padded_video(video: bytes, megabytes: int, path: Path) -> Path:
    """Write `video` followed by an MP4 `free` box, which is uploaded but not decoded."""
    size = megabytes * 10**6
    path.write_bytes(video + size.to_bytes(4) + b"free" + bytes(size - 8))
    return path


def _write_video_tree(directory: Path, count: int) -> Path:
    root = directory / f"people-{count}"
    for subject in range(count):
        (root / str(subject)).mkdir(parents=True)
        (root / str(subject) / "walk.mp4").write_bytes(render_walk_video(seconds=_CLIP_SECONDS))
    return root


def _populate_store(data_directory: Path, bundle: Bundle, count: int) -> None:
    sample = Sample(render_small_masks(ALICE))
    template, encoded = Embedder(bundle, Runtime("cpu")).embed_sample(sample), encode_sample(sample)
    with closing(Store.open(StoreLocation(data_directory), bundle.directory)) as store:
        for subject in range(count):
            store.enroll_template(EnrollmentRequest("default", str(subject), template, encoded))


def main() -> None:
    groups = {
        "calls": measure_calls,
        "records": measure_store,
        "research": measure_training,
        "starts": measure_cold_start,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small inputs, and no download")
    parser.add_argument("--only", action="append", choices=groups, help="group to run; repeatable")
    parser.add_argument(
        "--cpu-time", action="store_true", help="report CPU time (10 ms resolution)"
    )
    parser.add_argument("--json", type=Path, help="also write the times to this file")
    options = parser.parse_args()
    # Unset the user's settings, which may refer to a production database or gallery.
    for name in [name for name in os.environ if name.startswith("GAITWAY_")]:
        if name not in ("GAITWAY_DEVICE", "GAITWAY_MODELS_DIR"):
            del os.environ[name]
    watch = Stopwatch(read_cpu_seconds if options.cpu_time else time.perf_counter)
    try:
        for name in options.only or list(groups)[: -1 if options.quick else None]:
            with TemporaryDirectory(prefix="gaitway-operations-") as directory:
                groups[name](watch, Path(directory), QUICK_SIZES if options.quick else Sizes())
    finally:
        watch.print_table()
        write_json(watch.seconds, options.json)


if __name__ == "__main__":
    main()

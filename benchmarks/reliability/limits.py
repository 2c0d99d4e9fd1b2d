"""Limit test: exceeds each limit under a memory and time cap, and checks scaling with length."""

import io
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av
from PIL import Image

from benchmarks.support.harness import (
    create_parser,
    monitor_memory,
    read_server_cpu_seconds,
    report_and_exit,
)
from gaitway import Client, Frames, GaitwayError, Reason, Silhouettes
from gaitway_server.subprocess_server import RunningServer, run_server_subprocess
from testing import clips
from testing.server import connect_client, encode_walker_silhouettes

MEMORY_CAP_BYTES = 1500 * 10**6
TIME_CAP_SECONDS = 20
_SEQUENTIAL_CALL_COUNT = 1000
_MAX_TIME_RATIO = 13
_MAX_MEMORY_RATIO = 1.25

type Case = tuple[str, Reason, Callable[[], object]]


def _encode_blank_video(width: int, height: int) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="avi") as output:
        stream = output.add_stream("mjpeg", 25, width=width, height=height, pix_fmt="yuvj420p")
        output.mux(stream.encode(av.VideoFrame(width, height, "yuvj420p")) + stream.encode())
    return file.getvalue()


def _encode_blank_png(side: int) -> bytes:
    file = io.BytesIO()
    Image.new("1", (side, side)).save(file, "PNG")
    return file.getvalue()


def _list_default_limit_cases(client: Client, directory: Path) -> Iterator[Case]:
    too_large = Reason.MEDIA_TOO_LARGE
    with (path := directory / "large.mp4").open("wb") as file:
        file.truncate(4 * int(client.get_server_info().limits["max_bytes"]))
    yield "4 GiB", too_large, partial(client.embed, path)
    yield "an hour", too_large, partial(client.embed, clips.repeat_clip(_render_one_minute(), 60))
    frames = Frames([_encode_blank_png(8)] * 100_000, fps=999)
    yield "100,000 frames", too_large, partial(client.embed, frames)
    yield "video of 9000 x 5000", too_large, partial(client.embed, _encode_blank_video(9000, 5000))
    oversized = [_encode_blank_png(20_000)] * 30
    yield "frames of 20,000 x 20,000", too_large, partial(client.embed, Frames(oversized))
    yield "masks of 20,000 x 20,000", too_large, partial(client.embed, Silhouettes(oversized))
    yield (
        "K of a billion",
        Reason.INVALID_ARGUMENT,
        partial(client.identify, encode_walker_silhouettes(1), top_k=10**9),
    )


def _list_low_limit_cases(client: Client) -> Iterator[Case]:
    yield (
        "2 tracks, limit 1",
        Reason.TOO_MANY_TRACKS,
        partial(client.embed, clips.render_crossing_video()),
    )
    yield "2 calls, limit 0.01 a second", Reason.RATE_LIMITED, client.get_server_info


def _render_one_minute() -> bytes:
    return clips.encode_scene(clips.Scene((), clips.Shot(seconds=60, fps=1), width=64, height=64))


def _check_rejections(
    cases: Iterator[Case], results: dict[str, object], failures: list[str]
) -> None:
    """Send each case, and record a failure unless it is rejected with the expected reason."""
    for name, expected, send in cases:
        started, reason = time.perf_counter(), None
        try:
            send()
        except GaitwayError as error:
            reason = error.reason
        results[name] = f"{reason} in {time.perf_counter() - started:.2f} s"
        if reason is not expected:
            failures.append(f"{name}: {reason}, not {expected}")


def _check_scaling(
    server: RunningServer,
    client: Client,
    base_repeats: int,
    results: dict[str, object],
    failures: list[str],
) -> None:
    """Compare the CPU time and peak memory of a clip with those of one ten times as long."""
    clip = clips.render_walk_video()
    client.embed(clip)
    costs = []
    for repeats in (base_repeats, 10 * base_repeats):
        video, before = clips.repeat_clip(clip, repeats), read_server_cpu_seconds(server)
        with monitor_memory(server, interval_seconds=0.1) as megabytes:
            client.embed(video, timeout=60 * TIME_CAP_SECONDS)
        costs.append((read_server_cpu_seconds(server) - before, max(megabytes)))
        results[f"{2 * repeats} s of video"] = "{:.1f} CPU-s, peak {:.0f} MB".format(*costs[-1])
    time_ratio, memory_ratio = (long / short for short, long in zip(*costs, strict=True))
    results["ten times the length"] = (
        f"{time_ratio:.1f} x the time, {memory_ratio:.2f} x the memory"
    )
    if time_ratio > _MAX_TIME_RATIO or memory_ratio > _MAX_MEMORY_RATIO:
        failures.append(
            f"time ratio {time_ratio:.1f} (max {_MAX_TIME_RATIO}), "
            f"memory ratio {memory_ratio:.2f} (max {_MAX_MEMORY_RATIO})"
        )


def main() -> None:
    quick = create_parser(__doc__).parse_args().quick
    results: dict[str, object] = {}
    failures: list[str] = []
    with TemporaryDirectory() as name:
        directory = Path(name)
        run_capped_server = partial(
            run_server_subprocess,
            directory / "data",
            *("--warm-workers", 1, "--device", "cpu"),
            wrapper=("prlimit", f"--data={MEMORY_CAP_BYTES}"),
        )
        with (
            run_capped_server() as server,
            connect_client(server, timeout=TIME_CAP_SECONDS) as client,
        ):
            _check_scaling(server, client, 1 if quick else 5, results, failures)
            _check_rejections(_list_default_limit_cases(client, directory), results, failures)
            call_count = _SEQUENTIAL_CALL_COUNT // (10 if quick else 1)
            for _ in range(call_count):
                client.get_server_info()
            results["sequential calls, none throttled"] = call_count
        with (
            run_capped_server("--max-tracks", 1, "--max-calls-per-second", 0.01) as server,
            connect_client(server, timeout=TIME_CAP_SECONDS) as client,
        ):
            _check_rejections(_list_low_limit_cases(client), results, failures)
    report_and_exit(results, failures)


if __name__ == "__main__":
    main()

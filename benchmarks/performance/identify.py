"""Identify latency against a bare decode and the baseline, throughput, and memory footprint.

The clips are synthetic unless --clip is given. Run it on an idle machine.
"""

import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import psutil

from benchmarks.performance import baseline
from benchmarks.performance.baseline import measure_median_seconds
from benchmarks.support.common import create_benchmark_parser, write_json
from benchmarks.support.harness import read_server_cpu_seconds
from gaitway import Client, Silhouettes
from gaitway.cli.terminal import build_text_table, console
from gaitway_models.inference.devices import Device
from gaitway_models.synthetic import Person, Scene, Shot, Walker, render_sample, write_video
from gaitway_server.subprocess_server import RunningServer, run_server_subprocess
from testing.clips import repeat_clip
from testing.server import list_worker_processes, read_metric_samples, read_resident_bytes

_CLIENT_COUNT = 8
_SILHOUETTE_COUNT = 60
_LONG_CLIP_REPEATS = 6
# Noise raises the bit rate, and therefore the decode time that Identify is compared with.
_SENSOR_NOISE = {"Clean synthetic clip": 2, "Noisy synthetic clip": 5}
_HEAVY_LIBRARIES = {"av", "cv2", "faiss", "numpy", "onnxruntime", "scipy", "sqlalchemy", "torch"}

type Measurements = dict[str, float | str]


def write_clip(path: Path, noise: float) -> Path:
    """Write 5 s of 720p H.264 with one walker, and return `path`."""
    walker, shot = Person(Walker.from_seed(7)), Shot(seconds=5, seed=7)
    write_video(Scene((walker,), shot, 1280, 720, body_fraction=0.38, noise=noise), path)
    return path


def read_stage_seconds(server: RunningServer) -> Counter[str]:
    """Return the server's cumulative seconds for each processing stage."""
    sums = (s for s in read_metric_samples(server) if s.name == "gaitway_stage_seconds_sum")
    return Counter({sample.labels["stage"]: sample.value for sample in sums})


def measure_footprint(server: RunningServer) -> Measurements:
    processes = [psutil.Process(server.process.pid), *list_worker_processes(server)]
    has_torch = any(
        "libtorch" in part.path for process in processes for part in process.memory_maps()
    )
    results: Measurements = {
        f"idle server, {len(processes)} processes, MB": read_resident_bytes(server) / 1e6,
        "torch in the server": "yes" if has_torch else "no",
    }
    commands = {"import gaitway": ("-c", "import gaitway"), "--help": ("-m", "gaitway", "--help")}
    for name, arguments in commands.items():
        command = [sys.executable, "-X", "importtime", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        results[f"heavy libraries in {name}"] = " ".join(loaded & _HEAVY_LIBRARIES) or "none"
    return results


def measure_identify(
    server: RunningServer, client: Client, clip: Path, device: Device, repeats: int
) -> Measurements:
    client.identify(clip)
    stages, cpu = read_stage_seconds(server), read_server_cpu_seconds(server)
    latency = measure_median_seconds(lambda: client.identify(clip), repeats)
    stages, cpu = read_stage_seconds(server) - stages, read_server_cpu_seconds(server) - cpu
    frames = baseline.decode_to_rgb(clip)
    start = time.process_time()
    decode = measure_median_seconds(lambda: baseline.decode_to_rgb(clip), repeats)
    decode_cpu = time.process_time() - start
    baseline_seconds = decode + baseline.time_flat_scan(repeats)
    baseline_seconds += frames * baseline.time_frame_models(clip, device, repeats=1)
    baseline_seconds += baseline.time_gaitbase(frame_count=10, repeats=1) * frames / 10
    return {
        "file, kB": clip.stat().st_size / 1e3,
        "Identify, s": latency,
        "  the server's CPU time, s": cpu / (repeats + 1),
        **{f"  {stage}, s": seconds / (repeats + 1) for stage, seconds in stages.items()},
        "bare decode to RGB, s": decode,
        "baseline, extrapolated from part of the clip, s": baseline_seconds,
        "ratio to a bare decode": latency / decode,
        "  by CPU time": cpu / decode_cpu,
        "speedup over the baseline": baseline_seconds / latency,
    }


def measure_embed(client: Client, probe: Silhouettes, repeats: int) -> Measurements:
    latency = measure_median_seconds(lambda: client.embed(probe), 5 * repeats)
    baseline_seconds = baseline.time_gaitbase(_SILHOUETTE_COUNT, min(repeats, 2))
    return {
        "Embed, ms": 1e3 * latency,
        "eager GaitBase, ms": 1e3 * baseline_seconds,
        "speedup": baseline_seconds / latency,
    }


def measure_throughput(server: RunningServer, clip: Path, calls_per_client: int) -> Measurements:
    def run_client(call_count: int) -> None:
        with Client(server.address, api_key=server.api_key) as client:
            for _ in range(call_count):
                client.identify(clip)

    results: Measurements = {}
    for client_count, call_count in ((1, 3 * calls_per_client), (_CLIENT_COUNT, calls_per_client)):
        start, cpu = time.perf_counter(), read_server_cpu_seconds(server)
        with ThreadPoolExecutor(client_count) as pool:
            list(pool.map(run_client, [call_count] * client_count))
        seconds = time.perf_counter() - start
        cpu, label = read_server_cpu_seconds(server) - cpu, f"{client_count} concurrent"
        results[f"{label}: clips per second"] = client_count * call_count / seconds
        results[f"{label}: cores busy"] = cpu / seconds
    return results


def measure_concurrent_latency(
    client: Client, long_clip: bytes, probe: Silhouettes
) -> Measurements:
    """Measure the latency of short calls while the server processes `long_clip`."""
    latencies = []
    with ThreadPoolExecutor(1) as pool:
        long_call = pool.submit(client.identify, long_clip)
        while not long_call.done():
            start = time.perf_counter()
            client.identify(probe)
            latencies.append(time.perf_counter() - start)
            time.sleep(0.1)
        long_call.result()
    return {
        "short calls during a long clip": len(latencies),
        "  median latency, ms": 1e3 * sorted(latencies)[len(latencies) // 2],
        "  maximum latency, ms": 1e3 * max(latencies),
    }


def main() -> None:
    parser = create_benchmark_parser(__doc__)
    parser.add_argument("--clip", type=Path, help="an MP4 file with one walker")
    parser.add_argument("--device", choices=get_args(Device), default="cpu")
    options = parser.parse_args()
    repeats = 1 if options.quick else 5
    masks = render_sample(
        Walker.from_seed(7), Shot(seconds=_SILHOUETTE_COUNT / 25)
    ).get_network_silhouettes()
    probe = Silhouettes(masks)
    settings = ["--device", options.device, "--metrics-port", 0]
    settings += ["--bundle", options.bundle] if options.bundle else []
    with (
        TemporaryDirectory() as directory,
        run_server_subprocess(Path(directory, "data"), *settings) as server,
        Client(server.address, api_key=server.api_key) as client,
    ):
        clips = {"Your clip": options.clip}
        if not options.clip:
            noise_levels = list(_SENSOR_NOISE.items())[: 1 if options.quick else None]
            clips = {
                name: write_clip(Path(directory, f"{noise}.mp4"), noise)
                for name, noise in noise_levels
            }
        clip = next(iter(clips.values()))
        client.enroll("walker", clip)
        sections: dict[str, Measurements] = {"Devices": dict(client.get_server_info().devices)}
        for name, path in clips.items():
            sections[name] = measure_identify(server, client, path, options.device, repeats)
        sections[f"{_SILHOUETTE_COUNT} silhouettes"] = measure_embed(client, probe, repeats)
        sections["Footprint, after those calls"] = measure_footprint(server)
        long_clip = repeat_clip(clip.read_bytes(), _LONG_CLIP_REPEATS)
        sections["Load"] = measure_throughput(
            server, clip, calls_per_client=1 if options.quick else 2
        )
        sections["Load"] |= measure_concurrent_latency(client, long_clip, probe)
    for title, results in sections.items():
        cells = (value if isinstance(value, str) else f"{value:.4g}" for value in results.values())
        console.print(build_text_table([title, ""], zip(results, cells, strict=True)), "")
    write_json(sections, options.json)


if __name__ == "__main__":
    main()

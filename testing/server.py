"""Real servers for tests and benchmarks, and small probes with known expected results."""

import json
import time
import urllib.request
from contextlib import contextmanager
from functools import cache

import psutil
from prometheus_client.parser import text_string_to_metric_families

from gaitway import Client, Silhouettes
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import Calibration, NonMatedDistribution
from gaitway_server.subprocess_server import run_server_subprocess
from testing.clips import render_walk_sample
from testing.tiny_bundle import write_tiny_bundle

LOW_CPU_OPTIONS = ("--no-preload", "--warm-workers", 1, "--threads", 1)
"""Options that minimize CPU use. The video models load lazily, on the first clip."""


def write_exact_match_bundle(directory, seed=0):
    """Write a tiny bundle whose threshold accepts only a sequence identical to the reference."""
    non_mated = NonMatedDistribution(
        overlaps=[1], locations=[0.1], spreads=[0.01], people=2, walks=2
    )
    calibration = Calibration(data="None", gait=non_mated)
    manifest = write_tiny_bundle(directory, seed, name="strict").manifest
    return Bundle.write_manifest(
        directory, manifest.model_copy(update={"calibration": calibration})
    )


@contextmanager
def run_exact_match_server(directory, *options, **launch_options):
    """Run a low-CPU server with the exact-match bundle. A restart in `directory` keeps its data."""
    if not (directory / "data").exists():
        options = ("--bundle", write_exact_match_bundle(directory / "bundle").directory, *options)
    with run_server_subprocess(
        directory / "data", *LOW_CPU_OPTIONS, *options, **launch_options
    ) as server:
        yield server


def connect_client(server, api_key=None, **options):
    """Create a client with retries disabled, so that every error reaches the test."""
    return Client(server.address, api_key=api_key or server.api_key, **{"retries": 0, **options})


@cache
def render_small_masks(walker_seed):
    return render_walk_sample(walker_seed, seconds=1.2).get_network_silhouettes()


@cache
def encode_walker_silhouettes(walker_seed):
    """Return one walker's silhouettes, encoded once per test run."""
    return Silhouettes(iter(render_small_masks(walker_seed)))


def list_worker_processes(server):
    return psutil.Process(server.process.pid).children()


def read_resident_bytes(server):
    """Return the total RSS of the server and its workers. Shared pages count once per process."""
    total = 0
    for process in [psutil.Process(server.process.pid), *list_worker_processes(server)]:
        try:
            total += process.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    return total


def read_log_events(server):
    return [json.loads(line) for line in list(server.log)]


def read_metric_samples(server):
    with urllib.request.urlopen(f"http://127.0.0.1:{server.metrics_port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
        return [sample for family in families for sample in family.samples]


def read_metric(server, name, **labels):
    """Return the sum of the metric samples that match `name` and `labels`."""
    return sum(
        sample.value
        for sample in read_metric_samples(server)
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` and return its first truthy value. Fail after `seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"the condition was still false after {timeout_seconds} s"
        )
        time.sleep(0.05)
    return value

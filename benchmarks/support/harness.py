"""Shared options, reporting and resource monitoring of the reliability benchmarks."""

import argparse
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import psutil

from gaitway.cli.terminal import build_text_table, console, print_message
from gaitway_server.subprocess_server import RunningServer
from testing.server import list_worker_processes, read_resident_bytes


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="run a short smoke test")
    return parser


def report_and_exit(results: Mapping[str, object], failures: Sequence[str]) -> None:
    """Print `results` and `failures`, and exit with 1 if there is any failure."""
    console.print(
        build_text_table(["Measurement", "Value"], [*results.items(), ("failures", len(failures))])
    )
    for failure in failures:
        print_message(failure, style="red")
    sys.exit(bool(failures))


def read_server_cpu_seconds(server: RunningServer) -> float:
    """Return the CPU seconds of the server and its workers, including exited workers."""
    processes = psutil.Process(server.process.pid), *list_worker_processes(server)
    return sum(sum(process.cpu_times()[:4]) for process in processes)


@contextmanager
def monitor_memory(server: RunningServer, interval_seconds: float) -> Iterator[list[float]]:
    """Yield a list to which the total RSS of the server and its workers is appended, in MB."""
    megabytes, stop_event = [read_resident_bytes(server) / 1e6], threading.Event()

    def poll_memory() -> None:
        while not stop_event.is_set():
            time.sleep(interval_seconds)
            megabytes.append(read_resident_bytes(server) / 1e6)

    thread = threading.Thread(target=poll_memory)
    thread.start()
    try:
        yield megabytes
    finally:
        stop_event.set()
        thread.join()

"""Shared command-line options, server setup and result output of the benchmarks."""

import argparse
import json
import os
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from gaitway import Client
from gaitway.cli.terminal import print_message
from gaitway_server.subprocess_server import run_server_subprocess
from gaitway_training.evaluation.metrics import Metrics
from gaitway_training.evaluation.splits import ProtocolSplits, Split
from gaitway_training.evaluation.tables import print_experiment


def create_benchmark_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bundle", type=Path, help="bundle directory (default: the built-in one)")
    parser.add_argument("--workers", type=int, default=4, help="number of concurrent calls")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--quick", action="store_true", help="smoke test on a few subjects")
    return parser


def add_data_directory_option(parser: argparse.ArgumentParser, subdirectory: str | None) -> None:
    """Add `--data`, which defaults to `subdirectory` of GAITWAY_TEST_DATA if both are set."""
    root = os.environ.get("GAITWAY_TEST_DATA")
    default = Path(root, subdirectory) if root and subdirectory else None
    help_text = subdirectory and f"default: {subdirectory} in GAITWAY_TEST_DATA"
    parser.add_argument("--data", type=Path, default=default, required=not default, help=help_text)


def add_data_options(parser: argparse.ArgumentParser, subdirectory: str | None = None) -> None:
    add_data_directory_option(parser, subdirectory)
    parser.add_argument("--people", help="subject ids, such as 063-074 (default: test set)")
    parser.add_argument(
        "--probe-share", type=float, default=1, help="fraction of the probes to use"
    )


@contextmanager
def serve_bundle(bundle: Path | None) -> Iterator[Client]:
    """Start a server with default settings and an empty database, and yield a client for it."""
    options = ("--bundle", str(bundle)) if bundle else ()
    with (
        TemporaryDirectory() as directory,
        run_server_subprocess(Path(directory), *options) as server,
        Client(server.address, api_key=server.api_key) as client,
    ):
        bundle_info = client.get_server_info().bundle
        print_message(f"Serving the bundle {bundle_info.name} ({bundle_info.bundle_id})")
        yield client


def build_gaitway_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "gaitway", *map(str, arguments)]


def subsample_probes(plan: ProtocolSplits, fraction: float) -> ProtocolSplits:
    """Keep a seeded `fraction` of each probe group, and the entire gallery."""

    def subsample_split(split: Split | None) -> Split | None:
        if split is None or fraction >= 1:
            return split
        groups = {
            name: random.Random(name).sample(probes, max(1, round(fraction * len(probes))))
            for name, probes in split.groups.items()
        }
        return replace(split, groups=groups)

    return ProtocolSplits(*map(subsample_split, (plan.closed_set, plan.open_set, plan.verify)))


def describe_splits(plan: ProtocolSplits) -> str:
    subject_ids = {sequence.subject for sequence in plan.sequences}
    id_range = f"{min(subject_ids)}-{max(subject_ids)}"
    return f"{len(subject_ids)} subjects ({id_range}), {len(plan.probes)} probes"


def report_results(results: Mapping[str, Metrics], json_path: Path | None) -> None:
    """Print each experiment's metrics under its title, and write them to `json_path` if set."""
    for title, metrics in results.items():
        print_experiment(title, metrics)
    write_json(results, json_path)


def write_json(results: Mapping[str, Metrics], path: Path | None) -> None:
    if path:
        path.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")

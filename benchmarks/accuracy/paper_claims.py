"""Tests the papers' claims on CASIA-B, training each compact recipe from one initial checkpoint.

Reports rank-1 of the NM probes as `gaitway evaluate` computes it, with one occlusion draw. Runs and
results are stored in `--out`, and repeating the command resumes it.
"""

import argparse
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import yaml

from benchmarks.support.common import build_gaitway_command
from gaitway.cli.terminal import print_message
from gaitway_models.bundles.bundle import Bundle
from gaitway_training.evaluation.embedding import SequenceEmbedder
from gaitway_training.evaluation.occlusion import OcclusionSetting
from gaitway_training.evaluation.protocols import DataSelection, Protocol
from gaitway_training.evaluation.run import compute_protocol_metrics
from gaitway_training.evaluation.splits import ProtocolSplits
from testing.training import RECIPE_DIRECTORY

# Recipe name, seed, and the occlusion settings to evaluate.
EXPERIMENTS = [
    ("baseline_1", 0, ["none", "consistent", "moving"]),
    ("baseline_2", 0, ["none", "consistent"]),
    ("deferred_concat", 0, ["consistent"]),
    ("restored", 0, ["consistent"]),
    ("complex_deferred_concat", 0, ["consistent"]),
    ("guided_add", 0, ["consistent"]),
    ("conv3d", 0, ["consistent"]),
    ("conv3d_and_deferred_concat", 0, ["consistent"]),
    ("deferred_concat_moving", 0, ["moving"]),
    ("conv3d_moving", 0, ["moving"]),
    ("gaitpattern", 0, ["none"]),
    ("baseline_2", 1, ["consistent"]),
    ("baseline_2", 2, ["consistent"]),
    ("baseline_2_moving", 0, ["moving"]),
    ("conv3d_wide", 0, ["consistent"]),
]


def run_gaitway(*arguments: object) -> None:
    subprocess.run(build_gaitway_command(*arguments), check=True)


def train_recipe(name: str, seed: int, options: argparse.Namespace, *extra: object) -> Path:
    """Train the recipe compact_NAME with `seed`, and return its run directory."""
    run_directory = options.out / f"{name}-{seed}"
    run_directory.mkdir(parents=True, exist_ok=True)
    fields = yaml.safe_load((RECIPE_DIRECTORY / f"compact_{name}.yaml").read_text())
    recipe = run_directory / f"compact_{name}.yaml"
    recipe.write_text(yaml.safe_dump({**fields, "seed": seed}))
    steps = ("--steps", options.steps) if options.steps else ()
    run_gaitway("train", recipe, "--data", options.data, "--out", run_directory, *steps, *extra)
    return run_directory


def measure_rank_1(plan: ProtocolSplits, bundle: Bundle, occlusion: str) -> float:
    embedder = SequenceEmbedder(bundle)
    if occlusion == "none":
        embedded = embedder.embed_sequences(plan.sequences)
    else:
        embedded = embedder.embed_occluded(plan, OcclusionSetting(occlusion, occlusion), draw=0)
    return compute_protocol_metrics(plan, bundle, embedded)["closed_set"]["NM"]["gait"]["rank_1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="CASIA-B, with its partition")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, help="override each recipe's step count")
    options = parser.parse_args()
    split = DataSelection(options.data).build_splits(Protocol.CASIA_B).closed_set
    plan = ProtocolSplits(replace(split, groups={"NM": split.groups["NM"]}))
    initial_run = train_recipe("start", 0, options)
    for name, seed, occlusions in EXPERIMENTS:
        run_directory = options.out / f"{name}-{seed}"
        if not (results_path := run_directory / "figures.json").exists():
            if not (bundle_directory := run_directory / "bundle").exists():
                train_recipe(name, seed, options, "--start-from", initial_run)
                run_gaitway("export", run_directory, "--out", bundle_directory)
            results = {
                setting: measure_rank_1(plan, Bundle.load_directory(bundle_directory), setting)
                for setting in occlusions
            }
            results_path.write_text(json.dumps(results))
        print_message(f"{name}, seed {seed}: {results_path.read_text()}")


if __name__ == "__main__":
    main()

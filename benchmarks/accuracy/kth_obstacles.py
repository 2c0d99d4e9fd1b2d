"""KTH rank-1 with an obstacle overlaid on the probes, with and without the occlusion regressor."""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy.kth import get_video_path, parse_kth_options
from benchmarks.support import common
from benchmarks.support.obstacles import OBSTACLES, compute_obstacle_region, overlay_obstacle
from benchmarks.support.server_evaluator import ServerEvaluator
from gaitway import EmbeddedTrack
from gaitway.cli.terminal import build_text_table, console, print_message
from gaitway_models.bundles.bundle import Bundle
from gaitway_training.data import LabeledSequence
from gaitway_training.evaluation.metrics import Metrics
from gaitway_training.evaluation.splits import ProtocolSplits


def copy_without_locator(bundle: Bundle, directory: Path) -> Path:
    """Copy `bundle` without its occlusion regressor: no realignment, and all parts compared."""
    for name in bundle.files:
        shutil.copyfile(bundle.directory / name, directory / name)
    return Bundle.write_manifest(
        directory, bundle.manifest.model_copy(update={"locator": None})
    ).directory


def render_occluded_probe(
    obstacle: str, unoccluded: dict[LabeledSequence, EmbeddedTrack], probe: LabeledSequence
) -> bytes:
    return overlay_obstacle(probe.path, compute_obstacle_region(obstacle, unoccluded[probe].boxes))


def measure_obstacles(bundle: Path, plan: ProtocolSplits, worker_count: int) -> dict[str, Metrics]:
    """Return metrics by obstacle. A probe not acquired without an obstacle is a miss for all."""
    with common.serve_bundle(bundle) as client:
        evaluator = ServerEvaluator(client, get_video_path, worker_count)
        unoccluded = evaluator.embed_probes(plan.probes, get_video_path)
        results = {"none": evaluator.compute_metrics(plan, unoccluded)}
        for obstacle in OBSTACLES:
            tracks = evaluator.embed_probes(
                unoccluded, partial(render_occluded_probe, obstacle, unoccluded)
            )
            results[obstacle] = evaluator.compute_metrics(plan, tracks)
    return results


def format_row(metrics: Metrics) -> list[str]:
    """Return a table row: rank-1 by scene and overall, and the failure-to-acquire count."""
    scenes = [modalities["gait"] for modalities in metrics["closed_set"].values()]
    probes = metrics["acquisition"]["probes"]
    overall = sum(scene["rank_1"] * scene["probes"] for scene in scenes) / probes["walks"]
    return [*(f"{scene['rank_1']:.1f}" for scene in scenes), f"{overall:.1f}", probes["failed"]]


def main() -> None:
    options, all_splits = parse_kth_options(common.create_benchmark_parser(__doc__))
    plan, bundle = ProtocolSplits(all_splits.closed_set), Bundle.load_directory(options.bundle)
    if bundle.manifest.locator is None:
        raise SystemExit(f"The bundle in {bundle.directory} has no occlusion regressor (locator).")
    with TemporaryDirectory() as directory:
        bundles = {
            "with": bundle.directory,
            "without": copy_without_locator(bundle, Path(directory)),
        }
        results = {
            name: measure_obstacles(path, plan, options.workers) for name, path in bundles.items()
        }
    rows = [
        [obstacle, locator, *format_row(results[locator][obstacle])]
        for obstacle in results["with"]
        for locator in results
    ]
    print_message(
        f"KTH with overlaid obstacles, {common.describe_splits(plan)}: rank-1, %", style="bold"
    )
    console.print(
        build_text_table(["Obstacle", "Locator", *plan.closed_set.groups, "All", "Refused"], rows)
    )
    common.write_json(results, options.json)


if __name__ == "__main__":
    main()

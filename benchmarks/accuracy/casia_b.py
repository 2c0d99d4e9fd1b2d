"""CASIA-B through the SDK: rank-1, open-set and verification metrics, optionally occluded."""

from functools import partial

from benchmarks.support import common
from benchmarks.support.server_evaluator import ServerEvaluator
from gaitway import Client, Silhouettes
from gaitway_training.data import LabeledSequence
from gaitway_training.evaluation.metrics import Metrics, aggregate_draws
from gaitway_training.evaluation.occlusion import PAPER_DRAW_COUNT, OcclusionSetting
from gaitway_training.evaluation.protocols import DataSelection, Protocol
from gaitway_training.evaluation.splits import ProtocolSplits


def load_silhouettes(sequence: LabeledSequence, is_probe: bool, draw: int | None) -> Silhouettes:
    masks = sequence.load().silhouettes
    if draw is not None:
        masks = OcclusionSetting().occlude_silhouettes(masks, sequence, is_probe, draw)
    return Silhouettes(masks)


def measure_draw(
    client: Client, plan: ProtocolSplits, draw: int | None, worker_count: int
) -> Metrics:
    """Return the metrics for the occlusion draw with index `draw`, or unoccluded if it is None."""
    evaluator = ServerEvaluator(
        client, partial(load_silhouettes, is_probe=False, draw=draw), worker_count
    )
    tracks = evaluator.embed_probes(
        plan.probes, partial(load_silhouettes, is_probe=True, draw=draw)
    )
    return evaluator.compute_metrics(plan, tracks)


def main() -> None:
    parser = common.create_benchmark_parser(__doc__)
    common.add_data_options(parser)
    parser.add_argument("--occluded", action="store_true", help="occlude gallery and probes")
    parser.add_argument(
        "--draws", type=int, default=PAPER_DRAW_COUNT, help="number of occlusion draws"
    )
    options = parser.parse_args()
    if options.quick:
        options.people, options.probe_share, options.draws = options.people or "073-074", 0.2, 1
    plan = DataSelection(options.data, options.people).build_splits(Protocol.CASIA_B)
    plan = common.subsample_probes(plan, options.probe_share)
    with common.serve_bundle(options.bundle) as client:
        draws = range(options.draws) if options.occluded else [None]
        metrics = aggregate_draws(
            [measure_draw(client, plan, draw, options.workers) for draw in draws]
        )
    name = f"Occluded CASIA-B (draws: {options.draws})" if options.occluded else "CASIA-B"
    common.report_results({f"{name}, {common.describe_splits(plan)}": metrics}, options.json)


if __name__ == "__main__":
    main()

"""KTH through the SDK: ranks by scene, open-set and verification metrics."""

from argparse import ArgumentParser, Namespace
from operator import attrgetter

from benchmarks.support import common
from benchmarks.support.server_evaluator import ServerEvaluator
from gaitway_training.evaluation.metrics import aggregate_draws
from gaitway_training.evaluation.protocols import DataSelection, Protocol
from gaitway_training.evaluation.splits import ProtocolSplits

get_video_path = attrgetter("path")


def parse_kth_options(parser: ArgumentParser) -> tuple[Namespace, ProtocolSplits]:
    """Parse the command line, and return its options and the KTH splits that they select."""
    common.add_data_options(parser, "kth")
    options = parser.parse_args()
    if options.quick:
        options.people, options.probe_share = options.people or "01-02", 0.1
    plan = DataSelection(options.data, options.people).build_splits(Protocol.KTH)
    return options, common.subsample_probes(plan, options.probe_share)


def main() -> None:
    options, plan = parse_kth_options(common.create_benchmark_parser(__doc__))
    with common.serve_bundle(options.bundle) as client:
        evaluator = ServerEvaluator(client, get_video_path, options.workers)
        tracks = evaluator.embed_probes(plan.probes, get_video_path)
        metrics = aggregate_draws([evaluator.compute_metrics(plan, tracks)])
    common.report_results({f"KTH, {common.describe_splits(plan)}": metrics}, options.json)


if __name__ == "__main__":
    main()

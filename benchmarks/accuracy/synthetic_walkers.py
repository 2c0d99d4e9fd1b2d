"""Measures the RGB branch's gain and false match risk on synthetic video, through the SDK.

The walker seeds are disjoint from those used in training. Each clip has its own camera and light.
"""

import io
import zlib
from pathlib import Path

from benchmarks.support import common
from benchmarks.support.server_evaluator import ServerEvaluator
from gaitway_models.synthetic import Person, Scene, Shot, Walker, write_video
from gaitway_training.data import LabeledSequence, SequenceFormat
from gaitway_training.evaluation.metrics import aggregate_draws
from gaitway_training.evaluation.splits import ProtocolSplits, Split

FIRST_WALKER_SEED = 500_000
_OUTFIT_SEED_OFFSET = 100_000
UNIFORM_OUTFIT_SEED = 700_000


def list_sequences(subject_count: int, condition: str, indices: range) -> list[LabeledSequence]:
    """List sequences that have no file. `render_sequence` generates their video."""
    seeds = range(FIRST_WALKER_SEED, FIRST_WALKER_SEED + subject_count)
    return [
        LabeledSequence(str(seed), condition, str(index), Path(), SequenceFormat.VIDEO)
        for seed in seeds
        for index in indices
    ]


def render_sequence(sequence: LabeledSequence) -> bytes:
    seed = int(sequence.subject)
    outfit_seeds = {
        "own": seed,
        "other": seed + _OUTFIT_SEED_OFFSET,
        "uniform": UNIFORM_OUTFIT_SEED,
    }
    return render_video(seed, outfit_seeds[sequence.condition], zlib.crc32(sequence.name.encode()))


def render_video(walker_seed: int, outfit_seed: int, shot_seed: int) -> bytes:
    file, person = io.BytesIO(), Person(Walker.from_seed(walker_seed, outfit_seed))
    write_video(Scene((person,), Shot.from_seed(shot_seed)), file)
    return file.getvalue()


def build_experiments(subject_count: int, probe_count: int) -> dict[str, ProtocolSplits]:
    reference_indices, probe_indices = range(1), range(1, probe_count + 1)
    probe_groups = {
        "unchanged": list_sequences(subject_count, "own", probe_indices),
        "changed": list_sequences(subject_count, "other", probe_indices),
    }
    individual = Split(list_sequences(subject_count, "own", reference_indices), probe_groups)
    uniform = Split(
        list_sequences(subject_count, "uniform", reference_indices),
        {"uniform": list_sequences(subject_count, "uniform", probe_indices)},
    )
    return {
        "each in their own clothes": ProtocolSplits(individual, verify=individual),
        "all in the same clothes": ProtocolSplits(uniform, verify=uniform),
    }


def main() -> None:
    parser = common.create_benchmark_parser(__doc__)
    parser.add_argument("--people", type=int, default=30)
    parser.add_argument("--takes", type=int, default=1, help="probes per subject and outfit")
    options = parser.parse_args()
    subject_count = 2 if options.quick else options.people
    results = {}
    with common.serve_bundle(options.bundle) as client:
        evaluator = ServerEvaluator(client, render_sequence, options.workers)
        for name, plan in build_experiments(subject_count, options.takes).items():
            tracks = evaluator.embed_probes(plan.probes, render_sequence)
            metrics = evaluator.compute_metrics(plan, tracks)
            results[f"Synthetic: {subject_count} walkers, {name}"] = aggregate_draws([metrics])
    common.report_results(results, options.json)


if __name__ == "__main__":
    main()

"""Error rates through the SDK, with default settings: under defects, and on unseen cameras.

`--data` holds kth, biisc, pets09, intel, and casia-b and casia-c as one NNN.npz a subject.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks.accuracy import intel, pets09, synthetic_walkers
from benchmarks.accuracy.comparison_trials import Count, Gallery, Probe, Recording, TrialRunner
from benchmarks.accuracy.defect_trials import (
    Condition,
    Results,
    list_kth,
    list_mask_conditions,
    list_packed,
    list_video_conditions,
    measure_condition,
)
from benchmarks.support import common
from benchmarks.support.excerpts import extract_excerpts
from benchmarks.support.tracking_metrics import score_tracking
from gaitway.cli.terminal import print_message

_INTEL_VISIT_EDGES = (50, 210, 470, 720, 900, 1220, 1380)  # frame indices, model-labelled

type Section = Callable[[TrialRunner, Path], Iterable[tuple[str, Results]]]


def measure_defects(
    list_conditions: Callable[[TrialRunner, Path], Iterable[tuple[str, Condition]]],
    runner: TrialRunner,
    data: Path,
) -> Iterable[tuple[str, Results]]:
    pooled: dict[str, Results] = defaultdict(lambda: defaultdict(Count))
    for name, condition in list_conditions(runner, data):
        yield name, (results := measure_condition(runner, condition))
        group = "design defects" if name.endswith("(design)") else "held-out defects"
        for measure, count in results.items():
            pooled[f"{name.partition(':')[0]}: pooled {group}"][measure] += count
    yield from pooled.items()


def measure_open_set(runner: TrialRunner, gallery: Gallery, probes: list[Probe]) -> Results:
    return {
        "TPIR": runner.measure_tpir(gallery, probes),
        "FPIR": runner.measure_fpir(gallery, probes),
        "Refused": Count.from_outcomes(probe.template is None for probe in probes),
    }


def measure_verify(runner: TrialRunner, gallery: Gallery, probes: list[Probe]) -> Results:
    return {
        "FMR": runner.measure_verify(gallery, probes, is_mated=False),
        "1 - FNMR": runner.measure_verify(gallery, probes, is_mated=True),
    }


def measure_casia_b(runner: TrialRunner, data: Path) -> Iterable[tuple[str, Results]]:
    gallery = runner.enroll(list_packed(data / "casia-b", range(75, 100), ["nm-01"]))
    probes = runner.embed(list_packed(data / "casia-b", range(75, 125), ["nm-05", "nm-06"]))
    yield "CASIA-B open set", measure_open_set(runner, gallery, probes)


def measure_casia_c(runner: TrialRunner, data: Path) -> Iterable[tuple[str, Results]]:
    gallery = runner.enroll(list_packed(data / "casia-c", range(1, 39), ["fn00"]))
    names = ["fn01", "fn02", "fn03", "fq", "fs", "fb"]
    recordings = list_packed(data / "casia-c", range(1, 77), names)
    probes = runner.embed(recordings + list_packed(data / "casia-c", range(39, 77), ["fn00"]))
    yield "CASIA-C open set", measure_open_set(runner, gallery, probes)
    yield "CASIA-C Verify, every fifth probe", measure_verify(runner, gallery, probes[::5])


def measure_kth(runner: TrialRunner, data: Path) -> Iterable[tuple[str, Results]]:
    subjects, enrolled = range(1, 16), range(1, 9)
    patterns = {"d1": "d1/pass-[34].mp4"} | {
        scene: f"{scene}/*.mp4" for scene in ("d2", "d3", "d4")
    }
    probes = {
        scene: runner.embed(list_kth(data, subjects, each)) for scene, each in patterns.items()
    }
    gallery = runner.enroll(list_kth(data, enrolled, "d1/pass-[12].mp4"))
    other_passes = runner.embed(list_kth(data, subjects[len(enrolled) :], "d1/pass-[12].mp4"))
    every_probe = [probe for group in [*probes.values(), other_passes] for probe in group]
    yield "KTH open set", measure_open_set(runner, gallery, every_probe)
    same_view = Count()
    for scene in ("d1", "d3", "d4"):  # the direction changes between the passes of d2
        gallery = runner.enroll(list_kth(data, subjects, f"{scene}/pass-1.mp4"))
        same_view += runner.measure_verify(gallery, probes[scene], is_mated=False)
    yield "KTH Verify, same scene", {"FMR": same_view}


def measure_biisc(runner: TrialRunner, data: Path) -> Iterable[tuple[str, Results]]:
    def list_recordings(view: str, pattern: str) -> list[Recording]:
        paths = sorted((data / "biisc").glob(f"*/{view}/{pattern}.avi"))
        return [Recording(path.parts[-3], partial(Path, path)) for path in paths]

    references = list_recordings("left", "call")
    probes = {
        "left": runner.embed(
            r for r in list_recordings("left", "*") if r.load_media().stem != "call"
        )
    }
    probes |= {view: runner.embed(list_recordings(view, "*")) for view in ("right", "front")}
    reference_probes = runner.embed(references)
    results: Results = defaultdict(Count)
    for gallery in map(runner.enroll, (references[:5], references[5:])):
        for view, group in probes.items():
            results[f"TPIR, {view}"] += runner.measure_tpir(gallery, group)
        for group in (*probes.values(), reference_probes):
            results["FPIR"] += runner.measure_fpir(gallery, group)
        results["FMR, same view"] += runner.measure_verify(gallery, probes["left"], is_mated=False)
    for view in ("right", "front"):
        gallery = runner.enroll(list_recordings(view, "call"))
        results["FMR, same view"] += runner.measure_verify(gallery, probes[view], is_mated=False)
    outcomes = (probe.template is None for group in probes.values() for probe in group)
    yield "BIISC, enrolled walking left", results | {"Refused": Count.from_outcomes(outcomes)}


def measure_pets09(runner: TrialRunner, data: Path) -> Iterable[tuple[str, Results]]:
    truth, video = pets09.read_ground_truth(data / "pets09"), data / "pets09/video.avi"
    people = pets09.group_visits(data / "pets09", truth)
    pets09.enroll_visits(runner.client, video, truth, [visits[0] for visits in people])
    tracks = runner.client.identify(video, top_k=len(people)).tracks
    counts = pets09.count_reidentifications(
        people, tracks, score_tracking(truth, pets09.index_track_boxes(tracks)).matches
    )
    names = {"Matched": "right_match", "Matched wrongly": "wrong_match"}
    yield (
        "PETS09, later visits",
        {name: Count(counts[key], counts["probes"]) for name, key in names.items()},
    )


def measure_intel(runner: TrialRunner, data: Path) -> Iterable[tuple[str, Results]]:
    """Each walker alone in a gallery, against the five others."""
    visits = {str(start): (range(start, end), None) for start, end in pairwise(_INTEL_VISIT_EDGES)}
    cuts = extract_excerpts(data / "intel" / intel.VIDEO_NAME, visits)
    recordings = [Recording(name, partial(cuts.__getitem__, name)) for name in cuts]
    probes = runner.embed(recordings)
    galleries = (runner.enroll([recording]) for recording in recordings)
    counts = (runner.measure_verify(gallery, probes, is_mated=False) for gallery in galleries)
    refused = Count.from_outcomes(probe.template is None for probe in probes)
    yield "Intel clip, one-subject galleries", {"FMR": sum(counts, Count()), "Refused": refused}


def measure_uniform(runner: TrialRunner, _: Path) -> Iterable[tuple[str, Results]]:
    """Synthetic walkers as video: all in one uniform, and non-mated probes in enrolled clothes."""

    def list_recordings(
        seeds: range, take: int, get_outfit: Callable[[int], int]
    ) -> list[Recording]:
        def render_video(seed: int) -> bytes:
            shot_seed = zlib.crc32(f"{seed}/{take}".encode())
            return synthetic_walkers.render_video(seed, get_outfit(seed), shot_seed)

        return [Recording(str(seed), partial(render_video, seed)) for seed in seeds]

    seeds = range(synthetic_walkers.FIRST_WALKER_SEED, synthetic_walkers.FIRST_WALKER_SEED + 45)
    gallery = runner.enroll(
        list_recordings(seeds[:15], 0, lambda _: synthetic_walkers.UNIFORM_OUTFIT_SEED)
    )
    probes = runner.embed(
        list_recordings(seeds, 1, lambda _: synthetic_walkers.UNIFORM_OUTFIT_SEED)
    )
    results = measure_open_set(runner, gallery, probes) | measure_verify(runner, gallery, probes)
    yield "Synthetic walkers in one uniform", results
    gallery = runner.enroll(list_recordings(seeds[:15], 0, lambda seed: seed))
    probes = runner.embed(
        list_recordings(seeds[:30], 1, lambda seed: seeds[(seed - seeds[0]) % 15])
    )
    results = measure_open_set(runner, gallery, probes) | measure_verify(runner, gallery, probes)
    yield "Synthetic walkers, non-mated probes in an enrolled subject's clothes", results


SECTIONS: dict[str, Section] = {
    "masks": partial(measure_defects, list_mask_conditions),
    "all-masks": partial(measure_defects, partial(list_mask_conditions, is_complete=True)),
    "video": partial(measure_defects, list_video_conditions),
    "casia-b": measure_casia_b,
    "casia-c": measure_casia_c,
    "kth": measure_kth,
    "biisc": measure_biisc,
    "pets09": measure_pets09,
    "intel": measure_intel,
    "uniform": measure_uniform,
}


def main() -> None:
    parser = common.create_benchmark_parser(__doc__)
    common.add_data_directory_option(parser, ".")
    parser.add_argument(
        "--sections",
        nargs="+",
        choices=SECTIONS,
        default=[name for name in SECTIONS if name != "all-masks"],
    )
    options = parser.parse_args()
    report = {}
    with common.serve_bundle(options.bundle) as client:
        runner = TrialRunner(client, options.workers)
        for section in ["casia-c"] if options.quick else options.sections:
            for title, results in SECTIONS[section](runner, options.data):
                print_message(
                    f"{title}: " + "; ".join(f"{name} {count}" for name, count in results.items())
                )
                report[title] = {name: vars(count) for name, count in results.items()}
    common.write_json(report, options.json)


if __name__ == "__main__":
    main()

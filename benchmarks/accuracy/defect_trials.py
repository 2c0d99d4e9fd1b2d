"""False matches under a defect that the non-mated probes share with some or all of the gallery."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.comparison_trials import Count, Gallery, Recording, TrialRunner
from benchmarks.accuracy.mask_defects import DESIGN_DEFECTS, HELD_OUT_DEFECTS, Defect, apply_defect
from benchmarks.accuracy.recorder_cases import transcode_clip
from benchmarks.support.unpack_casia_b import read_packed_sequences
from gaitway import Media, Silhouettes
from gaitway_models.arrays import Pixels

_MAX_FRAMES = 60
_COMMON_DEFECTS = ("3 pixels fatter", "ground shadow", "legs only", "floor reflection")

type Results = dict[str, Count]

VIDEO_FILTERS = {
    "rolled 15 degrees": "scale=320:240,rotate=15*PI/180:fillcolor=gray",
    "stretched to 16:9": "scale=426:240,setsar=1",
    "three quarters width": "scale=240:240,setsar=1",
    "half width": "scale=160:240,setsar=1",
    "upside down": "hflip,vflip",
    "sideways": "transpose=1",
    "pink infrared": "lutyuv=u=140:v=145",
    "fisheye": "scale=320:240,v360=flat:fisheye:ih_fov=110:iv_fov=94:h_fov=130:v_fov=130:w=320:h=320,setsar=1",  # noqa: E501
    "clock overlay": r"scale=320:240,drawtext=text='CAM_01_%{pts\:hms}':fontsize=22:fontcolor=white:borderw=2:x=40:y=190",  # noqa: E501
}


class Condition(NamedTuple):
    """Recordings under one defect, and a gallery of other subjects without it."""

    references: Sequence[Recording]
    probes: Sequence[Recording]
    clean_gallery: Gallery
    single_count: int  # how many of the references are also enrolled singly


def measure_condition(runner: TrialRunner, condition: Condition) -> Results:
    """Measure a gallery that shares the defect, one such reference among clean ones, and 1:1."""
    gallery, probes = runner.enroll(condition.references), runner.embed(condition.probes)
    results = {
        "FPIR, shared": runner.measure_fpir(gallery, probes),
        "FPIR, one among clean": Count(),
        "FMR, one subject": Count(),
        "TPIR, shared": runner.measure_tpir(gallery, probes),
        "Refused": Count.from_outcomes(probe.template is None for probe in probes),
    }
    clean = condition.clean_gallery
    for reference in condition.references[: condition.single_count]:
        single = runner.enroll([reference])
        results["FMR, one subject"] += runner.measure_verify(single, probes, is_mated=False)
        added = runner.enroll([reference], clean.name)
        mixed = clean._replace(subject_ids=clean.subject_ids | added.subject_ids)
        results["FPIR, one among clean"] += runner.measure_fpir(mixed, probes)
        if added.enrolled_ids:
            runner.client.delete_subject(reference.subject_id, gallery=clean.name)
    return results


@cache
def load_sequences(path: Path) -> dict[str, Pixels]:
    return read_packed_sequences(path)


def list_packed(
    directory: Path, subjects: Sequence[int], names: Sequence[str], defect: Defect | None = None
) -> list[Recording]:
    """Return these subjects' sequences whose names start with one of `names`."""

    def load_media(masks: Pixels) -> Media:
        return Silhouettes(apply_defect(masks[:_MAX_FRAMES], defect) if defect else masks)

    return [
        Recording(f"{directory.name}-{subject}", partial(load_media, masks))
        for subject in subjects
        for name, masks in load_sequences(directory / f"{subject:03}.npz").items()
        if name.startswith(tuple(names))
    ]


def list_kth(
    data: Path, subjects: Sequence[int], pattern: str, convert: Callable[[Path], Media] = Path
) -> list[Recording]:
    return [
        Recording(f"kth-{subject}", partial(convert, path))
        for subject in subjects
        for path in sorted((data / "kth" / f"{subject:02}").glob(pattern))
    ]


def list_mask_conditions(
    runner: TrialRunner, data: Path, is_complete: bool = False
) -> Iterator[tuple[str, Condition]]:
    """CASIA-B's test subjects from the side under each mask defect, then CASIA-C.

    Args:
        is_complete: Include every design defect, not only the most common ones.
    """
    casia_b, casia_c = data / "casia-b", data / "casia-c"
    clean = runner.enroll(list_packed(casia_b, range(115, 125), ["nm-01/090"]))
    names = DESIGN_DEFECTS if is_complete else _COMMON_DEFECTS
    design_defects = {name: DESIGN_DEFECTS[name] for name in names}
    design_defects |= {"rectangles": _draw_rectangles, "noise": _draw_noise}
    defects = HELD_OUT_DEFECTS | {f"{name} (design)": each for name, each in design_defects.items()}
    for name, defect in defects.items():
        references = list_packed(casia_b, range(75, 87), ["nm-01/090"], defect)
        probes = list_packed(casia_b, range(75, 115), ["nm-05/090"], defect)
        yield f"Masks: {name}", Condition(references, probes, clean, single_count=6)
    references = list_packed(casia_c, range(1, 39), ["fn00"])
    probes = list_packed(casia_c, range(1, 77), ["fn01"])
    yield "Masks: CASIA-C (design)", Condition(references, probes, clean, single_count=6)


def list_video_conditions(runner: TrialRunner, data: Path) -> Iterator[tuple[str, Condition]]:
    """KTH's first scene through each of `VIDEO_FILTERS`. Needs `ffmpeg` on PATH."""
    clean = runner.enroll(list_kth(data, range(4, 8), "d1/pass-1.mp4"))
    for name, video_filter in VIDEO_FILTERS.items():
        arguments = f"-vf {video_filter} -c:v libx264 -preset veryfast -crf 18 -f mp4"
        convert = cache(partial(transcode_clip, arguments))
        references = list_kth(data, range(1, 8), "d1/pass-1.mp4", convert)
        probes = list_kth(data, [1, 2, 3, *range(8, 16)], "d1/pass-3.mp4", convert)
        yield f"Video: {name} (design)", Condition(references, probes, clean, single_count=2)


def _draw_rectangles(masks: Pixels) -> Pixels:
    """Replace each body by its bounding box."""
    rows, columns = masks.any(axis=2, keepdims=True), masks.any(axis=1, keepdims=True)
    return (rows & columns) * np.uint8(255)


def _draw_noise(masks: Pixels) -> Pixels:
    rng = np.random.default_rng(int(masks.sum()))
    return (rng.random((20, 64, 64)) < 0.5) * np.uint8(255)

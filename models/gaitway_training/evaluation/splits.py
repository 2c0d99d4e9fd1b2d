"""The gallery and probe splits of each protocol, shared with the benchmarks."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from gaitway_models.errors import UserError
from gaitway_training.data import LabeledSequence

CASIA_B_GALLERY = ("nm-01", "nm-02", "nm-03", "nm-04")
CASIA_B_PROBES = {"NM": ("nm-05", "nm-06"), "BG": ("bg-01", "bg-02"), "CL": ("cl-01", "cl-02")}
KTH_SCENES = ("d1", "d2", "d3", "d4")
ALL_PROBES = "all"


class Ranking(Enum):
    """The gallery entries that a search ranks."""

    SEQUENCES = auto()
    SEQUENCES_OF_ONE_VIEW = auto()  # each gallery view separately, excluding the probe's view
    SUBJECTS = auto()  # as in Identify: one score from all of a subject's templates


@dataclass(frozen=True)
class Split:
    """A gallery, and named groups of probes that are reported separately."""

    gallery: list[LabeledSequence]
    groups: Mapping[str, list[LabeledSequence]]
    ranking: Ranking = Ranking.SUBJECTS

    @property
    def probes(self) -> list[LabeledSequence]:
        return [probe for group in self.groups.values() for probe in group]

    def group_gallery_by_view(self) -> dict[str, list[LabeledSequence]]:
        """Return the galleries to search separately: one per view, or a single one keyed by ""."""
        if self.ranking is not Ranking.SEQUENCES_OF_ONE_VIEW:
            return {"": self.gallery}
        by_view: dict[str, list[LabeledSequence]] = {}
        for reference in self.gallery:
            by_view.setdefault(reference.view, []).append(reference)
        return dict(sorted(by_view.items()))

    def includes_view_pair(self, probe_view: str, gallery_view: str) -> bool:
        """Return whether the metrics include searches between these views."""
        return self.ranking is not Ranking.SEQUENCES_OF_ONE_VIEW or probe_view != gallery_view


@dataclass(frozen=True)
class ProtocolSplits:
    """The splits that a protocol evaluates. A sequence in several of them is embedded once."""

    closed_set: Split | None = None
    open_set: Split | None = None
    verify: Split | None = None

    @property
    def gallery(self) -> list[LabeledSequence]:
        return list(dict.fromkeys(each for split in self._splits for each in split.gallery))

    @property
    def probes(self) -> list[LabeledSequence]:
        return list(dict.fromkeys(probe for split in self._splits for probe in split.probes))

    @property
    def sequences(self) -> list[LabeledSequence]:
        return list(dict.fromkeys(self.gallery + self.probes))

    @property
    def _splits(self) -> list[Split]:
        return [split for split in (self.closed_set, self.open_set, self.verify) if split]


def split_casia_b(sequences: Sequence[LabeledSequence]) -> ProtocolSplits:
    """Build the standard cross-view split, and those of `split_casia_b_open_set`."""
    gallery = _filter_conditions(sequences, CASIA_B_GALLERY)
    groups = {name: _filter_conditions(sequences, each) for name, each in CASIA_B_PROBES.items()}
    closed_set = _build_cross_view_split(gallery, groups, "SUBJECT/nm-01/090")
    return replace(split_casia_b_open_set(sequences), closed_set=closed_set)


def split_casia_b_open_set(sequences: Sequence[LabeledSequence]) -> ProtocolSplits:
    """Enroll nm-01 of half of the subjects, and probe with nm-05 and nm-06 of all."""
    gallery = _keep_first_half(_filter_conditions(sequences, ["nm-01"]))
    groups = {"NM": _filter_conditions(sequences, CASIA_B_PROBES["NM"])}
    split = _build_split(gallery, groups, "SUBJECT/nm-01/090")
    return ProtocolSplits(open_set=split, verify=split)


def split_kth(sequences: Sequence[LabeledSequence]) -> ProtocolSplits:
    """Enroll the first two passes of scene d1, and probe with the other passes, by scene."""
    first_scene = _filter_conditions(sequences, ["d1"])
    gallery = [sequence for sequence in first_scene if sequence.view in ("pass-1", "pass-2")]
    probes = [sequence for sequence in sequences if sequence not in gallery]
    groups = {scene: _filter_conditions(probes, [scene]) for scene in KTH_SCENES}
    split = _build_split(gallery, groups, "SUBJECT/d1/pass-1.mp4")
    return ProtocolSplits(split, Split(_keep_first_half(gallery), split.groups), split)


def split_kth_open_set(sequences: Sequence[LabeledSequence]) -> ProtocolSplits:
    """Build the splits of `split_kth` without the closed set."""
    return replace(split_kth(sequences), closed_set=None)


def split_color_stills(sequences: list[LabeledSequence]) -> ProtocolSplits:
    """Use each camera's stills as the gallery for the other cameras' stills."""
    return ProtocolSplits(
        _build_cross_view_split(sequences, {ALL_PROBES: sequences}, "SUBJECT/01_1.png")
    )


def split_ou_mvlp(sequences: Sequence[LabeledSequence]) -> ProtocolSplits:
    """Enroll condition 01 and probe with 00, across views."""
    gallery, probes = _filter_conditions(sequences, ["01"]), _filter_conditions(sequences, ["00"])
    return ProtocolSplits(_build_cross_view_split(gallery, {ALL_PROBES: probes}, "SUBJECT/01/090"))


def split_grew_local(sequences: Sequence[LabeledSequence]) -> ProtocolSplits:
    """Enroll condition 01 and probe with 02, since the official probes are unlabeled."""
    gallery, probes = _filter_conditions(sequences, ["01"]), _filter_conditions(sequences, ["02"])
    layout = "SUBJECT/01/SEQUENCE"
    return ProtocolSplits(_build_split(gallery, {ALL_PROBES: probes}, layout, Ranking.SEQUENCES))


def split_grew_official(sequences: Sequence[LabeledSequence]) -> Split:
    """Enroll conditions 01 and 02, and probe with the unlabeled condition 03."""
    gallery = _filter_conditions(sequences, ["01", "02"])
    groups = {ALL_PROBES: _filter_conditions(sequences, ["03"])}
    return _build_split(gallery, groups, "probe/03/SEQUENCE", Ranking.SEQUENCES)


def split_gait3d(
    sequences: Sequence[LabeledSequence], probe_names: Collection[str]
) -> ProtocolSplits:
    """Probe with `probe_names`, each subject-condition-view, and enroll the other sequences."""
    if not probe_names:
        raise UserError("Gait3D needs a partition file with a PROBE_SET. Give it with --partition.")
    gallery: list[LabeledSequence] = []
    probes: list[LabeledSequence] = []
    for sequence in sequences:
        is_probe = f"{sequence.subject}-{sequence.condition}-{sequence.view}" in probe_names
        (probes if is_probe else gallery).append(sequence)
    layout = "SUBJECT/camid0_videoid2/seq0"
    return ProtocolSplits(_build_split(gallery, {ALL_PROBES: probes}, layout, Ranking.SEQUENCES))


def split_directories(
    gallery: list[LabeledSequence], probes: list[LabeledSequence]
) -> ProtocolSplits:
    """Use the given gallery and probes. Non-mated probes are excluded from the closed set."""
    layout = "gallery/SUBJECT/clip.mp4 and probe/SUBJECT/clip.mp4"
    enrolled = {reference.subject for reference in gallery}
    mated = [probe for probe in probes if probe.subject in enrolled]
    open_set = Split(gallery, {ALL_PROBES: probes})
    return ProtocolSplits(_build_split(gallery, {ALL_PROBES: mated}, layout), open_set, open_set)


def _filter_conditions(
    sequences: Sequence[LabeledSequence], conditions: Collection[str]
) -> list[LabeledSequence]:
    return [sequence for sequence in sequences if sequence.condition in conditions]


def _keep_first_half(sequences: list[LabeledSequence]) -> list[LabeledSequence]:
    """Keep the first half of the subjects, rounded up: 075-099 of CASIA-B, and 01-08 of KTH."""
    subject_ids = list(dict.fromkeys(sequence.subject for sequence in sequences))
    enrolled = set(subject_ids[: math.ceil(len(subject_ids) / 2)])
    return [sequence for sequence in sequences if sequence.subject in enrolled]


def _build_cross_view_split(
    gallery: list[LabeledSequence], groups: Mapping[str, list[LabeledSequence]], layout: str
) -> Split:
    split = _build_split(gallery, groups, layout, Ranking.SEQUENCES_OF_ONE_VIEW)
    if len(split.group_gallery_by_view()) < 2:
        raise UserError("This protocol compares different views, and the gallery has only one.")
    return split


def _build_split(
    gallery: list[LabeledSequence],
    groups: Mapping[str, list[LabeledSequence]],
    layout: str,
    ranking: Ranking = Ranking.SUBJECTS,
) -> Split:
    split = Split(gallery, {name: probes for name, probes in groups.items() if probes}, ranking)
    if not (gallery and split.groups):
        missing = "probes" if gallery else "gallery"
        raise UserError(
            f"The data has no {missing} for this protocol, which expects a layout such as {layout}."
        )
    return split

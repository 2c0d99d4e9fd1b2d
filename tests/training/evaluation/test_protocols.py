from pathlib import Path

import numpy as np
import pytest

from gaitway_models.errors import UserError
from gaitway_training.data import LabeledSequence, SequenceFormat
from gaitway_training.evaluation.occlusion import OcclusionSetting, parse_occlusion_settings
from gaitway_training.evaluation.protocols import DataSelection, Protocol
from gaitway_training.evaluation.subject_selection import select_subjects
from testing.datasets import write_partition


def create_layout(root, subject_ids, files) -> DataSelection:
    """Create empty files, which suffice because building splits opens none."""
    for path in (root / subject_id / name for subject_id in subject_ids for name in files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return DataSelection(root)


def list_subject_ids(sequences):
    return sorted({sequence.subject for sequence in sequences})


def test_build_splits_casia_b_follows_published_protocol(tmp_path):
    conditions = [f"nm-0{condition}" for condition in range(1, 7)] + [
        "bg-01",
        "bg-02",
        "cl-01",
        "cl-02",
    ]
    files = [f"{condition}/{view}/x.pkl" for condition in conditions for view in ("000", "090")]
    splits = create_layout(tmp_path, ["074", "075", "124"], files).build_splits(Protocol.CASIA_B)
    assert list_subject_ids(splits.sequences) == ["075", "124"]
    assert {sequence.condition for sequence in splits.closed_set.gallery} == set(conditions[:4])
    groups = {
        name: {probe.condition for probe in probes}
        for name, probes in splits.closed_set.groups.items()
    }
    assert groups == {
        "NM": set(conditions[4:6]),
        "BG": set(conditions[6:8]),
        "CL": set(conditions[8:]),
    }
    assert [sequence.name for sequence in splits.open_set.gallery] == [
        "075/nm-01/000",
        "075/nm-01/090",
    ]
    assert splits.open_set.probes == splits.closed_set.groups["NM"]


def test_build_splits_kth_enrolls_first_two_passes(tmp_path):
    subject_ids = [f"{number:02}" for number in range(1, 16)]
    files = ["d1/pass-1.mp4", "d1/pass-2.mp4", "d1/pass-3.mp4", "d3/pass-1.mp4.refused"]
    splits = create_layout(tmp_path, subject_ids, files).build_splits(Protocol.KTH)
    assert len(splits.closed_set.gallery) == 30
    assert {name: len(probes) for name, probes in splits.closed_set.groups.items()} == {
        "d1": 15,
        "d3": 15,
    }
    assert list_subject_ids(splits.open_set.gallery) == subject_ids[:8]
    assert (
        list_subject_ids(splits.open_set.probes)
        == list_subject_ids(splits.verify.gallery)
        == subject_ids
    )


def test_build_splits_ou_mvlp_selects_published_test_subjects(tmp_path):
    files = ["00/000/x.pkl", "01/000/x.pkl", "01/015/x.pkl"]
    splits = create_layout(tmp_path, ["00001", "00002", "10305", "10307"], files).build_splits(
        Protocol.OU_MVLP
    )
    assert [sequence.name for sequence in splits.probes] == ["00002/00/000", "10307/00/000"]


def test_build_splits_gait3d_takes_probes_from_partition(tmp_path):
    selection = create_layout(tmp_path, ["0001", "0002"], ["cam1/seq0/x.pkl", "cam2/seq0/x.pkl"])
    with pytest.raises(UserError, match="PROBE_SET"):
        selection.build_splits(Protocol.GAIT3D)
    write_partition(tmp_path, ["0001"], ["0002"], PROBE_SET=["0002-cam2-seq0"])
    splits = selection.build_splits(Protocol.GAIT3D)
    assert [sequence.name for sequence in splits.gallery + splits.probes] == [
        "0002/cam1/seq0",
        "0002/cam2/seq0",
    ]


def test_build_splits_color_stills_groups_by_camera(tmp_path):
    selection = create_layout(tmp_path, ["001"], ["01_1.png", "01_2.png", "02_1.png"])
    assert [
        sequence.name for sequence in selection.build_splits(Protocol.COLOR_STILLS).sequences
    ] == [
        "001/01",
        "001/02",
    ]


def test_select_subjects_parses_ids_and_ranges():
    subject_ids = ["001", "002", "010", "anne-marie"]
    assert select_subjects(" 002 - 010, anne-marie,", subject_ids) == subject_ids[1:]
    assert select_subjects("all", subject_ids) == subject_ids
    with pytest.raises(UserError, match="'1-2'"):
        select_subjects("1-2", subject_ids)


def test_parse_occlusion_settings_expands_presets():
    settings = parse_occlusion_settings(["by-type", "mismatched", "unseen", "none/bottom"])
    assert " ".join(map(str, settings)) == (
        "corner horizontal vertical corner/horizontal corner/vertical moving jagged none/bottom"
    )


def test_occlusion_setting_depends_on_role_and_is_seeded_by_draw():
    frames = np.full((2, 64, 64), 255, np.uint8)
    sequence = LabeledSequence("001", "nm-01", "090", Path(), SequenceFormat.PICKLES)
    apply_occlusion = OcclusionSetting("none", "corner").occlude_silhouettes
    assert np.array_equal(apply_occlusion(frames, sequence, False, 0), frames)
    draws = [apply_occlusion(frames, sequence, True, draw).tobytes() for draw in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]

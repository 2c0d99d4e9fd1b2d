import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from benchmarks.support.unpack_casia_b import read_packed_sequences
from gaitway_models.errors import AcquisitionError, Reason, UserError
from gaitway_models.samples.alignment import align_mask
from gaitway_models.samples.codec import encode_sample
from gaitway_models.samples.sample import Sample
from gaitway_training.data import open_dataset
from testing.datasets import (
    render_subject_silhouettes,
    write_partition,
    write_pickle,
    write_pngs,
    write_tree,
)

SILHOUETTES = render_subject_silhouettes("001")
UNCROPPED = np.pad((SILHOUETTES[:11] > 127) * np.uint8(255), [(0, 0), (9, 20), (40, 7)])


def open_single_sequence(root):
    (sequence,) = open_dataset(root).walks
    return sequence


def list_sequence_names(root):
    return [sequence.name for sequence in open_dataset(root).walks]


@pytest.mark.parametrize(
    "convert_mask",
    [
        lambda mask: mask,
        lambda mask: mask > 0,
        lambda mask: mask // 255,
        lambda mask: mask.astype(np.uint16) * 257,
        lambda mask: np.dstack([mask] * 3),
        lambda mask: ~mask,
    ],
    ids=["gray", "one-bit", "labels", "sixteen-bit", "rgb", "inverted"],
)
def test_load_mask_images_any_pixel_format_aligns_in_frame_order(tmp_path, convert_mask):
    write_pngs(tmp_path / "001/nm-01/090", map(convert_mask, [*UNCROPPED, 0 * UNCROPPED[0]]))
    sequence = open_single_sequence(tmp_path)
    assert (sequence.subject, sequence.condition, sequence.view) == ("001", "nm-01", "090")
    assert np.array_equal(sequence.load().silhouettes, [align_mask(mask)[0] for mask in UNCROPPED])


def test_load_mask_images_photographs_raise(tmp_path):
    write_pngs(tmp_path / "a/b", np.random.default_rng(0).integers(0, 256, (3, 90, 60), np.uint8))
    with pytest.raises(AcquisitionError, match="photographs"):
        open_single_sequence(tmp_path).load()


def test_load_mask_images_corrupt_image_names_the_sequence(tmp_path):
    write_pngs(tmp_path / "a/walk-7", UNCROPPED[:2])
    (tmp_path / "a/walk-7/frame-2.png").write_bytes(b"\x89PNG")
    with pytest.raises(AcquisitionError, match="walk-7"):
        open_single_sequence(tmp_path).load()


def test_open_dataset_system_files_and_link_cycles_are_ignored(tmp_path):
    write_pngs(tmp_path / "a/b", UNCROPPED[:2])
    write_pngs(tmp_path / "__MACOSX/a/b", UNCROPPED[:1])
    for name in ("a/b/._frame-1.png", "a/b/Thumbs.db", "a/preview.png", "README.txt"):
        (tmp_path / name).write_bytes(b"x")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert len(open_single_sequence(tmp_path).load()) == 2


def test_open_dataset_ou_mvlp_layout_gives_pickle_tree_labels(tmp_path):
    write_pngs(tmp_path / "Silhouette_015-01/00002", UNCROPPED[:1])
    assert list_sequence_names(tmp_path) == ["00002/01/015"]


def test_open_dataset_grew_layout_gives_pickle_tree_labels(tmp_path):
    for directory in ("train/00001/aa", "test/gallery/7/bb", "test/gallery/7/cc", "test/probe/dd"):
        write_pngs(tmp_path / directory, SILHOUETTES[:2, :, 10:54])
    Image.fromarray(SILHOUETTES[0]).save(tmp_path / "test/probe/dd/dd_gei.png")
    dataset = open_dataset(tmp_path)
    assert list_sequence_names(tmp_path) == [
        "7/01/bb",
        "7/02/cc",
        "probe/03/dd",
        "00001train/00/aa",
    ]
    assert (dataset.train_subjects, dataset.test_subjects) == (["00001train"], ["7"])
    assert np.array_equal(
        dataset.walks[2].load().silhouettes[:, :, 10:54], SILHOUETTES[:2, :, 10:54]
    )


@pytest.mark.parametrize("columns", [slice(None), slice(10, 54)])
def test_load_pickles_aligned_frames_are_unchanged(tmp_path, columns):
    write_pickle(tmp_path / "001/nm-01/090", SILHOUETTES[:, :, columns])
    loaded = open_single_sequence(tmp_path).load().silhouettes
    assert loaded.shape == SILHOUETTES.shape
    assert np.array_equal(loaded[:, :, columns], SILHOUETTES[:, :, columns])


def test_load_pickles_color_modality_gives_masked_rgb_crops(tmp_path):
    masks = np.zeros((2, 128, 128), np.uint8)
    masks[:, :, 32:96] = 255
    images = np.broadcast_to(np.uint8([200, 100, 50])[:, None, None], (2, 3, 128, 128))
    modalities = {"aligned-sils": SILHOUETTES[:2], "ratios": np.full(2, 0.5), "rgbs": images.copy()}
    for name, array in {**modalities, "sils": masks}.items():
        write_pickle(tmp_path / "a/b/c", array, f"c-{name}.pkl")
    sample = open_single_sequence(tmp_path).load()
    assert sample.color.shape == (2, 128, 88, 3)
    assert sample.color[0, 64, 44].tolist() == [200, 100, 50]
    assert np.count_nonzero(sample.color[0, 64, :, 0]) == 32  # half of a crop that is 64 wide


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (SILHOUETTES[:0], Reason.NO_PERSON),
        (0 * SILHOUETTES, Reason.NO_PERSON),
        (SILHOUETTES.astype(float), Reason.INVALID_SILHOUETTES),
        ({"frames": SILHOUETTES}, Reason.DAMAGED_MEDIA),
    ],
)
def test_load_pickles_invalid_content_raises_only_on_load(tmp_path, array, reason):
    write_pickle(tmp_path / "a/b", array)
    sequence = open_single_sequence(tmp_path)
    with pytest.raises(AcquisitionError) as raised:
        sequence.load()
    assert raised.value.reason is reason


def test_open_dataset_prepared_directory_omits_acquisition_errors(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/one.mp4.sample").write_bytes(encode_sample(Sample(SILHOUETTES)))
    (tmp_path / "a/two.mp4.refused").write_text("NO_PERSON\nNobody.\n")
    assert list_sequence_names(tmp_path) == ["a/one"]
    assert np.array_equal(open_single_sequence(tmp_path).load().silhouettes, SILHOUETTES)


def test_open_dataset_no_partition_assigns_all_subjects_to_training(tmp_path):
    dataset = open_dataset(write_tree(tmp_path, ["10", "2"], ["walk"]))
    assert (dataset.train_subjects, dataset.test_subjects) == (["2", "10"], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_open_dataset_partition_splits_present_subjects(tmp_path, encoding):
    write_tree(tmp_path, ["001", "002", "Zoë"], ["walk"])
    content = {"TRAIN_SET": ["001", "absent"], "TEST_SET": ["Zoë"]}
    (tmp_path / "partition.json").write_text(json.dumps(content, ensure_ascii=False), encoding)
    dataset = open_dataset(tmp_path)
    assert (dataset.train_subjects, dataset.test_subjects) == (["001"], ["Zoë"])


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [([1], [], "in quotes"), (["001"], ["001"], "in both"), (["1"], ["2"], "none of the subjects")],
)
def test_open_dataset_invalid_partition_reports_cause(tmp_path, train, test, message):
    write_partition(write_tree(tmp_path, ["001"], ["walk"]), train, test)
    with pytest.raises(UserError, match=message):
        open_dataset(tmp_path)


def test_open_dataset_no_sequences_reports_cause(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        open_dataset(tmp_path / "absent")
    with pytest.raises(UserError, match="contains no sequences"):
        open_dataset(tmp_path)
    (tmp_path / "a").mkdir()
    (tmp_path / "a/walk.MP4").touch()
    with pytest.raises(UserError, match="gaitway prepare"):
        open_dataset(tmp_path)


def test_load_mask_images_raw_casia_b_matches_published_frames(test_data, tmp_path):
    with zipfile.ZipFile(test_data / "casia-b-124-raw.zip") as archive:
        prefixes = ("124/nm-01/", "124/cl-01/090", "124/bg-02/000")
        archive.extractall(
            tmp_path, [name for name in archive.namelist() if name.startswith(prefixes)]
        )
    published = read_packed_sequences(test_data / "casia-b/124.npz")
    sequences = open_dataset(tmp_path).walks
    assert len(sequences) == 13
    for sequence in sequences:
        actual, expected = (
            sequence.load().silhouettes,
            published[f"{sequence.condition}/{sequence.view}"],
        )
        assert actual.shape == expected.shape
        assert (
            np.mean((actual / 85).round() * 85 == expected) > 0.999
        )  # the published frames have four gray levels

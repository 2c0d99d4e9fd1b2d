import pytest
from PIL import Image

from gaitway_models.errors import UserError
from gaitway_training.data import open_dataset
from gaitway_training.data.description import read_description
from gaitway_training.data.market1501 import find_training_stills, identify_dataset
from testing.market1501 import write_market_directory
from testing.training import run_training_command


def test_prepare_market_layout_masks_labeled_training_images(tmp_path):
    root, output_directory = write_market_directory(tmp_path / "market"), tmp_path / "samples"
    Image.new("RGB", (64, 128)).save(root / "bounding_box_train/0007_c3s1_000001_00.jpg")
    with pytest.raises(UserError, match="gaitway prepare"):
        open_dataset(root)

    output = run_training_command("prepare", root, "--out", output_directory, "--workers", 1)
    assert "4 of 5 stills" in output
    sequences = open_dataset(output_directory).walks
    labels = [(sequence.subject, sequence.condition) for sequence in sequences]
    assert labels == [("0002", "c1"), ("0002", "c2"), ("0007", "c1"), ("0007", "c2")]
    (crop,) = sequences[0].load().color
    mask = crop.any(axis=-1)
    assert crop.shape == (128, 88, 3)
    assert 0.1 < mask.mean() < 0.5
    assert mask[:3].any()
    assert mask[-3:].any()
    assert "Market" not in read_description(output_directory).name
    assert "processed 0." in run_training_command("prepare", root, "--out", output_directory)


def test_identify_dataset_published_counts_give_market_terms(tmp_path):
    (training_directory := tmp_path / "bounding_box_train").mkdir()
    for index in range(12_936):
        (training_directory / f"{1 + index % 751:04}_c1s1_{index:06}_00.jpg").touch()
    assert "Research use only" in identify_dataset(tmp_path).terms


@pytest.mark.parametrize(
    ("name", "message"), [("photo.jpg", "photo.jpg is not named"), ("-1_c1s1.jpg", "no image")]
)
def test_find_training_stills_unlabeled_images_raise(tmp_path, name, message):
    (tmp_path / "bounding_box_train").mkdir()
    (tmp_path / "bounding_box_train" / name).touch()
    with pytest.raises(UserError, match=message):
        find_training_stills(tmp_path)

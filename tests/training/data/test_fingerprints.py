import numpy as np

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import TrainingSubject
from gaitway_models.samples.alignment import align_mask
from gaitway_training.data import open_dataset
from gaitway_training.data.fingerprints import find_training_subjects, summarize_subjects
from testing.datasets import render_subject_silhouettes, write_pickle, write_pngs, write_tree


def create_manifest(data_directory):
    summaries = summarize_subjects(open_dataset(data_directory).walks).values()
    subjects = [TrainingSubject(fingerprints=[s.fingerprint for s in group]) for group in summaries]
    return Bundle.load_directory().manifest.model_copy(update={"training_subjects": subjects})


def test_find_training_subjects_renamed_or_colliding_ids_are_matched_by_content(tmp_path):
    manifest = create_manifest(write_tree(tmp_path / "trained", ["001", "002"], ["nm-01"]))
    write_pickle(tmp_path / "site/001/nm-01", render_subject_silhouettes("another subject"))
    write_pickle(tmp_path / "site/renamed/new", render_subject_silhouettes("002")[5:])
    write_pickle(tmp_path / "site/renamed/old", render_subject_silhouettes("002")[:, :, 10:54])
    assert find_training_subjects(manifest, open_dataset(tmp_path / "site").walks) == {"renamed"}


def test_find_training_subjects_raw_masks_match_their_aligned_pickles(tmp_path):
    masks = np.pad(
        render_subject_silhouettes("001").repeat(2, 1).repeat(2, 2), ((0, 0), (9, 20), (30, 4))
    )
    write_pickle(tmp_path / "pickles/001/walk", np.stack([align_mask(mask)[0] for mask in masks]))
    write_pngs(tmp_path / "raw/a/walk", [0 * masks[0], *masks])
    manifest = create_manifest(tmp_path / "pickles")
    assert find_training_subjects(manifest, open_dataset(tmp_path / "raw").walks) == {"a"}


def test_summarize_subjects_unreadable_sequence_is_omitted(tmp_path):
    write_tree(tmp_path, ["001"], ["good"])
    write_pickle(tmp_path / "001/empty", 0 * render_subject_silhouettes("001"))
    assert len(summarize_subjects(open_dataset(tmp_path).walks)["001"]) == 1

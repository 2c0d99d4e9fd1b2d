import numpy as np
import pytest
import torch

from gaitway_models.embedding.inputs import build_branch_inputs
from gaitway_models.occlusion.geometry import OcclusionGeometry
from gaitway_training.data import open_dataset
from gaitway_training.networks.branch import Branch
from gaitway_training.networks.settings import BranchNetwork
from gaitway_training.recipe import BranchStage, Losses, Sampling
from gaitway_training.training.device import gait_batches
from gaitway_training.training.device.random_source import RandomSource
from gaitway_training.training.device.sequence_pool import PoolSequence, SequencePool
from gaitway_training.training.distributed import DistributedContext
from gaitway_training.training.losses import compute_contrastive_loss
from gaitway_training.training.subject_sources import group_sequences
from gaitway_training.training.tasks import BranchTask

CPU = torch.device("cpu")


def create_batches(directory, network=None, sampling=None, **augmentation):
    stage = BranchStage.model_validate(
        {
            "network": {"backbone": "compact", **(network or {})},
            "sampling": {"batch": "3x2", "frames": 16, **(sampling or {})},
            "augmentation": augmentation,
            "schedule": {"steps": 2},
        }
    )
    dataset = open_dataset(directory)
    subjects = group_sequences(dataset.walks, dataset.train_subjects)
    return gait_batches.GaitBatches(
        stage, subjects, Branch(stage.network), 0, DistributedContext(CPU)
    )


def create_pool(views, weights):
    sequences = [
        PoolSequence(np.zeros((50, 1, 1), np.uint8), None, view, weight)
        for view, weight in zip(views, weights, strict=True)
    ]
    return SequencePool([sequences] * 3, CPU)


@pytest.mark.parametrize(
    "network",
    [
        {"awareness": {"module": "deferred_concat", "frames": 2}, "restore": True},
        {"awareness": {"module": "conv3d"}, "knees": {"interval": 10}},
    ],
)
def test_get_batch_without_augmentation_equals_serving_inputs(network, sample_directory):
    batches = create_batches(sample_directory, network)
    batch = batches.get_batch(0)
    labels = batch.pop("label")
    assert labels.unique(return_counts=True)[1].tolist() == [2, 2, 2]
    assert batch.pop("visibility").allclose(torch.tensor(1.0))
    specification = Branch(batches.stage.network).input
    samples = (
        w.load() for w in open_dataset(sample_directory).walks if int(w.subject) == labels[0]
    )
    candidates = [
        build_branch_inputs("gait", specification, s, OcclusionGeometry.create_unoccluded(16))
        for s in samples
    ]
    assert batch.keys() == candidates[0].keys()
    assert any(all(np.array_equal(batch[k][0], x[k]) for k in x) for x in candidates)


@pytest.mark.parametrize("restore", [True, False])
def test_get_batch_with_occluded_legs_stretches_the_body_unless_realigned(
    restore, sample_directory
):
    network = {"awareness": {"module": "deferred_concat"}, "restore": restore}
    batches = create_batches(
        sample_directory, network, occlude=1, occlusions=["bottom"], amounts=(0.4, 0.4)
    )
    batch = batches.get_batch(0)
    assert batch["observed"][:, :, -2].any(dim=-1).all()
    assert batch["frames"][:, :, 44:].any() != restore
    assert (batch["visibility"][:, :18] > 0.99).all()
    assert (batch["visibility"][:, 20:] == (0 if restore else 1)).all()


def test_get_batch_labels_reshaped_and_synthetic_subjects_as_new_identities(sample_directory):
    synthetic = {"synthetic_batches": 1, "synthetic_people": 0.3, "synthetic_subjects": 1}
    batches = create_batches(sample_directory, sampling={"new_builds": 1, "frames": 3, **synthetic})
    first, second = (batches.get_batch(step)["label"].tolist() for step in range(2))
    assert first[4:] == [-1, -1]
    assert min(first[:4]) >= 12
    assert set(first[:4]).isdisjoint(second)


def test_get_batch_on_a_sharded_dataset_reaches_every_subject(sample_directory, monkeypatch):
    monkeypatch.setattr(gait_batches, "_MAX_SHARD_SEQUENCES", 12)
    monkeypatch.setattr(gait_batches, "_STEPS_PER_SHARD", 1)
    batches = create_batches(sample_directory)
    labels = torch.cat([batches.get_batch(step)["label"] for step in range(4)])
    assert labels.unique().tolist() == list(range(12))


def test_sample_sequences_with_shared_views_gives_all_subjects_the_same_views():
    pool = create_pool("aabbccdd", [1] * 8)
    sampling = Sampling(batch="3x4", shared_views=1)
    sequences = pool.sample_sequences(np.arange(3), sampling, np.random.default_rng(0))
    assert (sequences // 8 == np.arange(3)[:, None]).all()
    assert (sequences % 8 // 2 == sequences[0] // 2).all()
    assert len(np.unique(sequences)) == 12


def test_sample_sequences_follows_the_weights():
    pool, rng = create_pool("ab", [1, 3]), np.random.default_rng(0)
    sequences = pool.sample_sequences(np.zeros(1000, int), Sampling(batch="2x2"), rng)
    assert sequences[:, 0].mean() == pytest.approx(0.75, abs=0.05)


def test_sample_frames_with_a_slow_camera_gives_7_to_15_frames_a_second():
    pool, sampling = create_pool("ab", [1, 1]), Sampling(batch="2x2", frames=25)
    random = RandomSource(0, 0, CPU)
    frames = pool.sample_frames(np.ones(50, int), np.ones(50), sampling, 1, random)
    assert 50 <= frames.min() <= frames.max() < 100
    assert (frames.diff() >= 0).all()
    assert all(7 <= len(clip.unique()) <= 16 for clip in frames)


@pytest.mark.parametrize(("center", "is_penalized"), [("origin", True), ("batch_mean", False)])
def test_losses_with_a_shared_offset_rise_only_about_the_origin(center, is_penalized):
    network = Branch(BranchNetwork(backbone="compact"))
    task = BranchTask(network, Losses(triplet=0, contrastive=1, center=center), None, 3)
    labels = torch.tensor([0, 0, 1, 1, 2, 2])
    embeddings = torch.eye(3)[labels, None]
    plain, offset = (
        task._compute_losses(x, x, labels, torch.ones(6, 1))["contrastive"]
        for x in (embeddings, embeddings + 5)
    )
    assert (offset > plain + 0.5) == is_penalized


def test_contrastive_loss_does_not_compare_recorded_with_synthetic_clips():
    labels = torch.tensor([0, 0, 1, 1, -1, -1, -2, -2])
    embeddings = torch.eye(2)[labels % 2, None]
    assert (
        compute_contrastive_loss(embeddings, labels, torch.ones(8, 1, dtype=torch.bool), 12) < 1e-3
    )

import re

import numpy as np
import pytest
import torch

from gaitway_models.bundles.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.inference.runtime import Runtime
from gaitway_training.data import open_dataset
from gaitway_training.networks.branch import Branch
from gaitway_training.networks.resnet18 import InstanceBatchNorm
from gaitway_training.networks.settings import BranchNetwork
from gaitway_training.training import color_augmentation
from gaitway_training.training.losses import compute_margin_softmax_loss
from gaitway_training.training.optimizers import Muon
from testing.clips import render_walk_sample
from testing.market1501 import write_market_directory
from testing.training import RECIPE_DIRECTORY, run_training_command


def create_branch(backbone="resnet18_ibn", **settings):
    torch.manual_seed(0)
    return Branch(BranchNetwork(backbone=backbone, **settings), "rgb").eval().requires_grad_(False)


def create_crops():
    return torch.randint(256, (1, 2, 128, 88, 3), dtype=torch.uint8)


def test_ibn_backbone_ignores_columns_outside_the_central_64():
    network, crops = create_branch(), create_crops()
    embedding = network(crops)
    assert embedding.shape == (1, 8, 64)
    crops[:, :, :, :12] = crops[:, :, :, 76:] = 0
    assert torch.equal(network(crops), embedding)


def test_load_imagenet_splits_batch_norm_parameters_between_both_halves():
    networks = create_branch("resnet18"), create_branch()
    for network in networks:
        network.load_imagenet()
    unsplit, split = (network.backbone.resnet.layers[2][1].first[1] for network in networks)
    assert isinstance(split, InstanceBatchNorm)
    assert torch.equal(torch.cat([split.instance.bias, split.batch.bias]), unsplit.bias)


def test_branch_inference_settings_mirror_odd_frames_and_desaturate():
    adjusted = create_branch(inference_mirroring=True, inference_saturation=0)
    plain, crops = create_branch(), create_crops()
    expected = (crops.float() @ torch.tensor([0.299, 0.587, 0.114]))[..., None].repeat(
        1, 1, 1, 1, 3
    )
    expected[:, 1] = expected[:, 1].flip(2)
    assert torch.allclose(adjusted(crops), plain(expected), atol=1e-4)
    assert torch.equal(adjusted.train()(crops), plain.train()(crops))


@pytest.mark.parametrize(
    "name", ["jitter_color", "convert_to_grayscale", "apply_cutout", "apply_affine_jitter"]
)
def test_color_augmentation_changes_crops_and_keeps_background_black(name):
    sample = render_walk_sample(color=True).select_frames(np.arange(2))
    original = sample.color.copy()
    results = [
        getattr(color_augmentation, name)(sample, np.random.default_rng(seed)) for seed in range(4)
    ]
    crops = np.stack([result.color for result in results])
    assert np.array_equal(sample.color, original)
    assert (crops.dtype, crops.shape[1:]) == (np.uint8, original.shape)
    assert (crops != original).any()
    assert not crops[:, :, :20, :10].any()


def test_margin_softmax_loss_subtracts_margin_and_ignores_synthetic_labels():
    cosines = torch.tensor([[[0.3, 0.0], [0.0, 0.0]], [[1.0, 0.0], [1.0, 0.0]]])
    loss = compute_margin_softmax_loss(
        cosines, torch.tensor([0, -1]), torch.ones(2, 2, dtype=torch.bool)
    )
    assert loss == pytest.approx(np.log(2))


def test_muon_relative_step_is_proportional_to_initial_kernel_norm():
    kernel, gradient = torch.randn(2, 8, 4, 3, 3)
    kernels = [torch.nn.Parameter(kernel * factor) for factor in (1, 10)]
    for parameter in kernels:
        parameter.grad = gradient
    Muon(kernels, 0.1, 0, is_relative=True).step()
    assert not torch.allclose(kernels[0], kernel)
    assert torch.allclose(10 * kernels[0], kernels[1], atol=1e-4)


def test_market_recipe_trains_and_exports_on_prepared_stills(tmp_path):
    samples, run, bundle = tmp_path / "samples", tmp_path / "run", tmp_path / "bundle"
    run_training_command("prepare", write_market_directory(tmp_path / "market"), "--out", samples)
    options = "--data", samples, "--out", run, "--steps", 2, "--batch", "2x2"
    output = run_training_command(
        "train", RECIPE_DIRECTORY / "resnet18_ibn_market1501.yaml", *options
    )
    assert re.search(r"margin_softmax [\d.]+", output)
    run_training_command("export", run, "--out", bundle, "--with", DEFAULT_BUNDLE)

    exported = Bundle.load_directory(bundle)
    assert exported.manifest.gait == Bundle.load_directory().manifest.gait
    assert "rgb: 4 sequences of 2 subjects" in exported.manifest.training_data
    parts = Embedder(exported, Runtime("cpu", 1)).embed_rgb(open_dataset(samples).walks[0].load())
    assert parts.embedding.shape == (8, 64)

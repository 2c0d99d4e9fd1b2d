from functools import partial

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from gaitway_training.export.onnx_export import export_onnx
from gaitway_training.networks.branch import BACKBONES, Branch
from gaitway_training.networks.occlusion_detector import OcclusionDetector
from gaitway_training.networks.settings import BranchNetwork, DetectorNetwork
from gaitway_training.networks.whitening import WithinClassWhitening
from gaitway_training.training.losses import compute_contrastive_loss, compute_triplet_loss

AWARENESS_SETTINGS = [
    {"module": "guided_add"},
    {"module": "conv3d"},
    {"module": "conv3d", "channels": 96},
    {"module": "deferred_concat"},
    {"module": "deferred_concat", "position": "before_head", "frames": 2},
    {"module": "complex_deferred_concat"},
    {"module": "conv3d_and_deferred_concat"},
]
# An export takes seconds, and these two contain the layers of the other modules.
EXPORTED_MODULES = {"complex_deferred_concat", "conv3d_and_deferred_concat"}


def count_parameters(network):
    return sum(weight.numel() for weight in network.parameters())


def build_branch(modality="gait", **settings):
    return Branch(BranchNetwork.model_validate(settings), modality)


def create_random_frames(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("backbone", "neck", "parameter_count", "embedding_size"),
    [
        ("gaitset", "none", 2_594_592, 15_872),
        ("gaitset_large", "none", 6_313_536, 15_872),
        ("gaitpart", "none", 1_204_000, 2_048),
        ("gaitpart_large", "none", 4_841_248, 4_096),
        ("gaitgl", "shared", 2_490_465, 8_192),
        ("gaitgl_large", "shared", 11_193_697, 16_384),
        ("gaitbase", "bnneck", 7_002_304, 4_096),
        ("deepgaitv2", "bnneck", 8_036_288, 4_096),
        ("deepgaitv2_deep", "bnneck", 13_204_160, 4_096),
    ],
)
def test_backbone_sizes_match_published_values(backbone, neck, parameter_count, embedding_size):
    with torch.device("meta"):
        network = build_branch(backbone=backbone, neck=neck)
        assert count_parameters(network) == parameter_count
        assert network(create_random_frames(2, 3, 64, 64))[0].numel() == embedding_size


def test_detector_parameter_count_matches_paper():
    assert count_parameters(OcclusionDetector(DetectorNetwork())) == 101_513


def test_compact_backbone_costs_under_20_mmac_per_frame():
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        build_branch(backbone="compact_large").eval()(create_random_frames(1, 60, 64, 64))
    assert counter.get_total_flops() / 2 / 60 < 0.02e9


@pytest.mark.parametrize("backbone", BACKBONES)
def test_backbone_with_color_and_wide_awareness_has_expected_shape(backbone):
    awareness = {"module": "conv3d_and_deferred_concat", "channels": 96}
    network = build_branch("rgb", backbone=backbone, awareness=awareness).eval()
    with torch.no_grad():
        embedding = network(create_random_frames(1, 4, 128, 88, 3), torch.rand(1, 4, 64))
    assert embedding.shape == (1, len(network.spans), network.channels)


@pytest.mark.parametrize("awareness", AWARENESS_SETTINGS, ids=str)
def test_awareness_module_after_one_step_depends_on_feature_and_exports(awareness):
    network = build_branch(backbone="compact", awareness=awareness)
    clips, feature = create_random_frames(2, 6, 64, 64), torch.rand(2, 2, 64)
    network(clips, feature).square().mean().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    network.eval()
    assert not torch.allclose(network(clips, feature), network(clips, feature.flip(0)))
    if awareness["module"] in EXPORTED_MODULES:
        assert export_onnx(network)


def test_knee_branch_max_pools_over_intervals():
    network = build_branch(backbone="compact", knees={}).eval()
    clips, strips = create_random_frames(1, 3, 64, 64), create_random_frames(1, 2, 24, 44, 3)
    with torch.no_grad():
        both, repeated, one = (
            network(clips, knee_strips=strips[:, indices]) for indices in ([0, 1], [1, 0, 1], [0])
        )
    assert torch.allclose(both, repeated, atol=1e-5)
    assert not torch.allclose(both[:, -1], one[:, -1], atol=1e-5)


def test_whitening_removes_nuisance_shared_by_all_parts():
    random = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    labels, nuisance = torch.arange(60).repeat_interleave(4), 2 * random(8, 32)
    clips = random(60, 8, 32)[labels] + random(240, 1, 1) * nuisance + 0.3 * random(240, 8, 32)
    whitening, visibility = WithinClassWhitening(8, 32), torch.ones(240, 8)
    whitening.fit_directions(clips, visibility, labels)
    mated, non_mated = random(2, 8, 32)
    embeddings = torch.stack([mated + nuisance / 2, mated - nuisance / 2, non_mated + nuisance / 2])
    before, after = embeddings.flatten(1), whitening(embeddings, visibility[:3]).flatten(1)
    assert before[0] @ before[1] < before[0] @ before[2]
    assert after[0] @ after[1] > 3 * after[0] @ after[2]

    visibility[:, 4:] = 0
    corrupted = torch.cat([embeddings[:, :4], random(3, 4, 32)], dim=1)
    assert torch.equal(
        *(whitening(each, visibility[:3])[:, :4] for each in (embeddings, corrupted))
    )


def test_branch_foot_weight_rises_linearly_below_hips():
    network = build_branch(
        backbone="compact", standardise=True, distance="cosine", foot_weight=3
    ).eval()
    with torch.no_grad():
        weights = network(create_random_frames(1, 3, 64, 64))[0].square().sum(dim=1)
    assert torch.allclose(weights[:16], torch.ones(16))
    assert torch.allclose(weights[16:], torch.linspace(1 + 1 / 16, 3 - 1 / 16, 16))


def test_triplet_loss_matches_hand_computed_value():
    points = torch.tensor([0, 1, 1.1, 5])[:, None, None]
    labels, is_visible = torch.tensor([0, 0, 1, 1]), torch.ones(4, 1, dtype=torch.bool)
    # Active triplets, as (anchor, positive, negative): 012, 102, 112, 221, 230, 231 and 321.
    hinges = [0.1, 1.1, 0.1, 0.1, 3.0, 4.0, 0.1]
    assert compute_triplet_loss(points, labels, is_visible, 0.2) == pytest.approx(
        sum(hinges) / 7, abs=2e-3
    )


@pytest.mark.parametrize("loss", [compute_triplet_loss, compute_contrastive_loss])
def test_loss_occluded_parts_get_no_gradient(loss):
    embeddings = torch.randn(6, 2, 4, generator=torch.Generator().manual_seed(0)).requires_grad_()
    is_visible = torch.ones(6, 2, dtype=torch.bool)
    is_visible[0, 1] = False
    loss(embeddings, torch.tensor([0, 0, 1, 1, 2, 2]), is_visible, 5).backward()
    assert not embeddings.grad[0, 1].any()
    assert embeddings.grad[0, 0].any()

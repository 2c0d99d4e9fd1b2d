import numpy as np
import pytest

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.embedding.knee_strip import extract_knee_strip, split_intervals
from gaitway_models.inference.runtime import Runtime
from gaitway_models.matching import Scorer
from gaitway_models.occlusion.geometry import OcclusionGeometry, mirror_frames
from gaitway_models.occlusion.kinds import OcclusionKind
from gaitway_models.occlusion.synthetic import OCCLUSION_TYPES, SyntheticOcclusion
from gaitway_models.samples.sample import Sample
from gaitway_models.synthetic import Shot, Walker, render_sample
from gaitway_training.training.occlusion import occlude_sample


def render_side_view(seed, shot_seed=0, color=False):
    return render_sample(Walker.from_seed(seed), Shot(seed=shot_seed), color=color, size=64)


@pytest.fixture(scope="module")
def sample():
    return render_side_view(1)


@pytest.fixture(scope="module")
def embedder():
    return Embedder(Bundle.load_directory(), Runtime("cpu", threads=1))


def compute_iou(first, second):
    return np.minimum(first, second).sum() / np.maximum(first, second).sum()


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [
        ("top_right", (0, 16), (32, 64)),
        ("top_left", (0, 16), (0, 32)),
        ("bottom_left", (48, 64), (0, 32)),
        ("bottom_right", (48, 64), (32, 64)),
        ("bottom", (48, 64), (0, 64)),
        ("top", (0, 16), (0, 64)),
        ("left", (0, 64), (0, 32)),
        ("right", (0, 64), (32, 64)),
        ("none", (0, 0), (0, 0)),
    ],
)
def test_synthetic_occlusion_static_class_masks_fixed_region(name, rows, columns):
    expected = np.zeros((40, 64, 64), bool)
    expected[:, slice(*rows), slice(*columns)] = True
    assert np.array_equal(SyntheticOcclusion(name, 0.25).build_mask(40, 64), expected)


@pytest.mark.parametrize("name", ["small_patch", "tall_patch", "jagged"])
def test_synthetic_occlusion_dynamic_class_changes_over_time(name):
    mask = SyntheticOcclusion(name, 0.3, seed=1).build_mask(20, 64)
    assert 0.05 < mask.mean() < 0.45
    assert not np.array_equal(mask[0], mask[-1])


@pytest.mark.parametrize("name", OCCLUSION_TYPES)
def test_realign_sample_ground_truth_geometry_inverts_alignment(sample, name):
    occlusion = SyntheticOcclusion(name, 0.4, seed=3)
    observed, ground_truth = occlude_sample(sample, occlusion)
    assert (
        compute_iou(
            ground_truth.realign_sample(observed).silhouettes,
            occlusion.erase_pixels(sample.silhouettes),
        )
        > 0.8
    )


@pytest.mark.parametrize("name", ["bottom", "top", "left", "right"])
def test_embedder_occluded_sample_reports_kind_with_fraction(embedder, sample, name):
    observed, ground_truth = occlude_sample(sample, SyntheticOcclusion(name, 0.4))
    occlusion = embedder.embed_sample(observed).occlusion
    assert occlusion.kind == name
    assert occlusion.hidden == pytest.approx(ground_truth.occluded_fraction.mean(), abs=0.12)


def test_embedder_brief_occlusion_is_detected_in_each_frame(embedder, sample):
    frames = sample.silhouettes.copy()
    frames[10:15] = occlude_sample(sample, SyntheticOcclusion("left", 0.4))[0].silhouettes[10:15]
    assert embedder.estimate_occlusion(sample).is_unoccluded
    assert np.flatnonzero(
        embedder.estimate_occlusion(Sample(frames)).occluded_fraction > 0.2
    ).tolist() == [*range(10, 15)]


def test_geometry_contradicting_detector_overrides_kind(sample):
    _, ground_truth = occlude_sample(sample, SyntheticOcclusion("bottom", 0.15))
    assert ground_truth.summarize_occlusion(OcclusionKind.NONE).kind == "bottom"
    assert (
        OcclusionGeometry.create_unoccluded(9).summarize_occlusion(OcclusionKind.LEFT).kind
        == "none"
    )


def test_identify_mirrored_or_occluded_probe_ranks_mated_subject_first(embedder, sample):
    gallery = {
        seed: [embedder.embed_sample(render_side_view(seed, shot_seed=1))] for seed in range(1, 6)
    }
    occluded, _ = occlude_sample(sample, SyntheticOcclusion("bottom", 0.35))
    for probe in (sample, Sample(mirror_frames(sample.silhouettes)), occluded):
        result = Scorer(Bundle.load_directory()).identify(embedder.embed_sample(probe), gallery)
        assert result.candidates[0].subject == 1


def test_embedder_gait_embedding_is_independent_of_color(embedder):
    color_sample = render_side_view(2, color=True)
    with_color, without_color = (
        embedder.embed_sample(color_sample),
        embedder.embed_sample(Sample(color_sample.silhouettes)),
    )
    assert np.array_equal(with_color.gait.embedding, without_color.gait.embedding)
    assert with_color.rgb is not None
    assert without_color.rgb is None


def test_knee_strip_measured_knees_select_rows():
    silhouettes = np.zeros((30, 64, 64), np.uint8)
    silhouettes[np.arange(30), np.arange(30) + 20] = 255
    strip = extract_knee_strip(Sample(silhouettes, knees=(np.arange(30) + 20.5) / 64))
    assert strip.min() == 255
    assert split_intervals(strip, 24).shape == (2, 24, 44, 3)
    assert extract_knee_strip(Sample(silhouettes))[:, 0, 0].nonzero()[0].tolist() == [25]

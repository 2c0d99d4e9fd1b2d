import numpy as np
import pytest
import torch

from gaitway_models.occlusion.geometry import mirror_frames
from gaitway_models.occlusion.synthetic import SyntheticOcclusion
from gaitway_models.samples.alignment import align_mask
from gaitway_models.samples.sample import Sample
from gaitway_models.synthetic import Shot, Walker, render_sample
from gaitway_training.training.device import geometry, transforms
from gaitway_training.training.device.occluder import measure_visibility
from gaitway_training.training.device.random_source import RandomSource
from gaitway_training.training.occlusion import occlude_sample

CLIP_TRANSFORMS = [
    transforms.change_clothing,
    transforms.add_gesture,
    transforms.change_viewpoint,
    transforms.soften_outline,
    transforms.add_holes,
    transforms.rotate_canvas,
    transforms.change_perspective,
    transforms.erase_rectangle,
]


def render_silhouettes(heading=90):
    shot = Shot(heading=heading)
    return render_sample(Walker.from_seed(3), shot, frames=12, size=64).silhouettes


@pytest.fixture(scope="module")
def silhouettes():
    return render_silhouettes()


def to_clips(silhouettes, count=1):
    return torch.from_numpy(silhouettes / np.float32(255)).repeat(count, 1, 1, 1)


def create_random(step=0):
    return RandomSource(0, step, torch.device("cpu"))


def compute_iou(first, second):
    return first.minimum(second).sum() / first.maximum(second).sum()


@pytest.mark.parametrize("name", ["none", "bottom", "top", "left", "top_right"])
def test_align_clips_under_occlusion_matches_serving_alignment(name, silhouettes):
    visible = SyntheticOcclusion(name, 0.4).erase_pixels(silhouettes)
    expected = np.stack([align_mask(frame)[0] for frame in visible])
    assert compute_iou(geometry.align_clips(to_clips(visible)), to_clips(expected)) > 0.88


def test_align_clips_with_empty_frames_gives_empty_frames():
    assert not geometry.align_clips(torch.zeros(1, 2, 64, 64)).any()


def test_warp_canvas_at_its_own_coordinates_is_the_identity(silhouettes):
    canvas = geometry.add_margin(to_clips(silhouettes))
    warped = geometry.warp_canvas(canvas, *geometry.get_coordinates(canvas.device))
    assert torch.allclose(warped, canvas, atol=1e-4)


def test_mirror_clips_matches_serving_mirror(silhouettes):
    assert torch.equal(
        geometry.mirror_clips(to_clips(silhouettes)), to_clips(mirror_frames(silhouettes))
    )


def test_estimate_side_view_separates_side_from_frontal_views(silhouettes):
    assert geometry.estimate_side_view(to_clips(silhouettes)) > 0.8
    assert geometry.estimate_side_view(to_clips(render_silhouettes(heading=0))) < 0.2


@pytest.mark.parametrize("name", ["bottom", "right", "tall_patch"])
def test_measure_visibility_matches_the_locators_training_target(name, silhouettes):
    occlusion = SyntheticOcclusion(name, 0.375)
    masks = torch.from_numpy(~occlusion.build_mask(len(silhouettes), 64))[None]
    expected = occlude_sample(Sample(silhouettes), occlusion)[1].visibility.mean(axis=0)
    assert np.allclose(measure_visibility(to_clips(silhouettes), masks)[0], expected, atol=0.02)


@pytest.mark.parametrize("transform", CLIP_TRANSFORMS)
def test_transform_changes_each_clip_differently_and_keeps_the_body(transform, silhouettes):
    canvas = geometry.add_margin(to_clips(silhouettes, count=8))
    changed = transform(canvas, create_random())
    assert 0 <= changed.min() <= changed.max() < 1.001
    assert 0.55 < compute_iou(changed, canvas) < 0.995
    assert len(changed.sum(dim=(1, 2, 3)).unique()) > 4


def test_change_body_shape_is_shared_within_a_subject_and_keeps_the_height(silhouettes):
    canvas = geometry.add_margin(to_clips(silhouettes, count=4))
    changed = transforms.change_body_shape(canvas, create_random(), clips_per_subject=2)
    assert torch.equal(changed[0], changed[1])
    assert compute_iou(changed[1], changed[2]) < 0.95
    rows = geometry.remove_margin(changed).amax(dim=3) > 0.5
    assert rows[..., :3].any(dim=-1).all()
    assert rows[..., -3:].any(dim=-1).all()


def test_add_site_defect_changes_the_clips_alike(silhouettes):
    canvas = geometry.add_margin(to_clips(silhouettes, count=2))
    defective = [transforms.add_site_defect(canvas, create_random(step)) for step in range(12)]
    assert np.median([compute_iou(*clips) for clips in defective]) > 0.9
    assert np.median([compute_iou(clips, canvas) for clips in defective]) < 0.8

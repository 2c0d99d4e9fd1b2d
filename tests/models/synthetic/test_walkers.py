from dataclasses import replace

import numpy as np
import pytest

from gaitway_models.samples.alignment import crop_central_columns
from gaitway_models.synthetic import Light, Shot, Walker, render_sample
from gaitway_models.synthetic.kinematics import LEFT, SOLE_RADIUS, compute_walking_pose


def compute_mean_silhouette(seed, shot_seed):
    shot = Shot(seed=shot_seed)
    sample = render_sample(Walker.from_seed(seed, outfit=1), shot, frames=24, size=64)
    return sample.silhouettes.mean(axis=0)


def test_render_sample_same_seeds_is_deterministic():
    first, second = (render_sample(Walker.from_seed(5), Shot.from_seed(6), True, 3) for _ in "ab")
    assert np.array_equal(first.silhouettes, second.silhouettes)
    assert np.array_equal(first.color, second.color)


def test_walker_outfit_seed_is_independent_of_identity():
    original, changed, other = Walker.from_seed(1), Walker.from_seed(1, 2), Walker.from_seed(2)
    assert (changed.body, changed.gait) == (original.body, original.gait)
    assert changed.outfit == other.outfit != original.outfit
    assert changed.body != other.body


def test_walking_pose_stance_foot_is_stationary_on_ground():
    for seed in range(100):
        walker = Walker.from_seed(seed)
        pose = compute_walking_pose(walker.body, walker.gait, np.linspace(0.1, 0.5, 20))
        leg, height_meters = pose.legs[LEFT], walker.body.height
        assert np.ptp(leg.toe[:, 0] + pose.distance) * height_meters < 0.01
        assert abs(np.minimum(leg.toe, leg.heel)[:, 1] - SOLE_RADIUS).max() * height_meters < 0.01


def test_walking_pose_speed_is_in_human_range():
    for seed in range(100):
        walker = Walker.from_seed(seed)
        pose = compute_walking_pose(
            walker.body, walker.gait, np.array([0, walker.gait.cycles_per_second])
        )
        assert 0.7 < pose.distance[1] * walker.body.height < 1.8


def test_render_sample_same_outfit_mated_sequence_is_nearest():
    first, second = (
        np.array([compute_mean_silhouette(s, shot_seed) for s in range(12)]) for shot_seed in (0, 1)
    )
    distances = abs(first[:, None] - second).mean(axis=(2, 3))
    assert distances.diagonal().min() > 0
    assert distances.argmin(axis=1).tolist() == list(range(12))


@pytest.mark.parametrize("seed", range(20))
def test_render_sample_random_shot_is_aligned(seed):
    sample = render_sample(Walker.from_seed(seed), Shot.from_seed(seed), color=True, frames=4)
    assert sample.silhouettes.shape == (4, 128, 128)
    assert sample.color.shape == (4, 128, 88, 3)
    assert sample.silhouettes[:, [0, -1]].any(axis=2).all()
    assert ((sample.knees > 0.6) & (sample.knees < 0.85)).all()
    body = crop_central_columns(sample.silhouettes)
    assert sample.color[body == 255].any(axis=-1).all()
    assert sample.color[body == 0].mean() < 1


def test_render_sample_any_shot_rate_gives_25_fps():
    sample = render_sample(Walker.from_seed(0), Shot(seconds=1.2, fps=10), size=64)
    assert sample.silhouettes.shape == (30, 64, 64)
    assert sample.color is None


def test_render_sample_color_cast_changes_only_color():
    walker, shot = Walker.from_seed(3), Shot()
    neutral = render_sample(walker, shot, True, 2)
    warm = render_sample(walker, replace(shot, light=Light(color_cast=(1, 1, 0.5))), True, 2)
    assert np.array_equal(neutral.silhouettes, warm.silhouettes)
    ratios = warm.color.sum(axis=(0, 1, 2)) / neutral.color.sum(axis=(0, 1, 2))
    assert ratios == pytest.approx([1, 1, 0.5], abs=0.02)


def test_render_sample_walker_reaching_camera_raises():
    with pytest.raises(ValueError, match=r"Reduce Shot.seconds \(20\)"):
        render_sample(Walker.from_seed(0), Shot(heading=0, seconds=20))

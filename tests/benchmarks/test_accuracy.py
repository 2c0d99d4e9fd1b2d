import io
import zlib

import av
import numpy as np

from benchmarks.accuracy import casia_b
from benchmarks.accuracy.kth_obstacles import copy_without_locator
from benchmarks.support.common import serve_bundle, subsample_probes
from benchmarks.support.obstacles import compute_obstacle_region, overlay_obstacle
from gaitway import Box
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.synthetic import Shot, Walker, render_sample
from gaitway_training.evaluation.embedding import SequenceEmbedder
from gaitway_training.evaluation.occlusion import OcclusionSetting
from gaitway_training.evaluation.protocols import DataSelection, Protocol
from gaitway_training.evaluation.run import compute_protocol_metrics
from testing.clips import render_empty_video
from testing.datasets import write_pickle, write_tree

SEQUENCE_NAMES = [
    f"{condition}/{view}" for condition in ("nm-01", "nm-05", "nm-06") for view in ("054", "090")
]


def test_casia_b_benchmark_through_server_equals_offline_metrics(tmp_path):
    for subject in (75, 76, 77, 78):
        for name in SEQUENCE_NAMES:
            shot = Shot(heading=int(name[-3:]), seed=zlib.crc32(name.encode()))
            frames = 5 if (subject, name) == (75, "nm-06/090") else 20
            sample = render_sample(Walker.from_seed(subject), shot, frames=frames, size=64)
            write_pickle(tmp_path / f"{subject:03}" / name, sample.silhouettes)
    plan, bundle = DataSelection(tmp_path).build_splits(Protocol.CASIA_B), Bundle.load_directory()
    embedded = SequenceEmbedder(bundle, worker_count=1).embed_occluded(
        plan, OcclusionSetting(), draw=0
    )
    expected = compute_protocol_metrics(plan, bundle, embedded)
    with serve_bundle(None) as client:
        actual = casia_b.measure_draw(client, plan, draw=0, worker_count=2)

    assert actual["acquisition"]["probes"]["failed"] >= 1
    for section in ("acquisition", "open_set", "verify"):
        assert actual[section] == expected[section]
    assert (
        actual["closed_set"]["NM"]["gait"].items() <= expected["closed_set"]["NM"]["gait"].items()
    )


def test_subsample_probes_selects_same_probes_in_every_split(tmp_path):
    full = DataSelection(write_tree(tmp_path, ["075", "076"], SEQUENCE_NAMES)).build_splits(
        Protocol.CASIA_B
    )
    half = subsample_probes(full, 0.5)
    assert (len(half.probes), half.gallery) == (4, full.gallery)


def test_copy_without_locator_keeps_gait_branch_and_calibration(tmp_path):
    default = Bundle.load_directory()
    copy = Bundle.load_directory(copy_without_locator(default, tmp_path)).manifest
    assert copy.locator is None
    assert (copy.gait, copy.calibration) == (default.manifest.gait, default.manifest.calibration)


def test_overlay_obstacle_covers_only_region_on_subject_path(tmp_path):
    boxes = [Box(0, left, 50, 40, 100) for left in (0, 140, 280)]
    assert compute_obstacle_region("low wall", boxes)[0] == slice(115, None)
    region = compute_obstacle_region("parked box", boxes)
    assert region == (slice(100, None), slice(110, 210))

    (tmp_path / "clip.mp4").write_bytes(render_empty_video())
    before, after = (
        np.array([f.to_ndarray(format="gray") for f in av.open(io.BytesIO(clip)).decode()], int)
        for clip in (render_empty_video(), overlay_obstacle(tmp_path / "clip.mp4", region))
    )
    assert abs(after[:, 100:, 110:210].mean() - 110) < 3
    assert abs(after - before)[:, :98].mean() < 3

"""A GPU's way of running the networks gives what the CPU's does.

On a GPU: GAITWAY_TEST_DEVICE=cuda pytest tests/models/tracking/test_devices.py (or tensorrt).
Without
that setting, the CPU runs the GPU's graphs, batches and bindings.
"""

import io
import os

import numpy as np
import pytest

from gaitway_models.boxes import Box
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.distance import compute_part_similarities
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.inference.runtime import Runtime
from gaitway_models.limits import MediaLimits
from gaitway_models.matching import Scorer
from gaitway_models.media import Frame, decode_video
from gaitway_models.pipeline import load_track_extractor
from gaitway_models.segmentation.base import segment_person
from gaitway_models.synthetic import (
    Person,
    Scene,
    Shot,
    Walker,
    compute_ground_truth_boxes,
    render_frames,
)
from testing.clips import ALICE, BOB, create_crossing_scene, render_walk_sample, render_walk_video
from tests.models.tracking.test_tracks import convert_box

DEVICE = os.environ.get("GAITWAY_TEST_DEVICE", "cpu")


class RecordingRuntime(Runtime):
    """Keeps each model that it loads."""

    models = ()

    def load_model(self, *args, **options):
        self.models = (*self.models, super().load_model(*args, **options))
        return self.models[-1]


@pytest.fixture(scope="module")
def device():
    """The track extractor, embedder and runtime of the GPU code path."""
    runtime = RecordingRuntime(DEVICE, threads=1, force_gpu_code_path=True)
    loaded = load_track_extractor(runtime), Embedder(Bundle.load_directory(), runtime)
    assert set(runtime.devices.values()) == {DEVICE}
    assert len(runtime.models) == len(runtime.devices) > 2
    return *loaded, runtime


@pytest.fixture(scope="module")
def embedder():
    return Embedder(Bundle.load_directory(), Runtime("cpu", threads=1))


def embed_walker(extractor, embedder, person):
    limits = MediaLimits()
    frames = decode_video(io.BytesIO(render_walk_video(person, seconds=1.2)), limits)
    (track,) = extractor.extract_tracks(frames, limits)
    return embedder.embed_sample(track.sample)


def test_gpu_path_boxes_and_masks_match_cpu(extractor, device):
    frame = Frame.from_rgb(0, next(render_frames(create_crossing_scene())))
    for region in (Box(150, 20, 250, 220), None):
        plain, other = (
            sorted(f.detector.detect_people(frame, region)) for f in (extractor, device[0])
        )
        assert min(a.compute_iou(b) for a, b in zip(plain, other, strict=True)) > 0.7
    pending = device[0].segmenter.submit_segmentations([(frame, box) for box in plain])
    assert len(pending) == 2
    for box, get_result in zip(plain, pending, strict=True):
        one, other = segment_person(extractor.segmenter, frame, box).mask > 0, get_result().mask > 0
        assert (one & other).sum() / (one | other).sum() > 0.98
    assert all(model.is_half for model in device[2].models)


def test_gpu_path_template_matches_cpu(embedder, device):
    sample = render_walk_sample(color=True, seconds=1.2)
    plain, other = embedder.embed_sample(sample), device[1].embed_sample(sample)
    assert plain.occlusion.kind == other.occlusion.kind
    for one, two in ((plain.gait, other.gait), (plain.rgb, other.rgb)):
        assert compute_part_similarities(one, two).min() > 0.995
        assert np.allclose(one.visibility, two.visibility, atol=0.02)
    assert all(model.is_half for model in device[2].models)


def test_gpu_path_probe_matches_cpu_reference(extractor, embedder, device):
    gallery = {person: [embed_walker(extractor, embedder, person)] for person in (ALICE, BOB)}
    scorer = Scorer(Bundle.load_directory())
    (best, _), decision = scorer.identify(embed_walker(*device[:2], ALICE), gallery)
    assert best.subject == ALICE
    assert decision.is_match


def test_detect_people_small_crowd_agrees_across_devices_and_with_the_truth(extractor, device):
    people = tuple(Person(Walker.from_seed(n), right=2.2 * n - 5.5, behind=n % 3) for n in range(6))
    scene = Scene(
        people, Shot(seconds=0.04, distance=25, elevation=15), 768, 576, body_fraction=0.13
    )
    frame = Frame.from_rgb(0, next(render_frames(scene)))
    expected = sorted(convert_box(boxes[0]) for boxes in compute_ground_truth_boxes(scene))
    on_cpu, on_device = (sorted(f.detector.detect_people(frame)) for f in (extractor, device[0]))
    for reference in (expected, on_device):
        assert np.median([a.compute_iou(b) for a, b in zip(on_cpu, reference, strict=True)]) > 0.65
    height_ratios = [a.height / b.height for a, b in zip(on_cpu, on_device, strict=True)]
    assert np.median(height_ratios) == pytest.approx(1, abs=0.05)

"""The real detector and segmenter on synthetic scenes, whose masks and boxes are known."""

import io
import weakref
from dataclasses import replace
from itertools import chain

import cv2
import numpy as np
import pytest

from gaitway_models.boxes import Box
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.inference.runtime import Runtime
from gaitway_models.limits import MediaLimits
from gaitway_models.media import Frame, decode_video
from gaitway_models.pipeline import load_track_extractor
from gaitway_models.samples.alignment import align_mask
from gaitway_models.synthetic import (
    Obstacle,
    Person,
    Scene,
    Shot,
    Walker,
    compute_ground_truth_boxes,
    render_frames,
    render_masks,
)
from gaitway_models.tracking.extractor import TrackExtractor
from testing import clips
from testing.clips import ALICE, BOB, CAROL, create_crossing_scene, create_walk_scene, encode_scene


def convert_box(timed):
    return Box(timed.left, timed.top, timed.width, timed.height)


def compute_ious(track, true):
    """With a true person's box, for each of the track's boxes."""
    truth = {round(box.seconds, 2): convert_box(box) for box in true}
    return np.array(
        [convert_box(box).compute_iou(truth[round(box.seconds, 2)]) for box in track.boxes]
    )


def make_frames(images, fps=25):
    return (Frame.from_rgb(index / fps, image) for index, image in enumerate(images))


class Recorder:
    """A detector and segmenter that delegates to the real ones and records the frames' times."""

    def __init__(self, extractor):
        self._detector, self._segmenter = extractor.detector, extractor.segmenter
        self.segmenter_id = self._segmenter.segmenter_id
        self.measure_upright_margin = self._segmenter.measure_upright_margin
        self.detection_times, self.segmentation_times = [], []
        self.extractor = TrackExtractor(self, self, extractor.config)

    def detect_people(self, frame, *args):
        self.detection_times.append(frame.seconds)
        return self._detector.detect_people(frame, *args)

    def submit_segmentations(self, requests):
        self.segmentation_times += [frame.seconds for frame, _ in requests]
        return self._segmenter.submit_segmentations(requests)

    def extract_video_tracks(self, clip, **limits):
        limits = MediaLimits(**limits)
        return self.extractor.extract_tracks(decode_video(io.BytesIO(clip), limits), limits)


@pytest.fixture
def recorder(extractor):
    return Recorder(extractor)


@pytest.mark.parametrize(
    ("options", "knees_show"),
    [
        ({}, True),
        ({"heading": 0}, True),
        ({"obstacles": (Obstacle.create_low_wall(0.8),)}, False),
        ({"obstacles": (Obstacle.create_pole(),)}, True),
    ],
    ids=["side", "front", "wall", "pole"],
)
def test_extract_tracks_masks_match_visible_body(extract_video_tracks, options, knees_show):
    scene = create_walk_scene(BOB, seconds=1.2, **options)
    (track,) = extract_video_tracks(encode_scene(scene))
    truth = np.array([align_mask(mask, 128)[0] for mask in render_masks(scene)]) > 127
    found = track.sample.silhouettes > 127
    assert len(found) >= len(truth) - 2
    overlaps = [((mask & truth).sum((1, 2)) / (mask | truth).sum((1, 2))).max() for mask in found]
    assert np.median(overlaps) > 0.85
    assert not track.sample.color[:, :8, :8].any()
    assert track.sample.color[:, 40, 44].any(axis=1).mean() > 0.8
    if knees_show:
        assert 0.66 < np.median(track.sample.knees) < 0.8
    else:
        assert track.sample.knees is None or np.median(track.sample.knees) > 0.85


@pytest.mark.parametrize(
    "scene",
    [
        create_walk_scene(seconds=1, pan=-70),
        Scene((Person(Walker.from_seed(BOB)),), Shot(heading=300, elevation=30, fps=7)),
        create_walk_scene(
            seconds=3, width=420, obstacles=(Obstacle(width=0.9, height=3, depth=0.3),)
        ),
        create_walk_scene(seconds=2.4, width=360, obstacles=(Obstacle(2, 0.95, 0.3, right=1.2),)),
    ],
    ids=["camera follows", "from above at 7 fps", "behind a pillar", "out from behind a desk"],
)
def test_extract_tracks_one_walker_gives_one_sample(extract_video_tracks, scene):
    (track,) = extract_video_tracks(encode_scene(scene))
    assert track.sample is not None
    assert len(track.boxes) >= 0.9 * len(scene.shot.compute_timestamps())
    assert np.percentile(compute_ious(track, compute_ground_truth_boxes(scene)[0]), 70) > 0.75


@pytest.mark.parametrize("far", [BOB, ALICE], ids=["other clothes", "the same clothes"])
def test_extract_tracks_crossing_walkers_keep_identities(extract_video_tracks, far):
    scene = replace(create_crossing_scene(ALICE, far), shot=Shot(seconds=2.4, fps=12.5))
    tracks = extract_video_tracks(encode_scene(scene))
    assert [track.track_id for track in tracks if track.sample] == [1, 2]
    for true in compute_ground_truth_boxes(scene):
        own = max((compute_ious(track, true) for track in tracks), key=np.mean)
        assert len(own) >= len(true) - 3
        assert min(own[1], own[-2], np.median(own)) > 0.6


def test_extract_tracks_merged_walkers_are_sampled_after_split(extract_video_tracks):
    near, far = Walker.from_seed(ALICE), Walker.from_seed(BOB)
    people = Person(near, right=0.4), Person(far, heading_offset=17, right=-0.35, behind=0.6)
    scene = Scene(people, Shot(heading=0, seconds=4, fps=10), body_fraction=0.45)
    truth = zip(*compute_ground_truth_boxes(scene), strict=True)
    together = [a.seconds for a, b in truth if convert_box(a).compute_overlap(convert_box(b)) > 0.4]
    tracks = extract_video_tracks(encode_scene(scene))
    assert tracks[0].start_seconds == together[0] == 0 and len(tracks) == 2
    assert tracks[0].sample.seconds[0] > together[-1]


def test_extract_tracks_scene_cut_starts_new_track(extractor):
    shot = Shot(heading=0, seconds=1.6, fps=10)
    scenes = [Scene((Person(Walker.from_seed(seed)),), shot) for seed in (ALICE, CAROL)]
    images = chain.from_iterable(map(render_frames, scenes))
    first, second = extractor.extract_tracks(make_frames(images, 10), MediaLimits())
    assert first.end_seconds < 1.55 < second.start_seconds


def test_extract_tracks_long_walk_bounds_inference_and_memory(recorder):
    scene = Scene((Person(Walker.from_seed(BOB)),), Shot(seconds=7), 560, 160, body_fraction=0.7)
    held, max_held = weakref.WeakValueDictionary(), 0

    def frames():
        nonlocal max_held
        for index, image in enumerate(render_frames(scene)):
            held[index] = image
            max_held = max(max_held, len(held))
            yield Frame.from_rgb(index / 25, image)

    stages = {}
    (track,) = recorder.extractor.extract_tracks(frames(), MediaLimits(), stages)
    in_view = [
        box.seconds
        for box in compute_ground_truth_boxes(scene)[0]
        if 0 < box.left < 560 - box.width
    ]
    assert track.start_seconds < in_view[0] + 0.2 and track.end_seconds > in_view[-1] - 0.2
    assert len(track.sample) == 75
    assert len(recorder.detection_times) <= 5 and len(recorder.segmentation_times) < 125
    assert 1 < max_held < 50
    assert stages.keys() == {"decode", "detect", "segment"} and all(stages.values())


def test_extract_tracks_standing_person_is_refused_cheaply(recorder):
    (track,) = recorder.extract_video_tracks(clips.render_standing_video())
    assert track.refusal.reason is Reason.STANDING_STILL
    assert len(recorder.detection_times) == 1 and len(recorder.segmentation_times) < 20


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"seconds": 0.3}, Reason.TOO_SHORT),
        ({"seconds": 1, "body_fraction": 0.13}, Reason.TOO_SMALL),
    ],
)
def test_extract_tracks_unusable_walker_gives_reason(extract_video_tracks, options, reason):
    (track,) = extract_video_tracks(clips.render_walk_video(**options))
    assert (track.refusal.reason, track.sample) == (reason, None)


def test_extract_tracks_head_and_shoulders_is_refused(extractor):
    scene = create_walk_scene(BOB, seconds=1.2, heading=0, height=480, body_fraction=0.9)
    images = (np.ascontiguousarray(image[:150]) for image in render_frames(scene))
    try:
        reasons = {
            t.refusal.reason for t in extractor.extract_tracks(make_frames(images), MediaLimits())
        }
    except AcquisitionError as refusal:
        reasons = {refusal.reason}
    assert reasons == {Reason.BODY_NOT_VISIBLE}


@pytest.mark.parametrize("size", [(320, 240), (1, 1), (2, 900), (2000, 3)])
def test_extract_tracks_noise_raises_no_person(extractor, size):
    noise = np.random.default_rng(0).integers(0, 256, (4, 24, 32, 3), np.uint8)
    with pytest.raises(AcquisitionError) as refusal:
        extractor.extract_tracks(
            make_frames((cv2.resize(n, size) for n in noise), 4), MediaLimits()
        )
    assert refusal.value.reason is Reason.NO_PERSON


def test_extract_tracks_empty_scene_raises_no_person(extract_video_tracks):
    with pytest.raises(AcquisitionError) as refusal:
        extract_video_tracks(clips.render_empty_video())
    assert refusal.value.reason is Reason.NO_PERSON


def test_extract_tracks_over_track_limit_raises_early(recorder):
    with pytest.raises(AcquisitionError) as refusal:
        recorder.extract_video_tracks(clips.render_crossing_video(), max_tracks=1)
    assert refusal.value.reason is Reason.TOO_MANY_TRACKS
    assert max(recorder.segmentation_times) < 1


def test_extract_tracks_thread_count_does_not_change_result(extract_video_tracks):
    clip, limits = clips.render_walk_video(seconds=1), MediaLimits()
    (first,) = extract_video_tracks(clip)
    (again,) = load_track_extractor(Runtime("cpu", 2)).extract_tracks(
        decode_video(io.BytesIO(clip), limits), limits
    )
    assert first.boxes == again.boxes
    assert np.array_equal(first.sample.silhouettes, again.sample.silhouettes)


@pytest.mark.parametrize(
    ("heading", "offset", "seconds", "width"),
    [(0, 0.2, 2, 320), (90, 0.15, 2, 320), (90, 0.2, 4, 260), (90, -0.05, 4, 260)],
    ids=["frontal", "side", "entering, briefly clear", "entering, never clear"],
)
def test_extract_tracks_overlapped_walkers_each_get_a_track(
    extractor, heading, offset, seconds, width
):
    people = (
        Person(Walker.from_seed(ALICE)),
        Person(Walker.from_seed(BOB), right=offset, behind=0.8),
    )
    scene = Scene(people, Shot(heading=heading, seconds=seconds, fps=10, elevation=15), width=width)
    tracks = extractor.extract_tracks(make_frames(render_frames(scene), 10), MediaLimits())
    assert len(tracks) == 2
    near, far = (
        [compute_ious(track, true).mean() for track in tracks]
        for true in compute_ground_truth_boxes(scene)
    )
    assert max(min(near[0], far[1]), min(near[1], far[0])) > 0.3
    assert Reason.BODY_NOT_VISIBLE in {track.refusal.reason for track in tracks if track.refusal}


def test_extract_tracks_sample_records_the_pinned_segmenter_id(extract_video_tracks):
    (track,) = extract_video_tracks(clips.render_walk_video(seconds=1))
    assert track.sample.segmenter_id == "c92d09ca558c"


def test_extract_tracks_config_sets_the_sample_length(extractor):
    configured = replace(extractor, config=replace(extractor.config, max_sample_frames=30))
    scene = Scene((Person(Walker.from_seed(BOB)),), Shot(seconds=1.6, fps=10))
    (track,) = configured.extract_tracks(make_frames(render_frames(scene), 10), MediaLimits())
    assert len(track.sample) == 30

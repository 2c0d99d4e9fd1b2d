"""The caller's masks give the same sample in every supported format."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.support.unpack_casia_b import read_packed_sequences
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media.masks import decode_mask, normalize_masks
from gaitway_models.occlusion.synthetic import sample_occlusion
from gaitway_models.samples.alignment import crop_central_columns
from gaitway_models.samples.from_masks import build_mask_track
from gaitway_models.samples.sample import resize_frames
from gaitway_models.synthetic import render_masks
from testing.clips import create_walk_scene, render_walk_masks, render_walk_sample
from testing.mask_formats import MASK_ARRAY_FORMATS, MASK_IMAGE_FORMATS

LIMITS = MediaLimits()


def build_track(masks, fps=25, limits=LIMITS):
    return build_mask_track(masks, fps, limits)


def compute_iou(first, second):
    return np.minimum(first, second).sum() / np.maximum(first, second).sum()


@pytest.mark.parametrize("form", [*MASK_ARRAY_FORMATS, *MASK_IMAGE_FORMATS])
def test_track_any_mask_format_gives_same_silhouettes(form):
    if form in MASK_ARRAY_FORMATS:
        masks = MASK_ARRAY_FORMATS[form](render_walk_masks())
    else:
        masks = map(decode_mask, MASK_IMAGE_FORMATS[form](render_walk_masks()))

    silhouettes = build_track(masks).sample.silhouettes

    min_iou = 0.9 if form in ("gray-edged", "probabilities", "JPEG", "some empty frames") else 0.999
    assert compute_iou(silhouettes, build_track(render_walk_masks()).sample.silhouettes) > min_iou


def test_normalize_masks_low_contrast_noise_is_dropped():
    noise = np.random.default_rng(0).integers(0, 5, render_walk_masks().shape[1:], np.uint8)

    assert len(list(normalize_masks([render_walk_masks()[0], noise, render_walk_masks()[1]]))) == 2


@pytest.mark.parametrize("crop_frames", [lambda frames: frames, crop_central_columns])
def test_track_aligned_frames_are_unchanged(crop_frames):
    aligned = build_track(render_walk_masks(heading=0)).sample.get_network_silhouettes()
    aligned = build_track(aligned).sample.silhouettes
    aligned[::2] = np.roll(aligned[::2], 1, axis=2)

    assert np.array_equal(build_track(crop_frames(aligned)).sample.silhouettes, aligned)


@pytest.mark.parametrize("fps", [7, 10, 30, 120])
def test_track_any_frame_rate_is_resampled_to_25_fps(fps):
    scene = create_walk_scene(seconds=1, width=200, height=120, body_fraction=0.8)
    scene = replace(scene, shot=replace(scene.shot, fps=fps))

    assert len(build_track(render_masks(scene), fps).sample) == pytest.approx(25, abs=1)


def test_track_leading_blank_masks_preserve_boxes_and_times():
    masks = [np.zeros_like(render_walk_masks()[0])] * 5 + list(render_walk_masks())
    rows, columns = render_walk_masks()[0].nonzero()

    track = build_track(masks)

    assert (track.start_seconds, track.end_seconds) == (0.2, 2.16)
    box = track.boxes[0]
    assert (box.left, box.top + box.height - 1) == (columns.min(), rows.max())


@pytest.mark.parametrize(
    ("masks", "reason"),
    [
        (lambda: render_walk_masks()[:14], Reason.TOO_SHORT),
        (lambda: resize_frames(render_walk_masks(), 24, 52), Reason.TOO_SMALL),
        (lambda: [render_walk_masks()[0]] * 50, Reason.STANDING_STILL),
    ],
)
def test_track_unusable_sequence_reports_reason(masks, reason):
    assert build_track(masks()).refusal.reason is reason


@pytest.mark.parametrize(
    ("masks", "fps", "reason", "message"),
    [
        ([], 25, Reason.EMPTY_MEDIA, "no silhouettes"),
        (np.zeros((30, 64, 64), np.uint8), 25, Reason.NO_PERSON, "blank"),
        (np.zeros((30, 0, 64, 4), np.uint8), 25, Reason.NO_PERSON, "blank"),
        (np.zeros((30, 64), np.uint8), 25, Reason.INVALID_SILHOUETTES, "shape"),
        (np.zeros((30, 3, 64, 64), np.uint8), 25, Reason.INVALID_SILHOUETTES, "shape"),
        (np.full((30, 8, 8), np.nan), 25, Reason.INVALID_SILHOUETTES, "NaN"),
        (np.zeros((30, 8, 8)), 0, Reason.INVALID_SILHOUETTES, "frame rate"),
        (np.zeros((30, 8, 8)), float("nan"), Reason.INVALID_SILHOUETTES, "frame rate"),
        (np.broadcast_to(0, (30, 9000, 9000)), 25, Reason.MEDIA_TOO_LARGE, "9000 x 9000"),
    ],
)
def test_track_invalid_masks_name_the_cause(masks, fps, reason, message):
    with pytest.raises(AcquisitionError, match=message) as raised:
        build_track(masks, fps)
    assert raised.value.reason is reason


def test_decode_mask_truncated_file_raises():
    with pytest.raises(AcquisitionError, match="damaged"):
        decode_mask(MASK_IMAGE_FORMATS["gray PNG"](render_walk_masks()[:1])[0][:80])


def test_track_infinite_input_raises_at_duration_limit():
    with pytest.raises(AcquisitionError, match="limit of 3 seconds"):
        build_track(itertools.cycle(render_walk_masks()), limits=MediaLimits(max_seconds=3))


def test_track_long_sequence_is_truncated_to_20_seconds():
    frames = np.tile(render_walk_sample().get_network_silhouettes(), (12, 1, 1))

    track = build_track(frames)

    assert (len(track.sample), len(track.boxes)) == (500, 600)


@pytest.mark.parametrize("subject_id", ["001", "012"])
def test_track_casia_b_with_or_without_occlusion_is_accepted(test_data, subject_id):
    rng = np.random.default_rng(0)
    for frames in read_packed_sequences(test_data / "casia-b" / f"{subject_id}.npz").values():
        if len(frames) >= 15:
            assert np.array_equal(build_track(frames).sample.silhouettes, frames)
            occluded = sample_occlusion(rng, ["consistent", "moving", "jagged"]).occlude_frames(
                frames
            )
            assert build_track(occluded).refusal is None

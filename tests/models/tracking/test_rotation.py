"""Rotated and rolled cameras, with the real detector and segmenter on synthetic walkers."""

from functools import cache

import cv2
import numpy as np
import pytest

from gaitway_models.boxes import Box
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media import Frame
from gaitway_models.synthetic import Person, Scene, Shot, Walker, render_frames, render_masks
from gaitway_models.tracking.tracklet import refine_roi
from testing.clips import ALICE, BOB
from tests.models.tracking.test_tracks import convert_box, make_frames

FPS = 10


def make_scene(person=BOB, seconds=1.6, heading=90, standing=False, **options):
    people = (Person(Walker.from_seed(person), standing=standing),)
    return Scene(people, Shot(heading=heading, seconds=seconds, fps=FPS), **options)


@cache
def render_images(scene):
    return list(render_frames(scene))


def rotate_counterclockwise(image, quarter_turns):
    return np.ascontiguousarray(np.rot90(image, quarter_turns))


@pytest.fixture(scope="module")
def extract_tracks(extractor):
    def extract(images, quarter_turns=0):
        rotated = (rotate_counterclockwise(image, quarter_turns) for image in images)
        return extractor.extract_tracks(make_frames(rotated, FPS), MediaLimits())

    return extract


@pytest.mark.parametrize(
    ("quarter_turns", "scene"),
    [
        (1, make_scene()),
        (2, make_scene()),
        (3, make_scene(ALICE, heading=20)),
        (2, make_scene(seconds=1.1)),
        (1, make_scene(ALICE, seconds=5, width=560, height=160, body_fraction=0.7)),
    ],
    ids=["90", "180", "270 frontal", "180 shorter than the first probe", "90 entering"],
)
def test_extract_tracks_rotated_camera_gives_the_upright_sample(
    extract_tracks, quarter_turns, scene
):
    images = render_images(scene)
    (expected,), (actual,) = extract_tracks(images), extract_tracks(images, quarter_turns)
    assert (expected.quarter_turns, actual.quarter_turns) == (0, quarter_turns)
    assert np.array_equal(actual.sample.seconds, expected.sample.seconds)
    first, second = actual.sample.silhouettes > 127, expected.sample.silhouettes > 127
    assert (first & second).sum() / (first | second).sum() > 0.93
    index = len(actual.boxes) // 2
    true_mask = render_masks(scene)[round(actual.boxes[index].seconds * FPS)]
    displayed_box = Box(*cv2.boundingRect(rotate_counterclockwise(true_mask, quarter_turns)))
    assert convert_box(actual.boxes[index]).compute_iou(displayed_box) > 0.7


@pytest.mark.parametrize("quarter_turns", [1, 2])
def test_extract_tracks_rotated_person_who_stands_names_the_rotation_option(
    extract_tracks, quarter_turns
):
    with pytest.raises(
        AcquisitionError, match=f"`rotation` option to {90 * quarter_turns}"
    ) as error:
        extract_tracks(render_images(make_scene(heading=20, standing=True)), quarter_turns)
    assert error.value.reason is Reason.NOT_UPRIGHT


def test_extract_tracks_inverted_walker_beside_upright_one_gets_no_sample(extract_tracks):
    upright, other = (render_images(make_scene(person)) for person in (ALICE, BOB))
    tracks = extract_tracks(
        np.hstack([left, right[::-1]]) for left, right in zip(upright, other, strict=True)
    )
    (usable,) = (track for track in tracks if track.sample)
    assert usable.quarter_turns == 0 and usable.boxes[0].left < 320
    assert [track.refusal.reason for track in tracks if track.refusal] == [Reason.NOT_UPRIGHT]


def test_extract_tracks_person_lying_down_does_not_rotate_the_clip(extract_tracks):
    walk = render_images(make_scene())
    empty = render_images(Scene((), Shot(seconds=0.1, fps=FPS)))
    standing = render_images(
        make_scene(ALICE, 0.1, 20, standing=True, width=240, body_fraction=0.7)
    )
    lying = rotate_counterclockwise(standing[0], 1)
    images = [  # the lying person shifts, alone, for long enough to be probed
        np.hstack([image, np.roll(lying, 6 * (index // 4 % 2), axis=0)])
        for index, image in enumerate(empty * 20 + walk)
    ]
    (usable,) = (track for track in extract_tracks(images) if track.sample)
    assert usable.quarter_turns == 0 and usable.boxes[0].left < 320


@pytest.mark.parametrize(("degrees", "heading"), [(30, 90), (-30, 90), (30, 0)])
def test_extract_tracks_rolled_camera_tracks_and_masks_the_whole_walker(
    extractor, extract_tracks, degrees, heading
):
    scene = make_scene(seconds=1.2, heading=heading, width=360, height=320, body_fraction=0.45)
    matrix = cv2.getRotationMatrix2D((180, 160), degrees, 1)
    images, masks = (
        [cv2.warpAffine(image, matrix, (360, 320), borderMode=cv2.BORDER_REPLICATE) for image in x]
        for x in (render_images(scene), render_masks(scene))
    )
    (track,) = extract_tracks(images)
    assert len(track.boxes) == len(images) and track.quarter_turns == 0
    true_boxes = [Box(*cv2.boundingRect(mask)) for mask in masks]
    assert (
        np.median(
            [convert_box(a).compute_iou(b) for a, b in zip(track.boxes, true_boxes, strict=True)]
        )
        > 0.85
    )
    observation = refine_roi(
        extractor.segmenter, Frame.from_rgb(0, images[5]), true_boxes[5], extractor.config
    )
    window = Frame.from_rgb(0, cv2.merge([masks[5]] * 3)).crop_rgb(
        *observation.crop_box.round_coordinates(), observation.mask.shape[::-1]
    )
    expected, actual = window[..., 0] > 127, observation.mask > 0
    assert (expected & actual).sum() / (expected | actual).sum() > 0.8

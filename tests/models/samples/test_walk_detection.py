"""Standing is rejected and walking is accepted, in any view, in full-frame and cropped masks."""

from functools import cache

import cv2
import numpy as np
import pytest

from gaitway_models.errors import Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.samples.from_masks import build_mask_track
from gaitway_models.synthetic import Obstacle, Person, Scene, Shot, Walker, render_masks
from testing.clips import ALICE, BOB
from testing.mask_formats import MASK_ARRAY_FORMATS

WIDTH, HEIGHT = 300, 150
FRAMINGS = {"full frame": list, "cropped": MASK_ARRAY_FORMATS["cropped"]}


@cache
def render_person_masks(person=ALICE, standing=False, obstacles=(), **shot):
    people = (Person(Walker.from_seed(person), standing=standing),)
    return render_masks(Scene(people, Shot(**shot), WIDTH, HEIGHT, 0.7, obstacles))


def build_track(masks, fps=25):
    return build_mask_track(masks, fps, MediaLimits())


def add_jitter(masks):
    """Displace each outline by one or two pixels, as a segmenter does."""
    rng = np.random.default_rng(0)
    for mask in masks:
        noise = cv2.resize(rng.normal(0, 45, (25, 50)), (WIDTH, HEIGHT)).clip(-120, 120)
        yield (cv2.GaussianBlur(mask, (0, 0), 1.5) + noise > 127).astype(np.uint8)


def add_sway(masks):
    """Move the head a hand's width to each side, with a period of four seconds."""
    feet = WIDTH / 2, float(masks[0].nonzero()[0].max())
    for index, mask in enumerate(masks):
        matrix = cv2.getRotationMatrix2D(feet, 3 * np.sin(2 * np.pi * index / 100), 1)
        yield cv2.warpAffine(mask, matrix, (WIDTH, HEIGHT))


def add_waving_arm(masks):
    """Swing an arm at the stride frequency."""
    shoulder = np.array([WIDTH // 2 + 8, masks[0].nonzero()[0].min() + 24])
    for index, mask in enumerate(masks):
        angle = 0.5 * np.sin(2 * np.pi * index / 25)
        hand = (shoulder + 38 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        yield cv2.line(mask.copy(), shoulder, hand, 255, 6)


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("heading", [0, 90])
@pytest.mark.parametrize("perturb_masks", [list, add_jitter, add_sway, add_waving_arm])
def test_track_standing_body_is_rejected(perturb_masks, heading, framing):
    masks = perturb_masks(render_person_masks(standing=True, heading=heading, seconds=4.8))

    assert build_track(FRAMINGS[framing](masks)).refusal.reason is Reason.STANDING_STILL


@pytest.mark.parametrize(("growth", "shift"), [(0.03, 0), (0, 12)])
def test_track_brief_weight_shift_is_rejected(growth, shift):
    """Eight frames are too few to measure periodicity, so the displacement decides."""
    masks = render_person_masks(standing=True, heading=0, seconds=0.8, fps=10)
    shifted = []
    for fraction, mask in zip(np.linspace(0, 1, len(masks)), masks, strict=True):
        matrix = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), 0, 1 + growth * fraction)
        matrix[0, 2] += shift * fraction
        shifted.append(cv2.warpAffine(mask, matrix, (WIDTH, HEIGHT)))

    assert build_track(add_jitter(shifted), fps=10).refusal.reason is Reason.STANDING_STILL


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("heading", [0, 45, 90, 180])
@pytest.mark.parametrize("obstacles", [(), (Obstacle(40, 0.7, 0.2, behind=-1.8),)])
def test_track_walk_in_any_view_keeps_all_frames(obstacles, heading, framing):
    masks = add_jitter(render_person_masks(BOB, heading=heading, obstacles=obstacles))

    assert len(build_track(FRAMINGS[framing](masks)).sample) == 50


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("heading", [0, 90])
def test_track_one_second_at_7_fps_is_accepted(heading, framing):
    masks = render_person_masks(heading=heading, seconds=1, fps=7)

    assert build_track(FRAMINGS[framing](masks), fps=7).refusal is None


@pytest.mark.parametrize("heading", [90, 180])
def test_track_following_camera_keeps_all_frames(heading):
    centered_masks = []
    for body in MASK_ARRAY_FORMATS["cropped"](render_person_masks(heading=heading)):
        body = cv2.resize(body, None, fx=100 / len(body), fy=100 / len(body))
        left = (WIDTH - body.shape[1]) // 2
        centered_masks.append(np.pad(body, [(20, 20), (left, WIDTH - left - body.shape[1])]))

    assert len(build_track(centered_masks).sample) == 50


def test_track_standing_before_and_after_walk_is_trimmed():
    masks = list(render_person_masks())

    seconds = build_track(masks[:1] * 130 + masks + masks[-1:] * 90).sample.seconds

    assert seconds[[0, -1]] == pytest.approx([130 / 25, 179 / 25], abs=0.25)


@pytest.mark.parametrize("step_count", [1, 2])
def test_track_isolated_steps_in_place_are_rejected(step_count):
    """The legs part and close once every two seconds, the frequency of a slow stride."""
    poses = [
        np.roll(mask, -cv2.boundingRect(mask[:70])[0] + 140, 1)
        for mask in render_person_masks()[:14]
    ]
    masks = (poses[:1] * 18 + poses + poses[-1:] * 18) * step_count

    assert build_track(add_jitter(masks)).refusal.reason is Reason.STANDING_STILL


def test_track_rest_after_short_walk_is_trimmed():
    """The walk covers too little distance for the body's position alone to show where it ends."""
    masks = list(render_person_masks(heading=0, seconds=0.88, distance=6))

    seconds = build_track(masks + masks[-1:] * 28).sample.seconds

    assert seconds[-1] < 1

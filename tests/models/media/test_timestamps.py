"""Capture times are recovered from the timestamps that recorders write."""

from itertools import count, islice

import numpy as np
import pytest

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media import VideoOverrides, decode_video
from gaitway_models.media.timestamps import MAX_LOOKAHEAD, recover_capture_times
from gaitway_models.samples.frame_rate_hint import add_frame_rate_hint
from gaitway_models.samples.track import Track
from testing.clips import ALICE, BOB, create_walk_scene
from testing.video_formats import (
    TIMESTAMPED_PART_HEADER,
    render_scene_images,
    write_mjpeg,
    write_scene_video,
)

SCENE = create_walk_scene(seconds=1.2, width=256, height=120)
INDICES = np.arange(200)


def recover_times(timestamps, period=0.1, is_continuous=False):
    frames = ((timestamp, None) for timestamp in timestamps)
    return [time for time, _ in recover_capture_times(frames, period, lambda *_: is_continuous)]


def read_times(path):
    with path.open("rb") as file:
        return [frame.seconds for frame in decode_video(file, MediaLimits())]


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        ([70, 70.1, 70.5], [0, 0.1, 0.5]),
        ([None, None, 5, 5.2], [0, 0.1, 0.2, 0.4]),
        ([0, 0.1, None, 0.3, 0.4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([0, 0, 0], [0, 0.1, 0.2]),
        ([0, 0, 0.2, 0.2, 0.4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([0, 0.2, 0.1, 0.3, 0.4, 0.5], [0, 0.1, 0.2, 0.3, 0.4, 0.5]),
        ([9, 9.05, 0, 0.05], [0, 0.05, 0.1, 0.15]),
        ([0, 0.1, 999, 0.3, 0.4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([9, 9.1, 0, 9.3, 9.4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([0, 0.1, 500, 500.1], [0, 0.1, 500, 500.1]),
        ([0, 0.1, 1.8e9, 1.8e9 + 0.125], [0, 0.1, 2.6, 2.725]),
    ],
    ids=[
        "dropped frames",
        "missing at first",
        "missing later",
        "constant",
        "duplicates",
        "reordered",
        "clock reset",
        "high outlier",
        "low outlier",
        "pause",
        "clock set from the epoch",
    ],
)
def test_recover_capture_times_irregular_timestamps_give_expected_times(timestamps, expected):
    assert recover_times(timestamps) == pytest.approx(expected)


@pytest.mark.parametrize(
    "intervals",
    [
        [1 / 120] * 200,
        [1 / 240] * 20,
        [1 / 60] * 8 + [1 / 15] * 3,
        [0.04] * 9 + [1] * 3 + [0.04] * 9,
    ],
    ids=["120 fps", "240 fps", "variable", "1 fps while idle"],
)
def test_recover_capture_times_valid_timestamps_are_unchanged(intervals):
    timestamps = np.cumsum([0, *intervals])

    assert recover_times(timestamps) == pytest.approx(timestamps)


def test_recover_capture_times_low_frame_rate_is_not_a_series_of_clock_jumps():
    assert recover_times([0, 1, 2, 3, 4], 0.04, is_continuous=True) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("fps", [10, 25, 30])
@pytest.mark.parametrize("burst_length", [2, 5, 12, 24])
def test_recover_capture_times_regular_bursts_give_true_rate(burst_length, fps):
    timestamps = INDICES // burst_length * burst_length / fps + INDICES % burst_length * 0.001

    assert recover_times(timestamps, period=0.05) == pytest.approx(INDICES / fps)


@pytest.mark.parametrize(("probability", "max_delay"), [(0.1, 0.8), (0.03, 1.5), (1, 0.15)])
def test_recover_capture_times_random_network_delays_are_removed(probability, max_delay):
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(30):
        delays = np.where(rng.random(200) < probability, rng.uniform(0, max_delay, 200), 0)
        arrivals = np.maximum.accumulate(INDICES / 25 + delays) + INDICES * 1e-5
        times = np.array(recover_times(arrivals, period=0.05))
        errors.append(abs(times[25:] - times[:-25] - 1))

    assert np.percentile(errors, 90) < 0.1  # seconds of error in each second


@pytest.mark.parametrize("pause", [1.5, 60])
def test_recover_capture_times_pause_between_bursts_is_preserved(pause):
    pauses = pause * (INDICES >= 100)

    times = recover_times(INDICES // 5 * 0.2 + pauses)

    assert times == pytest.approx(INDICES / 25 + pauses, abs=0.2)


@pytest.mark.parametrize(
    ("get_timestamp", "max_lookahead"),
    [
        (lambda i: i / 25, 1),
        (lambda i: None, 1),
        (lambda i: i // 12 * 0.48, MAX_LOOKAHEAD),
        (lambda i: 0, MAX_LOOKAHEAD),
    ],
    ids=["regular", "missing", "bursts", "constant"],
)
def test_recover_capture_times_endless_stream_has_bounded_lookahead(get_timestamp, max_lookahead):
    read_indices = []
    frames = ((get_timestamp(i), read_indices.append(i) or i) for i in count())

    for time, index in islice(recover_capture_times(frames, 0.04, lambda *_: False), 1000):
        assert read_indices[-1] - index <= max_lookahead
        assert time == pytest.approx(index / 25)


@pytest.mark.parametrize("heading", [90, 0])
@pytest.mark.parametrize(("fps", "jump"), [(25, 1), (25, 3600), (10, 30)])
def test_decode_video_clock_jump_during_walk_is_removed(fps, jump, heading, tmp_path):
    scene = create_walk_scene(seconds=1.2, width=256, height=120, heading=heading)

    path = write_scene_video(
        scene, tmp_path, fps=fps, get_timestamp=lambda i: i / fps + jump * (i > 6)
    )

    assert np.diff(read_times(path)) == pytest.approx(1 / fps)


@pytest.mark.parametrize("name", ["walk.mp4", "walk.ts"])
@pytest.mark.parametrize("person", [ALICE, BOB])
def test_decode_video_pause_between_walks_is_preserved_and_within_limit(person, name, tmp_path):
    second_sequence = render_scene_images(
        create_walk_scene(person, seconds=1.2, width=256, height=120)
    )

    path = write_scene_video(
        SCENE,
        tmp_path,
        name,
        transform_images=lambda images: images[:15] + second_sequence[:15],
        get_timestamp=lambda i: i / 25 + 3600 * (i >= 15),
    )

    assert read_times(path) == pytest.approx(INDICES[:30] / 25 + 3600 * (INDICES[:30] >= 15))


def test_decode_video_dropped_frames_leave_a_gap(tmp_path):
    path = write_scene_video(SCENE, tmp_path, keep_frame=lambda index: not 8 <= index < 22)

    assert max(np.diff(read_times(path))) == pytest.approx(0.6)


def test_decode_video_multipart_timestamps_give_frame_rate(tmp_path):
    path = write_mjpeg(SCENE, tmp_path, TIMESTAMPED_PART_HEADER, fps=10)
    tracks = [Track(1, 0, 1, refusal=AcquisitionError(Reason.TOO_SHORT, "Cause."))]

    assert np.diff(read_times(path))[1:] == pytest.approx(0.1, abs=1e-3)
    with path.open("rb") as file:
        assert add_frame_rate_hint(tracks, file, VideoOverrides()) == tracks

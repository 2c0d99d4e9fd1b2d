"""A little of each real set. The benchmarks run the whole of them."""

from itertools import islice

import pytest

from benchmarks.accuracy import intel, pets09
from benchmarks.support.excerpts import extract_excerpts
from benchmarks.support.tracking_metrics import score_tracking
from gaitway_models.boxes import Box
from gaitway_models.errors import Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.media import decode_images, decode_video


def extract_clip_tracks(extractor, clip):
    limits = MediaLimits()
    return extractor.extract_tracks(decode_images(clip.read_images(), clip.fps, limits), limits)


@pytest.mark.parametrize("name", ["03/d4/pass-3", "12/d2/pass-4", "13/d3/pass-3"])
def test_extract_tracks_kth_pass_gives_one_sample(extract_video_tracks, test_data, name):
    tracks = extract_video_tracks((test_data / "kth" / f"{name}.mp4").read_bytes())
    (sample,) = (track.sample for track in tracks if track.sample)
    assert len(sample) >= 40 and sample.color is None


def test_extract_tracks_pets09_crossings_keep_identities(extractor, test_data):
    frames, directory = range(650, 700), test_data / "pets09"
    tracks = extract_clip_tracks(
        extractor, extract_excerpts(directory / "video.avi", {0: (frames, None)})[0]
    )
    truth = {
        frame: boxes
        for frame, boxes in pets09.read_ground_truth(directory).items()
        if frame in frames
    }
    scores = score_tracking(truth, pets09.index_track_boxes(tracks, frames.start))
    assert scores.idf1 > 0.7 and scores.switches <= 3


def test_extract_tracks_intel_accepts_walking_only(extractor, test_data):
    parts = {"walks": (range(210, 260), None), "stands": (intel.STANDING_FRAMES[0], None)}
    cuts = extract_excerpts(test_data / "intel" / intel.VIDEO_NAME, parts)
    (walks,), (stands,) = (extract_clip_tracks(extractor, cuts[name]) for name in parts)
    assert walks.sample is not None
    assert stands.refusal.reason is Reason.STANDING_STILL


def test_score_tracking_swapped_tracks_count_two_switches():
    left, right = Box(0, 0, 10, 10), Box(50, 0, 10, 10)
    truth = {frame: {1: left, 2: right} for frame in range(4)}
    found = {frame: {7: left, 8: right} for frame in range(3)} | {3: {8: left, 7: right}}
    scores = score_tracking(truth, found)
    assert (scores.idf1, scores.switches, scores.recall) == (0.75, 2, 1)


def test_extract_tracks_upper_body_entering_from_below_gives_one_track(extractor, test_data):
    limits = MediaLimits()
    with (test_data / "intel" / intel.VIDEO_NAME).open("rb") as file:
        (track,) = extractor.extract_tracks(islice(decode_video(file, limits), 740, 780), limits)
    assert min(box.height for box in track.boxes if box.seconds > 75.55) > 250

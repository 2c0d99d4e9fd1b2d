"""The pipeline that serving, inspection and data preparation share."""

import subprocess
import sys

import pytest

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.pipeline import select_track
from gaitway_models.samples.track import Track

STANDING = AcquisitionError(Reason.STANDING_STILL, "")
TRACKS = {
    1: Track(1, 0, 1),
    2: Track(2, 1, 4),
    3: Track(3, 0, 5, refusal=STANDING),
    4: Track(4, 0, 9, refusal=STANDING),
}
ALIGN_MASKS = """
import sys
import numpy as np
import gaitway_server.workers.__main__
from gaitway_models.limits import MediaLimits
from gaitway_models.pipeline import MaskSequence, extract_tracks

masks = [np.pad(np.full((60, 20), 255, np.uint8), 20)] * 4
(track,) = extract_tracks(MaskSequence(masks, 25), MediaLimits(), get_extractor=None)
print(*sys.modules)
"""


@pytest.mark.parametrize(
    ("track_ids", "options", "expected_id"),
    [
        ([1, 4], {}, 1),
        ([1, 2, 4], {}, None),
        ([1, 2, 4], {"allow_multiple": True}, 2),
        ([3, 4], {}, 4),
        ([1, 2, 3], {"track_id": 3}, 3),
        ([1], {"track_id": 2}, None),
        ([], {}, None),
    ],
)
def test_select_track_returns_expected_track(track_ids, options, expected_id):
    tracks = [TRACKS[track_id] for track_id in track_ids]
    assert select_track(tracks, **options) is TRACKS.get(expected_id)


def test_extract_tracks_masks_in_worker_import_no_detector_or_segmenter():
    modules = subprocess.check_output([sys.executable, "-c", ALIGN_MASKS], text=True).split()
    packages = {name.split(".")[1] for name in modules if name.startswith("gaitway_models.")}
    assert "pipeline" in packages
    assert not packages & {"detection", "segmentation", "tracking", "pretrained"}

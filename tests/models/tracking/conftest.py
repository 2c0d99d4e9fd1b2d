import io

import pytest

from gaitway_models.inference.runtime import Runtime
from gaitway_models.limits import MediaLimits
from gaitway_models.media import decode_video
from gaitway_models.pipeline import load_track_extractor


@pytest.fixture(scope="session")
def extractor():
    return load_track_extractor(Runtime("cpu", threads=1))


@pytest.fixture(scope="session")
def extract_video_tracks(extractor):
    """The tracks of a video's bytes; keywords are MediaLimits'."""

    def run(video, **limits):
        limits = MediaLimits(**limits)
        return extractor.extract_tracks(decode_video(io.BytesIO(video), limits), limits)

    return run

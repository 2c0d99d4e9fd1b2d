"""The hint for acquisition errors that an incorrectly assumed frame rate can cause."""

from dataclasses import replace
from typing import BinaryIO

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.media.container import read_assumed_fps
from gaitway_models.media.overrides import VideoOverrides
from gaitway_models.samples.track import Track

_RATE_DEPENDENT_REASONS = (Reason.STANDING_STILL, Reason.TOO_SHORT)


def add_frame_rate_hint(
    tracks: list[Track], file: BinaryIO, overrides: VideoOverrides
) -> list[Track]:
    """Add the assumed frame rate to the errors that depend on it, if `file` has no timestamps.

    `file` is opened again only if one of `tracks` has such an error.
    """
    errors = {
        track.track_id: track.refusal
        for track in tracks
        if track.refusal and track.refusal.reason in _RATE_DEPENDENT_REASONS
    }
    if not errors or overrides.fps is not None or (fps := read_assumed_fps(file)) is None:
        return tracks
    hint = (
        f"The video has no timestamps, so a frame rate of {fps:.4g} fps was assumed. If it was "
        "recorded at another rate, give that rate as fps (--fps on the command line)."
    )
    return [
        replace(track, refusal=AcquisitionError(error.reason, f"{error.message} {hint}"))
        if (error := errors.get(track.track_id))
        else track
        for track in tracks
    ]

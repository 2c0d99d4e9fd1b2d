"""Extract a sample from a video of one subject, with the serving pipeline."""

from collections.abc import Sequence
from pathlib import Path

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.limits import MediaLimits
from gaitway_models.pipeline import Video, extract_tracks, select_track
from gaitway_models.samples.sample import Sample
from gaitway_models.samples.track import Track
from gaitway_models.tracking.extractor import TrackExtractor

_LIMITS = MediaLimits()


def extract_video_sample(path: Path, extractor: TrackExtractor, use_longest: bool) -> Sample:
    """Extract the tracks of the video at `path`, and apply `select_sample` to them."""
    try:
        with path.open("rb") as file:
            tracks = extract_tracks(Video(file), _LIMITS, lambda: extractor)
    except OSError as error:
        raise AcquisitionError(
            Reason.DAMAGED_MEDIA, f"It cannot be read: {error.strerror}."
        ) from error
    return select_sample(tracks, use_longest)


def select_sample(tracks: Sequence[Track], use_longest: bool) -> Sample:
    """Return the sample of the longest usable track.

    Raises:
        AcquisitionError: No track is usable, or several are and `use_longest` is false.
    """
    if (track := select_track(tracks, allow_multiple=use_longest)) is None:
        usable_count = sum(candidate.refusal is None for candidate in tracks)
        raise AcquisitionError(
            Reason.TOO_MANY_TRACKS,
            f"It has {usable_count} usable tracks, and any of them could be the subject. Trim the "
            "clip, or take the longest track with --longest --retry.",
        )
    if track.refusal:
        raise track.refusal
    assert track.sample is not None
    return track.sample

"""Selection of the single track that Enroll and Verify use."""

from gaitway.v1 import reason_pb2 as reasons
from gaitway_models.embedding.template import Template
from gaitway_models.pipeline import select_track
from gaitway_models.samples.track import Track
from gaitway_server.errors import RpcError, get_refusal_reason
from gaitway_server.workers.protocol import TrackResult

_MAX_LISTED_TRACKS = 10


def select_result(results: list[TrackResult], track_id: int) -> tuple[TrackResult, Template]:
    """Return the result and template of the track that `select_track` selects, or raise."""
    tracks = [result.track for result in results]
    selected = select_track(tracks, track_id)
    if selected is None and track_id:
        message = f"The clip has no track {track_id}. It has {_format_tracks(tracks)}."
        raise RpcError(reasons.REASON_TRACK_NOT_FOUND, message, tracks)
    if selected is None:
        usable = [track for track in tracks if track.refusal is None]
        message = f"{len(usable)} people walk in the clip. Choose one track: "
        raise RpcError(reasons.REASON_SEVERAL_PEOPLE, f"{message}{_format_tracks(usable)}.", tracks)
    if refusal := selected.refusal:
        raise RpcError(get_refusal_reason(refusal), refusal.message, tracks)
    result = next(result for result in results if result.track is selected)
    assert result.template is not None
    return result, result.template


def _format_tracks(tracks: list[Track]) -> str:
    spans = [
        f"{track.track_id} ({track.start_seconds:.1f} to {track.end_seconds:.1f} s)"
        for track in tracks[:_MAX_LISTED_TRACKS]
    ]
    return ", ".join(spans) + (" and more" if len(tracks) > _MAX_LISTED_TRACKS else "")

"""Encoding of an RpcError as trailers, within the 8 KiB that gRPC clients accept."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

from gaitway.v1 import error_pb2, track_pb2
from gaitway_models.samples.track import Track
from gaitway_server.errors import RpcError
from gaitway_server.rpc.conversion import convert_track

REQUEST_ID_HEADER = "x-request-id"

# The message is sent twice, once percent-encoded at up to three bytes per byte.
_MAX_MESSAGE_BYTES = 800
_MAX_TRACK_BYTES = 3000

Context = grpc.aio.ServicerContext[Any, Any]


async def abort_call(context: Context, error: RpcError, request_id: str) -> NoReturn:
    """End the call with the status code, message and details of `error`."""
    message = error.message.encode(errors="replace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    detail = error_pb2.ErrorDetail(
        reason=error.reason, tracks=summarize_tracks(error.tracks), request_id=request_id
    )
    status = status_pb2.Status(code=error.code.value[0], message=message)
    if error.retry_seconds is not None:
        detail.retry_delay.FromTimedelta(timedelta(seconds=error.retry_seconds))
    status.details.add().Pack(detail)
    if error.retry_seconds is not None:
        status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=detail.retry_delay))
    trailers = (
        (REQUEST_ID_HEADER, request_id),
        ("grpc-status-details-bin", status.SerializeToString()),
    )
    await context.abort(error.code, message, trailers)


def summarize_tracks(tracks: Sequence[Track]) -> list[track_pb2.Track]:
    """Return the tracks that fit in trailers, usable and long ones first, with one box each."""
    summaries, remaining_bytes = [], _MAX_TRACK_BYTES
    for track in sorted(tracks, key=lambda t: (bool(t.refusal), t.start_seconds - t.end_seconds)):
        middle = len(track.boxes) // 2
        summary = convert_track(replace(track, boxes=track.boxes[middle : middle + 1]))
        if (remaining_bytes := remaining_bytes - summary.ByteSize()) < 0:
            break
        summaries.append(summary)
    return sorted(summaries, key=lambda summary: summary.track_id)

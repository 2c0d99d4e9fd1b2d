"""Messages between the server and a worker: length-prefixed pickles over the worker's pipes."""

import pickle
import struct
from dataclasses import dataclass, field
from pathlib import Path

from gaitway_models.embedding.template import Template
from gaitway_models.media import VideoOverrides
from gaitway_models.samples.track import Track
from gaitway_server.settings import Settings

LENGTH_PREFIX = struct.Struct("<Q")
MASK_MEDIA_TYPES = ("silhouettes", "silhouette_video")


def encode_message(message: object) -> bytes:
    """Return `message` pickled, with a length prefix."""
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH_PREFIX.pack(len(data)) + data


@dataclass(frozen=True)
class LoadRequest:
    """Requests that models be loaded. The response is each model's device, or a UserError."""

    settings: Settings
    bundle_directory: Path
    needs_tracking: bool


@dataclass(frozen=True)
class TrackSelection:
    """The tracks to embed.

    Attributes:
        track_id: None selects every usable track, and 0 the only usable one.
        include_sample: Whether to return the encoded sample too, for storage.
    """

    track_id: int | None = None
    include_sample: bool = False


@dataclass(frozen=True)
class Job:
    """Requests the tracks and templates of an upload.

    The response is a JobResult, Refusal, LongClipError or WorkerError.

    Attributes:
        content: The upload if it fits in memory. If None, the worker sends ReadRequests.
        allow_long: If false, a long clip ends the job with LongClipError.
    """

    media_type: str
    size: int
    content: bytes | None = field(repr=False)
    part_sizes: list[int]
    fps: float
    overrides: VideoOverrides
    selection: TrackSelection
    allow_long: bool


@dataclass(frozen=True)
class TrackResult:
    """A track without its sample, and with its template if it was selected."""

    track: Track
    template: Template | None = None
    encoded_sample: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class JobResult:
    track_results: list[TrackResult]
    stage_seconds: dict[str, float]


@dataclass(frozen=True)
class ReadRequest:
    """Requests a range of the upload from the server. The response is bytes."""

    offset: int
    size: int


class Heartbeat:
    """Tells the server that the job is making progress."""


class CancelRequest:
    """Stops the current job. The worker returns it as the job's response."""


class LongClipError(Exception):
    """The clip exceeds `MAX_SHORT_CLIP_SECONDS`, and must run as a long job."""


class WorkerError(Exception):
    """An unexpected exception in a worker. The message is its traceback."""

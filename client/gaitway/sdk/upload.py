"""Splitting of media into messages, in a form that a retry can replay."""

import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import astuple, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from gaitway.defaults import DEFAULT_FPS
from gaitway.sdk.archives import is_archive, list_archive_frames
from gaitway.sdk.directories import list_frame_files
from gaitway.sdk.errors import InvalidRequestError
from gaitway.sdk.media import (
    TEMPLATE_SUFFIX,
    Frames,
    Media,
    MediaOverrides,
    Silhouettes,
    is_media_file,
)
from gaitway.sdk.results import Template
from gaitway.v1 import media_pb2

type PartSource = Callable[[], Iterator[media_pb2.Media]]

PART_BYTES = 1 << 20
_MAX_SPOOL_MEMORY_BYTES = 64 << 20


def open_media(media: Media, overrides: MediaOverrides, resources: ExitStack) -> PartSource:
    """Return a function that iterates over the media's parts (at least one) from the start.

    The function is valid while `resources` is open.
    """
    source: Any = media
    if isinstance(media, Frames | Silhouettes):
        source = media.images if isinstance(media, Frames) else media.masks
        overrides = replace(overrides, fps=media.fps) if overrides.fps is None else overrides
    elif not is_media_file(media):
        raise InvalidRequestError(
            f"Media cannot be {type(media).__name__}. Give a video's path, bytes or open file, a "
            "directory of frames, Frames(images), Silhouettes(masks), or a track's template."
        )
    if is_media_file(source):
        source = _open_source(source, resources)
    if isinstance(source, Template):
        if overrides != MediaOverrides():
            raise InvalidRequestError("A template takes no fps, pixel_aspect_ratio or rotation.")
        template = media_pb2.Media(template=bytes(source))
        return lambda: iter([template])
    is_silhouettes = isinstance(media, Silhouettes)
    if is_media_file(source) and not isinstance(media, Frames):
        field_name = "silhouette_video" if is_silhouettes else "video"
        return partial(
            _iterate_video_parts, source, threading.Lock(), field_name, _encode_overrides(overrides)
        )
    if is_media_file(source) or not isinstance(source, Iterable):
        raise InvalidRequestError("Give a directory, a zip archive, or a list of the frames.")
    if overrides != MediaOverrides(overrides.fps):
        raise InvalidRequestError(
            "pixel_aspect_ratio and rotation apply to a video only. Correct the images themselves."
        )
    fps = DEFAULT_FPS if overrides.fps is None else overrides.fps
    if is_silhouettes:
        return partial(_iterate_mask_parts, Silhouettes(source, fps))
    return partial(_iterate_frame_parts, Frames(source, fps))


def _open_source(source: Any, resources: ExitStack) -> Template | IO[bytes] | Iterable[Any]:
    """Resolve a MediaFile to a template, a seekable video, or the paths of its frames."""
    if isinstance(source, Template):
        return source
    if isinstance(source, str | os.PathLike):
        if not (name := os.fspath(source)) or "://" in name:
            raise InvalidRequestError(f"{name!r} is not a path. Give a file or a directory.")
        path = Path(name).expanduser()
        if path.is_dir():
            return list_frame_files(path)
        if path.suffix.lower() == TEMPLATE_SUFFIX:
            return Template(path.read_bytes())
        source = resources.enter_context(path.open("rb"))
    elif isinstance(source, bytes | bytearray | memoryview):
        source = BytesIO(source)
    file = _ensure_seekable(source, resources)
    return list_archive_frames(file) if is_archive(file) else file


def _encode_overrides(overrides: MediaOverrides) -> media_pb2.VideoOverrides | None:
    if overrides == MediaOverrides():
        return None
    fps, pixel_aspect_ratio, rotation = astuple(overrides)
    if rotation is not None and rotation % 90:
        raise InvalidRequestError(f"rotation is {rotation}. Give a multiple of 90 degrees.")
    return media_pb2.VideoOverrides(
        fps=fps,
        pixel_aspect_ratio=pixel_aspect_ratio,
        rotation=None if rotation is None else int(rotation),
    )


def _ensure_seekable(file: IO[bytes], resources: ExitStack) -> IO[bytes]:
    """Return `file` if it is seekable, or else a spooled copy."""
    if not isinstance(file.read(0), bytes):
        raise InvalidRequestError('The file is open in text mode. Open it with "rb".')
    if hasattr(file, "seekable") and file.seekable():
        return file
    copy = resources.enter_context(SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES))  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    return copy


def _iterate_video_parts(
    file: IO[bytes],
    lock: threading.Lock,
    field_name: str,
    overrides: media_pb2.VideoOverrides | None,
) -> Iterator[media_pb2.Media]:
    offset = 0
    while True:
        with lock:  # The thread of a failed attempt may still be reading.
            size = 0 if offset else file.seek(0, os.SEEK_END)
            file.seek(offset)
            chunk = file.read(PART_BYTES)
        if chunk or not offset:
            part = media_pb2.Media(total_bytes=size, video_overrides=None if offset else overrides)
            setattr(part, field_name, chunk)
            yield part
        if not chunk:
            return
        offset += len(chunk)


def _iterate_frame_parts(frames: Frames) -> Iterator[media_pb2.Media]:
    for images in _batch_by_size(frames.read_images(), len):
        yield media_pb2.Media(frames=media_pb2.Frames(images=images, fps=frames.fps))


def _iterate_mask_parts(silhouettes: Silhouettes) -> Iterator[media_pb2.Media]:
    for masks in _batch_by_size(silhouettes.encode_masks(), media_pb2.Mask.ByteSize):
        yield media_pb2.Media(silhouettes=media_pb2.Silhouettes(masks=masks, fps=silhouettes.fps))


def _batch_by_size[Item](
    items: Iterable[Item], get_size: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Group `items` into batches of about PART_BYTES. The only batch may be empty."""
    batch: list[Item] = []
    size_bytes = 0
    for item in items:
        if size_bytes >= PART_BYTES:
            yield batch
            batch, size_bytes = [], 0
        batch.append(item)
        size_bytes += get_size(item)
    yield batch

"""The media types that the client methods accept."""

import os
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import IO, Any, TypeGuard

from gaitway.defaults import DEFAULT_FPS
from gaitway.sdk.archives import list_archive_frames, read_archive_frame
from gaitway.sdk.directories import list_frame_files
from gaitway.sdk.enums import Reason
from gaitway.sdk.errors import MediaError
from gaitway.sdk.results import Template
from gaitway.v1.media_pb2 import Mask

type FilePath = str | os.PathLike[str]
type MediaFile = FilePath | bytes | bytearray | memoryview | IO[bytes]

TEMPLATE_SUFFIX = ".template"
_PNG_MODES = "1", "L", "LA", "P", "RGB", "RGBA", "I;16"


@dataclass(frozen=True, eq=False)
class Frames:
    """A clip as image files.

    Attributes:
        images: A directory or a zip archive, or each frame's path or file bytes in time order.
        fps: Frames per second.
    """

    images: MediaFile | Iterable[FilePath | bytes] = field(repr=False)
    fps: float = DEFAULT_FPS

    def __post_init__(self) -> None:
        if _is_iterator(self.images):  # A retry must iterate again.
            object.__setattr__(self, "images", list(self.images))

    def read_images(self) -> Iterator[bytes]:
        """Read each image file in time order."""
        return map(_read_image_file, _iterate_frames(self.images))


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """One person's masks from your own segmentation, cropped or not. Tracking is skipped.

    Attributes:
        masks: An array [T, H, W], a directory or zip archive of images, a video of masks, or one
            mask for each frame in time order: arrays of any size, Pillow images, paths or file
            bytes. Values may be boolean, 0/1, 0/255, probabilities or logits, in one channel or
            several.
        fps: Frames per second. None means 25, or a video's own frame rate.
    """

    masks: MediaFile | Iterable[Any] = field(repr=False)
    fps: float | None = None

    def __post_init__(self) -> None:
        if _is_iterator(self.masks):  # A retry must iterate again; encoding saves memory.
            object.__setattr__(self, "masks", list(self.encode_masks()))

    def encode_masks(self) -> Iterator[Mask]:
        """Encode each mask of an image sequence in time order."""
        return map(_encode_any_mask, _iterate_frames(self.masks))


type Media = MediaFile | Frames | Silhouettes | Template
"""A video or a zip archive of frames, a directory of frames, Frames, Silhouettes or a Template."""


@dataclass(frozen=True)
class MediaOverrides:
    """A call's corrections to its media's metadata. None keeps the media's own value."""

    fps: float | None = None
    pixel_aspect_ratio: float | None = None
    rotation: int | None = None


def is_media_file(source: object) -> bool:
    """Return whether `source` is a MediaFile: a path, a file's content, or an open file."""
    is_path_or_content = isinstance(source, str | os.PathLike | bytes | bytearray | memoryview)
    return is_path_or_content or hasattr(source, "read")


def _iterate_frames(frames: Any) -> Iterator[Any]:
    """Yield the items of a list, or the frames' paths in a directory or a zip archive."""
    if not isinstance(frames, str | os.PathLike):
        yield from frames
    elif (path := Path(frames).expanduser()).is_dir():
        yield from list_frame_files(path)
    else:
        with path.open("rb") as file:
            yield from list_archive_frames(file)


def _is_iterator(source: object) -> TypeGuard[Iterator[Any]]:
    return isinstance(source, Iterator) and not is_media_file(source)


def _read_image_file(image: object) -> bytes:
    """Return the content of an image file, given as a path, an archive member or bytes."""
    if isinstance(image, zipfile.Path):
        return read_archive_frame(image)
    if isinstance(image, str | os.PathLike):
        return Path(image).expanduser().read_bytes()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    raise MediaError(
        f"A frame is {type(image).__name__}. Give the path or the bytes of an image file.",
        Reason.INVALID_FRAMES,
    )


def _encode_any_mask(mask: object) -> Mask:
    """Encode one mask, given as an array, a Pillow image, a path or file bytes."""
    if isinstance(mask, Mask):
        return mask
    if isinstance(mask, str | os.PathLike | zipfile.Path | bytes | bytearray):
        return Mask(image=_read_image_file(mask))
    from PIL import Image

    # Encode directly, since NumPy is not a dependency of the client.
    if isinstance(mask, Image.Image):
        mask.save(file := BytesIO(), "PNG" if mask.mode in _PNG_MODES else "TIFF")
        return Mask(image=file.getvalue())
    from gaitway.sdk.masks import encode_mask

    return encode_mask(mask)

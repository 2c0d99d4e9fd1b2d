"""Reading frame images from a zip archive, with the same rules as for a directory."""

import zipfile
from typing import IO

from gaitway.defaults import MAX_MESSAGE_BYTES
from gaitway.sdk.directories import is_image, list_frame_files, list_visible_entries
from gaitway.sdk.enums import Reason
from gaitway.sdk.errors import MediaError

_SIGNATURES = b"PK\x03\x04", b"PK\x05\x06"  # the first member, or the end of an empty archive


def is_archive(file: IO[bytes]) -> bool:
    """Return whether a seekable file starts with a zip signature."""
    file.seek(0)
    return file.read(4) in _SIGNATURES


def list_archive_frames(file: IO[bytes]) -> list[zipfile.Path]:
    """List an archive's frames in time order. They are readable while `file` is open.

    The frames may be at the root, or below a chain of single directories.

    Raises:
        MediaError: The archive is corrupt, or does not hold exactly one series of images.
    """
    try:
        archive = zipfile.ZipFile(file)
    except Exception as error:
        raise _build_read_error(error) from error
    archive.filename = archive.filename if isinstance(archive.filename, str) else "archive.zip"
    directory = zipfile.Path(archive)
    while not any(map(is_image, entries := list_visible_entries(directory))):
        subdirectories = [entry for entry in entries if entry.is_dir()]
        if len(subdirectories) != 1:
            raise MediaError(
                f"The zip archive {archive.filename} does not hold one directory of frame images. "
                "Unpack it, and give one video or one directory of frames.",
                Reason.EMPTY_MEDIA,
            )
        (directory,) = subdirectories
    return list_frame_files(directory)


def read_archive_frame(frame: zipfile.Path) -> bytes:
    """Decompress a frame, truncated to MAX_MESSAGE_BYTES + 1, which the upload then rejects."""
    try:
        with frame.open("rb") as file:
            return file.read(MAX_MESSAGE_BYTES + 1)
    except Exception as error:
        raise _build_read_error(error) from error


def _build_read_error(cause: Exception) -> MediaError:
    """Wrap any exception, since zipfile and its decompressors have no common exception type."""
    return MediaError(
        f"Cannot read the zip archive: {cause}. Unpack it, and give the directory of frames.",
        Reason.DAMAGED_MEDIA,
    )

"""Enrollment items from a directory with one subdirectory or file for each subject."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gaitway import MediaError, Reason
from gaitway.cli.batch.item import EnrollmentItem
from gaitway.sdk.archives import list_archive_frames
from gaitway.sdk.directories import is_image, is_video, list_visible_entries
from gaitway.sdk.errors import build_file_error

_MIN_SEQUENCE_FRAMES = 10  # Fewer images are treated as photographs, not as a sequence.


def find_directory_items(directory: Path, defaults: EnrollmentItem) -> Iterator[EnrollmentItem]:
    """Yield an item for each sequence, at any depth, with its top-level entry's name as subject id.

    A subdirectory without sequences gives one item with a `fault`.
    """
    for entry in list_visible_entries(directory):
        if _is_sequence_file(entry):
            yield replace(defaults, subject_id=entry.stem, path=str(entry))
        elif entry.is_dir():
            subject_item = replace(defaults, subject_id=entry.name, path=str(entry))
            items = list(_find_subject_items(subject_item, entry, {directory.resolve()}))
            message = "The directory has no video and no directory of frames. Add a sequence."
            yield from items or [
                replace(subject_item, fault=MediaError(message, Reason.EMPTY_MEDIA))
            ]


def _is_sequence_file(path: Path) -> bool:
    """Return whether `path` is a video, or a zip archive of frames."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return is_video(path)
    try:
        with path.open("rb") as file:
            return len(list_archive_frames(file)) >= _MIN_SEQUENCE_FRAMES
    except MediaError as error:
        return error.reason is not Reason.EMPTY_MEDIA  # Enrolling it reports the cause.
    except OSError:
        return True


def _find_subject_items(
    subject_item: EnrollmentItem, directory: Path, visited: set[Path]
) -> Iterator[EnrollmentItem]:
    if directory.resolve() in visited:  # a symbolic link cycle
        return
    visited.add(directory.resolve())
    try:
        entries = list_visible_entries(directory)
    except OSError as error:
        yield replace(subject_item, path=str(directory), fault=build_file_error(error))
        return
    images = set(filter(is_image, entries))
    if is_sequence := len(images) >= _MIN_SEQUENCE_FRAMES:
        yield replace(subject_item, path=str(directory))
    for entry in entries:
        if is_sequence and entry in images:
            continue
        if _is_sequence_file(entry):
            yield replace(subject_item, path=str(entry))
        elif entry.is_dir():
            yield from _find_subject_items(subject_item, entry, visited)

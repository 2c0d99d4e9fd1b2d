"""List the entries of a data directory, by file type and in natural order."""

import os
from collections.abc import Collection
from pathlib import Path

from natsort import natsorted

from gaitway.sdk.directories import IMAGE_SUFFIXES as SDK_IMAGE_SUFFIXES
from gaitway.sdk.directories import VIDEO_SUFFIXES as SDK_VIDEO_SUFFIXES
from gaitway.sdk.directories import is_hidden
from gaitway_models.files import TEMPORARY_SUFFIX

# These exclude GIF, which is in both sets: among a dataset's frames it is a preview.
VIDEO_SUFFIXES = SDK_VIDEO_SUFFIXES - SDK_IMAGE_SUFFIXES
IMAGE_SUFFIXES = SDK_IMAGE_SUFFIXES - SDK_VIDEO_SUFFIXES
PICKLE_SUFFIX = ".pkl"
SAMPLE_SUFFIX = ".sample"
ACQUISITION_ERROR_SUFFIX = ".refused"

# GREW stores each sequence's gait energy image beside its frames.
_IGNORED_SUFFIXES = ("_gei.png", TEMPORARY_SUFFIX)


def get_suffix(name: str) -> str:
    """Return the lowercase suffix of a file name, with its dot."""
    return name[name.rfind(".") :].lower()


def list_directory(directory: Path) -> tuple[list[str], list[str]]:
    """Return the subdirectory names and the file names, without hidden and system entries."""
    subdirectories: list[str] = []
    file_names: list[str] = []
    with os.scandir(directory) as entries:
        for entry in entries:
            if not (is_hidden(entry.name) or entry.name.endswith(_IGNORED_SUFFIXES)):
                (subdirectories if entry.is_dir() else file_names).append(entry.name)
    return subdirectories, file_names


def list_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the files in `directory` that have one of `suffixes`, in natural order."""
    names = [name for name in list_directory(directory)[1] if get_suffix(name) in suffixes]
    return [directory / name for name in natsorted(names)]

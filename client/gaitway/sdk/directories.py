"""Classification of a directory's files as videos or frames, and the order of the frames."""

import re
import zipfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from natsort import natsorted, ns

from gaitway.sdk.enums import Reason
from gaitway.sdk.errors import MediaError

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp"}
    | {".gif", ".pbm", ".pgm", ".ppm", ".pnm"}
)

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".asf"}
    | {".ts", ".mts", ".m2ts", ".3gp", ".3g2", ".flv", ".ogv", ".mxf", ".vob", ".gif"}
    | {".mjpg", ".mjpeg", ".h264", ".264", ".h265", ".265", ".hevc", ".y4m", ".dav", ".dv"}
)
_SYSTEM_DIRECTORIES = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})
_NUMBER_PATTERN = re.compile(r"\d+")
# A timestamp that precedes the frame number: 12-00-59, 20310105_120059, or Unix time.
_TIMESTAMP_PATTERN = re.compile(r"(?<!\d)(\d\d\D\d\d\D\d\d|\d{8}\D\d{6}|\d{10}|\d{14})\D*$")
_SECONDS_PER_DAY = 86400


def is_hidden(name: str) -> bool:
    """Return whether `name` is that of a dotfile or a system directory."""
    return name.startswith(".") or name in _SYSTEM_DIRECTORIES


def list_visible_entries[Entry: (Path, zipfile.Path)](directory: Entry) -> list[Entry]:
    """List a directory without hidden and system entries, in natural order (2 before 10)."""
    entries = (entry for entry in sorted(directory.iterdir(), key=str) if not is_hidden(entry.name))
    return natsorted(entries, key=lambda entry: entry.stem, alg=ns.IGNORECASE)


def is_image(path: Path | zipfile.Path) -> bool:
    """Return whether `path` has an image suffix and is not a directory."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()


def is_video(path: Path) -> bool:
    """Return whether `path` has a video suffix and is not a directory."""
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def list_frame_files[Entry: (Path, zipfile.Path)](directory: Entry) -> list[Entry]:
    """List a clip's images in time order, without unrelated files such as cover.jpg.

    Raises:
        MediaError: There are no images, or two series of them.
    """
    images = list(filter(is_image, list_visible_entries(directory)))
    if not images:
        raise MediaError(
            f"The directory {directory} has no images. Give a video file, or a directory with one "
            "image for each frame.",
            Reason.EMPTY_MEDIA,
        )
    frames = _select_dominant_series(images)
    frames_by_stem: dict[str, Entry] = {}
    for frame in frames:
        if (duplicate := frames_by_stem.setdefault(frame.stem, frame)) is not frame:
            raise _build_series_error(duplicate, frame)
    return frames


def _select_dominant_series[Entry: (Path, zipfile.Path)](images: list[Entry]) -> list[Entry]:
    """Select the images with the dominant name pattern, or all images if there is none."""
    patterns = [_NUMBER_PATTERN.sub("/", image.stem.casefold()) for image in images]
    (first, first_count), *others = Counter(patterns).most_common(2)
    if first_count >= 0.75 * len(images):
        series = [
            image for image, pattern in zip(images, patterns, strict=True) if pattern == first
        ]
        _check_frame_numbers(series)
        return series
    second, second_count = others[0]
    if second_count > 1 and first_count + second_count >= 0.9 * len(images):
        raise _build_series_error(images[patterns.index(first)], images[patterns.index(second)])
    return images


def _check_frame_numbers[Entry: (Path, zipfile.Path)](series: list[Entry]) -> None:
    """Reject a frame number that resets, as p2_001 after p1_040, except at a new second."""
    number_matches = [list(_NUMBER_PATTERN.finditer(image.stem)) for image in series]
    columns = list(zip(*([int(match[0]) for match in row] for row in number_matches), strict=True))
    varying_columns = [index for index, column in enumerate(columns) if len(set(column)) > 1]
    if len(varying_columns) < 2 or len(set(columns[varying_columns[0]])) == len(series):
        return
    frame_numbers = [row[varying_columns[-1]] for row in number_matches]
    for index, (previous, current) in enumerate(pairwise(frame_numbers)):
        prefixes = [match.string[: match.start()] for match in (previous, current)]
        if int(current[0]) <= int(previous[0]) and not _is_next_second(prefixes):
            raise MediaError(
                f"The directory {series[0].parent} seems to mix two series of images: the frame "
                f"number resets from {series[index].name} to {series[index + 1].name}. Put each "
                "sequence in its own directory or, if this is one, number its frames in order.",
                Reason.INVALID_FRAMES,
            )


def _is_next_second(prefixes: list[str]) -> bool:
    """Return whether two file name prefixes end in timestamps that are one second apart."""
    times = [re.sub(r"\D", "", m[1]) for m in map(_TIMESTAMP_PATTERN.search, prefixes) if m]
    if len(times) < 2:
        return False
    previous, current = (3600 * int(t[-6:-4]) + 60 * int(t[-4:-2]) + int(t[-2:]) for t in times)
    return int(times[1]) - int(times[0]) == 1 or (current - previous) % _SECONDS_PER_DAY == 1


def _build_series_error(first: Path | zipfile.Path, second: Path | zipfile.Path) -> MediaError:
    return MediaError(
        f"The directory {first.parent} mixes two series of images, such as {first.name} and "
        f"{second.name}. Keep one image for each frame in it.",
        Reason.INVALID_FRAMES,
    )

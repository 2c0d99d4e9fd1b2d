"""Map a directory of videos or stills to a directory of samples, for `gaitway prepare`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gaitway_models.errors import AcquisitionError, Reason, UserError
from gaitway_models.files import replace_atomically
from gaitway_models.samples.codec import encode_sample
from gaitway_models.samples.sample import Sample
from gaitway_training.data import files
from gaitway_training.data.description import DESCRIPTION_FILE
from gaitway_training.data.layouts import find_sequences
from gaitway_training.data.partition import PARTITION_FILE
from gaitway_training.data.sequence import (
    SequenceFormat,
    format_acquisition_error,
    parse_acquisition_error,
)


@dataclass(frozen=True)
class PreparationTask:
    """A video or a still, and the two possible output files: a sample or an acquisition error.

    The output gets the modification time of `media_path`, so that a replaced input is detected.
    """

    media_path: Path
    sample_path: Path
    error_path: Path

    def is_complete(self, retry_errors: bool) -> bool:
        """Return whether an up-to-date output exists. With `retry_errors`, only a sample counts."""
        outputs = [self.sample_path] if retry_errors else [self.sample_path, self.error_path]
        return self.media_path.exists() and any(
            path.exists() and int(path.stat().st_mtime) == int(self.media_path.stat().st_mtime)
            for path in outputs
        )

    def read_error(self) -> AcquisitionError | None:
        """Return the recorded failure to acquire, if any."""
        if not self.error_path.exists():
            return None
        return parse_acquisition_error(self.error_path.read_text(encoding="utf-8"))

    def write_result(self, result: Sample | AcquisitionError) -> None:
        """Write `result` atomically, and remove any previous result."""
        if isinstance(result, Sample):
            path, stale_path, content = self.sample_path, self.error_path, encode_sample(result)
        else:
            path, stale_path = self.error_path, self.sample_path
            content = format_acquisition_error(result).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        # A sample is biometric data, and is not encrypted.
        with replace_atomically(path, mode=0o600) as temporary_path:
            temporary_path.write_bytes(content)
            if self.media_path.exists():  # not a broken link
                status = self.media_path.stat()
                os.utime(temporary_path, ns=(status.st_atime_ns, status.st_mtime_ns))
            stale_path.unlink(missing_ok=True)


def create_tasks(root: Path, output_directory: Path) -> list[PreparationTask]:
    """Create a task for each video or still under `root`."""
    if output_directory.resolve().is_relative_to(root.resolve()):
        raise UserError(f"--out {output_directory} is inside {root}. Give a directory outside it.")
    tasks = []
    for sequence in find_sequences(root):
        if sequence.storage is SequenceFormat.VIDEO:
            stem = output_directory / sequence.path.relative_to(root)
        elif sequence.storage is SequenceFormat.STILL:
            stem = output_directory / sequence.subject / sequence.view / sequence.path.stem
        else:
            continue
        sample_path = Path(f"{stem}{files.SAMPLE_SUFFIX}")
        error_path = Path(f"{stem}{files.ACQUISITION_ERROR_SUFFIX}")
        tasks.append(PreparationTask(sequence.path, sample_path, error_path))
    if not tasks:
        raise UserError(
            f"{root} has no videos in subject directories. Use the layout SUBJECT/clip.mp4."
        )
    return tasks


def find_ignored_paths(root: Path, tasks: list[PreparationTask]) -> Iterator[tuple[Path, str, str]]:
    """Yield (path, reason, message) for each ignored file, and each directory without a video."""
    used = {root / PARTITION_FILE, root / DESCRIPTION_FILE, *(task.media_path for task in tasks)}
    relative_paths = (task.media_path.relative_to(root) for task in tasks)
    directories = {root / parent for path in relative_paths for parent in path.parents}
    for directory in sorted(directories):
        subdirectories, file_names = files.list_directory(directory)
        for path in (directory / name for name in sorted(subdirectories + file_names)):
            if path in used or path in directories:
                continue
            if path.is_dir():
                yield path, "NO_VIDEOS", "The directory contains no videos."
            elif files.get_suffix(path.name) in files.VIDEO_SUFFIXES:
                yield path, "NO_FOLDER", "Move it into its subject's directory."
            else:
                yield path, Reason.NOT_A_VIDEO, "Its suffix is not that of a video format."

"""The input of one enrollment in a batch."""

import hashlib
import json
import unicodedata
import zipfile
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from gaitway import GaitwayError
from gaitway.sdk.directories import list_frame_files


@dataclass(frozen=True)
class EnrollmentItem:
    """One media path to enroll, with its options. `--dry-run --json` prints these fields."""

    subject_id: str
    path: str
    gallery: str
    track_id: int | None = None
    fps: float | None = None
    pixel_aspect_ratio: float | None = None
    rotation: int | None = None
    are_silhouettes: bool = False
    consent_reference: str = ""
    expire_time: datetime | timedelta | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    again: bool = False
    """Whether to enroll it even if an earlier enrollment of it was erased."""
    replaces: bool = False
    """Whether it replaces an enrollment of the same media with different attributes."""
    line: int | None = None
    """Its line number in the CSV file."""
    fault: GaitwayError | None = None
    """The validation error that prevents its enrollment."""

    @property
    def line_prefix(self) -> str:
        """The CSV line number as a prefix for messages, or an empty string."""
        return f"line {self.line}: " if self.line else ""

    @property
    def is_image_sequence(self) -> bool:
        """Whether the path is a directory or a zip archive, rather than a video."""
        path = Path(self.path).expanduser()
        return path.is_dir() or (path.is_file() and zipfile.is_zipfile(path))

    def compute_digest(self) -> str | None:
        """Hash the subject id, media content, track id and media type into an idempotency key.

        Returns None for a pipe, which can be read only once.
        """
        path = Path(self.path).expanduser()
        if not self.path or not (path.is_dir() or path.is_file()):
            return None
        subject_id = unicodedata.normalize("NFC", self.subject_id).strip()
        key_fields = [subject_id, self.track_id, self.are_silhouettes]
        digest = hashlib.sha256(json.dumps(key_fields).encode())
        for file_path in list_frame_files(path) if path.is_dir() else [path]:
            with file_path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

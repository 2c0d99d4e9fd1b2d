"""Atomic and durable file replacement."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_SUFFIX = ".partial"
"""Ends the name of the directory that a killed writer leaves behind."""


@contextmanager
def replace_atomically(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` if the block succeeds.

    The file is flushed before the rename and the directory after it, so a power loss leaves
    either the old content or the new. `mode` is subject to the umask.
    """
    prefix = f"{path.name[:48]}."  # truncated to stay within the file name length limit
    # A directory of its own, so that sidecar files such as a SQLite journal are removed too.
    with tempfile.TemporaryDirectory(TEMPORARY_SUFFIX, prefix, path.parent) as directory:
        temporary_path = Path(directory, path.name)
        temporary_path.touch(mode=mode)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file)
        temporary_path.replace(path)
    _sync_directory(path.parent)


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path` with `replace_atomically`, creating missing directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def _sync_directory(directory: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

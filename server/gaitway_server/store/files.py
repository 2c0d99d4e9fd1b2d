"""Atomic writes of files that only their owner can read."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gaitway_models.files import replace_atomically
from gaitway_server.store.errors import StorageFullError, StoreError


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Create the parent directories of `path`, and raise OSError in the block as StoreError."""
    try:
        for directory in reversed(path.parents):
            if not directory.is_dir():
                directory.mkdir(mode=0o700, exist_ok=True)
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageFullError(
                f"There is not enough disk space to write {path}. Free some space."
            ) from error
        raise StoreError(f"Cannot write {path}: {error.strerror}. Check the path.") from error


@contextmanager
def replace_private_file(path: Path) -> Iterator[Path]:
    """Yield an empty private file, which durably becomes `path` if the block succeeds."""
    with translate_write_errors(path), replace_atomically(path, mode=0o600) as temporary_path:
        yield temporary_path

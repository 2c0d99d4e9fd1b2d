"""Atomic creation of a bundle directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gaitway_models.errors import UserError


@contextmanager
def create_bundle_directory(path: Path) -> Iterator[Path]:
    """Yield an empty directory that is renamed to `path` if the block succeeds."""
    if path.exists() and any(path.iterdir()):
        raise UserError(f"{path} is not empty. Give a new directory for the bundle.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as temporary_root:
        temporary_directory = Path(temporary_root, "bundle")
        temporary_directory.mkdir()
        yield temporary_directory
        if path.exists():
            path.rmdir()
        temporary_directory.rename(path)

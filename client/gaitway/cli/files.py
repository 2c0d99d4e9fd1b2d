"""Writing of biometric data to files that only their owner can read."""

from pathlib import Path


def write_private_file(path: Path, content: bytes) -> None:
    """Write `content` to `path` with mode 0600, also if the file already exists."""
    path.touch(mode=0o600)
    if path.is_file():  # Leave the mode of a device, such as /dev/stdout, unchanged.
        path.chmod(0o600)
    path.write_bytes(content)

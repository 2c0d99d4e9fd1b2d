"""Generates missing passwords for Grafana and PostgreSQL in the given directory."""

import secrets
import sys
from pathlib import Path

from gaitway_server.store.files import replace_private_file


def ensure_file(path: Path, text: str, mode: int) -> str:
    """Write `text` to `path` unless it exists, and return the file's content."""
    if not path.exists():
        with replace_private_file(path) as temporary_path:
            temporary_path.write_text(text, encoding="ascii")
            temporary_path.chmod(mode)
    return path.read_text(encoding="ascii")


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    # World-readable, since Grafana and PostgreSQL run as other users. Volumes restrict access.
    ensure_file(directory / "grafana" / "password", secrets.token_hex(16), 0o644)
    password = ensure_file(directory / "database" / "password", secrets.token_hex(32), 0o644)
    ensure_file(directory / "database" / "pgpass", f"*:*:*:gaitway:{password}\n", 0o600)

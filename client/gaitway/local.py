"""Paths in a local server's data directory, shared by the server and local clients."""

import os
from pathlib import Path

from platformdirs import user_data_path


def get_default_data_dir() -> Path:
    """Return GAITWAY_DATA_DIR, or the user's data directory (Linux: ~/.local/share/gaitway)."""
    path = os.environ.get("GAITWAY_DATA_DIR")
    return Path(path).expanduser() if path else user_data_path("gaitway", appauthor=False)


def get_api_key_path(data_dir: Path) -> Path:
    """Return the path of the admin key file, written at first start if GAITWAY_API_KEY is unset."""
    return data_dir / "admin.key"


def get_certificate_path(data_dir: Path) -> Path:
    """Return the path of the server's self-signed certificate."""
    return data_dir / "tls" / "certificate.pem"

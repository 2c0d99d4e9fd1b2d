"""The initial admin key: from GAITWAY_API_KEY, or generated into the data directory."""

import logging
import re

from gaitway.local import get_api_key_path
from gaitway_models.errors import UserError
from gaitway_server.observability.logs import log_fields
from gaitway_server.security.authorization import ADMIN, MIN_SECRET_LENGTH, generate_secret
from gaitway_server.settings import Settings
from gaitway_server.store import Store
from gaitway_server.store.files import replace_private_file

_log = logging.getLogger(__name__)


def read_admin_secret(settings: Settings, on_loopback: bool) -> str | None:
    """Return the validated GAITWAY_API_KEY, or None if it is unset."""
    if settings.api_key is None:
        return None
    secret = settings.api_key.get_secret_value().strip()
    hint = "Generate one with `openssl rand -hex 32`, or unset it to have one generated."
    if not re.fullmatch("[!-~]+", secret):
        raise UserError(f"GAITWAY_API_KEY must be printable ASCII without spaces. {hint}")
    if len(secret) < MIN_SECRET_LENGTH and not on_loopback:
        raise UserError(
            f"GAITWAY_API_KEY needs {MIN_SECRET_LENGTH} characters or more off loopback. {hint}"
        )
    return secret


def ensure_admin_key(store: Store, settings: Settings, secret: str | None) -> None:
    """Register `secret` as an admin key, or generate one if it is None and no key exists.

    A new `secret` is registered at every start, so that a lost key does not lock the operator out.
    """
    if secret is None:
        if store.keys.list(1).items:
            return
        # Write the file first: a crash must not leave a stored key whose secret is lost.
        secret, path = generate_secret(), get_api_key_path(settings.data_dir)
        with replace_private_file(path) as temporary_path:
            temporary_path.write_text(secret + "\n", encoding="ascii")
        _log.info("Wrote the first admin key", extra=log_fields(path=path))
    if store.keys.find(secret):
        return
    key = store.keys.create(secret, "admin", [ADMIN], [])
    if key.revoked_at:
        _log.warning("GAITWAY_API_KEY stays revoked", extra=log_fields(key_id=key.key_id))
    elif settings.api_key is not None:
        extra = log_fields(key_id=key.key_id, loopback_only=len(secret) < MIN_SECRET_LENGTH)
        _log.warning(
            "Made an admin key from GAITWAY_API_KEY, good until it is revoked", extra=extra
        )

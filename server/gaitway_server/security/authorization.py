"""API key secrets and authorization checks."""

import secrets
from collections.abc import Iterable

from gaitway.v1 import access_pb2
from gaitway.v1 import reason_pb2 as reasons
from gaitway_server.errors import RpcError
from gaitway_server.store import ApiKeyRecord

ADMIN = "admin"
MIN_SECRET_LENGTH = 16
"""Shorter secrets are accepted only by a server that listens on loopback."""


def generate_secret() -> str:
    """Return a random API key secret."""
    return "gw_" + secrets.token_urlsafe(32)


def get_operation_name(operation: access_pb2.Operation.ValueType) -> str:
    """Return the stored name of `operation`, such as "enroll"."""
    return str(access_pb2.Operation.Name(operation)).removeprefix("OPERATION_").lower()


def parse_operations(names: Iterable[str]) -> list[access_pb2.Operation.ValueType]:
    """Convert stored operation names to protobuf enum values."""
    return [access_pb2.Operation.Value(f"OPERATION_{name.upper()}") for name in names]


def parse_bearer_secret(header: str) -> str:
    """Return the secret in an `authorization` header, or raise RpcError if it has none."""
    scheme, _, secret = header.strip().partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise RpcError(
            reasons.REASON_UNAUTHENTICATED,
            "The call has no API key. Set GAITWAY_API_KEY, or send the header "
            "`authorization: Bearer KEY`.",
        )
    return secret.strip()


def is_operation_allowed(key: ApiKeyRecord, operation: str) -> bool:
    """Return whether `key` grants `operation`. An admin key grants every operation."""
    return operation in key.operations or ADMIN in key.operations


def is_gallery_allowed(key: ApiKeyRecord, gallery: str) -> bool:
    """Return whether `key` may access `gallery`. A key that lists no gallery may access all."""
    return not key.galleries or gallery in key.galleries


def make_permission_error(resource: str) -> RpcError:
    """Return the error for a key that may not use `resource`, such as "the gallery 'a'"."""
    return RpcError(
        reasons.REASON_PERMISSION_DENIED,
        f"This API key may not use {resource}. Ask an admin for a key that may.",
    )

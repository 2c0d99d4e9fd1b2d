"""The listen address. Plaintext on a non-loopback address requires --allow-plaintext."""

import ipaddress
import socket

import grpc

from gaitway_models.errors import UserError
from gaitway_server.security.tls import load_server_credentials
from gaitway_server.settings import Settings

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def resolve_listen_address(settings: Settings) -> Address:
    """Resolve `settings.host` to one address, preferring IPv4.

    Given a name with several addresses, gRPC would succeed if it could bind any one of them.
    """
    try:
        infos = socket.getaddrinfo(settings.host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"--host {settings.host} is not an address or a known name. Give one such as "
            "127.0.0.1 or 0.0.0.0, and the port with --port."
        ) from error
    address = min((ipaddress.ip_address(info[4][0]) for info in infos), key=lambda a: a.version)
    if not (address.is_loopback or settings.uses_tls or settings.allow_plaintext):
        raise UserError(
            f"Listening on {settings.host} without TLS would send keys and video over the network "
            "in plaintext. Give --tls-cert and --tls-key, or --tls-self-signed; or, behind a TLS "
            "proxy, --allow-plaintext."
        )
    return address


def bind_port(server: grpc.aio.Server, address: Address, settings: Settings) -> str:
    """Bind `server` to `address` and `settings.port`, and return HOST:PORT."""
    host = f"[{address}]" if address.version == 6 else str(address)
    target = f"{host}:{settings.port}"
    try:
        if settings.uses_tls:
            return f"{host}:{server.add_secure_port(target, load_server_credentials(settings))}"
        return f"{host}:{server.add_insecure_port(target)}"
    except RuntimeError as error:
        raise UserError(
            f"Cannot listen on {target}: the port is in use, or this user may not bind it. "
            "Stop the other server, or choose another --port or --host."
        ) from error

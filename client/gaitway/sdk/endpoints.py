"""Server endpoints: address parsing, API key lookup, TLS and gRPC channels."""

import os
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from gaitway import local
from gaitway.defaults import DEFAULT_PORT
from gaitway.sdk.errors import InvalidRequestError
from gaitway.sdk.media import FilePath

_CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": 256 << 20,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.min_reconnect_backoff_ms": 5000,  # despite its name, the connection timeout
    # A frozen server is detected within one ping interval plus one ping timeout: 20 seconds.
    # The server accepts one ping every 5 seconds.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.keepalive_timeout_ms": 20_000,  # also the socket's TCP_USER_TIMEOUT
    "grpc.http2.max_pings_without_data": 0,
}
# A ping is queued behind the media buffered on its connection, which delays it on a slow link.
_UPLOAD_OPTIONS = {"grpc.http2.ping_timeout_ms": 60_000}


@dataclass(frozen=True)
class Tls:
    """TLS settings. Each file is PEM.

    Attributes:
        ca_cert: The server's certificate, or that of the CA which signed it. If not given, the
            public CAs are trusted.
        client_cert: Your certificate, for mutual TLS.
        client_key: Its private key, unless that is in the same file.
        server_name: The name to expect in the server's certificate, if not that of the address.
    """

    ca_cert: FilePath | None = None
    client_cert: FilePath | None = None
    client_key: FilePath | None = None
    server_name: str | None = None


@dataclass(eq=False)
class Endpoint:
    """The channels to one server. Each connects on first use."""

    address: str
    uses_tls: bool
    channel: grpc.Channel
    upload_channel: grpc.Channel
    """Like `channel`, with a ping timeout that a slow upload does not exceed."""
    cooldown_until: float = 0
    """The monotonic time until which other endpoints are preferred, after a failure."""


@dataclass(frozen=True)
class Address:
    """A server's host and port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        """Whether the host is local, without a DNS lookup, whose result could change."""
        try:
            address = ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified


def parse_addresses(addresses: str | Iterable[str] | None) -> list[Address]:
    """Parse a list of addresses or a comma-separated string. None means GAITWAY_SERVER."""
    if addresses is None:
        addresses = os.environ.get("GAITWAY_SERVER") or "localhost"
    texts = [
        text.strip() for text in (addresses.split(",") if isinstance(addresses, str) else addresses)
    ]
    return [_parse_address(text) for text in list(filter(None, texts)) or [""]]


def _parse_address(text: str) -> Address:
    try:
        url = urlsplit(f"//{text}")
        if url.hostname and url.netloc == text and "@" not in text and " " not in text:
            return Address(url.hostname, DEFAULT_PORT if url.port is None else url.port)
    except ValueError:
        pass
    raise InvalidRequestError(
        f"{text!r} is not a server address. Give HOST:PORT, such as localhost:50051 or "
        "[::1]:50051, without a scheme such as http://."
    )


def find_api_key(api_key: str | None, addresses: list[Address]) -> tuple[str | None, Path | None]:
    """Return `api_key`, or GAITWAY_API_KEY, or if all addresses are local, the admin key.

    The second value is the path of the admin key file, if that was consulted.
    """
    key, key_file = os.environ.get("GAITWAY_API_KEY") or None if api_key is None else api_key, None
    if key is None and all(address.is_local for address in addresses):
        key_file = local.get_api_key_path(local.get_default_data_dir())
        key = key_file.read_text("utf-8-sig") if os.access(key_file, os.R_OK) else None
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidRequestError("The API key has non-ASCII or control characters. Copy it again.")
    return key or None, key_file


def open_endpoints(
    addresses: list[Address], tls: Tls | None, allow_plaintext: bool
) -> list[Endpoint]:
    """Create an endpoint for each address and each of its TLS options."""
    if tls and allow_plaintext:
        raise InvalidRequestError("Both TLS settings and plaintext were given. Choose one.")
    return [
        _open_endpoint(address, tls_option)
        for address in addresses
        for tls_option in _list_tls_options(address, tls, allow_plaintext)
    ]


def _list_tls_options(address: Address, tls: Tls | None, allow_plaintext: bool) -> list[Tls | None]:
    """List the TLS settings to try for `address`. None means plaintext."""
    if tls or allow_plaintext:
        return [tls]
    if not address.is_local:
        return [Tls()]
    # The local server may have stopped using its self-signed certificate, so try both.
    local_certificate = local.get_certificate_path(local.get_default_data_dir())
    if os.access(local_certificate, os.R_OK):
        return [Tls(local_certificate, server_name="localhost"), None]
    return [None]


def _open_endpoint(address: Address, tls: Tls | None) -> Endpoint:
    options: dict[str, int | str] = dict(_CHANNEL_OPTIONS)
    if address.is_local:
        options["grpc.enable_http_proxy"] = 0  # $http_proxy would send the key to another host
    else:
        options["grpc.lb_policy_name"] = "round_robin"  # over the addresses of one DNS name
    target = f"dns:///{address}"
    if tls and tls.server_name:
        options["grpc.ssl_target_name_override"] = tls.server_name
    credentials = _load_credentials(tls) if tls else None
    channel, upload_channel = (
        grpc.secure_channel(target, credentials, arguments)
        if credentials
        else grpc.insecure_channel(target, arguments)
        for arguments in (list(options.items()), list((options | _UPLOAD_OPTIONS).items()))
    )
    return Endpoint(str(address), tls is not None, channel, upload_channel)


def _load_credentials(tls: Tls) -> grpc.ChannelCredentials:
    if tls.client_key and not tls.client_cert:
        raise InvalidRequestError("A client key needs its client certificate. Give both.")
    names = tls.ca_cert, tls.client_key or tls.client_cert, tls.client_cert
    ca_path, key_path, cert_path = paths = [Path(n).expanduser() if n else None for n in names]
    contents = [path.read_bytes() if path else None for path in paths]
    # gRPC would report a bad file only as a failure to connect.
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca_path:
            message = f"{ca_path} is not a PEM certificate"
            ssl_context.load_verify_locations(ca_path)
        if cert_path:
            message = (
                f"{cert_path} and {key_path} are not a PEM certificate and its unencrypted key"
            )
            ssl_context.load_cert_chain(cert_path, key_path, password="")
    except ssl.SSLError as error:
        raise InvalidRequestError(f"{message}. Check the file.") from error
    return grpc.ssl_channel_credentials(*contents)

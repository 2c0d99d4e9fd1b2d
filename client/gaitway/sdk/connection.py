"""The settings and endpoints that the blocking and asyncio clients share."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from gaitway.sdk.endpoints import Endpoint, Tls, find_api_key, open_endpoints, parse_addresses
from gaitway.sdk.errors import InvalidRequestError, build_file_error


@contextmanager
def translate_input_errors() -> Iterator[None]:
    """Raise InvalidRequestError for an unreadable file or a value that protobuf rejects."""
    try:
        yield
    except OSError as error:
        raise build_file_error(error) from error
    except UnicodeError as error:
        raise InvalidRequestError("An argument is not valid Unicode. Give it as UTF-8.") from error
    except (ValueError, OverflowError) as error:
        raise InvalidRequestError(f"Invalid argument: {error}") from error


class Connection:
    """The base class of Client and AsyncClient."""

    def __init__(
        self,
        address: str | Iterable[str] | None = None,
        *,
        api_key: str | None = None,
        tls: Tls | None = None,
        allow_plaintext: bool = False,
        timeout: float | None = None,
        retries: int = 5,
    ) -> None:
        """Configure the client. No connection is opened before the first call.

        Args:
            address: HOST:PORT, or several replicas as a list or comma-separated. If not given,
                GAITWAY_SERVER, or else localhost:50051.
            api_key: If not given, GAITWAY_API_KEY, or else the key in a local server's data
                directory, which is never sent to a remote host.
            tls: A private CA or a client certificate. If not given, a remote host is called over
                TLS with the public CAs, and a local one in plaintext.
            allow_plaintext: Disable TLS to remote hosts, which exposes the key and the media.
            timeout: Seconds for each call, including retries. If not given, 900 for calls that
                upload media or delete, and 60 for the others.
            retries: The maximum number of retries after every replica was unreachable or busy.
        """
        with translate_input_errors():
            addresses = parse_addresses(address)
            self._api_key, self._key_file = find_api_key(api_key, addresses)
            self._endpoints = open_endpoints(addresses, tls, allow_plaintext)
        self._timeout = timeout
        self._retries = retries
        self._round_robin_counter = count()
        self._is_closed = False

    def __repr__(self) -> str:
        addresses = dict.fromkeys(endpoint.address for endpoint in self._endpoints)
        return f"{type(self).__name__}({','.join(addresses)!r})"

    def _order_endpoints(self) -> list[Endpoint]:
        """Return the healthy endpoints in round-robin order, followed by those in cooldown."""
        if self._is_closed:
            raise InvalidRequestError("The client is closed. Create a new one.")
        now = time.monotonic()
        healthy = [endpoint for endpoint in self._endpoints if endpoint.cooldown_until <= now]
        offset = next(self._round_robin_counter) % max(len(healthy), 1)
        return (
            healthy[offset:] + healthy[:offset] + [e for e in self._endpoints if e not in healthy]
        )

    def _close_channels(self) -> None:
        self._is_closed = True
        for endpoint in self._endpoints:
            endpoint.channel.close()
            endpoint.upload_channel.close()

"""The deadline, failover and retry policy of one call.

The clients do the waiting between attempts, so that both can share this module.
"""

import math
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any, Self
from uuid import uuid4

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc

from gaitway.defaults import MAX_MESSAGE_BYTES
from gaitway.sdk.calls import Call
from gaitway.sdk.connection import Connection, translate_input_errors
from gaitway.sdk.conversion import convert_error
from gaitway.sdk.endpoints import Endpoint
from gaitway.sdk.enums import Reason
from gaitway.sdk.errors import GaitwayError, InvalidRequestError, MediaError
from gaitway.sdk.upload import PartSource, open_media
from gaitway.v1.media_pb2 import Media

_OVERLOAD_REASONS = (Reason.OVERLOADED, Reason.RATE_LIMITED)
_INITIAL_BACKOFF_SECONDS = 0.1
_MAX_BACKOFF_SECONDS = 5.0
_COOLDOWN_SECONDS = 10.0
_MAX_TIMEOUT_SECONDS = 365 * 86_400.0  # gRPC treats a deadline that overflows as expired
_API_KEY_HINT = (
    "Set GAITWAY_API_KEY, or for a local server set GAITWAY_DATA_DIR to its data directory."
)


class RetryingCall[Result]:
    """The state of one call across its attempts.

    Call `start_attempt`, then `get_result`. After a GaitwayError, sleep for the seconds that
    `schedule_retry` returns, and repeat.
    """

    def __init__(self, connection: Connection, call: Call[Result]) -> None:
        timeouts = call.timeout, connection._timeout, call.default_timeout
        self._timeout = next(timeout for timeout in timeouts if timeout is not None)
        if math.isnan(self._timeout) or self._timeout <= 0:
            raise InvalidRequestError(f"timeout must be positive, not {self._timeout} seconds.")
        self._deadline = time.monotonic() + min(self._timeout, _MAX_TIMEOUT_SECONDS)
        self._connection = connection
        self._call = call
        self._request_id = uuid4().hex
        self._untried_endpoints = connection._order_endpoints()
        self._round_errors: list[GaitwayError] = []
        self._retry_count = 0
        self._part_source: PartSource | None = None
        self._upload_error: Exception | None = None
        self._is_streaming = False
        self._resources = ExitStack()
        self._attempt: grpc.Future[Any] | None = None
        self._is_cancelled = False
        self._may_have_run = False

    def start_attempt(self) -> grpc.Future[Any]:
        """Start an attempt on the next endpoint. This reads the first parts of the media."""
        with translate_input_errors():
            method_name, request = self._build_request()
            if not self._call.is_idempotent:
                self._check_connection()
            method = self._call.service.methods_by_name[method_name]
            channel = self._select_channel()
            create_rpc = channel.stream_unary if self._is_streaming else channel.unary_unary
            rpc: Any = create_rpc(
                f"/{self._call.service.full_name}/{method_name}",
                request_serializer=GetMessageClass(method.input_type).SerializeToString,
                response_deserializer=GetMessageClass(method.output_type).FromString,
            )
            metadata = [("x-request-id", self._request_id)]
            if api_key := self._connection._api_key:
                metadata.append(("authorization", f"Bearer {api_key}"))
            attempt: grpc.Future[Any] = rpc.future(request, self._get_remaining_seconds(), metadata)
        self._attempt = attempt
        if self._is_cancelled:  # Another thread called __exit__ during this method.
            self.__exit__()
        return attempt

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Cancel the attempt in flight, if any, and close the media."""
        self._is_cancelled = True
        if self._attempt:
            self._attempt.cancel()
        self._resources.close()

    def get_result(self, attempt: grpc.Future[Any]) -> Result:
        """Wait for `attempt`, and return its parsed response or raise its GaitwayError."""
        try:
            response = attempt.result()
        except grpc.RpcError as rpc_error:
            if self._upload_error:
                with translate_input_errors():
                    raise self._upload_error from None
            raise self._add_hint(convert_error(rpc_error, self._request_id), rpc_error) from None  # type: ignore[arg-type]
        return self._call.parse_response(response.response if self._is_streaming else response)

    def schedule_retry(self, error: GaitwayError) -> float:
        """Advance to the next endpoint and return the delay in seconds, or raise the error."""
        endpoint = self._untried_endpoints.pop(0)
        if error.reason in (Reason.UNAVAILABLE, Reason.DEADLINE_EXCEEDED):
            endpoint.cooldown_until = time.monotonic() + _COOLDOWN_SECONDS
        if not self._is_retryable(error):
            raise error
        self._round_errors.append(error)
        if self._untried_endpoints:
            return 0
        # Prefer a server's own error, which has a retry delay, to a connection error.
        error = max(self._round_errors, key=lambda failure: failure.retry_delay is not None)
        backoff = min(
            _INITIAL_BACKOFF_SECONDS * 2 ** min(self._retry_count, 10), _MAX_BACKOFF_SECONDS
        )
        delay = max(backoff, error.retry_delay or 0) * random.uniform(1, 1.25)
        if self._retry_count >= self._connection._retries or delay >= self._get_remaining_seconds():
            raise error
        self._retry_count += 1
        self._untried_endpoints, self._round_errors = self._connection._order_endpoints(), []
        return delay

    def _select_channel(self) -> grpc.Channel:
        """Use the short ping timeout for media only in the first round, and with replicas."""
        endpoint = self._untried_endpoints[0]
        has_replicas = any(e.address != endpoint.address for e in self._connection._endpoints)
        if self._call.media is None or (has_replicas and not self._retry_count):
            return endpoint.channel
        return endpoint.upload_channel

    def _check_connection(self) -> None:
        """Run a health check, so that a connection error is raised before the call is sent."""
        self._may_have_run = False
        stub: Any = health_pb2_grpc.HealthStub(self._untried_endpoints[0].channel)
        check = stub.Check.future(health_pb2.HealthCheckRequest(), self._get_remaining_seconds())
        self._attempt = check
        if check.code() is grpc.StatusCode.UNAVAILABLE:
            self.get_result(check)
        if self._is_cancelled:
            raise grpc.FutureCancelledError
        self._may_have_run = True

    def _is_retryable(self, error: GaitwayError) -> bool:
        if error.reason is Reason.UNAVAILABLE:
            return self._call.is_idempotent or not self._may_have_run
        return error.reason in _OVERLOAD_REASONS

    def _get_remaining_seconds(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def _build_request(self) -> tuple[str, Any]:
        """Return the RPC name and its request: unary if the media has one part, else a stream."""
        call = self._call
        if call.media is None:
            return call.method, _check_size(call.request)
        self._part_source = self._part_source or open_media(
            call.media, call.overrides, self._resources
        )
        parts = self._part_source()
        first_part, *second_part = islice(parts, 2)
        request = type(call.request)(media=first_part)
        request.MergeFrom(call.request)
        self._is_streaming = bool(second_part)
        if not self._is_streaming:
            return call.method, _check_size(request)
        method_name = f"{call.method}Stream"
        message_type: Any = GetMessageClass(call.service.methods_by_name[method_name].input_type)
        first_message = _check_size(message_type(request=request))
        return method_name, self._stream_messages(
            message_type, first_message, chain(second_part, parts)
        )

    def _stream_messages(
        self, message_type: Any, first_message: Message, parts: Iterator[Media]
    ) -> Iterator[Any]:
        yield first_message
        try:
            for part in parts:
                yield _check_size(message_type(media=part))
        except Exception as error:
            # gRPC cancels the call, so the server gets no partial clip, but discards the cause.
            self._upload_error = error
            raise

    def _add_hint(self, error: GaitwayError, rpc_error: Any) -> GaitwayError:
        """Reword the errors that need client-side context, such as the address or the key file."""
        endpoint = self._untried_endpoints[0]
        if error.reason is Reason.DEADLINE_EXCEEDED:
            message = (
                f"{endpoint.address} did not respond within {self._timeout:g} seconds. "
                "Increase the timeout, or send a shorter clip."
            )
        elif error.reason is Reason.UNAUTHENTICATED and not self._connection._api_key:
            message = f"No API key was given. {_API_KEY_HINT}"
        elif error.reason is Reason.UNAUTHENTICATED and (key_file := self._connection._key_file):
            message = f"{endpoint.address} rejected the API key in {key_file}. {_API_KEY_HINT}"
        elif error.reason is Reason.UNAVAILABLE and not rpc_error.trailing_metadata():
            message = f"Cannot reach {endpoint.address}. {_format_hint(endpoint)} ({error})"
        else:
            return error
        error.message, error.args = message, (message,)
        return error


def _check_size(message: Message) -> Message:
    """Return `message` if it is within the size limit. gRPC would report it as overload."""
    if message.ByteSize() > MAX_MESSAGE_BYTES:
        raise MediaError(
            f"A message exceeds the limit of {MAX_MESSAGE_BYTES:,} bytes. "
            "Compress its frame or mask, or scale it down.",
            Reason.MEDIA_TOO_LARGE,
        )
    return message


def _format_hint(endpoint: Endpoint) -> str:
    address_hint = "Check the address, and that `gaitway serve` is running there."
    # gRPC has one status for a refused connection and for a failed TLS handshake.
    if endpoint.uses_tls:
        return (
            f"{address_hint} If it is, check that it uses TLS, that its certificate is trusted "
            "(--ca-cert, or Tls(ca_cert=...)) and names this host, and whether it requires a "
            "client certificate."
        )
    return f"{address_hint} If it uses TLS, give --ca-cert, or Tls(ca_cert=...)."

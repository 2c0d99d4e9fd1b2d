"""Middleware for every RPC except health: authentication, rate limits, logs and auditing."""

import asyncio
import logging
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from grpc import StatusCode

from gaitway.v1 import reason_pb2 as reasons
from gaitway_models.errors import UserError
from gaitway_server.errors import (
    RpcError,
    get_reason_name,
    translate_input_error,
    translate_server_error,
)
from gaitway_server.observability import logs, metrics
from gaitway_server.observability.audit_writer import AuditWriter
from gaitway_server.rpc.call_context import CallContext
from gaitway_server.rpc.status import REQUEST_ID_HEADER, Context, abort_call
from gaitway_server.security.authorization import (
    MIN_SECRET_LENGTH,
    is_operation_allowed,
    make_permission_error,
    parse_bearer_secret,
)
from gaitway_server.security.rate_limit import RateLimiter
from gaitway_server.settings import Settings
from gaitway_server.store import ApiKeyRecord, AuditEntry, Store

_REQUEST_ID_PATTERN = re.compile(r"[A-Za-z0-9_.:/=+-]{1,128}")
_MAX_UNQUEUED_CALLS = 1024
_OVERLOAD_RETRY_SECONDS = 1.0
_DEADLINE_TOLERANCE_SECONDS = 0.05
# Audit events for these are rate limited, so that rejected callers cannot fill the disk.
_REJECTED_OUTCOMES = {"UNAUTHENTICATED", "RATE_LIMITED", "OVERLOADED"}
_REJECTION_AUDITS_PER_SECOND = 1
_REJECTION_BURST_SECONDS = 100
_log = logging.getLogger(__name__)


class CallMiddleware:
    def __init__(
        self, settings: Settings, store: Store, audit: AuditWriter, on_loopback: bool
    ) -> None:
        self._on_loopback = on_loopback
        self._settings = settings
        self._store = store
        self._audit = audit
        self._call_limiter = RateLimiter(settings.max_calls_per_second)
        self._audit_limiter = RateLimiter(_REJECTION_AUDITS_PER_SECOND, _REJECTION_BURST_SECONDS)
        self._max_calls = settings.workers + settings.max_queue + _MAX_UNQUEUED_CALLS
        self._in_flight: set[asyncio.Task[Any]] = set()

    async def handle_call[Response](
        self,
        context: Context,
        action: str,
        operation: str | None,
        handler: Callable[[CallContext], Awaitable[Response]],
    ) -> Response:
        """Run `handler` if the caller's key grants `operation`; None admits any valid key."""
        headers = {name: str(value) for name, value in context.invocation_metadata() or ()}
        if not _REQUEST_ID_PATTERN.fullmatch(request_id := headers.get(REQUEST_ID_HEADER, "")):
            request_id = uuid.uuid4().hex
        find_key = partial(self._find_key, headers.get("authorization", ""))
        call = CallContext(request_id, action, find_key)

        async def run_handler() -> Response:
            await self._admit_call(call, operation)
            return await handler(call)

        # A separate task can finish a mutation after gRPC has cancelled the current one.
        task = asyncio.create_task(self._run_and_record(call, context, run_handler))
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)
        try:
            result = await asyncio.shield(task)
        except asyncio.CancelledError:
            if not call.is_mutating:
                task.cancel()
            raise
        if isinstance(result, RpcError):
            await abort_call(context, result, call.request_id)
        context.set_trailing_metadata(((REQUEST_ID_HEADER, call.request_id),))
        return result

    async def wait_for_calls(self) -> None:
        """Wait until no call is in flight."""
        while self._in_flight:
            await asyncio.wait(self._in_flight)

    async def _find_key(self, authorization: str) -> ApiKeyRecord:
        secret = parse_bearer_secret(authorization)
        if len(secret) < MIN_SECRET_LENGTH and not self._on_loopback:
            raise RpcError(
                reasons.REASON_UNAUTHENTICATED,
                f"Off loopback, an API key needs {MIN_SECRET_LENGTH} characters or more. Ask an "
                "admin for one, or start the server with a longer GAITWAY_API_KEY.",
            )
        if (key := await asyncio.to_thread(self._store.keys.find, secret)) is None:
            raise RpcError(
                reasons.REASON_UNAUTHENTICATED,
                "The API key is unknown or revoked. Check it, or ask an admin for a new one.",
            )
        return key

    async def _admit_call(self, call: CallContext, operation: str | None) -> None:
        if len(self._in_flight) > self._max_calls:
            raise RpcError(
                reasons.REASON_OVERLOADED,
                "The server has too many calls in flight. Try again after the retry delay.",
                retry_seconds=_OVERLOAD_RETRY_SECONDS,
            )
        await call.check_key()
        if retry_seconds := self._call_limiter.acquire_token(call.caller.key_id):
            raise RpcError(
                reasons.REASON_RATE_LIMITED,
                f"This API key exceeds its limit of {self._settings.max_calls_per_second:g} calls "
                "per second. Try again after the retry delay.",
                retry_seconds=retry_seconds,
            )
        if operation and not is_operation_allowed(call.caller, operation):
            raise make_permission_error(f"the operation {operation!r}")

    async def _run_and_record[Response](
        self, call: CallContext, context: Context, run_handler: Callable[[], Awaitable[Response]]
    ) -> Response | RpcError:
        logs.request_id.set(call.request_id)
        start_time = time.perf_counter()
        timeout_seconds = context.time_remaining()
        result: Response | RpcError
        try:
            result = await run_handler()
        except asyncio.CancelledError:
            elapsed_seconds = time.perf_counter() - start_time + _DEADLINE_TOLERANCE_SECONDS
            is_expired = timeout_seconds is not None and elapsed_seconds >= timeout_seconds
            reason = reasons.REASON_DEADLINE_EXCEEDED if is_expired else reasons.REASON_CANCELLED
            result = RpcError(reason, "The call was cancelled.")
        except Exception as error:
            result = translate_input_error(error) or _log_server_error(error)
            error.__traceback__ = None  # its frames keep the media in a reference cycle
        code = StatusCode.OK
        if isinstance(result, RpcError):
            code, call.outcome = result.code, get_reason_name(result.reason)
            metrics.REFUSALS.labels(call.outcome).inc()
        self._record_call(call, code, time.perf_counter() - start_time)
        if call.is_mutating:
            await self._audit.flush_entries()
        return result

    def _record_call(self, call: CallContext, code: StatusCode, seconds: float) -> None:
        metrics.CALLS.labels(call.action, code.name).inc()
        metrics.CALL_SECONDS.labels(call.action).observe(seconds)
        metrics.observe_stages(call.stage_seconds)
        if call.outcome in _REJECTED_OUTCOMES and self._audit_limiter.acquire_token(call.outcome):
            return
        key_id = call.key.key_id if call.key else ""
        extra = logs.log_fields(
            rpc=call.action,
            key_id=key_id,
            code=code.name,
            outcome=call.outcome,
            seconds=round(seconds, 4),
        )
        _log.info("Call", extra=extra)
        subject_ids = dict.fromkeys(call.subject_ids)
        entry = AuditEntry(
            time=datetime.now(UTC),
            key_id=key_id,
            operation=call.action,
            outcome=call.outcome,
            gallery=call.gallery,
            pseudonyms=tuple(
                self._store.compute_pseudonym(call.gallery, name) for name in subject_ids
            ),
            request_id=call.request_id,
        )
        self._audit.add_entry(entry)


def _log_server_error(error: Exception) -> RpcError:
    if isinstance(error, UserError):
        _log.error("Call failed", extra=logs.log_fields(cause=error))
    else:
        _log.error("Fault", exc_info=error)
    return translate_server_error(error)

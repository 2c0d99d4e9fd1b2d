"""The server's lifecycle: startup, serving, and graceful shutdown."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import filelock
import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from gaitway.defaults import MAX_MESSAGE_BYTES
from gaitway_models.errors import UserError
from gaitway_server.background_tasks import (
    erase_expired_templates,
    prune_audit_log,
    repeat_task,
    resize_worker_pool,
)
from gaitway_server.listener import bind_port, resolve_listen_address
from gaitway_server.observability.audit_writer import AuditWriter
from gaitway_server.observability.logs import configure_logs, log_fields
from gaitway_server.observability.metrics import serve_metrics
from gaitway_server.rpc.handlers.admin import VERSION
from gaitway_server.rpc.middleware import CallMiddleware
from gaitway_server.rpc.service import SERVICE, add_service, create_routes
from gaitway_server.security.admin_key import ensure_admin_key, read_admin_secret
from gaitway_server.settings import Settings
from gaitway_server.store import Store, StoreLocation
from gaitway_server.store.files import translate_write_errors
from gaitway_server.workers.pool import WorkerPool

_GRPC_OPTIONS = (
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Detects dead connections, and permits client keepalive pings during a long call.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
)
_STORE_THREAD_COUNT = 16
_POOL_CHECK_INTERVAL_SECONDS = 1
_RESPONSE_GRACE_SECONDS = 2
_log = logging.getLogger(__name__)


async def run_server(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. Raises UserError if the server cannot start."""
    configure_logs(settings.log_format, settings.log_level)
    _restrict_file_access()
    address = resolve_listen_address(settings)
    secret = read_admin_secret(settings, address.is_loopback)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_STORE_THREAD_COUNT))
    async with AsyncExitStack() as stack:
        stack.enter_context(_lock_data_directory(settings.data_dir))
        server = grpc.aio.server(options=_GRPC_OPTIONS)
        endpoint_fields = {
            "address": bind_port(server, address, settings),
            "tls": settings.uses_tls,
        }
        location = StoreLocation(settings.data_dir, settings.database, settings.encryption_key_file)
        store = stack.enter_context(Store.open(location, settings.bundle, settings.index_device))
        ensure_admin_key(store, settings, secret)
        if settings.metrics_port is not None:
            metrics = serve_metrics(settings.metrics_host, settings.metrics_port, store, VERSION)
            endpoint_fields["metrics_port"] = stack.enter_context(metrics)

        bundle = store.get_active_bundle().bundle
        pool = WorkerPool(settings)
        stack.push_async_callback(pool.close)
        await pool.add_warm_worker(bundle.directory)
        audit = AuditWriter(store)
        stack.push_async_callback(audit.flush_entries)
        tasks = [
            audit.flush_periodically(),
            repeat_task(settings.sweep_seconds, partial(erase_expired_templates, store, audit)),
            repeat_task(_POOL_CHECK_INTERVAL_SECONDS, partial(resize_worker_pool, store, pool)),
        ]
        if settings.audit_days:
            prune = partial(prune_audit_log, store, settings.audit_days)
            tasks.append(repeat_task(settings.sweep_seconds, prune))
        for task in tasks:
            stack.callback(asyncio.create_task(task).cancel)

        middleware = CallMiddleware(settings, store, audit, address.is_loopback)
        add_service(
            server, middleware, create_routes(settings, store, pool, audit), settings.stall_seconds
        )
        health_service = health.aio.HealthServicer()
        update_health = partial(_update_health, health_service, pool)
        await update_health()
        stack.callback(
            asyncio.create_task(repeat_task(_POOL_CHECK_INTERVAL_SECONDS, update_health)).cancel
        )
        health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
        stop_event = _install_signal_handlers()
        await server.start()
        if not bundle.calibrated:
            _log.warning("The bundle has no thresholds, so nothing will match")
        # Logged at every log level, since a parent process waits for this line.
        _log.setLevel(logging.INFO)
        _log.info(
            "Serving", extra=log_fields(**endpoint_fields, bundle_id=bundle.id, version=VERSION)
        )
        await stop_event.wait()
        _log.info("Draining")
        await health_service.enter_graceful_shutdown()
        await _drain_calls(server, middleware, settings.drain_seconds)
    _log.info("Stopped")


async def _update_health(service: health.aio.HealthServicer, pool: WorkerPool) -> None:
    """Set the status of the server and of its service. Watchers are notified only of a change."""
    statuses = health_pb2.HealthCheckResponse
    status = statuses.SERVING if pool.check_health() else statuses.NOT_SERVING
    for name in (health.OVERALL_HEALTH, SERVICE.full_name):
        await service.set(name, status)


def _restrict_file_access() -> None:
    """Make new files owner-only, and disable core dumps, which hold media. Workers inherit both."""
    os.umask(0o077)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@contextmanager
def _lock_data_directory(data_dir: Path) -> Iterator[None]:
    """Lock `data_dir`. The OS releases the lock at process exit, so it is never stale."""
    path = data_dir / "server.lock"
    lock = filelock.FileLock(path, blocking=False, mode=0o600)
    with translate_write_errors(path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another server is using {data_dir}. Stop it, or choose another --data-dir."
            ) from None
    try:
        yield
    finally:
        lock.release()


def _install_signal_handlers() -> asyncio.Event:
    """Return an event that SIGTERM or SIGINT sets. A second SIGINT exits immediately."""
    stop_event, loop = asyncio.Event(), asyncio.get_running_loop()

    def handle_signal(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop_event.set)

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, handle_signal)
    return stop_event


async def _drain_calls(
    server: grpc.aio.Server, middleware: CallMiddleware, timeout_seconds: float
) -> None:
    """Reject new calls and finish those in flight, without waiting for health Watch streams."""
    stop_task = asyncio.create_task(server.stop(timeout_seconds))
    with suppress(TimeoutError):
        await asyncio.wait_for(middleware.wait_for_calls(), timeout_seconds)
    await server.stop(_RESPONSE_GRACE_SECONDS)
    await stop_task
    await middleware.wait_for_calls()

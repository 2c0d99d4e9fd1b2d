"""Background tasks: template expiry, audit log retention and worker pool sizing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from gaitway_models.errors import UserError
from gaitway_server.observability import metrics
from gaitway_server.observability.audit_writer import AuditWriter
from gaitway_server.observability.logs import log_fields
from gaitway_server.store import AuditEntry, Store
from gaitway_server.workers.pool import WorkerPool

_FAILURE_BACKOFF_SECONDS = 10
_EVENTS_PER_FLUSH = 1000  # so that a large sweep does not overflow the AuditWriter's buffer
_log = logging.getLogger(__name__)


async def repeat_task(interval_seconds: float, task: Callable[[], Awaitable[None]]) -> NoReturn:
    """Run `task` now and then every `interval_seconds`. A failure is logged and retried."""
    while True:
        try:
            await task()
        except Exception as error:
            is_unexpected = not isinstance(error, UserError)
            _log.error(
                "Background task failed", extra=log_fields(cause=error), exc_info=is_unexpected
            )
            await asyncio.sleep(_FAILURE_BACKOFF_SECONDS)
        await asyncio.sleep(interval_seconds)


async def erase_expired_templates(store: Store, audit: AuditWriter) -> None:
    """Erase expired templates, and add one audit entry per affected subject."""
    erased = await asyncio.to_thread(store.erase_expired)
    for number, ((gallery, pseudonym), count) in enumerate(erased.items(), start=1):
        now = datetime.now(UTC)
        audit.add_entry(AuditEntry(now, "", "Expire", f"ERASED {count}", gallery, (pseudonym,)))
        if number % _EVENTS_PER_FLUSH == 0:
            await audit.flush_entries()
    if erased:
        metrics.EXPIRED.inc(erased.total())
        _log.info("Erased expired templates", extra=log_fields(count=erased.total()))


async def prune_audit_log(store: Store, retention_days: int) -> None:
    """Erase audit events older than `retention_days`.

    The cutoff is midnight UTC, since each prune that erases events scans all pseudonyms.
    """
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if count := await asyncio.to_thread(store.audit.prune, today - timedelta(retention_days)):
        _log.info("Erased old audit events", extra=log_fields(count=count))


async def resize_worker_pool(store: Store, pool: WorkerPool) -> None:
    """Stop surplus idle workers, and start one if there are fewer than `warm_workers`."""
    pool.retire_idle_workers()
    if pool.needs_warm_worker:
        await pool.add_warm_worker(
            (await asyncio.to_thread(store.get_active_bundle)).bundle.directory
        )

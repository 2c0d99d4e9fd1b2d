"""Batched writes to the audit log, which keep disk latency out of searches."""

import asyncio
import logging
from collections import deque
from typing import NoReturn

from gaitway_server.observability import metrics
from gaitway_server.observability.logs import log_fields
from gaitway_server.store import AuditEntry, Store

_FLUSH_INTERVAL_SECONDS = 0.2
_MAX_PENDING_ENTRIES = 100_000
_MAX_BATCH_SIZE = 2000
_log = logging.getLogger(__name__)


class AuditWriter:
    """Buffers audit entries. While the database is unwritable, a full buffer drops the oldest."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pending: deque[AuditEntry] = deque()
        self._has_pending = asyncio.Event()
        self._write_lock = asyncio.Lock()
        self._is_failing = False
        metrics.AUDIT_BACKLOG.set_function(lambda: len(self._pending))

    def add_entry(self, entry: AuditEntry) -> None:
        """Queue `entry` for the next batch."""
        if len(self._pending) >= _MAX_PENDING_ENTRIES:
            self._pending.popleft()
        self._pending.append(entry)
        self._has_pending.set()

    async def flush_entries(self) -> None:
        """Write the queued entries. Cancelling the caller does not interrupt the write."""
        await asyncio.shield(self._write_pending())

    async def flush_periodically(self) -> NoReturn:
        """Write queued entries in batches until cancelled."""
        while True:
            await self._has_pending.wait()
            await asyncio.sleep(_FLUSH_INTERVAL_SECONDS)
            await self.flush_entries()

    async def _write_pending(self) -> None:
        async with self._write_lock:
            remaining_count = len(self._pending)
            while remaining_count:
                batch = [
                    self._pending.popleft() for _ in range(min(remaining_count, _MAX_BATCH_SIZE))
                ]
                remaining_count -= len(batch)
                try:
                    await asyncio.to_thread(self._store.audit.append, batch)
                except Exception as error:
                    if not self._is_failing:
                        _log.error("Cannot write the audit log", extra=log_fields(cause=error))
                    self._is_failing = True
                    self._pending.extendleft(reversed(batch))
                    return
                self._is_failing = False
            if not self._pending:
                self._has_pending.clear()

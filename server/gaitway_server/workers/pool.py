"""The worker pool: a bounded queue, with one worker reserved for short clips."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from gaitway.v1 import reason_pb2 as reasons
from gaitway_models.errors import AcquisitionError, Reason, UserError
from gaitway_models.timing import StageTimer
from gaitway_server.errors import RpcError, WorkerUnavailableError
from gaitway_server.observability import metrics
from gaitway_server.observability.logs import log_fields
from gaitway_server.settings import Settings
from gaitway_server.uploads.upload import VIDEO_MEDIA_TYPES, Upload
from gaitway_server.workers.process import Worker, WorkerLostError
from gaitway_server.workers.protocol import (
    MASK_MEDIA_TYPES,
    Job,
    JobResult,
    LongClipError,
    TrackSelection,
    WorkerError,
)

_MAX_SHORT_BYTES = 32 * 2**20
_MAX_SHORT_FRAMES = 1000
_RETRY_RANGE_SECONDS = 0.1, 10.0
_JOB_TIME_EMA_WEIGHT = 0.1
_HEALTH_GRACE_SECONDS = 10  # the pool stays healthy this long without a ready worker
_log = logging.getLogger(__name__)


@dataclass
class _WorkerLease:
    """A call's use of a worker. It may outlive a cancelled call."""

    worker: Worker | None = None
    is_cancelled: bool = False


class WorkerPool:
    """Starts workers on demand, and keeps `warm_workers` of them running when idle.

    Attributes:
        devices: The actual device of each loaded model.
    """

    def __init__(self, settings: Settings) -> None:
        self.devices: dict[str, str] = {}
        self._settings = settings
        self._warm_count = min(settings.warm_workers, settings.workers)
        self._worker_slots = asyncio.Semaphore(settings.workers)
        self._long_job_slots = asyncio.Semaphore(max(settings.workers - 1, 1))
        self._workers: set[Worker] = set()
        self._idle_workers: list[Worker] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._admitted_count = self._long_job_count = self._busy_count = self._starting_count = 0
        self._healthy_until = 0.0
        self._mean_job_seconds = 0.0
        metrics.QUEUE_CAPACITY.set(settings.max_queue)
        metrics.QUEUE_DEPTH.set_function(lambda: max(self._admitted_count - self._busy_count, 0))
        metrics.WORKERS.labels("busy").set_function(lambda: self._busy_count)
        metrics.WORKERS.labels("idle").set_function(lambda: len(self._idle_workers))

    @contextmanager
    def admit_call(self) -> Iterator[None]:
        """Reserve a queue slot, or raise OVERLOADED. Enter it before reading any media."""
        if self._admitted_count >= self._settings.workers + self._settings.max_queue:
            raise self._make_overload_error()
        self._admitted_count += 1
        try:
            yield
        finally:
            self._admitted_count -= 1

    async def process_upload(
        self, upload: Upload, selection: TrackSelection, bundle_directory: Path
    ) -> JobResult:
        """Extract the tracks of `upload` on a worker, and embed those in `selection`.

        Only a worker may open a video, so a small upload first runs as a short job, and is
        rescheduled as a long job on LongClipError.
        """
        if upload.spool.size <= _MAX_SHORT_BYTES and upload.frame_count <= _MAX_SHORT_FRAMES:
            try:
                return await self._schedule_job(
                    upload, selection, bundle_directory, allow_long=False
                )
            except LongClipError:
                pass
        if self._long_job_count >= self._settings.workers + self._settings.max_queue // 2:
            raise self._make_overload_error()
        self._long_job_count += 1
        try:
            return await self._schedule_job(upload, selection, bundle_directory, allow_long=True)
        finally:
            self._long_job_count -= 1

    async def add_warm_worker(self, bundle_directory: Path) -> None:
        """Start a worker and load its models, if there are fewer than `warm_workers`."""
        async with self._worker_slots:
            if self.needs_warm_worker:
                worker = await self._start_worker()
                try:
                    await self._load_models(worker, bundle_directory, self._settings.preload)
                except BaseException:
                    worker.kill_process()
                    raise
                finally:
                    self._release_worker(worker)

    def check_health(self) -> bool:
        """Return whether a worker is ready, or is being replaced promptly. Poll it regularly."""
        if any(worker.is_ready for worker in self._workers):
            self._healthy_until = time.monotonic() + _HEALTH_GRACE_SECONDS
        return time.monotonic() < self._healthy_until

    @property
    def needs_warm_worker(self) -> bool:
        return len(self._workers) + self._starting_count < self._warm_count

    def retire_idle_workers(self) -> None:
        """Kill workers beyond `warm_workers` that have been idle for `idle_seconds`."""
        self._remove_dead_workers()
        cutoff = time.monotonic() - self._settings.idle_seconds
        retirement_order = attrgetter("has_track_extractor", "idle_since")
        for worker in sorted(self._idle_workers, key=retirement_order):
            if worker.idle_since < cutoff and len(self._workers) > self._warm_count:
                worker.kill_process()
                self._remove_dead_workers()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(worker.stop_process() for worker in self._workers))

    async def _schedule_job(
        self, upload: Upload, selection: TrackSelection, bundle_directory: Path, allow_long: bool
    ) -> JobResult:
        stage_seconds: dict[str, float] = {}
        required = [self._long_job_slots] if allow_long else []
        acquired = []
        try:
            with StageTimer(stage_seconds).time_stage("queue"):
                for slots in (*required, self._worker_slots):
                    await slots.acquire()
                    acquired.append(slots)
        except asyncio.CancelledError:
            _release_slots(acquired)
            raise
        spool, lease = upload.spool, _WorkerLease()
        content = spool.read(0, spool.size) if spool.fits_in_memory() else None
        job = Job(
            upload.media_type,
            spool.size,
            content,
            upload.part_sizes,
            upload.fps,
            upload.overrides,
            selection,
            allow_long,
        )
        task = self._start_task(self._run_with_retry(lease, job, upload, bundle_directory))
        task.add_done_callback(lambda _: _release_slots(acquired))
        try:
            response = await asyncio.shield(task)
        except asyncio.CancelledError:
            lease.is_cancelled = True
            if lease.worker:
                lease.worker.cancel_job()
            raise
        if isinstance(response, Exception):
            raise response
        assert isinstance(response, JobResult)
        response.stage_seconds.update(stage_seconds)
        return response

    async def _run_with_retry(
        self, lease: _WorkerLease, job: Job, upload: Upload, bundle_directory: Path
    ) -> object:
        """Return the worker's response, or the exception to raise unless the call was cancelled.

        One crash or stall does not show that the media is the cause, so a new worker repeats the
        job once.
        """
        self._busy_count += 1
        try:
            try:
                return await self._attempt_job(lease, job, upload, bundle_directory, is_retry=False)
            except WorkerLostError as error:
                if error.was_killed or lease.is_cancelled:
                    raise
            return await self._attempt_job(lease, job, upload, bundle_directory, is_retry=True)
        except WorkerLostError as error:
            return _explain_lost_worker(error, job)
        except Exception as error:
            return error
        finally:
            self._busy_count -= 1

    async def _attempt_job(
        self, lease: _WorkerLease, job: Job, upload: Upload, bundle_directory: Path, is_retry: bool
    ) -> object:
        needs_tracking = job.media_type not in MASK_MEDIA_TYPES
        idle_worker = None if is_retry else self._acquire_idle_worker(needs_tracking)
        worker = idle_worker or await self._start_worker()
        try:
            await self._load_models(worker, bundle_directory, needs_tracking)
            if lease.is_cancelled:
                return None
            lease.worker = worker
            return await self._run_job(lease, worker, job, upload)
        finally:
            lease.worker = None
            self._release_worker(worker)

    async def _run_job(
        self, lease: _WorkerLease, worker: Worker, job: Job, upload: Upload
    ) -> object:
        start_time = time.monotonic()
        try:
            response = await worker.run_job(job, upload.spool)
        except WorkerLostError as error:
            if not lease.is_cancelled:
                metrics.WORKER_FAILURES.inc()
                _log.error("Lost a worker", extra=log_fields(cause=error))
            raise
        except BaseException:
            worker.kill_process()
            raise
        if isinstance(response, WorkerError):
            worker.kill_process()  # its state is suspect: after a GPU error, every later run fails
        deviation = time.monotonic() - start_time - self._mean_job_seconds
        self._mean_job_seconds += _JOB_TIME_EMA_WEIGHT * deviation
        return response

    async def _start_worker(self) -> Worker:
        self._starting_count += 1
        try:
            worker = await Worker.spawn_process(self._settings)
        except OSError as error:
            raise WorkerUnavailableError(f"A worker could not start: {error}") from error
        finally:
            self._starting_count -= 1
        self._workers.add(worker)
        return worker

    async def _load_models(
        self, worker: Worker, bundle_directory: Path, needs_tracking: bool
    ) -> None:
        try:
            await worker.load_models(bundle_directory, needs_tracking)
        except (WorkerError, UserError, WorkerLostError) as error:
            metrics.WORKER_FAILURES.inc()
            if not worker.is_ready:
                worker.kill_process()  # or it would count as a warm worker
                self._healthy_until = 0
            raise WorkerUnavailableError(f"A worker could not load the models: {error}") from error
        for model, device in worker.devices.items():
            if self.devices.get(model) != device:
                self.devices[model] = device
                metrics.DEVICES.labels(model).info({"device": device})
                _log.info("Loaded a model", extra=log_fields(model=model, device=device))

    def _acquire_idle_worker(self, needs_tracking: bool) -> Worker | None:
        """Take the most recently used idle worker, so that the others reach their idle timeout."""
        self._remove_dead_workers()
        loaded = [w for w in self._idle_workers if w.has_track_extractor or not needs_tracking]
        if not (candidates := loaded or self._idle_workers):
            return None
        self._idle_workers.remove(worker := candidates[-1])
        return worker

    def _release_worker(self, worker: Worker) -> None:
        worker.idle_since = time.monotonic()
        self._idle_workers.append(worker)
        self._remove_dead_workers()

    def _remove_dead_workers(self) -> None:
        for worker in [worker for worker in self._idle_workers if not worker.is_alive]:
            self._idle_workers.remove(worker)
            self._workers.discard(worker)

    def _start_task[Result](self, coroutine: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _make_overload_error(self) -> RpcError:
        # Estimate the time until half of the admitted calls have finished.
        drain_seconds = self._mean_job_seconds * self._admitted_count / self._settings.workers / 2
        min_seconds, max_seconds = _RETRY_RANGE_SECONDS
        return RpcError(
            reasons.REASON_OVERLOADED,
            "The server's queue is full. Try again after the retry delay.",
            retry_seconds=min(max(drain_seconds, min_seconds), max_seconds),
        )


def _explain_lost_worker(error: WorkerLostError, job: Job) -> Exception:
    """Return the error for a job whose worker was killed, or that lost two workers in a row."""
    if error.was_killed:
        return UserError("A worker was killed, perhaps for lack of memory.")
    if job.media_type not in VIDEO_MEDIA_TYPES:
        return UserError(f"Two workers failed on one call. The second {error}.")
    return AcquisitionError(
        Reason.DAMAGED_MEDIA,
        f"Two workers failed on this video; the second {error}. Export it again, as H.264 in MP4.",
    )


def _release_slots(acquired: list[asyncio.Semaphore]) -> None:
    for slots in acquired:
        slots.release()

"""The server's handle to one worker process."""

import asyncio
import os
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from gaitway_server.settings import Settings, get_variable_name
from gaitway_server.uploads.spool import Spool
from gaitway_server.workers.protocol import (
    LENGTH_PREFIX,
    CancelRequest,
    Heartbeat,
    Job,
    LoadRequest,
    ReadRequest,
    encode_message,
)

_SECRET_SETTINGS = ("api_key", "database")
_CANCEL_TIMEOUT_SECONDS = 2
_ACTIVITY_POLL_SECONDS = 1
_SIGKILL_RETURN_CODE = -9
_PIPE_BUFFER_BYTES = 2**22


class WorkerLostError(Exception):
    """The worker process exited. `was_killed` means an external SIGKILL, not a crash or a hang."""

    def __init__(self, message: str, was_killed: bool = False) -> None:
        super().__init__(message)
        self.was_killed = was_killed


class Worker:
    """Runs one request at a time. Never cancel its coroutines: stop a job with `cancel_job`."""

    def __init__(self, process: asyncio.subprocess.Process, settings: Settings) -> None:
        assert process.stdin and process.stdout
        self._process, self._input, self._output = process, process.stdin, process.stdout
        self._settings = settings.model_copy(update=dict.fromkeys(_SECRET_SETTINGS))
        self._bundle_directory: Path | None = None
        self._is_killed = False
        self._kill_timer: asyncio.TimerHandle | None = None
        self.has_track_extractor = False
        self.devices: dict[str, str] = {}
        self.idle_since = time.monotonic()

    @classmethod
    async def spawn_process(cls, settings: Settings) -> Self:
        """Start a worker process, without the secret settings in its environment."""
        excluded = {get_variable_name(name) for name in _SECRET_SETTINGS}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "gaitway_server.workers"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=_PIPE_BUFFER_BYTES,
            env={name: value for name, value in os.environ.items() if name.upper() not in excluded},
        )
        return cls(process, settings)

    @property
    def is_alive(self) -> bool:
        return not (self._is_killed or self._output.at_eof())

    @property
    def is_ready(self) -> bool:
        """Whether the process is alive and has loaded a bundle."""
        return self.is_alive and self._bundle_directory is not None

    async def load_models(self, bundle_directory: Path, needs_tracking: bool) -> None:
        """Load the models that are not loaded yet.

        Raises:
            WorkerLostError: The process ended, used no CPU time for `stall_seconds`, or exceeded
                `load_seconds`.
        """
        if bundle_directory == self._bundle_directory and (
            self.has_track_extractor or not needs_tracking
        ):
            return
        self._input.write(
            encode_message(LoadRequest(self._settings, bundle_directory, needs_tracking))
        )
        receive_task = asyncio.create_task(self._receive_message(self._settings.load_seconds))
        try:
            await self._wait_while_active(receive_task)
        finally:
            receive_task.cancel()
        response = receive_task.result()
        if isinstance(response, Exception):
            raise response
        self.devices, self._bundle_directory = response, bundle_directory
        self.has_track_extractor |= needs_tracking

    async def run_job(self, job: Job, spool: Spool) -> object:
        """Send `job`, serve the worker's reads from `spool`, and return its response."""
        self._input.write(encode_message(job))
        try:
            while True:
                message = await self._receive_message(self._settings.stall_seconds)
                if isinstance(message, ReadRequest):
                    data = await asyncio.to_thread(spool.read, message.offset, message.size)
                    self._input.write(encode_message(data))
                elif not isinstance(message, Heartbeat):
                    return message
        finally:
            if self._kill_timer:
                self._kill_timer.cancel()
                self._kill_timer = None

    def cancel_job(self) -> None:
        """Cancel the job cooperatively, which keeps the models loaded; kill on a timeout."""
        self._input.write(encode_message(CancelRequest()))
        self._kill_timer = asyncio.get_running_loop().call_later(
            _CANCEL_TIMEOUT_SECONDS, self.kill_process
        )

    def kill_process(self) -> None:
        self._is_killed = True
        with suppress(ProcessLookupError):
            self._process.kill()

    async def stop_process(self) -> None:
        """Kill the process and wait for it to exit."""
        self.kill_process()
        await self._process.wait()

    async def _wait_while_active(self, task: asyncio.Task[Any]) -> None:
        """Wait for `task` for as long as the worker uses CPU time.

        A download or a TensorRT build takes minutes and cannot report progress.
        """
        cpu_seconds = self._read_cpu_seconds()
        active_time = time.monotonic()
        while not (await asyncio.wait([task], timeout=_ACTIVITY_POLL_SECONDS))[0]:
            if (current := self._read_cpu_seconds()) != cpu_seconds:
                cpu_seconds, active_time = current, time.monotonic()
            elif time.monotonic() - active_time > self._settings.stall_seconds:
                self.kill_process()
                raise WorkerLostError(
                    f"used no CPU time for {self._settings.stall_seconds:g} seconds"
                )

    def _read_cpu_seconds(self) -> float | None:
        """Return the CPU time of the worker and its subprocesses; None if one has just ended."""
        try:
            worker = psutil.Process(self._process.pid)
            return sum(sum(p.cpu_times()[:2]) for p in (worker, *worker.children(recursive=True)))
        except psutil.Error:
            return None

    async def _receive_message(self, timeout_seconds: float) -> Any:
        try:
            async with asyncio.timeout(timeout_seconds):
                (size,) = LENGTH_PREFIX.unpack(await self._output.readexactly(LENGTH_PREFIX.size))
                return pickle.loads(await self._output.readexactly(size))
        except TimeoutError:
            await self.stop_process()
            raise WorkerLostError(f"made no progress for {timeout_seconds:g} seconds") from None
        except asyncio.IncompleteReadError:
            self._is_killed = True
            return_code = await self._process.wait()
            raise WorkerLostError(
                f"ended with status {return_code}", return_code == _SIGKILL_RETURN_CODE
            ) from None

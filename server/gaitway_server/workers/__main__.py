"""The worker process. It serves requests on standard input and output until they close."""

import io
import logging
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

from gaitway_models.errors import AcquisitionError, Reason, UserError
from gaitway_models.inference.runtime import Runtime
from gaitway_server.observability.logs import configure_logs
from gaitway_server.workers.job_runner import JobRunner
from gaitway_server.workers.protocol import (
    LENGTH_PREFIX,
    CancelRequest,
    Heartbeat,
    Job,
    LoadRequest,
    LongClipError,
    ReadRequest,
    WorkerError,
    encode_message,
)

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_HEARTBEAT_INTERVAL_SECONDS = 0.25
_READ_AHEAD_BYTES = 2**19


class _JobCancelled(BaseException):
    """Derives from BaseException, so that no handler reports it as corrupt media."""


class _Channel:
    """The pipes to the server. A reader thread receives cancellations while a job runs."""

    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # keeps library output off the pipe
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_cancelled = False
        self._heartbeat_time = time.monotonic()
        threading.Thread(target=self._read_messages, daemon=True).start()

    def receive_message(self) -> Any:
        return self._messages.get()

    def send_message(self, message: object) -> None:
        self._output.write(encode_message(message))
        self._output.flush()

    def report_progress(self) -> None:
        """Send a heartbeat if one is due, or raise _JobCancelled if the job was cancelled."""
        if self._is_cancelled:
            raise _JobCancelled
        if (now := time.monotonic()) > self._heartbeat_time + _HEARTBEAT_INTERVAL_SECONDS:
            self._heartbeat_time = now
            self.send_message(Heartbeat())

    def _read_messages(self) -> NoReturn:
        read = sys.stdin.buffer.read
        try:
            while True:
                message = pickle.loads(read(*LENGTH_PREFIX.unpack(read(LENGTH_PREFIX.size))))
                if not isinstance(message, bytes):
                    self._is_cancelled = isinstance(message, CancelRequest)
                if not isinstance(message, CancelRequest):
                    self._messages.put(message)
                del message  # an idle worker holds no media
        finally:
            os._exit(0)


class _RemoteUpload(io.RawIOBase):
    """A seekable file over an upload that remains in the server's spool."""

    def __init__(self, channel: _Channel, size: int) -> None:
        self._channel = channel
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(f"negative seek position {position}")
        self._position = position
        return position

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        if self._position >= self._size:
            return 0
        self._channel.send_message(ReadRequest(self._position, len(view)))
        data = self._channel.receive_message()
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


class _Worker:
    def __init__(self) -> None:
        self._channel = _Channel()
        self._runner: JobRunner | None = None

    def serve_requests(self) -> NoReturn:
        while True:
            self._channel.send_message(self._handle_request(self._channel.receive_message()))

    def _handle_request(self, request: LoadRequest | Job) -> object:
        try:
            if isinstance(request, LoadRequest):
                return self._load_models(request)
            return self._run_job(request)
        except (AcquisitionError, LongClipError) as error:
            return error
        except UserError as error:
            return UserError(str(error))
        except _JobCancelled:
            return CancelRequest()
        except MemoryError:
            return AcquisitionError(
                Reason.MEDIA_TOO_LARGE,
                "The media needs more memory than the server has. Scale it down, or shorten it.",
            )
        except Exception:
            return WorkerError(traceback.format_exc())

    def _load_models(self, request: LoadRequest) -> dict[str, str]:
        if self._runner is None:
            configure_logs(request.settings.log_format, request.settings.log_level)
            logging.getLogger(Runtime.__module__).setLevel("WARNING")  # the server logs devices
            self._runner = JobRunner(request.settings, self._channel.report_progress)
        return self._runner.load_models(request.bundle_directory, request.needs_tracking)

    def _run_job(self, job: Job) -> object:
        assert self._runner is not None
        upload: BinaryIO
        if job.content is None:
            upload = io.BufferedReader(_RemoteUpload(self._channel, job.size), _READ_AHEAD_BYTES)
        else:
            upload = io.BytesIO(job.content)
        return self._runner.run_job(job, upload)


if __name__ == "__main__":
    # A terminal or service manager signals the process group, but workers must outlive the drain.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _Worker().serve_requests()

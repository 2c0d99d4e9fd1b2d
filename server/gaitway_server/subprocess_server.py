"""`gaitway serve` as a subprocess, for the demo, tests and benchmarks."""

import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gaitway.local import get_api_key_path
from gaitway_models.errors import UserError
from gaitway_server.settings import Settings, get_variable_name

# Other settings configure the user's own server, and may point to a production database.
_INHERITED_SETTINGS = {"device", "models_dir"}
_MAX_LOG_LINES = 10_000
_STOP_TIMEOUT_SECONDS = 30


class ServerStartError(UserError):
    """The server exited before it served. The message contains its log."""


@dataclass(frozen=True)
class RunningServer:
    """A server subprocess. `log` holds its most recent output lines."""

    address: str
    api_key: str
    process: subprocess.Popen[str]
    data_dir: Path
    metrics_port: int | None
    log: deque[str]


@contextmanager
def run_server_subprocess(
    data_dir: Path,
    *options: object,
    env: Mapping[str, str] | None = None,
    wrapper: Sequence[str] = (),
) -> Iterator[RunningServer]:
    """Start a server on a free port, wait until it serves, and stop it on exit from the context.

    Args:
        options: Additional options of `gaitway serve`.
        env: Added to this process's environment.
        wrapper: A command that runs the server, such as `prlimit` with its options.
    """
    env = env or {}
    excluded = {
        get_variable_name(name) for name in Settings.model_fields.keys() - _INHERITED_SETTINGS
    }
    inherited = {name: value for name, value in os.environ.items() if name.upper() not in excluded}
    command = [*wrapper, sys.executable, "-P", "-m", "gaitway", "serve", "--data-dir", data_dir]
    process = subprocess.Popen(
        [str(argument) for argument in (*command, "--port", 0, "--log-format", "json", *options)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**inherited, **env},
        encoding="utf-8",
        errors="replace",
    )
    log: deque[str] = deque(maxlen=_MAX_LOG_LINES)
    startup_event: Future[dict[str, Any]] = Future()
    log_thread = threading.Thread(
        target=_read_log, args=(process.stdout, log, startup_event), daemon=True
    )
    log_thread.start()
    try:
        event = startup_event.result()
        key_file = get_api_key_path(Path(data_dir))
        stored_key = key_file.read_text().strip() if key_file.exists() else ""
        yield RunningServer(
            event["address"],
            env.get(get_variable_name("api_key"), stored_key),
            process,
            Path(data_dir),
            event.get("metrics_port"),
            log,
        )
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_TIMEOUT_SECONDS)
        process.kill()
        process.wait()
        log_thread.join(_STOP_TIMEOUT_SECONDS)


def _read_log(lines: Iterable[str], log: deque[str], startup_event: Future[dict[str, Any]]) -> None:
    for line in lines:
        log.append(line.rstrip("\n"))
        if not startup_event.done() and line.startswith("{") and '"message": "Serving"' in line:
            startup_event.set_result(json.loads(line))
    if not startup_event.done():
        startup_event.set_exception(
            ServerStartError("\n".join(["The server did not start.", *log]))
        )

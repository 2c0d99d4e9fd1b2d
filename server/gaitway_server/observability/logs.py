"""Structured logs on standard error, one event per line, without subject ids, scores or keys."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from gaitway_server.settings import LogFormat, LogLevel

request_id: ContextVar[str] = ContextVar("request_id", default="")


def log_fields(**values: object) -> dict[str, object]:
    """Wrap `values` for a log line: `log.info("Event", extra=log_fields(name=value))`."""
    return {"fields": values}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        header = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        values = {"request_id": request_id.get(), **getattr(record, "fields", {})}
        if record.exc_info:
            values["traceback"] = self.formatException(record.exc_info)
        values = {name: value for name, value in values.items() if value != ""}
        if self._as_json:
            return json.dumps(header | values, default=str)
        return " ".join([*header.values(), *(f"{name}={value}" for name, value in values.items())])


def configure_logs(log_format: LogFormat, level: LogLevel) -> None:
    """Configure logging. Other libraries log from WARNING up, since debug lines can hold data."""
    as_json = log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for package in ("gaitway_server", "gaitway_models"):
        logging.getLogger(package).setLevel(level.upper())

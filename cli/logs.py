"""Logs go to standard error, one line an event."""

import json
import logging
import sys
from datetime import UTC, datetime

from meritnet.protocol.errors import BadOption, hide_passwords


class _Plain(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return f"{self.formatTime(record, '%H:%M:%S')} {level}{hide_passwords(record.message)}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {
            "time": time,
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": hide_passwords(record.getMessage()),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _CurrentStderr(logging.Handler):
    """Looks the stream up each time, since a live display swaps it to keep logs above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except (OSError, ValueError):
            pass  # a full disk or a closed pipe must not stop the rounds


def start_logging(as_json: bool) -> None:
    handler = _CurrentStderr()
    handler.setFormatter(_Json() if as_json else _Plain())
    root = logging.getLogger("meritnet")
    root.handlers, root.propagate = [handler], False
    root.setLevel(logging.INFO)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the terminal's encoding


def report_failure(error: Exception) -> None:
    root = logging.getLogger("meritnet")
    message = error.with_flag if isinstance(error, BadOption) else hide_passwords(str(error))
    if any(isinstance(handler.formatter, _Json) for handler in root.handlers):
        root.error("%s", message)
    else:
        print(f"error: {message}", file=sys.stderr)

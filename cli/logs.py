"""Logs go to standard error, one line an event."""

import logging
import sys


class _Plain(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return f"{self.formatTime(record, '%H:%M:%S')} {level}{record.message}"


class _CurrentStderr(logging.Handler):
    """Looks the stream up each time, since a live display swaps it to keep logs above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except (OSError, ValueError):
            pass  # a full disk or a closed pipe must not stop the rounds


def start_logging() -> None:
    handler = _CurrentStderr()
    handler.setFormatter(_Plain())
    root = logging.getLogger("meritnet")
    root.handlers, root.propagate = [handler], False
    root.setLevel(logging.INFO)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the terminal's encoding

"""What was given to `score` and not scored. The log names it at once, and a report lists it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("meritnet.score")

_notes = ContextVar[list[str] | None]("left out", default=None)


def note_left_out(message: str) -> None:
    log.warning("%s", message)
    if (notes := _notes.get()) is not None:
        notes.append(message)


@contextmanager
def collecting_left_out() -> Iterator[list[str]]:
    token = _notes.set(notes := list[str]())
    try:
        yield notes
    finally:
        _notes.reset(token)

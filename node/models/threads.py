"""Threads for a model. They are used again, since starting one takes longer than many a prediction.

A thread cannot be killed. Unlike those of `concurrent.futures`, these cannot keep the process alive.
"""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

IDLE_SECONDS = 60.0  # after which a thread ends


@dataclass
class ThreadCall:
    function: Callable[[], Any]  # it must not raise
    outcome: asyncio.Future[Any]
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    thread: int | None = None  # its identifier, while it is in the function
    has_returned: bool = False

    def run(self, before_waking: Callable[[], None]) -> None:
        self.thread = threading.get_ident()
        value = self.context.run(self.function)
        self.thread, self.has_returned = None, True
        before_waking()
        with contextlib.suppress(RuntimeError):  # the loop has closed meanwhile
            self.outcome.get_loop().call_soon_threadsafe(self.outcome.set_result, value)


class Threads:
    """A call never waits for a thread."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[ThreadCall] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, function: Callable[[], Any]) -> ThreadCall:
        """Shield the outcome from cancellation: it is set when the function returns."""
        call = ThreadCall(function, asyncio.get_running_loop().create_future())
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, daemon=True, name="meritnet-model").start()
        self._calls.put(call)
        return call

    def _work(self) -> None:
        while True:
            try:
                self._calls.get(timeout=IDLE_SECONDS).run(self._idle.release)
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return


class FairLock:
    """Whoever waits goes next. With a plain lock, a thread that takes it again at once keeps the others out."""

    def __init__(self) -> None:
        self._turn, self._lock = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._turn:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

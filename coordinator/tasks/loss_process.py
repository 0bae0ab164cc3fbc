"""Calling the operator's loss in a process of its own, so that it can hang, crash or print and harm nothing."""

import asyncio
import logging
import os
import pickle
import queue
import signal
import sys
import threading
import time
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, NamedTuple

from meritnet.coordinator.scoring.scorer import LossError
from meritnet.protocol import limits
from meritnet.protocol.text import printable
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.encoding import digest

log = logging.getLogger("meritnet.loss")

FIRST_PAUSE_SECONDS = 600.0
REMEMBERED_FAILURES = 1_000
POLL_SECONDS = 0.1
_ENDED = object()


class _Failure(NamedTuple):
    """A call that hung or crashed. It is not made again until its pause is over, and each pause is twice the last."""

    problem: str
    at: float
    pause: float


# By loss and request. They outlive a process, since a round's own copy of its loss is loaded anew for each try.
_failures: dict[tuple[str, str], _Failure] = {}
_failures_lock = threading.Lock()
_is_exiting = threading.Event()


def abandon_losses() -> None:
    """For a program that is about to exit. Calls raise CancelledError, which no round takes for the loss's fault."""
    _is_exiting.set()


class LossProcess:
    """It starts when it is needed, and ends when this object is dropped. No thread waits for another's call."""

    def __init__(self, path: str, name: str, source: str) -> None:
        self._definition = path, name, source
        self._label, self._key = f"{Path(path).name}:{name}", digest(repr(self._definition).encode())
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._spare: LossProcess | None = None  # for a call that comes while this one is busy

    def call(self, labels: Array, answers: Array) -> object:
        if not self._lock.acquire(blocking=False):
            self._spare = self._spare or LossProcess(*self._definition)
            return self._spare.call(labels, answers)
        try:
            if self._child is None or self._child.has_ended:
                self._start()
            return self._ask(pickle.dumps((labels, answers)), limits.LOSS_CALL_SECONDS, "return")
        finally:
            self._lock.release()

    def _start(self) -> None:
        request = pickle.dumps((*self._definition, sys.path))
        self._child = None
        try:
            self._ask(request, limits.LOSS_LOAD_SECONDS, "load")
        except LossError:
            self._child = None
            raise

    def _ask(self, request: bytes, seconds: float, verb: str) -> object:
        key = self._key, digest(request)
        earlier = _failures.get(key)
        if earlier and time.monotonic() < earlier.at + earlier.pause:
            raise LossError(earlier.problem)
        self._child = self._child or _Child(self._label)
        try:
            reply = self._child.exchange(request, seconds)
        except (TimeoutError, EOFError) as error:
            cause = f"it did not {verb} within {seconds:g} s" if isinstance(error, TimeoutError) else error
            problem = f"the task's loss failed ({self._label}: {cause})"
            pause = 2 * earlier.pause if earlier else FIRST_PAUSE_SECONDS
            with _failures_lock:
                _failures[key] = _Failure(problem, time.monotonic(), pause)
                if len(_failures) > REMEMBERED_FAILURES:
                    del _failures[next(iter(_failures))]
            raise LossError(problem) from None
        if isinstance(reply, str):
            raise LossError(f"the task's loss {printable(reply, limits.MAX_REASON_CHARS)}")
        return reply


class _Child:
    """Threads do the reading and writing, since either may block for ever."""

    def __init__(self, label: str) -> None:
        script = Path(__file__).with_name("loss_worker.py")
        command = [sys.executable, "-P", "-u", str(script), str(os.getpid())]
        try:
            self._process = process = Popen(
                command, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
            )
        except OSError as error:
            raise LossError(f"the process for the task's loss cannot start ({error.strerror})") from None
        self._requests, self._replies = queue.SimpleQueue[bytes | None](), queue.SimpleQueue[object]()
        self._end = weakref.finalize(self, _kill, process, self._requests)
        assert process.stdin and process.stdout and process.stderr
        for job in (
            partial(_carry, process.stdin, process.stdout, self._requests, self._replies),
            partial(_log_output, process.stderr, label),
        ):
            threading.Thread(target=job, name="meritnet-loss", daemon=True).start()

    @property
    def has_ended(self) -> bool:
        return not self._end.alive or self._process.poll() is not None

    def exchange(self, request: bytes, seconds: float) -> object:
        """If it raises, the process has been ended."""
        self._requests.put(request)
        try:
            # Waits are counted in place of the clock's time, so that a suspended machine does not fail the loss.
            for _ in range(round(seconds / POLL_SECONDS)):
                if _is_exiting.is_set():
                    raise asyncio.CancelledError
                with suppress(queue.Empty):
                    if (reply := self._replies.get(timeout=POLL_SECONDS)) is not _ENDED:
                        return reply
                    self._end()
                    status = self._process.returncode
                    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                    raise EOFError(f"its process ended: {how}")
            raise TimeoutError
        except BaseException:
            self._end()
            raise


def _carry(
    sink: IO[bytes],
    source: IO[bytes],
    requests: "queue.SimpleQueue[bytes | None]",
    replies: "queue.SimpleQueue[object]",
) -> None:
    with suppress(OSError, EOFError, pickle.UnpicklingError), sink, source:
        while request := requests.get():
            sink.write(request)
            sink.flush()
            replies.put(pickle.load(source))
    replies.put(_ENDED)


def _log_output(output: IO[bytes], label: str) -> None:
    with output:
        for number, line in enumerate(iter(partial(output.readline, limits.KB), b"")):
            if number < limits.LOSS_PRINTED_LINES:
                text = line.decode(errors="replace").rstrip()
                log.info("%s printed: %s", label, printable(text, limits.KB))
            elif number == limits.LOSS_PRINTED_LINES:
                log.info("%s has printed %d lines, and the rest is not shown", label, number)


def _kill(process: "Popen[bytes]", requests: "queue.SimpleQueue[bytes | None]") -> None:
    if sys.platform != "win32" and process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)  # with whatever the loss has started
    process.kill()
    process.wait()
    requests.put(None)

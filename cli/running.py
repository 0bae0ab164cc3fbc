"""Running a command's coroutine until it ends or a signal stops it."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any


def run(work: Coroutine[Any, Any, object], on_stop: Callable[[], None] = lambda: None) -> None:
    """SIGINT and SIGTERM cancel the work, let it clean up, and count as success. A second one kills.

    `on_stop` is for what the work's threads may be waiting for.
    """

    async def supervised() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)

        def stop(*_: object) -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            loop.call_soon_threadsafe(task.cancel)
            on_stop()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    # The MQTT client needs add_reader, which Windows' default loop lacks.
    loop_factory = asyncio.SelectorEventLoop if sys.platform == "win32" else None
    with asyncio.Runner(loop_factory=loop_factory) as runner:
        runner.run(supervised())


def exit_on_signals() -> None:
    """For the stretch before `run`, so that a signal there also unwinds and cleans up."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))

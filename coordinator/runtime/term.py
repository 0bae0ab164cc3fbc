"""One term of leading: the asyncio shell around the core.

Sockets and clocks are here. The core's steps run on one other thread, and its jobs on a few more.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing, suppress
from dataclasses import dataclass

from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.ledger import Ledger, StorageError
from meritnet.coordinator.runtime.core import CoordinatorCore
from meritnet.coordinator.runtime.job_threads import JobThreads
from meritnet.protocol.records.result import Result
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Packet

QUIET_SECONDS = 1.0  # before exiting, so that whoever missed the last result can ask for it
MAX_LINGER_SECONDS = 10.0
STOP_SECONDS = 2.0
CROWD, GATHER_SECONDS = 32, 0.02  # the messages of so many nodes wait a moment, and share one commit


def now() -> Moment:
    return Moment(time.monotonic(), time.time())


@dataclass
class Term:
    """It ends with StorageError if the ledger fails.

    Memory may then be ahead of the ledger, so a new core must be made.
    """

    core: CoordinatorCore
    connection: Connection
    ledger: Ledger
    core_thread: Executor
    take_changes: Callable[[CoordinatorCore], None]
    on_result: Callable[[Result], None]

    async def run(self, until_finished: bool) -> None:
        loop = asyncio.get_running_loop()
        self._jobs = JobThreads(self.core_thread, lambda: loop.call_soon_threadsafe(self.connection.wake))
        async with self.connection:
            try:
                with closing(self._jobs):
                    while not (until_finished and self.core.finished):
                        await self._turn(self.core.wake_at)
                    await self._linger()
            except asyncio.CancelledError:
                await self._stop()
                raise
            else:
                await self._stop()
            finally:
                await self.connection.flush(timeout=2)

    async def _stop(self) -> None:
        """If the ledger fails now, the fees stay in it until the next start."""
        with suppress(StorageError, OSError):
            async with asyncio.timeout(STOP_SECONDS):
                loop = asyncio.get_running_loop()
                self.connection.send(await loop.run_in_executor(self.core_thread, self.core.stop, now()))
            while self.core.results:
                self.on_result(self.core.results.pop(0))

    async def _turn(self, wake_at: float) -> None:
        events = await self.connection.receive(min(wake_at - time.monotonic(), 60))
        loop, core = asyncio.get_running_loop(), self.core
        if 0 < len(events) < CROWD and core.fewest_awaited() > CROWD:
            await asyncio.sleep(GATHER_SECONDS)
            events += await self.connection.receive(0)

        def send(packets: list[Packet]) -> None:
            if packets:
                loop.call_soon_threadsafe(self.connection.send, packets)

        def advance() -> list[Packet]:
            packets = core.advance(now())
            if jobs := core.jobs.take():
                send(packets)  # they do not wait for a quick job
                self._jobs.start(jobs)
            return [] if jobs else packets

        def step() -> list[Packet]:
            """Its last packets are handed back with it, since each call across threads takes as long as a signature."""
            self.ledger.check_lead()
            self.take_changes(core)
            if self._jobs.hand_back():
                core.note_ended_jobs()
            # Receipts leave at once, and do not wait for the rest of the step.
            send(core.receive(events, now()))
            packets = advance()
            if not self._jobs.hand_back():
                return packets
            send(packets)
            packets = advance()
            loop.call_soon_threadsafe(self.connection.wake)  # that may have ended a quick job too
            return packets

        try:
            self.connection.send(await loop.run_in_executor(self.core_thread, step))
        except OSError as error:
            raise StorageError(str(error)) from error
        finally:
            while core.results:
                self.on_result(core.results.pop(0))

    async def _linger(self) -> None:
        await self.connection.flush()
        start = time.monotonic()
        latest, responder = start + MAX_LINGER_SECONDS, self.core.responder
        while (until := min(max(start, responder.asked_at) + QUIET_SECONDS, latest)) > time.monotonic():
            await self._turn(min(until, self.core.wake_at))

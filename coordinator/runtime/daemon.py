"""The asyncio shell around the coordinator: sockets and clocks here, all the work on one other thread."""

import asyncio
import contextlib
import gc
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.domain.status import StatusSnapshot
from meritnet.coordinator.ledger import Ledger, LedgerLost, StorageError
from meritnet.coordinator.rounds.runner import RETRY_SECONDS
from meritnet.coordinator.runtime.coordinator import Coordinator, subscriptions
from meritnet.coordinator.runtime.setup import Setup, prepare_change
from meritnet.coordinator.runtime.status import take_snapshot
from meritnet.coordinator.tasks.loader import Loader
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.coordinator.tasks.samplers import RowSampler
from meritnet.coordinator.web.process import dashboard
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.records.result import Result
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Event, Link

log = logging.getLogger("meritnet.coordinator")
T = TypeVar("T")

POLL_SECONDS = 0.5
STORAGE_RETRY_SECONDS = 2.0
QUIET_SECONDS = 1.0  # before exiting, so that whoever missed the last result can ask for it
MAX_LINGER_SECONDS = 10.0


def _moment() -> Moment:
    return Moment(time.monotonic(), time.time())


class Daemon:
    def __init__(
        self,
        setup: Setup,
        identity: Identity,
        ledger: Ledger,
        broker: Broker,
        on_result: Callable[[Result], None] = lambda result: None,
        rounds: int | None = None,
    ) -> None:
        """With `rounds`, `run` returns once every task has settled that many more, or can run no more."""
        self._setup = setup
        self._identity = identity
        self._ledger = ledger
        self._on_result = on_result
        self._stop_after = None if rounds is None else self._last_rounds(rounds)
        self._connection = Connection(broker, subscriptions(setup.config.network, identity.id))
        self._worker = ThreadPoolExecutor(1, "meritnet-coordinator")
        self._changed_tasks: dict[str, RowSampler] = {}
        self._preparing = asyncio.Lock()
        self.storage_failure: str | None = None

    async def run(self) -> None:
        # Leaving the executor waits for the step under way, so that the ledger is never closed beneath it.
        with self._worker:
            self.coordinator = await self._work(self._start)
            gc.freeze()  # what is loaded by now stays, and collecting over it would stall rounds
            async with self._dashboard(), self._connection:
                watchers = [asyncio.create_task(self._watch(one)) for one in self._setup.loaders.values()]
                try:
                    while self._stop_after is None or not self.coordinator.finished:
                        await self._turn(self.coordinator.wake_at)
                    await self._linger()
                finally:
                    for watcher in watchers:
                        watcher.cancel()
                    await self._connection.flush(timeout=2)
        problems = {
            name: task.failure or task.writer.problem for name, task in self.coordinator.tasks.items()
        }
        if failed := [f"{name}: {problem}" for name, problem in problems.items() if problem]:
            raise MeritnetError(f"not every task could finish. {'; '.join(failed)}")

    def _last_rounds(self, rounds: int) -> dict[str, int]:
        unsettled = [stored.task for stored in self._ledger.rounds.unsettled()]
        latest = {name: self._ledger.rounds.latest(name) for name in self._setup.tasks}
        opened = {name: stored.number if stored else 0 for name, stored in latest.items()}
        return {name: opened[name] - unsettled.count(name) + rounds for name in opened}

    def _start(self) -> Coordinator:
        return Coordinator(self._setup, self._identity, self._ledger, _moment(), self._stop_after)

    def _dashboard(self) -> contextlib.AbstractAsyncContextManager[None]:
        config = self._setup.config
        if config.web is None:
            return contextlib.nullcontext()

        def snapshot() -> StatusSnapshot:
            return take_snapshot(self.coordinator, time.monotonic(), self.storage_failure)

        return dashboard(config.web, config.ledger_location, lambda: self._work(snapshot))

    async def _work(self, job: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)

    async def _watch(self, loader: Loader) -> None:
        """Reads changed files on a thread of its own, so that rounds go on meanwhile."""
        pause, task = POLL_SECONDS, None
        while True:
            await asyncio.sleep(pause)
            started = time.monotonic()
            try:
                task = await asyncio.to_thread(loader.refresh) or task
                if task is not None:
                    await self._take_change(task)
                task = None  # after an error, it is tried again
            except Exception as error:
                problem = (
                    f"{loader.task.name}: cannot take up its changed data ({error}); rounds go on without it"
                )
                log.error("%s", problem, exc_info=not isinstance(error, MeritnetError))
                await asyncio.sleep(RETRY_SECONDS)
                continue
            pause = max(POLL_SECONDS, 4 * (time.monotonic() - started))  # a large file is not read nonstop

    async def _take_change(self, task: ResolvedTask) -> None:
        def prepare() -> list[RowSampler]:
            with self._setup.config.ledger_location.read() as ledger:
                return prepare_change(self._setup, task, ledger)

        async with self._preparing:
            for sampler in await asyncio.to_thread(prepare):
                self._setup, self._changed_tasks[sampler.task.name] = (
                    self._setup.with_task(sampler.task),
                    sampler,
                )
        self._connection.wake()

    async def _turn(self, wake_at: float) -> None:
        events = await self._connection.receive(min(wake_at - time.monotonic(), 60))
        loop, coordinator = asyncio.get_running_loop(), self.coordinator

        changed, self._changed_tasks = self._changed_tasks, {}

        def step() -> None:
            for sampler in changed.values():
                coordinator.adopt(sampler)
            # Receipts leave at once, and do not wait for a settlement that may follow.
            loop.call_soon_threadsafe(self._connection.send, coordinator.receive(events, _moment()))
            loop.call_soon_threadsafe(self._connection.send, coordinator.advance(_moment()))

        try:
            await self._work(step)
        except LedgerLost as error:
            self._report(coordinator)
            raise MeritnetError(
                f"{error}, so the coordinator stops. {await self._work(self._rescue)}"
            ) from None
        except (StorageError, OSError) as error:
            self._report(coordinator)
            await self._recover(error)
        else:
            self._report(coordinator)

    def _report(self, coordinator: Coordinator) -> None:
        while coordinator.results:
            self._on_result(coordinator.results.pop(0))

    def _rescue(self) -> str:
        try:
            path = self._setup.config.ledger_location.rescue(self._ledger)
        except (StorageError, OSError) as error:
            return f"It could not save what it held ({error}); see 'After losing the ledger' in docs/operations.md"
        return f"It has saved what it held as {path}; restore that file as you would a backup"

    async def _recover(self, error: Exception) -> None:
        """Start again from the ledger, as after a crash, once it can be written."""
        self.storage_failure = str(error)
        outlook = "rounds are paused, nothing is lost, and they go on once it can be"
        log.error("cannot write the ledger (%s); %s", error, outlook)
        while self.storage_failure:
            await asyncio.sleep(STORAGE_RETRY_SECONDS)
            try:
                await self._work(self._ledger.check_writable)
                self.coordinator = await self._work(self._start)
            except LedgerLost:
                raise
            except (StorageError, OSError):
                continue
            self.storage_failure = None
        log.info("the ledger can be written again")
        await self._connection.receive(0, most=2**31)  # drop what arrived meanwhile, since nodes resend
        events: list[Event] = [Link.UP] if self._connection.up else []
        self._connection.send(await self._work(lambda: self.coordinator.receive(events, _moment())))
        self.coordinator.wake_at = 0

    async def _linger(self) -> None:
        await self._connection.flush()
        start = time.monotonic()
        latest, responder = start + MAX_LINGER_SECONDS, self.coordinator.responder
        while (until := min(max(start, responder.asked_at) + QUIET_SECONDS, latest)) > time.monotonic():
            await self._turn(min(until, self.coordinator.wake_at))

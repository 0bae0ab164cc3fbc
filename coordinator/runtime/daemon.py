"""The asyncio shell around the coordinator: sockets and clocks here, all the work on one other thread."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.domain.status import StatusSnapshot
from meritnet.coordinator.ledger import Ledger, LedgerLost, StorageError
from meritnet.coordinator.runtime import control
from meritnet.coordinator.runtime.core import CoordinatorCore, subscriptions
from meritnet.coordinator.runtime.live_setup import ConfigFile, LiveSetup
from meritnet.coordinator.runtime.setup import Setup
from meritnet.coordinator.runtime.status import take_snapshot
from meritnet.coordinator.web.process import dashboard
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.records.result import Result
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Event, Link

log = logging.getLogger("meritnet.coordinator")
T = TypeVar("T")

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
        file: ConfigFile | None = None,
        reload: threading.Event | None = None,
    ) -> None:
        """With `rounds`, `run` returns once every task has settled that many more, or can run no more."""
        self._config, self._broker, self._rounds = setup.config, broker, rounds
        self._identity = identity
        self._ledger = ledger
        self._on_result = on_result
        self._stop_after: dict[str, int] = {}
        self._connection = Connection(broker, subscriptions(setup.config.network, identity.id))
        self._worker = ThreadPoolExecutor(1, "meritnet-coordinator")
        self._live = LiveSetup(setup, file, ledger, self._work, self._connection.wake)
        self._reload = reload or threading.Event()
        self.storage_failure: str | None = None

    async def run(self) -> None:
        # Leaving the executor waits for the step under way, so that the ledger is never closed beneath it.
        with self._worker, control.taking_commands(self._config.state):
            self.coordinator = await self._work(self._start)
            async with self._dashboard(), self._connection:
                watchers = list(map(asyncio.create_task, (self._live.watch(), self._take_commands())))
                try:
                    while self._rounds is None or not self.coordinator.finished:
                        await self._turn(self.coordinator.wake_at)
                    await self._linger()
                finally:
                    for watcher in watchers:
                        watcher.cancel()
                    await asyncio.wait(watchers)
                    await self._connection.flush(timeout=2)
        problems = {
            name: task.failure or task.writer.problem for name, task in self.coordinator.tasks.items()
        }
        if failed := [f"{name}: {problem}" for name, problem in problems.items() if problem]:
            raise MeritnetError(f"not every task could finish. {'; '.join(failed)}")

    def _last_rounds(self) -> dict[str, int]:
        """They are counted from when each task was first seen."""
        for name in self._live.setup.tasks.keys() - self._stop_after.keys() if self._rounds else ():
            unsettled = sum(stored.task == name for stored in self._ledger.rounds.unsettled())
            latest = self._ledger.rounds.latest(name)
            self._stop_after[name] = (latest.number if latest else 0) - unsettled + (self._rounds or 0)
        return self._stop_after

    def _start(self) -> CoordinatorCore:
        self._live.take_change()  # it starts from the latest setup
        return CoordinatorCore(self._live.setup, self._identity, self._ledger, _moment(), self._last_rounds())

    def _dashboard(self) -> contextlib.AbstractAsyncContextManager[None]:
        config = self._config
        if config.web is None:
            return contextlib.nullcontext()

        def snapshot() -> StatusSnapshot:
            return take_snapshot(self.coordinator, _moment(), self._broker, self.storage_failure)

        return dashboard(config.web, config.ledger_location, lambda: self._work(snapshot))

    async def _work(self, job: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)

    async def _take_commands(self) -> None:
        state = self._live.setup.config.state
        while True:
            if self._reload.is_set():
                self._reload.clear()
                await self._obey("reload")
            for verb, path in list(control.take_commands(state)):
                reply = await self._obey(verb)
                with contextlib.suppress(UsageError):  # the disk may be full
                    await asyncio.to_thread(control.write_reply, path, reply)
            await asyncio.sleep(control.POLL_SECONDS)

    async def _obey(self, verb: str) -> control.Reply:
        if verb == "keys":
            return control.Reply(keys=await self._work(self._known_keys))
        try:
            changes = await (self._live.reload_members() if verb == "members" else self._live.reload())
        except Exception as error:
            problem = f"{error}. Nothing has changed, and the old settings stay"
            log.error("%s", problem, exc_info=not isinstance(error, MeritnetError))
            return control.Reply(problem=problem)
        for change in changes or ["nothing has changed"]:
            log.info("reloaded: %s", change)
        return control.Reply(changes=changes)

    def _known_keys(self) -> list[control.KnownKey]:
        admission, now = self.coordinator.admission, time.monotonic()
        online = [control.KnownKey(id=node, name=name) for node, name in admission.roster.online().items()]
        refused = reversed(admission.applicants.items())
        return online + [
            control.KnownKey(id=node, name=one.name, asked_ago=now - one.asked_at) for node, one in refused
        ]

    async def _turn(self, wake_at: float) -> None:
        events = await self._connection.receive(min(wake_at - time.monotonic(), 60))
        loop, coordinator = asyncio.get_running_loop(), self.coordinator

        def step() -> None:
            if (samplers := self._live.take_change()) is not None:
                coordinator.configure(self._live.setup, samplers, _moment(), self._last_rounds())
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

    def _report(self, coordinator: CoordinatorCore) -> None:
        while coordinator.results:
            self._on_result(coordinator.results.pop(0))

    def _rescue(self) -> str:
        try:
            path = self._config.ledger_location.rescue(self._ledger)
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

"""A coordinator's life: it waits until it can write the ledger, leads until it cannot, and waits again."""

import asyncio
import json
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from meritnet.coordinator.domain.status import StatusSnapshot
from meritnet.coordinator.ledger import FolderLocation, Ledger, LedgerLost, StorageError
from meritnet.coordinator.runtime.control import Reply, running_in, take_commands
from meritnet.coordinator.runtime.core import CoordinatorCore, check_account, subscriptions
from meritnet.coordinator.runtime.live_setup import ConfigFile, LiveSetup
from meritnet.coordinator.runtime.setup import Setup
from meritnet.coordinator.runtime.standby import Standby, Summariser, Summary
from meritnet.coordinator.runtime.state import take_lead
from meritnet.coordinator.runtime.status import known_keys, take_snapshot
from meritnet.coordinator.runtime.term import Term, now
from meritnet.coordinator.web.process import dashboard
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.records.result import Result
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection

log = logging.getLogger("meritnet.coordinator")

T = TypeVar("T")

POLL_SECONDS = 0.5
STORAGE_RETRY_SECONDS = 2.0
SILENT_SECONDS = 10.0  # without a reply from the database
CANNOT_WRITE = "the ledger cannot be written"


class Daemon:
    def __init__(
        self,
        setup: Setup,
        identity: Identity,
        ledger: Ledger,
        broker: Broker,
        on_result: Callable[[Result], None],
        rounds: int | None,
        file: ConfigFile | None,
        reload: threading.Event,
    ) -> None:
        """With `rounds`, `run` returns once every task has settled that many more, or can run no more."""
        self._config, self._identity, self._ledger, self._broker = setup.config, identity, ledger, broker
        self._on_result, self._rounds, self._reload = on_result, rounds, reload
        self._stop_after: dict[str, int] = {}
        self._worker = ThreadPoolExecutor(1, "meritnet-coordinator")
        self._term: Term | None = None  # while it leads
        self._live = LiveSetup(
            setup, file, self._work, lambda: self._term.connection.wake() if self._term else None
        )
        self._summariser = Summariser()
        self._last_core: CoordinatorCore | None = None  # for the dashboard, while the ledger fails
        self._standby: Standby | None = None  # while another leads
        self._failure: str | None = None
        self._reached_at = time.monotonic()

    async def run(self) -> None:
        web, location = self._config.web, self._config.ledger_location
        # Leaving the executor waits for the step under way, so that the ledger is never closed beneath it.
        with self._worker, running_in(self._config.state) as lock:
            try:
                await self._try_to_lead()
                site = dashboard(web, location, self._config.state, self._snapshot) if web else nullcontext()
                async with (
                    site,
                    _in_background(self._live.watch(self._reload), take_commands(lock, self._obey)),
                ):
                    core = await self._serve()
            except LedgerLost as error:
                rescued = await self._work(self._rescue)
                raise MeritnetError(f"{error}, so the coordinator stops. {rescued}") from None
            finally:
                self._ledger.resign()
        problems = {name: task.failure or task.writer.problem for name, task in core.tasks.items()}
        if failed := [f"{name}: {problem}" for name, problem in problems.items() if problem]:
            raise MeritnetError(f"not every task could finish. {'; '.join(failed)}")

    async def _serve(self) -> CoordinatorCore:
        while True:
            while (term := self._term) is None:
                await asyncio.sleep(STORAGE_RETRY_SECONDS if self._failure else POLL_SECONDS)
                await self._try_to_lead()
            try:
                async with _in_background(self._keep_lead(term), self._store_summary_for_standby()):
                    await term.run(until_finished=self._rounds is not None)
                return term.core
            except StorageError as error:
                self._note_failure(error)

    async def _try_to_lead(self) -> None:
        try:
            if await self._work(partial(take_lead, self._config, self._identity, self._ledger)):
                await self._start_term()
            else:
                await self._stand_by()
        except StorageError as error:
            self._note_failure(error)
        else:
            if self._failure:
                log.info("the ledger can be %s again", "written" if self._term else "reached")
            self._failure, self._reached_at = None, time.monotonic()

    async def _start_term(self) -> None:
        if self._config.ledger_location.is_shared:
            await self._live.follow_ledger(self._ledger)
            log.info("this coordinator is now the leader on %s", self._config.ledger_location)
        core = await self._work(self._make_core)
        # A new connection, so that the broker sends its retained results, which show a ledger that has fallen behind.
        own = self._config.network, self._identity.id
        connection = Connection(self._broker, subscriptions(*own), check_account=partial(check_account, *own))
        self._term = Term(core, connection, self._ledger, self._worker, self._take_changes, self._on_result)
        self._last_core, self._standby = core, None

    async def _stand_by(self) -> None:
        if self._standby is None:
            where = self._config.ledger_location
            log.info("another coordinator leads on %s; this one is its standby, and waits", where)
            self._standby, self._last_core = Standby(self._config, self._identity), None
        await self._live.follow_ledger(self._ledger)
        summary = await asyncio.to_thread(self._summariser.summarise, self._live.setup)
        await self._work(partial(self._standby.compare_with_leader, self._ledger, summary, time.monotonic()))

    def _note_failure(self, error: StorageError) -> None:
        if isinstance(error, LedgerLost):
            raise error
        self._ledger.resign()
        if self._failure is None:
            outlook = "rounds are paused here, nothing is lost, and they go on once it can be"
            log.error("cannot write the ledger (%s); %s", error, outlook)
        self._failure, self._term, self._live.ledger = str(error), None, None

    async def _keep_lead(self, term: Term) -> None:
        """The worker may hang on a database that is cut off, and would then never notice."""
        with suppress(StorageError):
            while True:
                self._ledger.check_lead()
                await asyncio.sleep(POLL_SECONDS)
        self._ledger.resign()
        term.connection.wake()

    async def _store_summary_for_standby(self) -> None:
        def store(summary: Summary) -> None:
            with self._ledger.transaction():
                self._ledger.set_leaders_summary(json.dumps(summary))

        told = None
        while self._config.ledger_location.is_shared:
            if (summary := await asyncio.to_thread(self._summariser.summarise, self._live.setup)) != told:
                with suppress(StorageError):  # the rounds notice it too
                    await self._work(partial(store, summary))
                    told = summary
            await asyncio.sleep(POLL_SECONDS)

    def _make_core(self) -> CoordinatorCore:
        self._live.changes.clear()  # it starts from the latest setup
        self._live.ledger = self._ledger
        return CoordinatorCore(self._live.setup, self._identity, self._ledger, now(), self._last_rounds())

    def _take_changes(self, core: CoordinatorCore) -> None:
        while self._live.changes:
            setup, samplers = self._live.changes.popleft()
            core.configure(setup, samplers, now(), self._last_rounds())

    async def _obey(self, verb: str) -> Reply:
        if verb != "keys":
            return await self._live.obey(verb)
        term = self._term
        return Reply(keys=await self._work(lambda: known_keys(term.core, now())) if term else None)

    def _last_rounds(self) -> dict[str, int]:
        """They are counted from when each task was first seen."""
        for name in self._live.setup.tasks.keys() - self._stop_after.keys() if self._rounds else ():
            unsettled = sum(stored.task == name for stored in self._ledger.rounds.unsettled())
            latest = self._ledger.rounds.latest(name)
            self._stop_after[name] = (latest.number if latest else 0) - unsettled + (self._rounds or 0)
        return self._stop_after

    async def _snapshot(self) -> StatusSnapshot:
        def take(core: CoordinatorCore | None, problem: str | None) -> StatusSnapshot:
            return take_snapshot(core, self._identity.id, self._config.network, now(), self._broker, problem)

        if self._term:
            return await self._work(partial(take, self._term.core, None))
        # The worker may be waiting for the database, and no rounds are running.
        is_cut_off = self._failure or time.monotonic() > self._reached_at + SILENT_SECONDS
        snapshot = take(self._last_core, CANNOT_WRITE if is_cut_off else None)
        standby = {"standby": True, "differences": self._standby.differences} if self._standby else {}
        return snapshot.model_copy(update=standby)

    async def _work(self, job: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, job)

    def _rescue(self) -> str:
        try:
            path = FolderLocation(str(self._config.state)).rescue(self._ledger)
        except (StorageError, OSError) as error:
            return f"It could not save what it held ({error}); see 'After losing the ledger' in docs/operations.md"
        return f"It has saved what it held as {path}; give its folder to `meritnet restore`"


@asynccontextmanager
async def _in_background(*jobs: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    tasks = list(map(asyncio.create_task, jobs))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

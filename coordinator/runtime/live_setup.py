"""The setup of a running coordinator, and each way in which it changes.

Data is taken up by itself. The configuration, members and customers are taken up only on a command, since half a
file often parses. Files are read on other threads, so that rounds go on meanwhile.
"""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Set
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.config.key_lines import KeyLines
from meritnet.coordinator.config.members import load_customers, load_members
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.rounds.runner import RETRY_SECONDS
from meritnet.coordinator.runtime.control import Reply, refusal
from meritnet.coordinator.runtime.description import changed_keys, describe_changes, describe_task
from meritnet.coordinator.runtime.exposure import refuse_exposed_customers
from meritnet.coordinator.runtime.setup import Setup, follow_ledger, load_setup, prepare_change
from meritnet.coordinator.tasks.loader import Loader
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.coordinator.tasks.samplers import RowSampler, make_sampler
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.tables.decoding import read_text
from meritnet.tables.folders import Stamp, stamp_of

log = logging.getLogger("meritnet.coordinator")

POLL_SECONDS = 0.5
NEED_A_RESTART = {
    "network",
    "broker",
    "ca_file",
    "cert_file",
    "key_file",
    "max_packet",
    "state",
    "ledger",
    "web",
}

T = TypeVar("T")


class Worker(Protocol):
    """Runs a job between two steps of the rounds."""

    def __call__(self, job: Callable[[], T]) -> Awaitable[T]: ...


class ConfigFile(NamedTuple):
    path: Path
    overrides: Mapping[str, object]  # from the command line

    def read(self) -> Config:
        return load_config(self.path).model_copy(update=self.overrides)


class Change(NamedTuple):
    setup: Setup
    samplers: list[RowSampler]  # of the tasks that are new or have changed


class LiveSetup:
    def __init__(self, setup: Setup, file: ConfigFile | None, work: Worker, wake: Callable[[], None]) -> None:
        self.setup = setup
        self.ledger: Ledger | None = None  # while this coordinator leads
        self.changes: deque[Change] = deque()  # that its rounds have yet to take
        self._file, self._work, self._wake = file, work, wake
        self._preparing = asyncio.Lock()

    async def obey(self, verb: str) -> Reply:
        """`reload` or `members`. If it fails, nothing has changed."""
        try:
            async with self._preparing:
                old = self.setup
                await (self._reload_members() if verb == "members" else self._reload())
                changes = list(describe_changes(old, self.setup))
        except Exception as error:
            log.error("%s", refusal(error), exc_info=not isinstance(error, MeritnetError))
            return Reply(problem=refusal(error))
        for change in changes or ["nothing has changed"]:
            log.info("reloaded: %s", change)
        return Reply(changes=changes)

    async def watch(self, reload_wanted: threading.Event) -> None:
        """Takes up changed data, warns of other changed files, and reloads when SIGHUP has set the event."""
        watchers: dict[Loader, asyncio.Task[None]] = {}
        stamps: dict[Path, Stamp] = {}
        compared: dict[Path, Stamp] = {}
        try:
            while True:
                loaders = set(self.setup.loaders.values())
                for loader in watchers.keys() - loaders:
                    watchers.pop(loader).cancel()
                for loader in loaders - watchers.keys():
                    watchers[loader] = asyncio.create_task(self._watch_data(loader))
                await asyncio.sleep(POLL_SECONDS)
                if reload_wanted.is_set():
                    reload_wanted.clear()
                    await self.obey("reload")
                # A file must have been still for a moment, since a command often follows an edit at once.
                paths = [*([self._file.path] if self._file else []), *self.setup.config.party_files]
                before, stamps = stamps, {path: stamp_of(path) for path in paths}
                for path, stamp in stamps.items():
                    has_changed = before.get(path, ()) == stamp != compared.get(path, ())
                    if has_changed and not self._preparing.locked():
                        compared[path] = stamp
                        if await asyncio.to_thread(self._differs, path):
                            log.warning(
                                "%s differs from what is running; `meritnet reload` takes it up", path
                            )
        finally:
            for watcher in watchers.values():
                watcher.cancel()

    async def follow_ledger(self, ledger: Ledger) -> None:
        """While no rounds are running here."""
        async with self._preparing:
            self.setup = await self._work(partial(follow_ledger, self.setup, ledger))

    async def _reload(self) -> None:
        if self._file is None:
            raise UsageError("this coordinator was not started from a file")
        old, is_taken = self.setup.tasks, False
        # A task's first round fixes how its rows are known. If one has opened meanwhile, read it again.
        while not is_taken:
            change, started = await asyncio.to_thread(_read_again, self._file, self.setup)
            is_taken = await self._commit(change, started)
        for sampler in change.samplers:
            if sampler.task.name not in old or old[sampler.task.name].config != sampler.task.config:
                for level, line in await asyncio.to_thread(describe_task, sampler):
                    log.log(level, "%s", line)

    async def _reload_members(self) -> None:
        if (source := self.setup.config.members_table) is None:
            way_out = "run `meritnet reload` to take up that setting"
            raise UsageError(f"the coordinator is running without a table of `members`; {way_out}")
        members = await asyncio.to_thread(load_members, source)
        await self._commit(Change(replace(self.setup, members=members), []))

    async def _commit(self, change: Change, started: Set[str] | None = None) -> bool:
        """With `started`, only if those are still the tasks that have had a round."""

        def between_steps() -> bool:
            if self.ledger:
                if started is not None and self.ledger.fingerprints().keys() != started:
                    return False
                self.changes.append(change)
            self.setup = change.setup
            return True

        is_taken = await self._work(between_steps)
        self._wake()
        return is_taken

    def _differs(self, path: Path) -> bool:
        setup = self.setup
        try:
            if self._file and path == self._file.path:
                return self._file.read() != setup.config
            if path == setup.config.members:
                return load_members(path) != setup.members
            terms = (task.requests for task in setup.tasks.values() if task.config.customers == path)
            return any(one and one.customers != load_customers(path) for one in terms)
        except UsageError:
            return True

    async def _watch_data(self, loader: Loader) -> None:
        pause, task = POLL_SECONDS, None
        while True:
            await asyncio.sleep(pause)
            started = time.monotonic()
            try:
                task = await asyncio.to_thread(loader.refresh) or task
                if task is not None:
                    await self._take_data(loader, task)
                task = None  # after an error, it is tried again
            except Exception as error:
                problem = f"cannot take up its changed data ({error}); rounds go on without it"
                log.error("%s: %s", loader.task.name, problem, exc_info=not isinstance(error, MeritnetError))
                await asyncio.sleep(RETRY_SECONDS)
                continue
            pause = max(POLL_SECONDS, 4 * (time.monotonic() - started))  # a large file is not read nonstop

    async def _take_data(self, loader: Loader, task: ResolvedTask) -> None:
        def prepare() -> list[RowSampler]:
            with self.setup.config.ledger_location.read() as ledger:
                return prepare_change(self.setup, task, ledger)

        async with self._preparing:
            if self.setup.loaders.get(task.name) is loader:  # a reload may have replaced it
                samplers = await asyncio.to_thread(prepare)
                await self._commit(Change(self.setup.with_samplers(samplers), samplers))


def _read_again(file: ConfigFile, running: Setup) -> tuple[Change, Set[str]]:
    """Also returns the tasks that had had a round by then."""
    config, lines = file.read(), KeyLines(read_text(file.path))
    for name in changed_keys(running.config, config):
        if name in NEED_A_RESTART:
            place = f"{file.path}, line {line}" if (line := lines.line_of((name,))) else file.path
            raise UsageError(f"{place}: a change of `{name}` needs a restart")
    refuse_exposed_customers(config)
    with config.ledger_location.read() as ledger, ledger.transaction():
        try:
            new = load_setup(config, ledger, running)
        except UsageError as error:
            edits = ", ".join(islice(_edited_keys(lines, running, config), 8))
            raise UsageError(f"{error} (edited in {file.path}: {edits})" if edits else str(error)) from None
        changed = (task for name, task in new.tasks.items() if not _is_same(task, running.tasks.get(name)))
        return Change(new, [make_sampler(task, ledger) for task in changed]), ledger.fingerprints().keys()


def _is_same(task: ResolvedTask, old: ResolvedTask | None) -> bool:
    return old is not None and task.dataset is old.dataset and np.array_equal(task.withheld, old.withheld)


def _edited_keys(lines: KeyLines, running: Setup, config: Config) -> Iterator[str]:
    """Where to look for the cause of an error that is about a task's data."""
    for name in changed_keys(running.config, config):
        if line := lines.line_of((name,)):
            yield f"`{name}` on line {line}"
    for number, task in enumerate(config.task):
        if (old := running.tasks.get(task.name)) is None:
            yield f"the new task on line {lines.line_of(('task', number))}"
        for name in changed_keys(old.config, task) if old else ():
            yield f"`{name}` on line {lines.line_of(('task', number, name))}"

"""The setup of a running coordinator, and each way in which it changes.

Data is taken up by itself. The configuration, members and customers are taken up only on a command, since half a
file often parses. Files are read on other threads, so that rounds go on meanwhile.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Set
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.config.key_lines import KeyLines
from meritnet.coordinator.config.members import load_customers, load_members
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.rounds.runner import RETRY_SECONDS
from meritnet.coordinator.runtime.description import changed_keys, describe_changes, describe_task
from meritnet.coordinator.runtime.setup import Setup, follow_ledger, load_setup, prepare_change
from meritnet.coordinator.tasks.loader import Loader
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.coordinator.tasks.samplers import RowSampler, make_sampler
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.tables.decoding import read_text
from meritnet.tables.folders import Stamp, stamp_of

log = logging.getLogger("meritnet.coordinator")

POLL_SECONDS = 0.5
NEED_A_RESTART = (
    "network",
    "broker",
    "ca_file",
    "cert_file",
    "key_file",
    "max_packet",
    "state",
    "ledger",
    "web",
)

T = TypeVar("T")


class Worker(Protocol):
    """Runs a job between two steps of the rounds."""

    def __call__(self, job: Callable[[], T]) -> Awaitable[T]: ...


class ConfigFile(NamedTuple):
    path: Path
    overrides: Mapping[str, object]  # from the command line

    def read(self) -> Config:
        return load_config(self.path).model_copy(update=self.overrides)


class LiveSetup:
    def __init__(self, setup: Setup, file: ConfigFile | None, work: Worker, wake: Callable[[], None]) -> None:
        self.setup = setup
        self.ledger: Ledger | None = None  # while this coordinator leads
        self._file, self._work, self._wake = file, work, wake
        self._samplers: dict[str, RowSampler] | None = None  # of a change that the rounds have not taken yet
        self._preparing = asyncio.Lock()
        self._watchers: dict[Loader, asyncio.Task[None]] = {}

    def take_change(self) -> list[RowSampler] | None:
        """For the worker, before each step. None if `setup` has not changed."""
        samplers, self._samplers = self._samplers, None
        return (
            None if samplers is None else [one for name, one in samplers.items() if name in self.setup.tasks]
        )

    async def watch(self) -> None:
        stamps: dict[Path, Stamp] = {}
        compared: dict[Path, Stamp] = {}
        try:
            while True:
                self._watch_loaders()
                await asyncio.sleep(POLL_SECONDS)
                # A file must have been still for a moment, since a command often follows an edit at once.
                paths = [*([self._file.path] if self._file else []), *self.setup.config.party_files]
                before, stamps = stamps, {path: stamp_of(path) for path in paths}
                for path, stamp in stamps.items():
                    if (
                        before.get(path, ()) == stamp != compared.get(path, ())
                        and not self._preparing.locked()
                    ):
                        compared[path] = stamp
                        if await asyncio.to_thread(self._differs, path):
                            log.warning(
                                "%s differs from what is running; `meritnet reload` takes it up", path
                            )
        finally:
            for watcher in self._watchers.values():
                watcher.cancel()

    async def reload(self) -> list[str]:
        """Returns what has changed. If it raises, nothing has."""
        if self._file is None:
            raise UsageError("this coordinator was not started from a file")
        async with self._preparing:
            old = self.setup
            while True:
                new, samplers, started = await asyncio.to_thread(self._prepare, self._file)
                # A task's first round fixes how its rows are known. If one has opened meanwhile, read it again.
                if await self._work(partial(self._commit, new, samplers, started)):
                    break
        self._wake()
        for sampler in samplers:
            if (
                sampler.task.name not in old.tasks
                or old.tasks[sampler.task.name].config != sampler.task.config
            ):
                for level, line in await asyncio.to_thread(describe_task, sampler):
                    log.log(level, "%s", line)
        return list(describe_changes(old, new))

    async def reload_members(self) -> list[str]:
        if (source := self.setup.config.members) is None:
            raise UsageError(
                "the coordinator is running without `members`; run `meritnet reload` to take up that setting"
            )
        async with self._preparing:
            old = self.setup
            await self._work(
                partial(self._commit, replace(old, members=await asyncio.to_thread(load_members, source)), [])
            )
        self._wake()
        return list(describe_changes(old, self.setup))

    async def follow_ledger(self, ledger: Ledger) -> None:
        """While no rounds are running here."""
        async with self._preparing:
            self.setup = await self._work(partial(follow_ledger, self.setup, ledger))

    def _commit(self, setup: Setup, samplers: list[RowSampler], started: Set[str] | None = None) -> bool:
        if self.ledger and started is not None and self.ledger.fingerprints().keys() != started:
            return False
        self.setup, self._samplers = setup, (self._samplers or {}) | {one.task.name: one for one in samplers}
        return True

    def _prepare(self, file: ConfigFile) -> tuple[Setup, list[RowSampler], Set[str]]:
        config, running = file.read(), self.setup
        lines = KeyLines(read_text(file.path))
        for name in changed_keys(running.config, config):
            if name in NEED_A_RESTART:
                place = f"{file.path}, line {line}" if (line := lines.about((name,))) else file.path
                raise UsageError(f"{place}: a change of `{name}` needs a restart")
        with config.ledger_location.read() as ledger, ledger.transaction():
            try:
                new = load_setup(config, ledger, running)
            except UsageError as error:
                raise UsageError(f"{error}{_edited_keys(file.path, lines, running, config)}") from None
            changed = (
                task for name, task in new.tasks.items() if not _is_same(task, running.tasks.get(name))
            )
            return new, [make_sampler(task, ledger) for task in changed], ledger.fingerprints().keys()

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

    def _watch_loaders(self) -> None:
        loaders = set(self.setup.loaders.values())
        for loader in self._watchers.keys() - loaders:
            self._watchers.pop(loader).cancel()
        for loader in loaders - self._watchers.keys():
            self._watchers[loader] = asyncio.create_task(self._watch_data(loader))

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
                problem = (
                    f"{loader.task.name}: cannot take up its changed data ({error}); rounds go on without it"
                )
                log.error("%s", problem, exc_info=not isinstance(error, MeritnetError))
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
                await self._work(partial(self._commit, self.setup.with_samplers(samplers), samplers))
        self._wake()


def _is_same(task: ResolvedTask, old: ResolvedTask | None) -> bool:
    return old is not None and task.dataset is old.dataset and np.array_equal(task.withheld, old.withheld)


def _edited_keys(path: Path, lines: KeyLines, running: Setup, config: Config) -> str:
    """Where to look for the cause of an error that is about a task's data."""
    edits = [
        f"`{name}` on line {lines.about((name,))}"
        for name in changed_keys(running.config, config)
        if lines.about((name,))
    ]
    for number, task in enumerate(config.task):
        if (old := running.tasks.get(task.name)) is None:
            edits.append(f"the new task on line {lines.about(('task', number))}")
        else:
            edits += [
                f"`{name}` on line {lines.about(('task', number, name))}"
                for name in changed_keys(old.config, task)
            ]
    return f" (edited in {path}: {', '.join(edits[:8])})" if edits else ""

"""Reading a task's files, at the start and whenever they change."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import build_dataset, read_options
from meritnet.coordinator.datasets.delayed_labels import DelayedLabels
from meritnet.coordinator.domain.fingerprint import TaskFingerprint
from meritnet.coordinator.tasks.resolved import ResolvedTask, resolve_task
from meritnet.protocol.errors import UsageError
from meritnet.tables.folders import Stamp, data_files, join_tables, stamp_of
from meritnet.tables.reader import read_table
from meritnet.tables.table import Table

log = logging.getLogger("meritnet.data")
T = TypeVar("T")
Tables = dict[Path, Table]


class Loader:
    def __init__(self, config: TaskConfig, members: Members | None, known: TaskFingerprint | None) -> None:
        """Raises UsageError if anything is wrong. Later, a broken file is only reported."""
        self._config = config
        self._members = members
        self._known = known
        self._problem: str | None = None
        self._stamps = self._look()
        # The file of labels need not exist yet.
        stamps = self._stamps.items()
        present = [path for path, stamp in stamps if path != config.labels_file or (stamp and stamp[1])]
        self._tables = {path: self._read(path) for path in present}
        self.task = self._build(self._tables)
        self._known = self.task.dataset.fingerprint

    def refresh(self) -> ResolvedTask | None:
        """The task anew, if the files have changed and the change can be used."""
        stamps = self._attempt(self._look) or self._stamps
        changed = [path for path, stamp in stamps.items() if stamp and stamp != self._stamps.get(path)]
        kept = {path: table for path, table in self._tables.items() if path in stamps}
        before, self._stamps = self.task, stamps
        if not changed and len(kept) == len(self._tables):
            return None
        tried = {path: self._attempt(partial(self._read, path)) for path in changed}
        read = {path: table for path, table in tried.items() if table is not None}
        self._tables = kept
        if not self._adopt(read) and len(read) > 1:
            for path, table in read.items():  # one broken file must not hold up the others
                self._adopt({path: table})
        return None if self.task is before else self.task

    def _adopt(self, read: Tables) -> bool:
        task = self._attempt(lambda: self._build(self._tables | read))
        if task is not None:
            self._tables |= read
            self.task, self._known = task, task.dataset.fingerprint
        return task is not None

    def _attempt(self, step: Callable[[], T]) -> T | None:
        try:
            return step()
        except UsageError as error:
            if str(error) != self._problem:
                log.warning("%s: %s (rounds go on without that change)", self._config.name, error)
            self._problem = str(error)
            return None

    def _look(self) -> dict[Path, Stamp]:
        config = self._config
        besides = {path.resolve() for path in (config.labels_file, config.consensus_file) if path}
        paths = [*data_files(config.data, besides), *filter(None, [config.labels_file])]
        return {path: stamp_of(path) for path in paths}

    def _read(self, path: Path) -> Table:
        # A last line without its end may be half written. Only those that were there from the first count.
        complete = self._known.unended_lines if self._known else None
        options = replace(read_options(self._config, self._known), complete_last_lines=complete)
        table = read_table(path, replace(options, labels_only=path == self._config.labels_file))
        if table.skipped_last_line and self._stamps.get(path) == stamp_of(path):
            log.info("%s: its last line has no line end yet, and is read once it has", path)
        return table

    def _build(self, tables: Tables) -> ResolvedTask:
        config = self._config
        later = tables.get(config.labels_file) if config.labels_file else None
        parts = {path: part for path, part in tables.items() if path != config.labels_file}
        table = join_tables(config.data, parts, config.label)
        dataset = build_dataset(config, table, self._known, later)
        if self._known is None:
            unended = [part.last_line_hash for part in tables.values() if part.last_line_hash]
            fingerprint = dataset.fingerprint.model_copy(update={"unended_lines": unended})
            dataset = replace(dataset, fingerprint=fingerprint)
        columns = config.id or "", config.label or ""
        delayed = None if later is None else DelayedLabels(later, *columns, dataset.kind)
        return replace(resolve_task(config, dataset, self._members), delayed_labels=delayed)

"""From a task's files to its plan, at the start and whenever they change."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Imprint, build_dataset, read_options
from meritnet.coordinator.datasets.delayed_labels import Outcomes
from meritnet.coordinator.tasks.resolved import Plan, make_plan
from meritnet.protocol.errors import UsageError
from meritnet.tables.folders import Stamp, data_files, join_tables, stamp_of
from meritnet.tables.reader import read_table
from meritnet.tables.table import Table

log = logging.getLogger("meritnet.data")
T = TypeVar("T")
Tables = dict[Path, Table]


class Loader:
    def __init__(self, task: TaskConfig, members: Members | None, known: Imprint | None) -> None:
        """Raises UsageError if anything is wrong. Later, a broken file is only reported."""
        self._task = task
        self._members = members
        self._known = known
        self._problem: str | None = None
        self._stamps = self._look()
        # The file of labels need not exist yet.
        present = [
            path for path, stamp in self._stamps.items() if path != task.labels_file or (stamp and stamp[1])
        ]
        self._tables = {path: self._read(path) for path in present}
        self.plan = self._build(self._tables)
        self._known = self.plan.dataset.imprint

    def refresh(self) -> Plan | None:
        """A new plan, if the files have changed and the change can be used."""
        stamps = self._attempt(self._look) or self._stamps
        changed = [path for path, stamp in stamps.items() if stamp and stamp != self._stamps.get(path)]
        kept = {path: table for path, table in self._tables.items() if path in stamps}
        before, self._stamps = self.plan, stamps
        if not changed and len(kept) == len(self._tables):
            return None
        read = {
            path: table for path in changed if (table := self._attempt(partial(self._read, path))) is not None
        }
        self._tables = kept
        if not self._adopt(read) and len(read) > 1:
            for path, table in read.items():  # one broken file must not hold up the others
                self._adopt({path: table})
        return None if self.plan is before else self.plan

    def _adopt(self, read: Tables) -> bool:
        plan = self._attempt(lambda: self._build(self._tables | read))
        if plan is not None:
            self._tables |= read
            self.plan, self._known = plan, plan.dataset.imprint
        return plan is not None

    def _attempt(self, step: Callable[[], T]) -> T | None:
        try:
            return step()
        except UsageError as error:
            if str(error) != self._problem:
                log.warning("%s: %s (rounds go on without that change)", self._task.name, error)
            self._problem = str(error)
            return None

    def _look(self) -> dict[Path, Stamp]:
        task = self._task
        besides = {path.resolve() for path in (task.labels_file, task.consensus_file) if path}
        return {
            path: stamp_of(path)
            for path in [*data_files(task.data, besides), *filter(None, [task.labels_file])]
        }

    def _read(self, path: Path) -> Table:
        # A last line without its end may be half written. Only those that were there from the first count.
        options = replace(
            read_options(self._task, self._known), open_ends=self._known.open_ends if self._known else None
        )
        table = read_table(path, replace(options, labels_only=path == self._task.labels_file))
        if table.held_back and self._stamps.get(path) == stamp_of(path):
            log.info("%s: its last line has no line end yet, and is read once it has", path)
        return table

    def _build(self, tables: Tables) -> Plan:
        task = self._task
        later = tables.get(task.labels_file) if task.labels_file else None
        table = join_tables(
            task.data, {path: part for path, part in tables.items() if path != task.labels_file}, task.label
        )
        dataset = build_dataset(task, table, self._known, later)
        if self._known is None:
            open_ends = [part.open_end for part in tables.values() if part.open_end]
            dataset = replace(dataset, imprint=dataset.imprint.model_copy(update={"open_ends": open_ends}))
        outcomes = (
            None if later is None else Outcomes(later, task.id or "", task.label or "", dataset.classes)
        )
        return replace(make_plan(task, dataset, self._members), outcomes=outcomes)

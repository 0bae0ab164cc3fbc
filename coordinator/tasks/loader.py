"""Reading a task's files, at the start and whenever they change."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from meritnet.coordinator.config.members import Customers, load_customers
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset, build_dataset, read_options
from meritnet.coordinator.datasets.delayed_labels import DelayedLabels
from meritnet.coordinator.datasets.public_data import PublicData, read_public_data
from meritnet.coordinator.datasets.repeats import rare_repeats, repeated_files, repeated_rows, repeated_runs
from meritnet.coordinator.domain.fingerprint import FirstReading, TaskFingerprint
from meritnet.coordinator.tasks.loss import loss_of
from meritnet.coordinator.tasks.resolved import ResolvedTask, resolve_task
from meritnet.protocol.errors import UsageError
from meritnet.tables.class_folders import LABEL, is_class_folder
from meritnet.tables.folders import Stamp, data_files, join_tables, stamp_of
from meritnet.tables.formats import TableFormat
from meritnet.tables.reader import read_table
from meritnet.tables.source import Source
from meritnet.tables.table import Table

log = logging.getLogger("meritnet.data")
T = TypeVar("T")
Tables = dict[Source, Table]
# Formats are stored by the names of a folder's files, and under these two, which no file can have.
DATA, LABELS = "", "/labels"


class Loader:
    def __init__(
        self,
        config: TaskConfig,
        members_only: bool,
        known: TaskFingerprint | None,
        formats: Mapping[str, TableFormat],
        customers: Customers | None = None,
    ) -> None:
        """Raises UsageError if anything is wrong. Later, a broken file is only reported."""
        self._config = config
        self._members_only = members_only
        self._customers = customers or (
            load_customers(config.customers) if isinstance(config.customers, Source) else None
        )
        self._given = _reading(known, formats)
        self._known = known
        self._formats = formats
        self._problem: str | None = None
        # A folder with a subfolder for each class is one table.
        self._folder = config.data if isinstance(config.data, Path) and config.data.is_dir() else None
        if self._folder and config.label == [LABEL] and is_class_folder(self._folder):
            self._folder = None
        self._stamps = self._stat_files()
        # The file of labels need not exist yet.
        stamps = self._stamps.items()
        present = [path for path, stamp in stamps if path != config.labels_file or (stamp and stamp[1])]
        self._tables = {path: self._read(path) for path in present}
        self._public: PublicData | None = None  # it is read once
        self._loss = self._tried_loss = loss_of(config)
        self.task = self._build(self._tables)
        if config.public_data:
            self._public = read_public_data(config, self.task.dataset, self.task.formats[DATA])
            self.task = replace(self.task, public=self._public)
        self._known, self._formats = self.task.dataset.fingerprint, self.task.formats

    def synced_with(self, known: TaskFingerprint, formats: Mapping[str, TableFormat]) -> "Loader":
        """Itself if it has read its files as the ledger says, and otherwise a new one that has."""
        if _reading(known, formats) in (self._given, _reading(self._known, self._formats)):
            return self
        return Loader(self._config, self._members_only, known, formats, self._customers)

    def refresh(self) -> ResolvedTask | None:
        """The task anew, if the files have changed and the change can be used."""
        stamps = self._warn_on_error(self._stat_files) or self._stamps
        changed = [path for path, stamp in stamps.items() if stamp and stamp != self._stamps.get(path)]
        kept = {path: table for path, table in self._tables.items() if path in stamps}
        before, self._stamps = self.task, stamps
        self._refresh_loss()
        if not changed and len(kept) == len(self._tables):
            return None if self.task is before else self.task
        tried = {path: self._warn_on_error(partial(self._read, path)) for path in changed}
        read = {path: table for path, table in tried.items() if table is not None}
        self._tables = kept
        if not self._try_to_use(read) and len(read) > 1:
            for path, table in read.items():  # one broken file must not hold up the others
                self._try_to_use({path: table})
        return None if self.task is before else self.task

    def _refresh_loss(self) -> None:
        """The file is small, so it is simply read again."""
        loss, working = self._warn_on_error(partial(loss_of, self._config)), self._loss
        if loss is None or loss == self._tried_loss:
            return
        self._loss = self._tried_loss = loss
        if self._try_to_use({}):
            log.info("%s: its loss has changed; later rounds commit to %s", self._config.name, loss.hash[:12])
        else:
            self._loss = working

    def _try_to_use(self, read: Tables) -> bool:
        task = self._warn_on_error(lambda: self._build(self._tables | read))
        if task is not None:
            self._tables |= read
            self.task, self._known, self._formats = task, task.dataset.fingerprint, task.formats
        return task is not None

    def _warn_on_error(self, step: Callable[[], T]) -> T | None:
        try:
            return step()
        except UsageError as error:
            if str(error) != self._problem:
                log.warning("%s: %s (rounds go on without that change)", self._config.name, error)
            self._problem = str(error)
            return None

    def _stat_files(self) -> dict[Source, Stamp]:
        config = self._config
        besides = {
            path.resolve()
            for path in (config.labels_file, config.consensus_file, config.public_data, config.customers)
            if isinstance(path, Path)
        }
        data = data_files(self._folder, besides) if self._folder else [config.data]
        paths = [*data, *filter(None, [config.labels_file])]
        return {path: stamp_of(path) for path in paths}

    def _read(self, path: Source) -> Table:
        config, known = self._config, self._known
        name, is_labels = self._name(path), path == config.labels_file
        # A folder's new file is read like the earlier ones, unless it shows that it is written in another way.
        inherited = TableFormat() if is_labels else self._formats.get(DATA, TableFormat())
        options = replace(
            read_options(config, known),
            labels_only=is_labels,
            # A last line without its end may be half written. Only those that were there from the first count.
            complete_last_lines=known.unended_lines if known else None,
            format=self._formats.get(name) or inherited,
            is_new_file=name not in self._formats,
        )
        table = read_table(path, options)
        if known and known.first_reading and known.first_reading.missing != config.missing and not is_labels:
            first = read_table(
                path, replace(options, missing=known.first_reading.missing, format=table.format)
            )
            if len(first) != len(table):
                raise UsageError(f"{path} changed while it was being read")
            table.for_keys = first.for_keys or first
        if table.skipped_last_line and self._stamps.get(path) == stamp_of(path):
            log.info("%s: its last line has no line end yet, and is read once it has", path)
        return table

    def _name(self, path: Source) -> str:
        return {self._config.data: DATA, self._config.labels_file: LABELS}.get(path, path.name)

    def _build(self, tables: Tables) -> ResolvedTask:
        config = self._config
        later = tables.get(config.labels_file) if config.labels_file else None
        later = None if later is None else later.without(later.bad_rows)
        parts = {path: part for path, part in tables.items() if path != config.labels_file}
        dataset = self._build_dataset(join_tables(config.data, parts, config.label), later)
        fingerprint = dataset.fingerprint
        if self._known is None:
            unended = [part.last_line_hash for part in tables.values() if part.last_line_hash]
            fingerprint = fingerprint.model_copy(update={"unended_lines": unended})
        if fingerprint.first_reading is None:
            first = FirstReading(
                id=config.id,
                missing=config.missing,
                repeats=rare_repeats(dataset),
                has_repeated_runs=bool(repeated_runs(dataset)),
            )
            fingerprint = fingerprint.model_copy(update={"first_reading": first})
        delayed = None
        if later is not None and dataset.ids is not None:
            delayed = DelayedLabels(later, config.id or "", config.label, dataset.kind, dataset.ids)
        dataset = replace(dataset, fingerprint=fingerprint)
        return replace(
            resolve_task(config, dataset, self._members_only, self._loss, self._customers),
            delayed_labels=delayed,
            public=self._public,
            formats=self._formats_of(tables),
            read_warnings=[*dataset.table.warnings, *(() if later is None else later.warnings)],
        )

    def _build_dataset(self, table: Table, later: Table | None) -> Dataset:
        build = partial(build_dataset, self._config, known=self._known, later=later)
        dataset = build(table.without(table.bad_rows))
        if self._config.keep_repeats:
            return dataset
        if repeats := repeated_files(dataset):
            dataset = build(dataset.table.without(repeats))
        first = dataset.fingerprint.first_reading
        if first and (repeats := repeated_rows(dataset, first.repeats)):
            dataset = build(dataset.table.without(repeats))
        if first and not first.has_repeated_runs and (repeats := repeated_runs(dataset)):
            dataset = build(dataset.table.without(repeats))
        return dataset

    def _formats_of(self, tables: Tables) -> dict[str, TableFormat]:
        formats = {self._name(path): table.format for path, table in tables.items() if table.format}
        if DATA not in formats:  # for a folder's later files; the first file that has a column decides it
            known = [self._formats.get(DATA), *(one for name, one in formats.items() if name != LABELS)]
            ordered = [one for one in known if one and one.columns] or [TableFormat()]
            columns = {name: column for one in reversed(ordered) for name, column in one.columns.items()}
            formats[DATA] = ordered[0].model_copy(update={"columns": columns})
        if LABELS in self._formats:
            formats.setdefault(LABELS, self._formats[LABELS])
        return formats


def _reading(known: TaskFingerprint | None, formats: Mapping[str, TableFormat]) -> object:
    """Without the path, which may differ between machines."""
    return known and known.model_copy(update={"source": ""}), dict(formats)

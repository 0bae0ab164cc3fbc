"""`public_data`: labelled rows that anyone may download. Only the task's features and its label are served."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset, build_dataset, read_options
from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.scorer import LOSS
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.encoding import digest
from meritnet.protocol.wire.messages import PublicOffer, TrialSettings
from meritnet.tables.dates import common_order
from meritnet.tables.embedded_files import from_files
from meritnet.tables.formats import TableFormat
from meritnet.tables.reader import read_table
from meritnet.tables.table import Values, family
from meritnet.tables.writing import dump_csv, dump_parquet, fits_csv


@dataclass(frozen=True)
class PublicData:
    dataset: Dataset  # with all of the file's columns
    served: list[str]
    content: bytes
    format: Literal["csv", "parquet"]
    rows: int
    date_order: str | None

    @cached_property
    def hash(self) -> str:
        return digest(self.content)

    def offer(self, config: TaskConfig, dataset: Dataset, rules: Rules) -> PublicOffer:
        """`dataset` is the task's own."""
        texts = [name for name in dataset.features if family(dataset.table.columns[name]) == "text"]
        pay_by = {name: weight for name, weight in rules.pay_by.items() if name in dataset.kind.metrics.table}
        settings = TrialSettings(
            label=dataset.fingerprint.labels if config.kind_settings.outputs else dataset.fingerprint.label,
            kind=rules.kind,
            pay_by=pay_by or None,
            pays_by_own_loss=LOSS in rules.pay_by,
            skill=rules.skill,
            baseline=config.baseline or None,
            text=[name for name in texts if self.dataset.table.match(name) and not dataset.holds_files(name)],
            date_order=self.date_order,
            **dataset.kind.settings(),
        )
        return PublicOffer(
            rows=self.rows, size=len(self.content), hash=self.hash, format=self.format, settings=settings
        )


def read_public_data(config: TaskConfig, own: Dataset, own_format: TableFormat) -> PublicData:
    """It is read as the task's own data is, so that a model gets the same types from both."""
    assert config.public_data is not None
    options = read_options(config.model_copy(update={"kind": own.kind.name}))
    table = read_table(config.public_data, replace(options, format=own_format))
    for bad in table.bad_rows:
        raise table.origin.error(bad.rows[0], bad.column, bad.problem)
    names = {
        name: table.find(name, f"public data of task {config.name}")
        for name in [*own.features, *own.fingerprint.labels]
    }
    keys: dict[str, Any] = dict.fromkeys(["id", "time", "known_at", "labels_file"]) | {"drop": [], "text": []}
    files = [name for name in config.files if table.match(name)]
    keys |= {"files": files, "kind": own.kind.name} | own.kind.settings()
    dataset = build_dataset(config.model_copy(update=keys), table, version=own.fingerprint.reader_version)
    rows = np.flatnonzero(has_label(dataset.labels) & dataset.has_baseline)
    columns = {name: _served_column(dataset, column, rows) for name, column in names.items()}
    for name in own.features:
        ours, theirs = _family(own, name), _family(dataset, names[name])
        if ours != theirs and "empty" not in (ours, theirs):
            raise table.error(f"column {quoted(name)} holds {theirs}, and the task's data has {ours}")
    is_csv = fits_csv(columns)
    spellings = {
        name: form
        for name, form in own.table.date_formats.items()
        if name in columns and family(columns[name]) == "dates"
    }
    content = dump_csv(columns, spellings) if is_csv else dump_parquet(columns)
    if len(content) > limits.MAX_ROWS_BYTES:
        most = limits.MAX_ROWS_BYTES // limits.MB
        raise UsageError(f"{table.path} is over the limit of {most} MB for public data")
    served, order = list(names.values()), common_order(spellings.values())
    return PublicData(dataset, served, content, "csv" if is_csv else "parquet", len(rows), order)


def _served_column(dataset: Dataset, column: str, rows: NDArray[np.intp]) -> Values:
    if column in dataset.attachments:
        return from_files(column, dataset.take(column, rows))
    return dataset.table.columns[column][rows]


def _family(dataset: Dataset, column: str) -> str:
    return "files" if dataset.holds_files(column) else family(dataset.table.columns[column])

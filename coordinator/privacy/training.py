"""The operator's private table, and the exact answers to queries on it.

Neighbouring tables differ in one row, and the number of rows is public. Only columns with public bounds
or categories can be asked about.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.config.schema import PrivacyLoss, TaskConfig
from meritnet.coordinator.privacy import noise
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import fold, listed, quoted
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.messages import Query, TrainingOffer
from meritnet.tables.column import TableColumn
from meritnet.tables.reader import read_table
from meritnet.tables.table import ReadOptions

GRID = 2**20  # sums are taken over values that are rounded to this many steps


@dataclass(frozen=True)
class Exact:
    """Integers to be noised, with the most that replacing one row can move them."""

    values: list[int]
    l1: int
    l2: float


class TrainingTable:
    def __init__(self, task: TaskConfig, settings: PrivacyLoss) -> None:
        assert settings.training_file is not None
        noise.require()
        self.settings = settings
        names = [*settings.bounds, *settings.categories]
        options = ReadOptions(labels=names, labels_only=True, missing=task.missing, decimal=task.decimal)
        table = read_table(settings.training_file, options)
        if not len(table):
            raise UsageError(f"{table.path} has a header but no rows")
        self.rows = len(table)
        self.source = str(table.path.resolve())
        self.header = sorted(map(fold, table.columns))
        columns = {name: TableColumn(table, table.find(name, "training table")) for name in names}
        self._columns = {name: self._read(name, column) for name, column in columns.items()}

    def offer(self) -> TrainingOffer:
        return TrainingOffer(rows=self.rows, bounds=self.settings.bounds, categories=self.settings.categories)

    def exact(self, query: Query, max_cells: int) -> Exact:
        """Raises BadMessage, for reasons that never depend on the table's content."""
        chosen = self._select(query)
        if query.kind == "count":
            return Exact([int(chosen.sum())], 1, 1.0)
        if query.kind == "histogram":
            return Exact(self._histogram(query, chosen, max_cells), 2, math.sqrt(2) * (1 + 1e-12))
        if len(query.columns) != 1 or self._known(query.columns[0]) not in self.settings.bounds:
            choices = listed(self.settings.bounds) or "none has"
            raise BadMessage(f"a {query.kind} takes one column that has bounds: {choices}")
        low, high = self.settings.bounds[query.columns[0]]
        values = self._columns[query.columns[0]][chosen]
        values = np.clip(values[~np.isnan(values)], low, high)
        if query.kind == "sum":
            bottom, top = min(low, 0), max(high, 0)  # a row that is not chosen adds 0
            return Exact([int(np.trunc(values / (top - bottom) * GRID).astype(np.int64).sum())], GRID, GRID)
        # A mean is a sum around the middle, which halves its range, and a count.
        centred = np.trunc(np.clip((2 * values - low - high) / (high - low), -1, 1) * GRID).astype(np.int64)
        return Exact([int(centred.sum()), len(values) * GRID], 2 * GRID, 2 * GRID)

    def interpret(self, query: Query, noised: list[int]) -> list[float]:
        if query.kind in ("count", "histogram"):
            return [float(value) for value in noised]
        low, high = self.settings.bounds[query.columns[0]]
        if query.kind == "sum":
            return [noised[0] / GRID * (max(high, 0) - min(low, 0))]
        offset = max(-1.0, min(1.0, noised[0] / max(noised[1], GRID)))
        return [(low + high + offset * (high - low)) / 2]

    def _read(self, name: str, column: TableColumn) -> Array:
        if (categories := self.settings.categories.get(name)) is None:
            return column.numbers()
        way_out = "correct it, or add it to `categories` or `missing`"
        complaint = f"is not one of {listed(categories)}; {way_out}"
        return column.codes(ClassIndex(categories).code, UNKNOWN, complaint)

    def _known(self, name: str) -> str:
        if name not in self._columns:
            problem = f"the column {quoted(name)} is unknown, or has no public bounds or categories"
            raise BadMessage(f"{problem}; there are {listed(self._columns)}")
        return name

    def _select(self, query: Query) -> NDArray[np.bool_]:
        chosen = np.ones(self.rows, bool)
        for name, value in query.where.items():
            categories = self.settings.categories.get(self._known(name), [])
            if (code := ClassIndex(categories).code(value)) == UNKNOWN:
                choices = listed(categories) or "none"
                raise BadMessage(f"{quoted(value)} is not a category of {quoted(name)}, which has {choices}")
            chosen &= self._columns[name] == code
        return chosen

    def _histogram(self, query: Query, chosen: NDArray[np.bool_], max_cells: int) -> list[int]:
        categories = self.settings.categories
        shape = [len(categories.get(self._known(name), ())) or query.bins for name in query.columns]
        if not shape or math.prod(shape) > max_cells:
            limit = f"may have {max_cells:,} cells, not {math.prod(shape):,}"
            raise BadMessage(f"a histogram needs a column, and {limit}")
        cells = np.array([self._cells(name, query.bins) for name in query.columns])
        complete = cells[:, chosen & (cells != UNKNOWN).all(axis=0)]
        places = np.ravel_multi_index(tuple(complete), shape)
        return list(map(int, np.bincount(places, minlength=math.prod(shape))))

    def _cells(self, name: str, bins: int) -> Array:
        values = self._columns[name]
        if name in self.settings.categories:
            return values
        inner_edges = np.linspace(*self.settings.bounds[name], num=bins + 1)[1:-1]  # type: ignore[call-overload]
        return np.where(np.isnan(values), UNKNOWN, np.digitize(values, inner_edges))

"""Differentially private queries on a task's training table, each at a price."""

import operator
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from meritnet.node.in_job import IN_JOB
from meritnet.node.privacy.querier import Querier
from meritnet.protocol.errors import BadMessage, MeritnetError
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.wire.columns import ClassName
from meritnet.protocol.wire.messages import Query, TrainingOffer

Where = Mapping[str, ClassName]


class QueryRefused(MeritnetError):
    """The coordinator would not answer, and has charged nothing."""


@dataclass(frozen=True)
class Histogram:
    """`counts` has an axis for each column. Being noisy, a count may be negative."""

    counts: NDArray[np.float64]
    axes: dict[str, list[Any]]  # a column's categories, or the edges of its bins


class Meter:
    """From `Node.meter`. Ask one query at a time.

    A query with `delta` gets Gaussian noise, and one without Laplace noise. `where` keeps the rows that
    are in the given categories. Asking the same again gives the same answer, and costs nothing.
    A cancelled query may have been charged; `refresh` shows that.
    During a customer's job, it only repeats earlier answers.
    """

    paid_queries: ClassVar[int] = (
        0  # of this process. A model that makes one is not called again for its batch
    )

    def __init__(self, querier: Querier, connection: Connection, task: str, offer: TrainingOffer) -> None:
        self._querier = querier
        self._connection = connection
        self._task = task
        self.rows = offer.rows
        self.bounds = offer.bounds
        self.categories = offer.categories
        self.epsilon = self.delta = 0.0  # this key's total
        self._answers: dict[str, list[float]] = {}  # by query

    async def refresh(self) -> None:
        """Bring `epsilon` and `delta` up to date, at no cost."""
        await self._ask("spent", [], 0, 0, None)

    async def count(self, *, epsilon: float, delta: float = 0.0, where: Where | None = None) -> float:
        return (await self._ask("count", [], epsilon, delta, where))[0]

    async def sum(
        self, column: str, *, epsilon: float, delta: float = 0.0, where: Where | None = None
    ) -> float:
        return (await self._ask("sum", [column], epsilon, delta, where))[0]

    async def mean(
        self, column: str, *, epsilon: float, delta: float = 0.0, where: Where | None = None
    ) -> float:
        return (await self._ask("mean", [column], epsilon, delta, where))[0]

    async def histogram(
        self,
        columns: str | Sequence[str],
        *,
        epsilon: float,
        delta: float = 0.0,
        bins: int = 10,
        where: Where | None = None,
    ) -> Histogram:
        """A column of numbers is cut into `bins` equal parts of its bounds."""
        names = [columns] if isinstance(columns, str) else list(columns)
        counts = np.array(await self._ask("histogram", names, epsilon, delta, where, bins))
        axes: dict[str, list[Any]] = {}
        for name in names:
            bounds = self.bounds.get(name)
            axes[name] = (
                np.linspace(bounds[0], bounds[1], bins + 1).tolist() if bounds else self.categories[name]
            )
        return Histogram(counts.reshape([len(axes[name]) - (name in self.bounds) for name in names]), axes)

    async def _ask(
        self,
        kind: Literal["count", "sum", "mean", "histogram", "spent"],
        columns: list[str],
        epsilon: float,
        delta: float,
        where: Where | None,
        bins: int = 10,
    ) -> list[float]:
        if not isinstance(where, Mapping | None) or not all(map(np.isscalar, (where or {}).values())):
            raise QueryRefused('`where` gives one category for each column, as in {"smoker": "yes"}')
        plain = {name: np.asarray(value).item() for name, value in (where or {}).items()}
        price = {"epsilon": float(epsilon), "delta": float(delta)}
        fields = {"kind": kind, "columns": columns, "bins": operator.index(bins), "where": plain, **price}
        try:
            query = Query.parse({"task": self._task, **fields})
        except BadMessage as error:
            raise QueryRefused(f"the query cannot be sent: {error}") from None
        if IN_JOB.get():
            if (known := self._answers.get(repr(query))) is None:
                raise QueryRefused("a customer's job may not spend this node's privacy")
            return list(known)
        Meter.paid_queries += kind != "spent"
        self._querier.ask(query, time.monotonic())
        try:
            while self._querier.outcome is None:
                await self._querier.exchange(self._connection)
        finally:
            self._querier.abandon()
        reading = self._querier.outcome
        if isinstance(reading, str):
            raise QueryRefused(f"the query was refused, and cost nothing: {reading}")
        self.epsilon, self.delta = reading.epsilon, reading.delta
        self._answers[repr(query)] = list(reading.values)
        return reading.values

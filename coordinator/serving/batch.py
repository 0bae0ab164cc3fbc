"""Rows of several requests that go to the nodes together, and what the nodes' answers make of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.evaluation import read_confidence
from meritnet.coordinator.scoring.joint.labelled import unknown_as_gaps
from meritnet.coordinator.scoring.joint.panel import Panel
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.answers import InvalidAnswer, OnlyGaps
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers
from meritnet.coordinator.serving.requests import OpenRequest, Row, value_columns
from meritnet.coordinator.serving.route import Route
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.columns import Array, decode_column
from meritnet.protocol.wire.serving import JobAnswer


class Part(NamedTuple):
    request: OpenRequest
    start: int  # among the request's rows
    rows: int


@dataclass(eq=False)
class Batch:
    kind: Kind
    route: Route
    parts: list[Part]
    asked: set[str] = field(default_factory=set)
    replied: set[str] = field(default_factory=set)  # with an answer or a failure
    problem: str | None = None  # why the latest node that failed did
    _given: dict[str, NodeAnswers] = field(default_factory=dict)  # by node; each has that one node

    def __post_init__(self) -> None:
        ends = np.cumsum([part.rows for part in self.parts]).tolist()
        self._unfinished = {end - part.rows: part for part, end in zip(self.parts, ends, strict=True)}
        self._rows: list[Row | None] = [None] * ends[-1]
        self.is_open = np.ones(ends[-1], bool)  # for each row, whether it still needs an answer

    @property
    def is_over(self) -> bool:
        return all(part.request.is_over for part in self._unfinished.values())

    @property
    def expires_at(self) -> float:
        """It moves on when a caller repeats one of the requests."""
        return max((part.request.expires_at for part in self._unfinished.values()), default=-math.inf)

    def open_columns(self) -> dict[str, Array]:
        """The rows that still need an answer."""
        runs: list[tuple[dict[str, Array], int, int]] = []  # neighbours in a message are copied together
        for request, start, rows in self.parts:
            first = request.start + start
            if runs and runs[-1][0] is request.columns and runs[-1][2] == first:
                runs[-1] = request.columns, runs[-1][1], first + rows
            else:
                runs.append((request.columns, first, first + rows))
        columns = {
            name: np.concatenate([own[name][low:high] for own, low, high in runs]) for name in runs[0][0]
        }
        return columns if self.is_open.all() else {name: one[self.is_open] for name, one in columns.items()}

    def take(self, node: str, rows: NDArray[np.intp], reply: JobAnswer) -> None:
        """A node's reply to those of the rows that it was sent."""
        self.replied.add(node)
        try:
            if reply.failure or reply.predictions is None or reply.predictions.type == "file":
                raise BadMessage(reply.failure.reason if reply.failure else "its answer holds no predictions")
            if len(predictions := decode_column(reply.predictions)) != len(rows):
                raise BadMessage(f"{len(predictions):,} predictions for {len(rows):,} rows")
        except BadMessage as error:
            self.problem = str(error)
            return
        own = None
        for part, answer, answered in self._valid_parts(predictions, slice(0, len(rows))):
            own = own or self._gaps(answer[0])
            own.values[0, rows[part]], own.answered[0, rows[part]] = (
                answer,
                True if answered is None else answered,
            )
        if own is not None:
            if (confidence := read_confidence(reply.confidence, len(rows))) is not None:
                own.confidence[0, rows] = confidence
            self._given[node] = unknown_as_gaps(self.kind, own)

    def _valid_parts(self, predictions: Array, part: slice) -> Iterator[tuple[slice, Array, Array | None]]:
        """In a round one bad value makes a whole answer invalid. Here the other rows may be another customer's."""
        try:
            yield part, *self.kind.answers.read_with_gaps(predictions[part], part.stop - part.start)
        except OnlyGaps:
            self.problem = "the model failed on them, or left them out; look for unusual values"
        except InvalidAnswer as error:
            self.problem, middle = str(error), (part.start + part.stop) // 2
            if middle > part.start:
                yield from self._valid_parts(predictions, slice(part.start, middle))
                yield from self._valid_parts(predictions, slice(middle, part.stop))

    def combine(self) -> None:
        """Answers what can be answered. The panel does if most of it has replied, and else the best spare that has."""
        panel = self.route.panel
        spares = [spare for node, spare in self.route.spares.items() if node in self._given]
        has_most = 2 * sum(node in self._given for node in panel.nodes) > len(panel.nodes)
        for one in [panel, *spares] if has_most else [*spares, panel]:
            if self.is_open.any() and any(node in self._given for node in one.nodes):
                self._answer_with(one)

    def finished_requests(self) -> Iterator[OpenRequest]:
        """Hands each part whose rows are all settled to its request. Yields the requests that are then whole."""
        is_open = self.is_open.tolist()
        for place, (request, start, rows) in list(self._unfinished.items()):
            if not any(is_open[place : place + rows]):
                del self._unfinished[place]
                request.answers[start] = self._rows[place : place + rows]
                # A node's reason may quote a row, which may be another customer's.
                if self.problem and len({part.request.customer for part in self.parts}) == 1:
                    request.problem = self.problem
                request.missing -= rows
                if not request.missing and not request.is_over:
                    yield request

    def _gaps(self, valid: Array) -> NodeAnswers:
        shape = 1, len(self.is_open)
        values = np.empty((*shape, *self.kind.answers.shape), self.kind.answers.dtype)
        values[:] = valid
        return NodeAnswers(values, np.zeros(shape, bool), np.full(shape, np.nan))

    def _answer_with(self, panel: Panel) -> None:
        each = [self._given.get(node) for node in panel.nodes]
        if None in each:
            absent = unknown_as_gaps(self.kind, self._gaps(next(filter(None, each)).values[0, 0]))
            each = [absent if one is None else one for one in each]
        answers = NodeAnswers(*map(np.concatenate, zip(*filter(None, each), strict=True)))
        if not len(rows := np.flatnonzero(self.is_open & answers.by_any)):
            return
        vote, _, uncertainty = panel.answer(
            answers if len(rows) == len(self.is_open) else answers.of_rows(rows)
        )
        columns = [
            map(self.kind.answers.spell, vote.answers.tolist()),
            vote.agreement.round(6).tolist(),
            *(vote.extras[name].tolist() for name in value_columns(self.kind)),
            *(
                uncertainty[name].tolist() if uncertainty else [None] * len(rows)
                for name in self.kind.uncertainty.columns
            ),
        ]
        for place, row in zip(rows.tolist(), zip(*columns, strict=True), strict=True):
            self._rows[place] = row
        self.is_open[rows] = False

"""Rows of several requests that go along the route together, and what the nodes' answers make of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.routes import NETWORK
from meritnet.coordinator.scoring.joint.panel import JointAnswers, Panel
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers
from meritnet.coordinator.serving.budget import Funds
from meritnet.coordinator.serving.checks import Checks
from meritnet.coordinator.serving.given import Given
from meritnet.coordinator.serving.job_answers import only_gaps
from meritnet.coordinator.serving.requests import AnsweredPart, OpenRequest, Row, value_columns
from meritnet.coordinator.serving.route import Route
from meritnet.protocol.wire.columns import Array

Rows = NDArray[np.intp]  # places in a batch
UNANSWERED, SURE = -1.0, 1.0  # the ranks of doubtful rows lie between these


class Part(NamedTuple):
    request: OpenRequest
    start: int  # among the request's rows
    rows: int


class Draft(NamedTuple):
    """The best answer to some rows so far."""

    rows: Rows
    joint: JointAnswers


@dataclass(eq=False)
class Batch:
    """The customers' rows come first, and then the checks."""

    kind: Kind
    route: Route
    parts: list[Part]
    funds: Funds
    checks: Checks | None
    checks_expire_at: float
    stage: int = 0  # the latest that was asked
    asked: set[str] = field(default_factory=set)
    awaited: set[str] = field(default_factory=set)  # that have not replied, and are not late
    late: set[str] = field(default_factory=set)  # that may still reply
    has_reply: bool = False  # an answer or a failure
    problem: str | None = None  # why the latest node that failed did
    _answers: NodeAnswers | None = None  # the joint one, and those of `route.nodes`
    _given_by: set[str] = field(default_factory=set)
    _drafts: list[Draft] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._unfinished, self.customer_rows = dict[int, Part](), 0
        for part in self.parts:
            self._unfinished[self.customer_rows] = part
            self.customer_rows += part.rows
        rows = self.customer_rows + (len(self.checks.labels) if self.checks else 0)
        self._rows: list[Row | None] = [None] * rows
        self.is_open = np.ones(rows, bool)  # for each row, whether it still needs an answer
        self.needed = np.zeros(rows, np.intp)

    @property
    def is_over(self) -> bool:
        has_checks = self.checks is not None and self.is_open[self.customer_rows :].any()
        return not has_checks and all(part.request.is_over for part in self._unfinished.values())

    @property
    def expires_at(self) -> float:
        """It moves on when a caller repeats one of the requests."""
        return max([self.checks_expire_at, *(part.request.expires_at for part in self._unfinished.values())])

    @property
    def size(self) -> float:
        """In bytes."""
        own = sum(part.rows * part.request.row_bytes for part in self.parts)
        return own + (self.checks.size if self.checks else 0)

    @cached_property
    def columns(self) -> dict[str, Array]:
        runs: list[tuple[dict[str, Array], int, int]] = []  # neighbours in a message are copied together
        for request, start, rows in self.parts:
            first = request.start + start
            if runs and runs[-1][0] is request.columns and runs[-1][2] == first:
                runs[-1] = request.columns, runs[-1][1], first + rows
            else:
                runs.append((request.columns, first, first + rows))
        if self.checks:
            runs.append((self.checks.columns, 0, len(self.checks.labels)))
        return {name: np.concatenate([own[name][low:high] for own, low, high in runs]) for name in runs[0][0]}

    @property
    def given(self) -> Given | None:
        """None if no node has answered."""
        return self._answers and Given([NETWORK, *self.route.nodes], self._answers, self.needed)

    def take(self, node: str, rows: Rows, own: NodeAnswers) -> None:
        """A node's answers to some rows. Those that have been settled without it neither count nor earn."""
        self._answers = self._answers or only_gaps(
            self.kind, 1 + len(self.route.nodes), len(self.is_open), own.values[0, 0]
        )
        if not (is_open := self.is_open[rows]).all():
            rows, own = rows[is_open], own.of_rows(is_open)
        place = 1 + self.route.nodes.index(node)
        if price := self.route.prices[node]:
            is_new = own.answered[0] & ~self._answers.answered[place, rows]
            self.funds.left -= price * int(np.count_nonzero(is_new & (rows < self.customer_rows)))
        for ours, theirs in zip(self._answers, own, strict=True):
            ours[place, rows] = theirs[0]
        self._given_by.add(node)

    def draft(self) -> Array:
        """Answers the open rows as well as it can now. Returns how doubtful each row is, as its rank."""
        ranks, self._drafts = np.where(self.is_open, UNANSWERED, SURE), []
        for panel, stage in self._panels():
            assert self._answers is not None
            answers = self._answers.of_nodes(
                np.array([1 + self.route.nodes.index(one) for one in panel.nodes])
            )
            if not len(rows := np.flatnonzero((ranks == UNANSWERED) & answers.by_any)):
                continue
            joint = panel.answer(answers if len(rows) == len(ranks) else answers.of_rows(rows))
            self._drafts.append(Draft(rows, joint))
            ranks[rows] = SURE
            if stage is not None and len(doubts := self.route.stages[stage].doubts):
                ranks[rows] = np.searchsorted(doubts, joint.sureness) / len(doubts)
            if ranks.min() > UNANSWERED:
                break
        self.needed[(ranks < SURE) & (self.needed == self.stage)] += 1
        return ranks

    def settle(self, keep: NDArray[np.bool_]) -> None:
        """Every row but those to keep gets its draft as its answer, or else none."""
        for rows, (vote, _, uncertainty) in self._drafts:
            if not len(done := np.flatnonzero(~keep[rows])):
                continue
            assert self._answers is not None
            rows, answers = rows[done], vote.answers[done]
            self._answers.values[0, rows], self._answers.answered[0, rows] = answers, True
            columns = [
                map(self.kind.answers.spell, answers.tolist()),
                vote.agreement[done].round(6).tolist(),
                *(vote.extras[name][done].tolist() for name in value_columns(self.kind)),
                *(
                    uncertainty[name][done].tolist() if uncertainty else [None] * len(rows)
                    for name in self.kind.uncertainty.columns
                ),
            ]
            for place, row in zip(rows.tolist(), zip(*columns, strict=True), strict=True):
                self._rows[place] = row
        self.is_open &= keep
        self._drafts = []

    def paid_rows(self) -> dict[tuple[str, int], NDArray[np.bool_]]:
        """For each node that has a price, with that price: the rows whose answer it has helped to make."""
        prices, answers = self.route.prices, self._answers
        return {
            (node, prices[node]): answers.answered[place] & answers.answered[0]
            for place, node in enumerate(self.route.nodes, 1)
            if answers and prices[node] and node in self._given_by
        }

    def finished_requests(self, now: float) -> Iterator[OpenRequest]:
        """Hands each part whose rows are all settled to its request. Yields the requests that are then whole."""
        is_open, paid = (
            self.is_open.tolist(),
            [(key, rows.tolist()) for key, rows in self.paid_rows().items()],
        )
        for place, (request, start, rows) in list(self._unfinished.items()):
            if any(is_open[(own := slice(place, place + rows))]):
                continue
            del self._unfinished[place]
            given = self.given if request.keeps_given else None
            part = request.answers[start] = AnsweredPart(
                self._rows[own], {key: one[own] for key, one in paid}, given and given.of_rows(own)
            )
            # A node's reason may quote a row, which may be a check or another customer's.
            if self.problem and not self.checks and len({one.request.customer for one in self.parts}) == 1:
                request.problem = self.problem
            request.missing -= rows
            if request.missing or request.is_over or now >= request.expires_at:
                unspent = max(0.0, self.funds.budget.per_row * (rows - part.rows.count(None)) - part.cost)
                request.unspent, self.funds.left = request.unspent + unspent, self.funds.left - unspent
            elif request.unspent:
                self.funds.left += request.unspent
            if not request.missing and not request.is_over:
                yield request
        if not any(is_open):
            self.funds.close(self.customer_rows - self._rows[: self.customer_rows].count(None))

    def _panels(self) -> Iterator[tuple[Panel, int | None]]:
        """Best first, each with its stage. That of a stage comes before the spares if most of it has answered."""
        given, thin = self._given_by, []
        for number in range(self.stage, -1, -1):
            if not given.isdisjoint((stage := self.route.stages[number]).nodes):
                if 2 * len(given.intersection(stage.panel.nodes)) > len(stage.panel.nodes):
                    yield stage.panel, number
                else:
                    thin.append(stage.panel)
        spares = (panel for node, panel in self.route.spares.items() if node in given)
        yield from ((panel, None) for panel in (*spares, *thin))

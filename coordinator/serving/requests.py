"""A request between its arrival and its answer. It is held only in memory, since its customer sends it again."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from meritnet.coordinator.domain.requests import FOR_GOOD, StoredAnswer
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.serving.given import Given
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.encoding import pack
from meritnet.protocol.wire.serving import Cause

Row = tuple[Any, ...]  # the answer, the agreement, each value, and each column of uncertainty


def value_columns(kind: Kind) -> list[str]:
    """One for each probability, quantile or output."""
    return [name for name in kind.form.column_names if name in kind.voting.columns]


class Refusal(MeritnetError):
    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


class AnsweredPart(NamedTuple):
    rows: list[Row | None]
    paid: dict[tuple[str, int], list[bool]]  # the rows for which each node earns its price
    given: Given | None

    @property
    def cost(self) -> int:
        return sum(price * sum(rows) for (_, price), rows in self.paid.items())


@dataclass(eq=False, slots=True)
class OpenRequest:
    id: str
    task: str
    customer: str
    attempts: dict[bytes, float]  # when each expires
    columns: dict[str, Array]  # of its whole message, in which it has `rows` from `start` on
    start: int
    rows: int
    row_bytes: float
    arrived_at: float
    was_billed: bool
    keeps_given: bool  # for its customer's feedback
    sent: int = 0  # of its rows, to nodes
    answers: dict[int, AnsweredPart] = field(default_factory=dict)  # by their first row
    missing: int = field(init=False)  # rows that are not yet among those
    unspent: float = 0.0  # of its finished parts' budget, which is saved only if it is answered in time
    is_over: bool = False
    problem: str | None = None  # why a node gave no answer

    def __post_init__(self) -> None:
        self.missing = self.rows

    @property
    def expires_at(self) -> float:
        return max(self.attempts.values())

    @property
    def parts(self) -> list[AnsweredPart]:
        return [self.answers[start] for start in sorted(self.answers)]

    def paid_rows(self) -> Counter[tuple[str, int]]:
        """By node and price."""
        paid = Counter[tuple[str, int]]()
        for part in self.answers.values():
            for key, rows in part.paid.items():
                paid[key] += sum(rows)
        return +paid

    def stored(self, kind: Kind, content: bytes, rows: int, wall: float) -> StoredAnswer:
        """With what `packed_answer` returned, before it is sent to any attempt."""
        attempts, cost = FOR_GOOD if self.was_billed else {}, sum(part.cost for part in self.answers.values())
        key = self.id, self.customer, self.task
        return StoredAnswer(*key, rows, attempts, wall, wall, content, cost=cost, given=self._given(kind))

    def _given(self, kind: Kind) -> bytes | None:
        """To store for feedback, if some row is answered."""
        if not self.keeps_given:
            return None
        known = next(part.given for part in self.parts if part.given)
        parts = [part.given or _blank(known, len(part.rows)) for part in self.parts]
        return (parts[0] if len(parts) == 1 else Given.joined(parts)).dump(kind)

    def packed_answer(self, kind: Kind, wall: float) -> tuple[bytes, int]:
        """As `RowAnswers`, and how many of its rows are answered."""
        values, uncertainty = value_columns(kind), kind.uncertainty.columns
        rows = [row for part in self.parts for row in part.rows]
        blank = (None, 0.0, *[None] * (len(values) + len(uncertainty)))
        answers, agreement, *others = zip(*(row or blank for row in rows), strict=True)
        fields: dict[str, Any] = {
            "answers": answers,
            "agreement": agreement,
            "answered_at": max(0, int(wall)),
        }
        if any(part.paid for part in self.answers.values()):
            fields["cost"] = [
                sum(price for (_, price), own in part.paid.items() if own[row])
                for part in self.parts
                for row in range(len(part.rows))
            ]
        if values:
            fields["values"] = dict(zip(values, others, strict=False))
        if uncertainty:
            fields["uncertainty"] = dict(zip(uncertainty, others[len(values) :], strict=True))
        return pack(fields), len(rows) - rows.count(None)


def _blank(like: Given, rows: int) -> Given:
    blank = like.of_rows(np.zeros(rows, np.intp))
    blank.answers.answered[:] = False
    return blank

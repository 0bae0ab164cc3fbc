"""A request between its arrival and its answer. It is held only in memory, since its customer sends it again."""

from dataclasses import dataclass, field
from typing import Any

from meritnet.coordinator.scoring.kinds.base import Kind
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
    sent: int = 0  # of its rows, to nodes
    answers: dict[int, list[Row | None]] = field(default_factory=dict)  # by their first row
    missing: int = field(init=False)  # rows that are not yet among those
    is_over: bool = False
    problem: str | None = None  # why a node gave no answer

    def __post_init__(self) -> None:
        self.missing = self.rows

    @property
    def expires_at(self) -> float:
        return max(self.attempts.values())

    def packed_answer(self, kind: Kind) -> tuple[bytes, int]:
        """As `RowAnswers`, and how many of its rows are answered."""
        values, uncertainty = value_columns(kind), kind.uncertainty.columns
        rows = [row for start in sorted(self.answers) for row in self.answers[start]]
        blank = (None, 0.0, *[None] * (len(values) + len(uncertainty)))
        answers, agreement, *others = zip(*(row or blank for row in rows), strict=True)
        fields: dict[str, Any] = {"answers": answers, "agreement": agreement}
        if values:
            fields["values"] = dict(zip(values, others, strict=False))
        if uncertainty:
            fields["uncertainty"] = dict(zip(uncertainty, others[len(values) :], strict=True))
        return pack(fields), len(rows) - rows.count(None)

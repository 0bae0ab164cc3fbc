"""The network's answers, as a customer gets them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from meritnet.protocol.wire.answer_ids import id_prefix
from meritnet.protocol.wire.serving import RowAnswers

DIGITS = 6  # of a share


class CallAnswers(NamedTuple):
    """Each list has an entry for each row of a call. That is None for a row that no node answered."""

    answers: list[Any]
    agreement: list[float | None]
    values: dict[str, list[float | None]]
    uncertainty: dict[str, list[float | None]]
    cost: list[int | None]
    answer_ids: list[str | None]

    @property
    def last_columns(self) -> dict[str, Sequence[Any]]:
        return {**self.uncertainty, "cost": self.cost, "answer_id": self.answer_ids}


def of_request(request_id: str, part: RowAnswers) -> CallAnswers:
    prefix, rows = id_prefix(part.answered_at, request_id), len(part.answers)
    agreement: list[float | None] = [round(share, DIGITS) for share in part.agreement]
    cost: list[int | None] = [*part.cost] or [0] * rows
    ids: list[str | None] = [f"{prefix}{row}" for row in range(rows)]
    for row, answer in enumerate(part.answers):
        if answer is None:
            agreement[row] = cost[row] = ids[row] = None
    return CallAnswers(part.answers, agreement, part.values, part.uncertainty, cost, ids)


def concatenate(parts: Sequence[CallAnswers]) -> CallAnswers:
    if len(parts) == 1:
        return parts[0]

    def joined(tables: list[dict[str, list[float | None]]]) -> dict[str, list[float | None]]:
        # A task's classes may change between two parts.
        sized = [(table, [None] * len(part.answers)) for table, part in zip(tables, parts, strict=True)]
        names = dict.fromkeys(name for table in tables for name in table)
        return {name: [one for table, gaps in sized for one in table.get(name, gaps)] for name in names}

    return CallAnswers(
        answers=[one for part in parts for one in part.answers],
        agreement=[one for part in parts for one in part.agreement],
        values=joined([part.values for part in parts]),
        uncertainty=joined([part.uncertainty for part in parts]),
        cost=[one for part in parts for one in part.cost],
        answer_ids=[one for part in parts for one in part.answer_ids],
    )


def to_records(
    answers: CallAnswers, ids: Sequence[object], left_out: Collection[int] = ()
) -> list[dict[str, Any]]:
    """The rows at the places `left_out` were not asked. A column whose name is taken gets an underscore after it."""
    asked = [one for place, one in enumerate(ids) if place not in left_out]
    columns: dict[str, Iterable[Any]] = {
        "id": asked,
        "answer": answers.answers,
        "agreement": answers.agreement,
    }
    for name, values in (*answers.values.items(), *answers.last_columns.items()):
        while name in columns:
            name += "_"
        columns[name] = values
    records = iter([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])
    empty = dict.fromkeys(columns)
    return [empty | {"id": one} if place in left_out else next(records) for place, one in enumerate(ids)]

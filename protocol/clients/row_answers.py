"""The network's answers, as a customer gets them."""

from collections.abc import Iterable, Sequence
from typing import Any

from meritnet.protocol.wire.serving import RowAnswers

DIGITS = 6  # of a share


def concatenate(parts: Sequence[RowAnswers]) -> RowAnswers:
    if len(parts) == 1:
        return parts[0]

    def joined(tables: list[dict[str, list[float | None]]]) -> dict[str, list[float | None]]:
        # A task's classes may change between two parts.
        sized = [(table, [None] * len(part.answers)) for table, part in zip(tables, parts, strict=True)]
        names = dict.fromkeys(name for table in tables for name in table)
        return {name: [one for table, gaps in sized for one in table.get(name, gaps)] for name in names}

    return RowAnswers(
        answers=[one for part in parts for one in part.answers],
        agreement=[one for part in parts for one in part.agreement],
        values=joined([part.values for part in parts]),
        uncertainty=joined([part.uncertainty for part in parts]),
    )


def agreement_of(answers: RowAnswers) -> list[float | None]:
    pairs = zip(answers.answers, answers.agreement, strict=True)
    return [None if answer is None else round(share, DIGITS) for answer, share in pairs]


def to_records(answers: RowAnswers, ids: Iterable[object]) -> list[dict[str, Any]]:
    """A column whose name is taken gets an underscore after it."""
    columns: dict[str, Iterable[Any]] = {
        "id": ids,
        "answer": answers.answers,
        "agreement": agreement_of(answers),
    }
    for name, values in (*answers.values.items(), *answers.uncertainty.items()):
        while name in columns:
            name += "_"
        columns[name] = values
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

"""Customers' latest answers, and the sums by which they are billed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from meritnet.coordinator.domain.feedback import KeptAnswers
from meritnet.coordinator.domain.requests import FOR_GOOD, Bill, BillKey, StoredAnswer, Usage
from meritnet.coordinator.ledger.database import Store
from meritnet.coordinator.ledger.schema import EARLIER_BILLS, FORMAT_WITH_SERVING
from meritnet.protocol.wire.encoding import pack, unpack

ANSWERS_AT_ONCE = 5_000  # that are pruned in one step
GIVEN_AT_ONCE = 50  # that are read together, since each may be large
_KEY, _COLUMNS = (
    "id, customer, task",
    "row_count, attempts, answered_at, expires_at, content, account, cost, given",
)


class RequestStore(Store):
    def put(self, answers: Iterable[StoredAnswer]) -> None:
        rows = [
            (
                *one.key,
                one.rows,
                pack(one.attempts),
                one.answered_at,
                one.expires_at,
                one.content,
                one.account,
                one.cost,
                one.given,
            )
            for one in answers
        ]
        self._db.put("served", _KEY, _COLUMNS, rows)

    def find(self, customer: str, task: str, ids: Sequence[str]) -> dict[str, StoredAnswer]:
        """Customers choose the ids, so one means nothing to another customer or task."""
        marks = ", ".join("?" * len(ids))
        query = f"SELECT id, {_COLUMNS} FROM served WHERE id IN ({marks}) AND customer = ? AND task = ?"
        return {
            key: StoredAnswer(key, customer, task, rows, _attempts(attempts), *rest)
            for key, rows, attempts, *rest in (self._db.rows(query, *ids, customer, task) if ids else ())
        }

    def kept_answers(self, ids: Sequence[str]) -> Iterator[KeptAnswers]:
        """Of any customer and task."""
        for start in range(0, len(ids), GIVEN_AT_ONCE):
            some = ids[start : start + GIVEN_AT_ONCE]
            marks = ", ".join("?" * len(some))
            query = f"SELECT {_KEY}, answered_at, given, feedback FROM served WHERE id IN ({marks})"
            yield from [KeptAnswers(*row) for row in self._db.rows(query, *some)]

    def put_feedback(self, kept: KeptAnswers, feedback: bytes) -> None:
        statement = "UPDATE served SET feedback = ? WHERE id = ? AND customer = ? AND task = ?"
        self._db.write(statement, feedback, kept.id, kept.customer, kept.task)

    def drop_answers(self, before: float, wall: float) -> bool:
        """Some of those from `before`. True if there may be more."""
        query = f"SELECT {_KEY} FROM served WHERE answered_at < ? AND expires_at < ? LIMIT {ANSWERS_AT_ONCE}"
        if old := list(self._db.rows(query, before, wall)):
            self._db.write_many("DELETE FROM served WHERE id = ? AND customer = ? AND task = ?", old)
        return len(old) == ANSWERS_AT_ONCE

    def add_to_bills(self, bills: Mapping[BillKey, Bill]) -> None:
        statement = (
            "INSERT INTO bills VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (customer, task, day, account) DO UPDATE SET "
            "answered = bills.answered + excluded.answered, credited = bills.credited + excluded.credited, "
            "cost = bills.cost + excluded.cost"
        )
        if rows := [(*key, bill.answered, bill.credited, bill.cost) for key, bill in bills.items()]:
            self._db.write_many(statement, rows)

    def latest_day(self, before: str) -> str:
        return self._db.value("SELECT max(day) FROM bills WHERE day < ?", before) or ""

    def answered_on(self, day: str) -> Iterator[tuple[str, str, int]]:
        """Each task and customer with its rows, once for each account."""
        return self._db.rows("SELECT task, customer, answered FROM bills WHERE day = ? AND answered > 0", day)

    def totals(self, customer: str, task: str) -> tuple[int, int]:
        """All rows that were ever answered, and credited."""
        query = "SELECT sum(answered), sum(credited) FROM bills WHERE customer = ? AND task = ?"
        answered, credited = self._db.row(query, customer, task)
        return int(answered or 0), int(credited or 0)

    def of_task(self, task: str, since: str) -> dict[BillKey, Bill]:
        """From that day on."""
        query = "SELECT customer, task, day, account, answered, credited, cost FROM bills WHERE task = ? AND day >= ?"
        return {BillKey(*row[:4]): Bill(*row[4:]) for row in self._db.rows(query, task, since)}

    def total_of_task(self, task: str) -> Bill:
        query = "SELECT sum(answered), sum(credited), sum(cost) FROM bills WHERE task = ?"
        return Bill(*(int(one or 0) for one in self._db.row(query, task)))

    def booked_rows(self) -> int:
        """Of all bills and credits. It only rises."""
        return int(self._db.value("SELECT sum(answered + credited) FROM bills") or 0)

    def usage(self, since: str, until: str) -> Iterator[Usage]:
        """One for each customer, account and task. `until` is the first day that is left out."""
        bills = "bills" if self._db.steps_taken() >= FORMAT_WITH_SERVING else f"({EARLIER_BILLS}) AS bills"
        query = (
            f"SELECT customer, account, task, sum(answered), sum(credited), sum(cost) FROM {bills} "
            "WHERE day >= ? AND day < ? AND answered + credited > 0 GROUP BY customer, account, task"
        )
        for customer, account, task, answered, credited, cost in self._db.rows(query, since, until):
            yield Usage(
                id=customer,
                account=account or None,
                task=task,
                rows=int(answered - credited),
                credited=int(credited),
                cost=int(cost),
            )


def _attempts(content: bytes | None) -> Mapping[bytes, bool]:
    return FOR_GOOD if content is None else unpack(content)  # type: ignore[return-value]

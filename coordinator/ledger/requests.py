"""Customers' requests, and how many rows each customer has asked and been answered."""

from collections.abc import Iterator
from dataclasses import astuple

from meritnet.coordinator.domain.requests import RequestState, StoredRequest, Usage, day_of
from meritnet.coordinator.ledger.database import Store

EVERYONE = ""
_COLUMNS = "id, task, customer, attempt, row_count, size, state, changed_at, reason"


class RequestStore(Store):
    def put(self, request: StoredRequest, content: bytes | None) -> None:
        self._db.put(
            "requests", "id", _COLUMNS.removeprefix("id, ") + ", content", [(*astuple(request), content)]
        )

    def find(self, request_id: str) -> StoredRequest | None:
        return next(self._select("id = ?", request_id), None)

    def waiting(self, task: str) -> list[StoredRequest]:
        """Oldest first."""
        condition = (
            "content IS NOT NULL AND state IN ('waiting', 'alone') AND task = ? ORDER BY changed_at, id"
        )
        return list(self._select(condition, task))

    def content(self, request_id: str) -> bytes | None:
        content: bytes | None = self._db.value("SELECT content FROM requests WHERE id = ?", request_id)
        return content

    def drop_answers(self, before: float) -> None:
        condition = "content IS NOT NULL AND state = 'answered' AND changed_at < ?"
        self._db.write(f"UPDATE requests SET content = NULL WHERE {condition}", before)

    def count(
        self, request: StoredRequest, account: str | None, *, asked: int = 0, answered: int = 0
    ) -> None:
        """On the day of its latest change."""
        statement = (
            "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (task, day, customer) DO UPDATE SET "
            "account = coalesce(excluded.account, usage.account), asked = usage.asked + excluded.asked, "
            "answered = usage.answered + excluded.answered"
        )
        day, owners = day_of(request.changed_at), ((request.customer, account), (EVERYONE, None))
        self._db.write_many(statement, [(request.task, day, *owner, asked, answered) for owner in owners])

    def asked(self, task: str, day: str, customer: str = EVERYONE) -> int:
        query = "SELECT asked FROM usage WHERE task = ? AND day = ? AND customer = ?"
        return self._db.value(query, task, day, customer) or 0

    def answered(self, since: str, until: str) -> Iterator[Usage]:
        """One for each day, task and customer, oldest first. `until` is the first day that is left out."""
        query = (
            "SELECT customer, account, task, answered FROM usage "
            "WHERE day >= ? AND day < ? AND customer != ? AND answered > 0 ORDER BY day"
        )
        for customer, account, task, rows in self._db.rows(query, since, until, EVERYONE):
            yield Usage(id=customer, account=account, task=task, rows=rows)

    def _select(self, condition: str, *values: object) -> Iterator[StoredRequest]:
        rows = list(self._db.rows(f"SELECT {_COLUMNS} FROM requests WHERE {condition}", *values))
        return (StoredRequest(*row[:6], RequestState(row[6]), *row[7:]) for row in rows)  # type: ignore[call-arg]

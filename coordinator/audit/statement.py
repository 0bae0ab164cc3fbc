"""What each node is owed, and what each customer has used."""

import bisect
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.domain.requests import FAR_SECONDS, Usage
from meritnet.coordinator.ledger import Ledger
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.result import Published


class Payout(Published):
    id: str
    name: str
    account: str | None
    task: str | None = None  # only in a statement by task
    payout: int


def check_range(ledger: Ledger, start: int | None, end: int | None) -> range:
    """Both ends count. An end that lies in the future is refused, since a later run would give more for it."""
    latest = ledger.results.latest()
    first, last = start or 1, latest if end is None else end
    if last > latest or first > last + (end is None):
        raise UsageError(f"the ledger has results 1 to {latest}, so there is no range from {first} to {last}")
    return range(first, last + 1)


def booked_times(settled: Iterable[float]) -> list[float]:
    """The moment to which each result belongs. They never fall, so that a period which is over never gains a result.

    So while a clock is behind, results belong to the latest time that it had shown. A clock that was over a year
    ahead would hold every later result in the future. Its results belong to the moment when it was put right.
    """
    booked: list[float] = []
    leap = 0  # the place of the latest result that came over a year after the one before
    for moment in settled:
        if leap and booked[leap - 1] <= moment < booked[leap] - FAR_SECONDS:
            booked[leap:], leap = [moment] * (len(booked) - leap), 0
        elif booked and moment > booked[-1] + FAR_SECONDS:
            leap = len(booked)
        booked.append(max([moment, *booked[-1:]]))
    return booked


def results_in_period(ledger: Ledger, since: datetime | None, until: datetime | None) -> range:
    booked = booked_times(datetime.fromisoformat(at).timestamp() for at in ledger.results.settled_times())
    first = bisect.bisect_left(booked, since.timestamp()) if since else 0
    return range(first + 1, (bisect.bisect_left(booked, until.timestamp()) if until else len(booked)) + 1)


def owed(ledger: Ledger, sequences: range, members: Members | None, by_task: bool = False) -> list[Payout]:
    """Largest first. A node goes by its latest name in the range, and a former member by its last account."""
    totals, latest = Counter[tuple[str, str]](), dict[str, int]()
    for sequence, task, node, payout in ledger.results.payouts(sequences):
        totals[node, task * by_task] += payout
        latest[node] = sequence
    accounts = ledger.accounts() | (members.accounts if members else {})
    names = {node: line.name for node in latest if (line := ledger.results.line(latest[node], node))}
    return [
        Payout(
            id=node,
            name=names[node],
            account=accounts.get(node),
            payout=payout,
            **{"task": task} if task else {},
        )
        for (node, task), payout in sorted(totals.items(), key=lambda entry: (-entry[1], entry[0]))
    ]


def used(ledger: Ledger, since: date | None, until: date | None) -> list[Usage]:
    """By customer, account and task, largest first."""
    lines = ledger.requests.usage(str(since or date.min), str(until or date.max))
    return sorted(lines, key=lambda one: (-one.rows, one.id, one.task, one.account or ""))

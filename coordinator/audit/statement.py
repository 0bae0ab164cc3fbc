"""What each node is owed, and what each customer has used."""

from datetime import date
from typing import Annotated

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.domain.requests import Usage
from meritnet.coordinator.ledger import Ledger
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.result import Published
from meritnet.protocol.records.schema import key


class Payout(Published):
    id: Annotated[str, key("id")]
    name: Annotated[str, key("name")]
    account: Annotated[str | None, key("account")]
    payout: Annotated[int, key("payout")]


def check_range(ledger: Ledger, start: int | None, end: int | None) -> range:
    """Both ends count. An end that lies in the future is refused, since a later run would give more for it."""
    latest = ledger.results.latest()
    first, last = start or 1, latest if end is None else end
    if last > latest or first > last + (end is None):
        raise UsageError(f"the ledger has results 1 to {latest}, so there is no range from {first} to {last}")
    return range(first, last + 1)


def owed(ledger: Ledger, sequences: range, members: Members | None) -> list[Payout]:
    """Largest first. A node goes by its latest name in the range."""
    totals: dict[str, int] = {}
    latest: dict[str, int] = {}
    for sequence, node, payout in ledger.results.payouts(sequences):
        totals[node], latest[node] = totals.get(node, 0) + payout, sequence
    accounts = members.accounts if members else {}
    names = {node: line.name for node in totals if (line := ledger.results.line(latest[node], node))}
    ranked = sorted(totals, key=lambda node: (-totals[node], node))
    return [Payout(id=id, name=names[id], account=accounts.get(id), payout=totals[id]) for id in ranked]


def used(ledger: Ledger, since: date | None, until: date | None) -> list[Usage]:
    """By customer and task, largest first. A customer goes by its latest account in the period."""
    totals: dict[tuple[str, str], Usage] = {}
    for day in ledger.requests.answered(str(since or date.min), str(until or date.max)):
        before = totals.get((day.id, day.task))
        totals[day.id, day.task] = day.model_copy(update={"rows": day.rows + (before.rows if before else 0)})
    return sorted(totals.values(), key=lambda one: (-one.rows, one.id, one.task))

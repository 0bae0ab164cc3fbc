"""What each node is owed over a range of results."""

from typing import Any

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.protocol.errors import UsageError

FIELDS = ("id", "name", "account", "payout")


def check_range(ledger: Ledger, start: int | None, end: int | None) -> range:
    """Both ends count. An end that lies in the future is refused, since a later run would give more for it."""
    tip = ledger.results.tip()[0]
    first, last = start or 1, tip if end is None else end
    if last > tip or first > last + (end is None):
        raise UsageError(f"the ledger has results 1 to {tip}, so there is no range from {first} to {last}")
    return range(first, last + 1)


def owed(ledger: Ledger, sequences: range, members: Members | None) -> list[dict[str, Any]]:
    """Largest first. A node goes by its latest name in the range."""
    totals: dict[str, int] = {}
    latest: dict[str, int] = {}
    for sequence, node, payout in ledger.results.payouts(sequences):
        totals[node], latest[node] = totals.get(node, 0) + payout, sequence
    accounts = members.accounts if members else {}
    return [
        {
            "id": node,
            "name": (ledger.results.line(latest[node], node) or {})["name"],
            "account": accounts.get(node),
            "payout": total,
        }
        for node, total in sorted(totals.items(), key=lambda entry: (-entry[1], entry[0]))
    ]

"""What customers are billed and nodes are paid for jobs. It all comes from the ledger, so it outlasts a restart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from meritnet.coordinator.domain.requests import Bill, BillKey
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.web.paging import View
from meritnet.protocol.records.result import Fee


class _Paid(NamedTuple):
    day: str
    node: str
    price: int


class PublishedFees:
    """One task's results of fees, added up. There is one a minute, so each is read only once."""

    def __init__(self, ledger: Ledger, task: str) -> None:
        self._ledger, self._task, self._read_to = ledger, task, 0
        self._rows, self._checks = Counter[_Paid](), Counter[_Paid]()
        self.names: dict[str, str] = {}

    def by_node(self, since: str) -> dict[str, list[Fee]]:
        """For each of its prices, from that day on."""
        latest = self._ledger.results.latest()
        for day, line in list(self._ledger.fees.published(self._task, self._read_to, since)):
            self.names[line.id] = line.name
            for fee in line.fees or ():
                self._rows[_Paid(day, line.id, fee.price)] += fee.rows
                self._checks[_Paid(day, line.id, fee.price)] += fee.checks
        self._read_to = latest
        sums = defaultdict[tuple[str, int], list[int]](lambda: [0, 0])
        for key in list(self._rows):
            if key.day < since:
                del self._rows[key], self._checks[key]
            else:
                sums[key.node, key.price][0] += self._rows[key]
                sums[key.node, key.price][1] += self._checks[key]
        fees = defaultdict[str, list[Fee]](list)
        for (node, price), (rows, checks) in sorted(sums.items()):
            fees[node].append(Fee(price=price, rows=rows, checks=checks))
        return dict(fees)


def fee_totals(fees: Iterable[Fee]) -> View:
    parts = [(fee.price * fee.rows, fee.price * fee.checks) for fee in fees]
    for_rows, for_checks = sum(rows for rows, _ in parts), sum(checks for _, checks in parts)
    return {"for_rows": for_rows, "for_checks": for_checks, "paid": for_rows + for_checks}


def billed(bills: Iterable[Bill]) -> View:
    """As `meritnet usage` counts: credited rows are not among the `rows`."""
    rows = credited = cost = 0
    for bill in bills:
        rows += bill.answered - bill.credited
        credited += bill.credited
        cost += bill.cost
    # A credit for an earlier period can leave a period with less than nothing.
    per_row = cost / rows if rows > 0 and cost >= 0 else None
    return {"rows": rows, "credited": credited, "cost": cost, "cost_per_row": per_row}


def by_customer(bills: Mapping[BillKey, Bill], today: str) -> list[View]:
    """One for each customer and account, the largest first."""
    days = defaultdict[tuple[str, str], dict[str, Bill]](dict)
    for key, bill in bills.items():
        days[key.customer, key.account][key.day] = bill
    customers: list[View] = [
        {
            "id": customer,
            "account": account or None,
            "today": billed(bill for day, bill in own.items() if day >= today),
            "week": billed(own.values()),
        }
        for (customer, account), own in sorted(days.items())
    ]
    return sorted(customers, key=lambda one: -one["week"]["rows"])

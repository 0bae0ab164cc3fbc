"""A task's page of serving, and a node's part in it, as plain data. No customer's row ever reaches this process."""

import bisect
import itertools
import math
from collections.abc import Mapping
from functools import cache, partial

from meritnet.coordinator.domain.requests import day_of
from meritnet.coordinator.domain.routes import NETWORK, QUALITY_SECONDS, StoredRoute
from meritnet.coordinator.domain.serving_counts import LATENCY_BUCKETS, Latencies, ServingCounts
from meritnet.coordinator.domain.status import StatusSnapshot
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.serving.stored_curve import distinct_names
from meritnet.coordinator.web.explanation import explain_fees
from meritnet.coordinator.web.paging import Paging, View
from meritnet.coordinator.web.serving.curves import Curves
from meritnet.coordinator.web.serving.money import PublishedFees, billed, by_customer, fee_totals
from meritnet.coordinator.web.serving.public import HELD_SECONDS
from meritnet.coordinator.web.views import NotFound
from meritnet.protocol.records.signing import timestamp
from meritnet.protocol.text import short

CAUSES = {
    "busy": "Too many requests were waiting",
    "not_a_customer": "The key is not a customer's",
    "quota": "The day's quota of rows was used up",
    "bad_rows": "The rows did not fit the task, or were too many",
    "no_nodes": "No node could be asked",
    "unanswered": "The nodes gave no answer to the rows",
    "open_round": "The rows were those of an open round",
    "closed": "The task was closed",
    "expired": "The customer's time ran out before the answer was ready",
}
PERCENTILES = (50, 95, 99)


class ServingViews:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._curves = ledger, Curves(ledger)
        self._published = cache(partial(PublishedFees, ledger))
        self._late: dict[str, tuple[float, View]] = {}

    def task(self, name: str, paging: Paging, snapshot: StatusSnapshot, is_operator: bool) -> View:
        ledger, state = self._ledger, next((one for one in snapshot.tasks if one.name == name), None)
        takes_customers, counts = bool(state and state.takes_customers), state.serving if state else None
        if not (takes_customers or ledger.requests.total_of_task(name).answered):
            raise NotFound(f"There is no task {name} with customers.")
        is_late = not is_operator and counts is not None and counts.checks_left is not None
        money = self._late_money(name, snapshot) if is_late else self._money(name, snapshot)
        stored = ledger.routes.get(name) if counts else None
        names = self._names(name, stored, counts)
        view = money | {
            "name": name,
            "takes_customers": takes_customers,
            "is_operator": is_operator,
            "is_late": is_late,
            "names": names,
            "budget": counts.budget if counts else None,
            "requests": _requests(counts) if counts else None,
            "paid_nodes": [one | {"name": names[one["id"]]} for one in money["paid_nodes"]],
            "customers": paging.cut(money["customers"], dict) if is_operator else None,
            "checks": counts and {"sent": counts.checks, "left_today": counts.checks_left},
            "suspended": _suspended(counts) if counts else [],
            "suspected": _suspected(counts) if counts else [],
        }
        if not (counts and stored and (latest := ledger.rounds.latest(name))):
            return view | {"route": None, "curve": None, "metric": None, "quality": []}
        metrics = kind_of(rules := ledger.rounds.rules(latest)).metrics
        return view | {
            "route": _route(stored, counts, names),
            "curve": self._curves.get(name, stored, rules, names),
            "metric": metrics.row_metric,
            "quality": _quality(counts, names, metrics.table[metrics.row_metric].is_loss),
        }

    def of_node(self, node: str, snapshot: StatusSnapshot) -> list[View]:
        """For each task in which it serves customers, or has been paid for that this week."""
        found, week = [], _week_of(snapshot)
        for task in snapshot.tasks:
            if (counts := task.serving) is None:
                continue
            fees = self._published(task.name).by_node(week).get(node, [])
            stored = self._ledger.routes.get(task.name)
            own = {
                "place": next((one for one in _places(stored, counts) if one["id"] == node), None)
                if stored
                else None,
                "suspended": next((one for one in _suspended(counts) if one["id"] == node), None),
                "suspected": next((one for one in _suspected(counts) if one["id"] == node), None),
                "steps": [step._asdict() for step in explain_fees(fees, "Fees")] if fees else [],
            }
            if any(own.values()):
                found.append({"task": task.name, "week_from": week} | own)
        return found

    def _money(self, task: str, snapshot: StatusSnapshot) -> View:
        """Its `customers` are only for the operator."""
        ledger, today, week = self._ledger, day_of(snapshot.taken_at), _week_of(snapshot)
        bills, fees = ledger.requests.of_task(task, week), self._published(task).by_node(week)
        nodes = [{"id": node} | fee_totals(own) for node, own in fees.items()]
        pending = ledger.fees.pending(task)
        return {
            "today": today,
            "week_from": week,
            "billed": {
                "today": billed(bill for key, bill in bills.items() if key.day >= today),
                "week": billed(bills.values()),
                "ever": billed([ledger.requests.total_of_task(task)]),
            },
            "paid": fee_totals(fee for own in fees.values() for fee in own),
            "paid_nodes": sorted(nodes, key=lambda one: -one["paid"]),
            "owed_for_rows": sum(key.price * rows for key, rows in pending.items() if not key.is_check),
            "customer_count": len({key.customer for key in bills}),
            "customers": by_customer(bills, today),
        }

    def _late_money(self, task: str, snapshot: StatusSnapshot) -> View:
        """Bills count customers' rows too; see public.py."""
        read_at, money = self._late.get(task, (-math.inf, {}))
        if abs(snapshot.taken_at - read_at) >= 2 * HELD_SECONDS:
            self._late[task] = snapshot.taken_at, (money := self._money(task, snapshot))
        return money

    def _names(self, task: str, stored: StoredRoute | None, counts: ServingCounts | None) -> dict[str, str]:
        names = dict(self._published(task).names)
        if counts:
            seen = {node for sums in counts.quality.values() for node in sums} | set(
                stored.prices if stored else ()
            )
            for node in seen - {NETWORK, *names, *(stored.names if stored else ())}:
                names[node] = line.name if (line := self._ledger.results.latest_line(node)) else ""
        names |= stored.names if stored else {}
        return distinct_names({node: name or short(node) for node, name in names.items()})


def _week_of(snapshot: StatusSnapshot) -> str:
    return day_of(snapshot.taken_at - QUALITY_SECONDS)


def _requests(counts: ServingCounts) -> View:
    return {
        "since": timestamp(counts.since),
        "answered": sum(counts.latencies),
        "rows": counts.rows,
        "held_back_rows": counts.held_back,
        "refused": counts.outcomes.total(),
        "refusals": [
            {"cause": cause, "meaning": CAUSES[cause], "requests": count}
            for cause, count in (+counts.outcomes).most_common()
        ],
        "latency": _latency(counts),
    }


def _latency(counts: Latencies) -> View | None:
    """In seconds. A percentile is the upper end of its bucket, and None beyond the last."""
    if not (total := sum(counts.latencies)):
        return None
    so_far, ends = list(itertools.accumulate(counts.latencies)), (*LATENCY_BUCKETS, None)
    within = {f"p{share}": ends[bisect.bisect_left(so_far, total * share / 100)] for share in PERCENTILES}
    return {"mean": counts.seconds / total} | within


def _places(stored: StoredRoute, counts: ServingCounts) -> list[View]:
    """Stages count from 1. A spare has none, and is listed only once it has had a job."""
    planned = {
        node: (number, stage.share)
        for number, stage in enumerate(stored.plan.stages, 1)
        for node in stage.nodes
    }
    return [
        {
            "id": node,
            "stage": planned[node][0] if node in planned else None,
            "planned_share": planned[node][1] if node in planned else None,
            "price": stored.prices.get(node),
        }
        for node in {**planned, **counts.nodes}
        if node not in counts.suspended and (node in planned or counts.nodes[node].rows)
    ]


def _route(stored: StoredRoute, counts: ServingCounts, names: Mapping[str, str]) -> View:
    nodes, every_row = _places(stored, counts), counts.rows + counts.checks
    for node in nodes:
        own = counts.nodes.get(node["id"])
        node |= {
            "name": names.get(node["id"], ""),
            "rows": own.rows if own else 0,
            # A node may also have answered rows whose requests then expired.
            "share": min(1.0, (own.rows if own else 0) / every_row) if every_row else None,
            "late_jobs": own.late if own else 0,
            "latency": _latency(own) if own else None,
        }
    return {"planned_cost": stored.plan.cost, "nodes": nodes}


def _quality(counts: ServingCounts, names: Mapping[str, str], is_loss: bool) -> list[View]:
    """The joint answer comes first, and has no id."""
    seen: dict[str, View] = {node: {} for node in (NETWORK, *counts.route)}
    for source, by_node in counts.quality.items():
        for node, sums in by_node.items():
            if sums.rows:
                seen.setdefault(node, {})[source] = {"rows": sums.rows, "value": sums.value(is_loss)}
    nothing = dict.fromkeys(("rounds", "checks", "feedback"))
    return [{"id": node or None, "name": names.get(node)} | nothing | own for node, own in seen.items()]


def _suspended(counts: ServingCounts) -> list[View]:
    return [
        {"id": node}
        | one.model_dump(include={"name", "times", "evidence"})
        | {"since": timestamp(one.since), "until": timestamp(one.until or 0)}
        for node, one in counts.suspended.items()
    ]


def _suspected(counts: ServingCounts) -> list[View]:
    return [
        {"id": node} | one.model_dump() | {"since": timestamp(one.since)}
        for node, one in counts.alerts.items()
    ]

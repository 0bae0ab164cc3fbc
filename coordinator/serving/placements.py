"""Telling the operator which route is in use, and each node why it is on it or not."""

from collections.abc import Mapping

from meritnet.coordinator.domain.routes import Plan, Suspension
from meritnet.coordinator.serving.jobs import Channel
from meritnet.coordinator.serving.route import Route
from meritnet.coordinator.serving.task_view import TaskView
from meritnet.protocol.records.signing import in_utc
from meritnet.protocol.text import listed, short
from meritnet.protocol.wire.serving import Placement

SENT_AT_ONCE = 100


def describe_plan(plan: Plan, names: Mapping[str, str]) -> str:
    first, *later = (listed(names.get(node, short(node)) for node in stage.nodes) for stage in plan.stages)
    steps = [
        f"the least sure {stage.share:.0%} also to {nodes}"
        if stage.share
        else f"a few also to {nodes}, to compare"
        for stage, nodes in zip(plan.stages[1:], later, strict=True)
    ]
    cost = [
        f"a row costs about {plan.cost:,.3g}" if plan.cost < 100 else f"a row costs about {plan.cost:,.0f}"
    ]
    return "; ".join([f"customers' rows go to {first}", *steps, *cost * bool(plan.cost)])


class Placements:
    def __init__(self) -> None:
        self._told: dict[str, tuple[int, str]] = {}  # by node: which arrival of it, and what
        self._told_for: object = None

    def send(
        self, channel: Channel, view: TaskView, route: Route | None, suspended: Mapping[str, Suspension]
    ) -> None:
        roster, task = channel.roster, view.resolved.name
        state = id(route), id(view.standings), id(view.resolved), id(suspended), roster.arrivals[task]
        if state == self._told_for:
            return
        online, sent = roster.serving(task), 0
        self._told = {node: told for node, told in self._told.items() if node in online}
        for node in online:
            if not (presence := roster.nodes[node]).capacity:
                continue
            reason = _why(node, presence.price, view, route, suspended.get(node))
            if self._told.get(node) != (told := (presence.arrival, reason)):
                is_on = route is not None and node in route.on_route and node not in suspended
                placement = Placement(
                    task=task, on_route=is_on, is_suspended=node in suspended, reason=reason
                )
                channel.outbox.private(node, placement)
                self._told[node] = told
                if (sent := sent + 1) == SENT_AT_ONCE:
                    return
        self._told_for = state


def _why(node: str, price: int, view: TaskView, route: Route | None, suspension: Suspension | None) -> str:
    budget = view.resolved.config.budget_per_row
    if suspension:
        return f"it is suspended, and is checked again from {in_utc(suspension.until or 0)}: {suspension.evidence}"
    if route and (stage := route.on_route.get(node)) is not None:
        if not route.plan.stages[stage].share:
            return "it is asked for a second opinion on some rows"
        return (
            "it is asked about the rows that are still in doubt" if stage else "it is asked about every row"
        )
    if node not in view.standings.earning:
        return "its task score is not above the pay threshold"
    if price and not budget:
        return "it has a price, and the task has no budget for fees"
    if price > budget:
        return f"its price of {price:,} is too high for what it adds, with a budget of {budget:,g} a row"
    spare = "; it is a spare" if route and node in route.spares else ""
    return f"other nodes give as good an answer for no more money{spare}"

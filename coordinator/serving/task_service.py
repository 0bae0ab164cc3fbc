"""Serving one task: its route, and the requests that are on their way."""

import logging
import math
from collections import Counter
from collections.abc import Mapping

from meritnet.coordinator.domain.jobs import JobQueue
from meritnet.coordinator.domain.requests import FeeKey
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.domain.routes import StoredRoute
from meritnet.coordinator.domain.serving_counts import ServingCounts
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.scoring.joint.panel import best_earners
from meritnet.coordinator.serving.billing import Billing
from meritnet.coordinator.serving.budget import Budget
from meritnet.coordinator.serving.checks import CheckSource
from meritnet.coordinator.serving.dispatch import Dispatcher
from meritnet.coordinator.serving.jobs import Channel
from meritnet.coordinator.serving.placements import Placements, describe_plan
from meritnet.coordinator.serving.relaying import RelayGuard
from meritnet.coordinator.serving.requests import OpenRequest, Refusal
from meritnet.coordinator.serving.route import SPARES, Offer, RouteKeeper
from meritnet.coordinator.serving.task_view import TaskView
from meritnet.coordinator.serving.watch import Watch
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol import limits
from meritnet.protocol.clients.request_rows import size_of
from meritnet.protocol.text import counted, listed

log = logging.getLogger("meritnet.coordinator")


class TaskService:
    def __init__(self, channel: Channel, jobs: JobQueue, ledger: Ledger, view: TaskView, wall: float) -> None:
        self.name, self.view, self._ledger, self._channel = view.resolved.name, view, ledger, channel
        self.routes, self.counts, self.budget = RouteKeeper(jobs), ServingCounts(since=wall), Budget()
        self._checks, self._placements = CheckSource(ledger, channel.random), Placements()
        self.watch = Watch(view.resolved, ledger, self._checks)
        self.dispatcher = Dispatcher(channel, view.resolved, self._checks, self.budget, self.counts)
        self.requests: dict[tuple[str, str], OpenRequest] = {}  # by customer and id
        self.why_no_nodes: str | None = None
        self._of_customer, self._bytes = Counter[str](), 0.0
        self._guard: RelayGuard | None = None
        self._stored = ledger.routes.get(self.name)
        self._logged_route: list[set[str]] = []
        self._logged_old: set[str] = set()

    def restart(self, channel: Channel) -> None:
        """On a new connection, once its requests have ended."""
        before, self._channel, self._placements = self.dispatcher, channel, Placements()
        self.dispatcher = Dispatcher(channel, before.task, self._checks, self.budget, self.counts)
        self.dispatcher.jobs.workers = before.jobs.workers

    def fits(self, task: ResolvedTask) -> bool:
        """Whether its route and the rows that wait still mean the same in the task as it is now."""
        own = self.dispatcher.task
        if own is task:
            return True
        assert own.requests and task.requests
        columns = (
            [(one.name, one.type, one.shape) for one in terms.columns]
            for terms in (own.requests, task.requests)
        )
        return own.dataset.kind.layout == task.dataset.kind.layout and next(columns) == next(columns)

    def follow(self, view: TaskView, moment: Moment, is_roll_call: bool) -> None:
        """Take up new standings and settings, and nodes that have come or gone."""
        self.view, dispatcher, config = view, self.dispatcher, view.resolved.config
        dispatcher.task, dispatcher.earning = view.resolved, view.standings.earning
        self.budget.per_row = config.budget_per_row
        self._checks.follow(view.sampler, moment.wall)
        self.review_nodes(moment.wall)
        offer, stored = self._offer(), self._stored
        if self.routes.offer is None and stored and stored.budget == offer.budget and view.labelled:
            # The nodes have not all spoken yet, and the search would take a while.
            self.routes.follow(offer._replace(prices=stored.prices), view.labelled, moment.now, stored.plan)
        elif not self.why_no_nodes and not (is_roll_call and stored and self.routes.offer):
            self.routes.follow(offer, view.labelled, moment.now)
        if not is_roll_call and (self.why_no_nodes or self.routes.is_for(offer, view.labelled)):
            route = None if self.why_no_nodes else self.routes.route
            self._placements.send(self._channel, view, route, self.watch.suspended)
        for node in dispatcher.jobs.workers.keys() - view.standings.nodes.keys():
            del dispatcher.jobs.workers[node]

    def review_nodes(self, wall: float) -> None:
        self.watch.review(self.routes.route, self.view, self.dispatcher, wall)
        self.dispatcher.suspended = self.watch.suspended.keys()

    def advance(self, now: float) -> float:
        """Returns when it is next due."""
        if (route := self.routes.route) is None:
            return math.inf
        self.dispatcher.advance(route, now)
        self.watch.send_checks(route, self.dispatcher, now)
        return self.dispatcher.jobs.due_at

    def take_settled(self, billing: Billing, wall: float) -> bool:
        """Inside a transaction. Returns whether the nodes are due for a review."""
        settled, self.dispatcher.settled, is_due = self.dispatcher.settled, [], False
        for batch in settled:
            if batch.checks:
                self.counts.checks += len(batch.checks.labels)
                paid = {
                    key: int(rows[batch.customer_rows :].sum()) for key, rows in batch.paid_rows().items()
                }
                self.owe(billing, paid, is_check=True)
            is_due |= self.watch.take_batch(batch, wall)
        return is_due

    def owe(self, billing: Billing, rows: Mapping[tuple[str, int], int], is_check: bool) -> None:
        """`rows` are by node and price."""
        for (node, price), count in rows.items():
            billing.fees[FeeKey(self.name, node, price, is_check)] += count
            self.dispatcher.jobs.workers[node].counts.fees += price * count

    def collect_route(self) -> None:
        if not self.routes.collect():
            return
        route, offer, standings = self.routes.route, self.routes.offer, self.view.standings.nodes
        assert route and offer
        self._checks.most_cost = route.price_of(route.nodes)
        self._checks.last_stage = sum(bool(stage.share) for stage in route.plan.stages[1:])
        self.budget.dearest = max(route.price_of(stage.nodes) for stage in route.stages)
        names = {node: standings[node].name for node in offer.prices if node in standings}
        stored = StoredRoute(
            plan=route.plan, budget=offer.budget, prices=offer.prices, names=names, in_rounds=route.in_rounds
        )
        if stored != self._stored:
            with self._ledger.transaction():
                self._ledger.routes.put(self.name, stored)
            self._stored = stored
        if (stages := [set(stage.nodes) for stage in route.stages]) != self._logged_route:
            self._logged_route = stages
            log.info("%s: %s", self.name, describe_plan(route.plan, names))

    def status(self) -> ServingCounts:
        route, workers = self.routes.route, self.dispatcher.jobs.workers
        known = {
            "route": [node for node in route.on_route if node not in self.watch.suspended] if route else [],
            "nodes": {node: workers[node].counts for node in route.nodes if node in workers} if route else {},
            "budget": self.view.resolved.config.budget_per_row,
            "checks_left": self._checks.left_today,
            "alerts": self.watch.alerts(route, self.view),
            "suspended": self.watch.suspended,
            "quality": self.watch.quality | {"rounds": route.in_rounds if route else {}},
        }
        return self.counts.model_copy(update=known).model_copy(deep=True)

    def _offer(self) -> Offer:
        """Also sets `why_no_nodes`."""
        view, roster, suspended = self.view, self._channel.roster, self.watch.suspended
        online, config = roster.serving(self.name), view.resolved.config
        skilled = [node for node in view.standings.earning if node in online]
        able = {node for node in skilled if roster.nodes[node].capacity}
        if old := set(skilled) - able - self._logged_old:
            self._logged_old |= old
            names = listed(sorted(online[node] for node in old))
            log.warning(
                "%s: %s cannot serve customers: its capacity is 0, or it must upgrade", self.name, names
            )
        trusted, budget = able - suspended.keys(), config.budget_per_row
        affordable = {node for node in trusted if roster.nodes[node].price <= budget}
        # Better nodes that are too dear must not crowd out the ones that can be paid.
        best = best_earners(view.standings, trusted if budget else affordable)
        best += best_earners(view.standings, affordable)[:SPARES]
        prices = {node: roster.nodes[node].price for node in best}
        on_time = self.dispatcher.usable(prices)
        if affordable.intersection(on_time):
            prices = {node: prices[node] for node in on_time}
        problems = {
            "no node has shown skill in a settled round yet": view.standings.earning,
            "none of the nodes that have shown skill is online": skilled,
            "the nodes that have shown skill take no jobs; they may have to upgrade meritnet": able,
            "the nodes that have shown skill are suspended": trusted,
            "the nodes that have shown skill cost more than its budget_per_row": affordable,
        }
        self.why_no_nodes = next((problem for problem, nodes in problems.items() if not nodes), None)
        return Offer(
            view.resolved.rules,
            prices,
            budget,
            config.check_share > 0,
            sorted(suspended.keys() & view.standings.earning),
        )

    def guard(self, view: TaskView) -> RelayGuard | None:
        if view.open_rows is None:
            self._guard = None
        elif self._guard is None or self._guard.round != view.open_rows.round:
            self._guard = RelayGuard(view.open_rows.round, view.open_rows.packed())
        return self._guard

    def check_room(self, customer: str) -> None:
        """A customer with no request on its way is let in, so that another cannot keep it out."""
        is_full = (
            len(self.requests) >= limits.MAX_WAITING_REQUESTS
            or self._bytes >= limits.MAX_WAITING_REQUEST_BYTES
        )
        waiting = self._of_customer[customer]
        if (
            is_full
            or waiting >= limits.MAX_WAITING_OF_A_CUSTOMER
            or (waiting and 2 * self._bytes >= limits.MAX_WAITING_REQUEST_BYTES)
            or (waiting and not self.dispatcher.has_room(self.routes.route))
        ):
            busy = f"task {self.name} is busy, with {counted(len(self.requests), 'request')} on their way"
            raise Refusal("busy", f"{busy}; try again soon")

    def add(self, request: OpenRequest) -> None:
        self.requests[request.customer, request.id] = request
        self._of_customer[request.customer] += 1
        self._bytes += request.rows * request.row_bytes
        self.dispatcher.add(request)

    def keep_only_own_rows(self, request: OpenRequest) -> None:
        """The others of its message were not let in. They must neither stay in memory, nor hide its size."""
        own = slice(request.start, request.start + request.rows)
        columns = {name: values[own].copy() for name, values in request.columns.items()}
        size = size_of(columns)
        self._bytes += size - request.rows * request.row_bytes
        request.columns, request.start, request.row_bytes = columns, 0, size / request.rows

    def remove(self, request: OpenRequest) -> None:
        del self.requests[request.customer, request.id]
        request.is_over, self._bytes = True, self._bytes - request.rows * request.row_bytes
        self._of_customer[request.customer] -= 1
        if not self._of_customer[request.customer]:
            del self._of_customer[request.customer]

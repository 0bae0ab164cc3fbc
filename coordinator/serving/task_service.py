"""Serving one task: its route, and the requests that are on their way."""

import logging
from collections import Counter

from meritnet.coordinator.domain.jobs import JobQueue
from meritnet.coordinator.domain.status import ServingCounts
from meritnet.coordinator.scoring.joint.panel import best_earners
from meritnet.coordinator.serving.dispatch import Channel, Dispatcher
from meritnet.coordinator.serving.relaying import RelayGuard
from meritnet.coordinator.serving.requests import OpenRequest, Refusal
from meritnet.coordinator.serving.route import RouteKeeper
from meritnet.coordinator.serving.task_view import TaskView
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol import limits
from meritnet.protocol.clients.request_rows import size_of
from meritnet.protocol.text import counted, listed, short

log = logging.getLogger("meritnet.coordinator")


class TaskService:
    def __init__(
        self, channel: Channel, routes: RouteKeeper, task: ResolvedTask, counts: ServingCounts
    ) -> None:
        self.name, self.routes, self.counts, self._roster = task.name, routes, counts, channel.roster
        self.dispatcher = Dispatcher(channel, task)
        self.requests: dict[tuple[str, str], OpenRequest] = {}  # by customer and id
        self.why_no_nodes: str | None = None
        self._of_customer, self._bytes = Counter[str](), 0.0
        self._guard: RelayGuard | None = None
        self._logged_route: list[str] = []
        self._logged_old: set[str] = set()

    @classmethod
    def new(cls, channel: Channel, jobs: JobQueue, task: ResolvedTask) -> "TaskService":
        return cls(channel, RouteKeeper(jobs), task, ServingCounts())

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

    def follow(self, view: TaskView, now: float) -> None:
        """Take up new standings, and nodes that have come or gone."""
        online, presences, dispatcher = self._roster.serving(self.name), self._roster.nodes, self.dispatcher
        dispatcher.task, dispatcher.allowed = view.resolved, view.standings.earning
        skilled = [node for node in view.standings.earning if node in online]
        able = {node for node in skilled if presences[node].capacity}
        nodes = dispatcher.usable(best_earners(view.standings, able), now)
        self.routes.follow(view.resolved.rules, nodes, view.labelled, now)
        if old := set(skilled) - able - self._logged_old:
            self._logged_old |= old
            names = listed(sorted(online[node] for node in old))
            log.warning(
                "%s: %s cannot serve customers: its capacity is 0, or it must upgrade", self.name, names
            )
        if nodes:
            self.why_no_nodes = None
        elif skilled:
            self.why_no_nodes = (
                "the nodes that have shown skill take no jobs; they may have to upgrade meritnet"
            )
        elif view.standings.earning:
            self.why_no_nodes = "none of the nodes that have shown skill is online"
        else:
            self.why_no_nodes = "no node has shown skill in a settled round yet"
        for node in dispatcher.workers.keys() - view.standings.nodes.keys():
            del dispatcher.workers[node]

    def collect_route(self) -> None:
        if (
            self.routes.collect()
            and (route := self.routes.route)
            and set(route.panel.nodes) != set(self._logged_route)
        ):
            self._logged_route, online = route.panel.nodes, self._roster.serving(self.name)
            names = listed(online.get(node, short(node)) for node in route.panel.nodes)
            log.info("%s: customers' rows go to %s", self.name, names)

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

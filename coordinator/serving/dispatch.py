"""One task's requests on their way through the nodes.

    A row is        when                                        it becomes
    waiting         each node of the first stage has room       sent, with all rows that wait, as one job for each node
                    the queue is long, and a spare has room     sent, to that spare, unless its request is the next
    sent            every node has replied or is late, and
                        it is sure, or the budget is spent      answered
                        a later stage can take it               sent, with the other rows that wait for those nodes
                        it has an answer                        answered
                        a spare has not been asked              sent, to the best such spare
                        a late node may well still answer       sent, as before
                        none of these holds                     unanswered
    in any state    its request expires                         dropped

A late job is sent again until its node replies or the job expires. Until then that node gets no new job, unless
there is no other node. Nothing here changes a standing.
"""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Set

import numpy as np

from meritnet.coordinator.domain.serving_counts import ServingCounts
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS
from meritnet.coordinator.serving.batch import SURE, UNANSWERED, Batch, Part
from meritnet.coordinator.serving.budget import Budget, Funds
from meritnet.coordinator.serving.checks import Checks, CheckSource
from meritnet.coordinator.serving.job_answers import read_job_answer
from meritnet.coordinator.serving.jobs import Channel, Piece, SentJob, SentJobs
from meritnet.coordinator.serving.onward import next_step
from meritnet.coordinator.serving.requests import OpenRequest
from meritnet.coordinator.serving.route import Route
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol import limits
from meritnet.protocol.wire.serving import JobAnswer

log = logging.getLogger("meritnet.coordinator")

LONGEST_RESEND_SECONDS = 30.0
CHECK_SECONDS = 30.0  # for a job of checks, until a customer has shown how long jobs usually may take


class Dispatcher:
    def __init__(
        self, channel: Channel, task: ResolvedTask, checks: CheckSource, budget: Budget, counts: ServingCounts
    ) -> None:
        self.task, self._channel, self._checks, self._counts = task, channel, checks, counts
        self.jobs, self.budget = SentJobs(channel), budget
        self.finished: list[OpenRequest] = []  # for the caller to take, as is the next
        self.settled: list[Batch] = []
        self.earning: Set[str] = frozenset()  # only these may see customers' rows, unless they are suspended
        self.suspended: Set[str] = frozenset()
        self.customers_at = -math.inf  # when their rows were last sent
        self._alone: Batch | None = None  # the latest with only checks
        self._waiting: deque[OpenRequest] = deque()
        self._waiting_rows = 0
        self._queues = defaultdict[str, deque[Piece]](deque)  # of rows that go on, by node
        self._usual_seconds = CHECK_SECONDS

    def add(self, request: OpenRequest) -> None:
        self._waiting.append(request)
        self._waiting_rows += request.rows

    def has_room(self, route: Route | None, share: float = 1) -> bool:
        """Whether the rows that wait are few, by how fast the route has lately been."""
        nodes = route.stages[0].nodes if route else ()
        return all(self._waiting_rows < share * self.jobs.room(node) for node in nodes)

    @property
    def has_checks_out(self) -> bool:
        return self._alone is not None and bool(self._alone.awaited) and not self._alone.is_over

    def can_check(self, route: Route) -> bool:
        """Whether its first stage can take a job now, also if that is a suspended node."""
        nodes, online = route.stages[0].nodes, self._channel.roster.serving(self.task.name)
        return all(node in online for node in nodes) and bool(self.jobs.free_places(nodes))

    def usable(self, prices: dict[str, int]) -> list[str]:
        """Those that take jobs now at these prices, without the ones that are late unless there is no other."""
        roster = self._channel.roster
        online, presences = roster.serving(self.task.name), roster.nodes
        able = [
            node
            for node, price in prices.items()
            if node in online
            and node in self.earning
            and node not in self.suspended
            and presences[node].capacity
            and presences[node].price <= price
        ]
        return [node for node in able if node not in self._channel.late] or able

    def take_answer(self, node: str, reply: JobAnswer, now: float) -> bool:
        """Whether it is the answer to one of this task's jobs."""
        if (job := self.jobs.answered(node, reply.id, now)) is None:
            return False
        answers, problem = read_job_answer(job.pieces[0].batch.kind, reply, job.rows)
        start = 0
        for batch, rows in job.pieces:
            own, start = slice(start, start + len(rows)), start + len(rows)
            if not batch.is_over:
                if answers:
                    batch.take(node, rows, answers.of_rows(own))
                if problem and len(job.pieces) == 1:
                    batch.problem = problem
                batch.has_reply = True
                self._stop_waiting(batch, node, now)
        return True

    def advance(self, route: Route, now: float) -> None:
        for job in self.jobs.overdue(now):
            self._on_late(job, now)
        while any([self._send_queued(node, now) for node in list(self._queues)]):  # noqa: C419 (each node's turn)
            pass
        while self._waiting and self._start_batch(route, now):
            pass

    def send_checks(self, route: Route, checks: Checks, now: float) -> None:
        """With no customer's row."""
        self._alone = self._start(route, [], checks, route.stages[0].nodes, now)

    def drop_ended(self) -> None:
        """The rows of requests that have expired or were refused."""
        self._waiting = deque(request for request in self._waiting if not request.is_over)
        self._waiting_rows = sum(request.rows - request.sent for request in self._waiting)

    def _start_batch(self, route: Route, now: float) -> bool:
        usable, budget = self.usable(route.prices), self.budget.per_row
        spares = [node for node in route.spares if node in usable and route.prices[node] <= budget]
        nodes = [node for node in route.stages[0].nodes if node in usable]
        nodes = nodes if nodes and route.price_of(nodes) <= budget else spares[:1]
        overflows = bool(nodes) and not self.jobs.free_places(nodes)
        if overflows:  # in place of being refused, the latest requests get a weaker answer
            is_long = len(self._waiting) > 1 and not self.has_room(route, 1 / 2)
            nodes = [node for node in spares if is_long and self.jobs.free_places([node])][:1]
        if not nodes:
            return False
        # What waits is spread over the nodes' free places, which work side by side.
        most = math.ceil(self._waiting_rows / self.jobs.free_places(nodes))
        most = max(1, min(most, self._most_rows(nodes)))
        if overflows:
            self._start(route, self._take_rows(most, -1), None, nodes, now)
            return True
        self._usual_seconds = self._waiting[0].expires_at - now
        # Checks take the place of customers' rows, or the size of their job would give them away.
        checks = self._checks.among(most)
        self._start(
            route, self._take_rows(most - (len(checks.labels) if checks else 0), 0), checks, nodes, now
        )
        return True

    def _most_rows(self, nodes: list[str]) -> int:
        most = min(limits.MAX_JOB_ROWS, limits.MAX_REQUEST_BYTES // self.task.dataset.kind.answers.max_bytes)
        return int(min(most, *(self.jobs.workers[node].most_rows for node in nodes)))

    def _take_rows(self, most: int, end: int) -> list[Part]:
        """From the first requests, or if `end` is -1, from the last ones."""
        parts: list[Part] = []
        room = float(limits.MAX_REQUEST_BYTES)
        while len(self._waiting) > -end and most:
            request = self._waiting[end]
            rows = min(most, request.rows - request.sent)
            if parts and rows * request.row_bytes > room:
                break
            parts.append(Part(request, request.sent, rows))
            request.sent += rows
            self._waiting_rows -= rows
            most, room = most - rows, room - rows * request.row_bytes
            if request.sent == request.rows:
                del self._waiting[end]
        return parts

    def _start(
        self, route: Route, parts: list[Part], checks: Checks | None, nodes: list[str], now: float
    ) -> Batch:
        funds = Funds.of(self.budget, sum(part.rows for part in parts))
        expires_at = now + self._usual_seconds if checks else -math.inf
        batch = Batch(self.task.dataset.kind, route, parts, funds, checks, expires_at, 0, {*nodes}, {*nodes})
        self._checks.count_customers_rows(funds.rows)
        self.jobs.send(self.task, [Piece(batch, np.arange(len(batch.is_open)))], nodes, now)
        self.customers_at = now if parts else self.customers_at
        return batch

    def _send_queued(self, node: str, now: float) -> bool:
        """Whether it has done anything. One job has the rows of as many batches as fit."""
        queue, pieces, rows, size = self._queues[node], list[Piece](), 0, 0.0
        batch = queue[0].batch
        if batch.is_over or now >= batch.expires_at or node not in self.usable(batch.route.prices):
            queue.popleft()
            self._stop_waiting(batch, node, now)
        elif self.jobs.free_places([node]):
            most = self._most_rows([node])
            while queue and queue[0].batch.route.prices[node] == batch.route.prices[node]:
                rows, size = rows + len(queue[0].rows), size + queue[0].batch.size
                if pieces and (rows > most or size > limits.MAX_REQUEST_BYTES):
                    break
                pieces.append(queue.popleft())
            self.jobs.send(self.task, pieces, [node], now)
        else:
            return False
        if not queue:
            del self._queues[node]
        return True

    def _on_late(self, job: SentJob, now: float) -> None:
        self.jobs.mark_late(job, now + min(now - job.sent_at, LONGEST_RESEND_SECONDS))
        may_reply = (
            job.node in self._channel.roster.nodes and job.node in self.earning and now < job.expires_at
        )
        if may_reply:
            job.resend()
        else:
            self.jobs.forget(job)
        for batch, _ in job.pieces:
            if not may_reply:
                batch.asked.discard(job.node)  # a caller that has repeated its request may wait longer
            self._stop_waiting(batch, job.node, now, may_reply)

    def _stop_waiting(self, batch: Batch, node: str, now: float, may_reply: bool = False) -> None:
        batch.awaited.discard(node)
        (batch.late.add if may_reply else batch.late.discard)(node)
        if not (batch.awaited or batch.is_over or now >= batch.expires_at):
            self._move_on(batch, now)

    def _move_on(self, batch: Batch, now: float) -> None:
        try:
            ranks = batch.draft()
        except NUMERIC_ERRORS as error:
            log.error("%s: the answers for a customer cannot be combined: %r", self.task.name, error)
            batch.problem, ranks = "the nodes' answers could not be combined", None
        keep = np.zeros(len(batch.is_open), bool)
        if ranks is not None and (batch.stage + 1 < len(batch.route.stages) or ranks.min() < SURE):
            usable = self.usable(batch.route.prices)
            full = [node for node in self._queues if self._queued_rows(node) >= self.jobs.room(node)]
            step = next_step(batch, ranks, usable, full, self._channel.random)
            self._counts.held_back += step.held_back
            if len(step.rows):
                keep[step.rows], batch.stage = True, step.stage
                paying = int(np.count_nonzero(step.rows < batch.customer_rows))
                batch.funds.set_aside(paying * batch.route.price_of(step.nodes))
                batch.asked.update(step.nodes)
                batch.awaited.update(step.nodes)
                for node in step.nodes:
                    self._queues[node].append(Piece(batch, step.rows))
            # A node whose times are not known yet may just be slow.
            elif any(not batch.has_reply or not self.jobs.workers[node].is_known for node in batch.late):
                keep = ranks == UNANSWERED
        batch.settle(keep)
        self.finished += batch.finished_requests(now)
        if not batch.is_open.any():
            self.settled.append(batch)

    def _queued_rows(self, node: str) -> int:
        return sum(len(piece.rows) for piece in self._queues[node])

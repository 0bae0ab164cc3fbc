"""One task's requests on their way through the nodes.

    A row is        when                                        it becomes
    waiting         each node of the route has room             sent, with all rows that wait, as one job for each node
    sent            every node has replied or is late, and
                        one of them has answered it             answered
                        a spare has not been asked              sent, to the best such spare
                        a late node may well still answer       sent, as before
                        none of these holds                     unanswered
    in any state    its request expires                         dropped

A late job is sent again until its node replies or the job expires. Until then that node gets no new job, unless
there is no other node. Nothing here changes a standing.
"""

import logging
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Set
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.network.roster import Roster
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS
from meritnet.coordinator.serving.batch import Batch, Part
from meritnet.coordinator.serving.requests import OpenRequest
from meritnet.coordinator.serving.route import Route
from meritnet.coordinator.serving.workers import Worker
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol import limits
from meritnet.protocol.wire.serving import Job, JobAnswer

log = logging.getLogger("meritnet.coordinator")

MOST_SPARES = 2  # that are asked about one row, besides the route
QUEUE_SECONDS = 2.0  # of the route's work may wait, or two jobs if that is more
LONGEST_RESEND_SECONDS = 30.0


@dataclass(frozen=True)
class Channel:
    """How jobs leave. All tasks share it, since a node's capacity is for all of them."""

    outbox: Outbox
    roster: Roster
    entropy: Callable[[int], bytes]
    started_at: float  # when the coordinator's uptime was 0
    run: bytes
    busy: Counter[str] = field(default_factory=Counter)  # the jobs that each node has
    late: Counter[str] = field(default_factory=Counter)  # those of them that are late


@dataclass(eq=False)
class SentJob:
    node: str
    batch: Batch
    rows: NDArray[np.intp]  # of the batch
    resend: Callable[[], None]
    sent_at: float
    due_at: float
    expires_at: float
    is_late: bool = False


class Dispatcher:
    def __init__(self, channel: Channel, task: ResolvedTask) -> None:
        self.task, self._channel = task, channel
        self.workers: defaultdict[str, Worker] = defaultdict(Worker)
        self.finished: list[OpenRequest] = []  # for the caller to take
        self.allowed: Set[str] = frozenset()  # the nodes that may see customers' rows
        self._waiting: deque[OpenRequest] = deque()
        self._waiting_rows = 0
        self._jobs: dict[bytes, SentJob] = {}

    def add(self, request: OpenRequest) -> None:
        self._waiting.append(request)
        self._waiting_rows += request.rows

    def has_room(self, route: Route | None) -> bool:
        """Whether the rows that wait are few, by how fast the route has lately been."""
        nodes = self._channel.roster.nodes
        for node in route.panel.nodes if route else ():
            if node in nodes and (worker := self.workers[node]).is_known:
                room = max(
                    2 * min(worker.most_rows, limits.MAX_JOB_ROWS), QUEUE_SECONDS * worker.rows_per_second
                )
                if self._waiting_rows >= room * nodes[node].capacity:
                    return False
        return True

    def usable(self, nodes: list[str], now: float) -> list[str]:
        """Those that are online and take jobs, without the ones that are late unless there is no other."""
        roster = self._channel.roster
        online = roster.serving(self.task.name)
        able = [
            node for node in nodes if node in online and node in self.allowed and roster.nodes[node].capacity
        ]
        return [node for node in able if node not in self._channel.late] or able

    def take_answer(self, node: str, reply: JobAnswer, now: float) -> bool:
        """Whether it is the answer to one of this task's jobs."""
        if (job := self._jobs.get(reply.id)) is None or job.node != node:
            return False
        self._forget(reply.id)
        self.workers[node].answered(len(job.rows), now - job.sent_at)
        if not job.batch.is_over:
            job.batch.take(node, job.rows, reply)
            self._move_on(job.batch, now)
        return True

    def advance(self, route: Route | None, now: float) -> float:
        """Returns when a job will be late."""
        for job_id, job in [one for one in self._jobs.items() if now >= one[1].due_at]:
            self._on_late(job_id, job, now)
        while route and self._waiting and self._start_batch(route, now):
            pass
        return min((job.due_at for job in self._jobs.values()), default=math.inf)

    def drop_ended(self) -> None:
        """The rows of requests that have expired or were refused."""
        self._waiting = deque(request for request in self._waiting if not request.is_over)
        self._waiting_rows = sum(request.rows - request.sent for request in self._waiting)

    def close(self) -> None:
        for job_id in list(self._jobs):
            self._forget(job_id)

    def _start_batch(self, route: Route, now: float) -> bool:
        usable, presences, busy = (
            self.usable(route.nodes, now),
            self._channel.roster.nodes,
            self._channel.busy,
        )
        nodes = [node for node in route.panel.nodes if node in usable] or usable[:1]
        if not nodes or any(busy[node] >= presences[node].capacity for node in nodes):
            return False
        kind = self.task.dataset.kind
        most = min(limits.MAX_JOB_ROWS, limits.MAX_REQUEST_BYTES // kind.answers.max_bytes)
        most = int(min(most, *(self.workers[node].most_rows for node in nodes)))
        # What waits is spread over the nodes' free places, which work side by side.
        free = min(presences[node].capacity - busy[node] for node in nodes)
        batch = Batch(kind, route, self._take_rows(max(1, min(most, math.ceil(self._waiting_rows / free)))))
        self._send(batch, nodes, now)
        return True

    def _take_rows(self, most: int) -> list[Part]:
        parts: list[Part] = []
        room = float(limits.MAX_REQUEST_BYTES)
        while self._waiting and most:
            request = self._waiting[0]
            rows = min(most, request.rows - request.sent)
            if parts and rows * request.row_bytes > room:
                break
            parts.append(Part(request, request.sent, rows))
            request.sent += rows
            most, room, self._waiting_rows = (
                most - rows,
                room - rows * request.row_bytes,
                self._waiting_rows - rows,
            )
            if request.sent == request.rows:
                self._waiting.popleft()
        return parts

    def _send(self, batch: Batch, nodes: list[str], now: float) -> None:
        channel, task, rows = self._channel, self.task, np.flatnonzero(batch.is_open)
        # A customer's ids never leave its process, but a model of such a task may expect some.
        ids = [f"job-{row}" for row in range(len(rows))] if task.config.share_ids else None
        packed = task.dataset.pack_columns(batch.open_columns(), ids)
        expires_at = batch.expires_at
        for node in nodes:
            job = Job(
                id=channel.entropy(16),
                task=task.name,
                kind=batch.kind.name,
                run=channel.run,
                expires=expires_at - channel.started_at,
                rows=packed,
                row_count=len(rows),
                answer_shape=list(batch.kind.form.shape),
                max_packet=channel.outbox.max_packet,
            )
            resend = channel.outbox.private(node, job)
            late_at = (
                now + self.workers[node].late_after(len(rows)) + len(packed) / limits.JOB_BYTES_PER_SECOND
            )
            self._jobs[job.id] = SentJob(node, batch, rows, resend, now, min(late_at, expires_at), expires_at)
            channel.busy[node] += 1
            batch.asked.add(node)

    def _on_late(self, job_id: bytes, job: SentJob, now: float) -> None:
        if not job.is_late:
            job.is_late = True
            self.workers[job.node].counts.late += 1
            self._channel.late[job.node] += 1
        job.due_at = min(now + min(now - job.sent_at, LONGEST_RESEND_SECONDS), job.expires_at)
        if job.node in self._channel.roster.nodes and job.node in self.allowed and now < job.expires_at:
            job.resend()
        else:
            self._forget(job_id)
            job.batch.asked.discard(job.node)  # a caller that has repeated its request may wait longer
        if not job.batch.is_over:
            self._move_on(job.batch, now)

    def _move_on(self, batch: Batch, now: float) -> None:
        pending = [job for job in self._jobs.values() if job.batch is batch]
        if now >= batch.expires_at or not all(job.is_late for job in pending):
            return
        try:
            batch.combine()
        except NUMERIC_ERRORS as error:
            log.error("%s: the answers for a customer cannot be combined: %r", self.task.name, error)
            batch.problem, batch.is_open[:] = "the nodes' answers could not be combined", False
        if batch.is_open.any():
            spares = [node for node in self.usable(batch.route.nodes, now) if node not in batch.asked]
            if spares and len(batch.asked.difference(batch.route.panel.nodes)) < MOST_SPARES:
                self._send(batch, spares[:1], now)
            # A node whose times are not known yet may just be slow.
            elif not any(not batch.replied or not self.workers[job.node].is_known for job in pending):
                batch.is_open[:] = False
        self.finished += batch.finished_requests()

    def _forget(self, job_id: bytes) -> None:
        job, channel = self._jobs.pop(job_id), self._channel
        for counts in (channel.busy, channel.late) if job.is_late else (channel.busy,):
            counts[job.node] -= 1
            if not counts[job.node]:
                del counts[job.node]

"""The jobs that one task has out with its nodes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.network.roster import Roster
from meritnet.coordinator.serving.batch import Batch, Rows
from meritnet.coordinator.serving.workers import Worker
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.serving import Job

QUEUE_SECONDS = 2.0  # of a node's work may wait, or two jobs if that is more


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

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(int.from_bytes(self.entropy(32)))


class Piece(NamedTuple):
    batch: Batch
    rows: Rows


@dataclass(eq=False)
class SentJob:
    id: bytes
    node: str
    pieces: list[Piece]
    rows: int
    resend: Callable[[], None]
    sent_at: float
    due_at: float
    expires_at: float
    is_late: bool = False


class SentJobs:
    def __init__(self, channel: Channel) -> None:
        self.workers: defaultdict[str, Worker] = defaultdict(Worker)
        self._channel, self._jobs = channel, dict[bytes, SentJob]()

    @property
    def due_at(self) -> float:
        return min((job.due_at for job in self._jobs.values()), default=math.inf)

    def free_places(self, nodes: list[str]) -> int:
        """At the one of these live nodes that has the fewest."""
        channel = self._channel
        return max(0, min(channel.roster.nodes[node].capacity - channel.busy[node] for node in nodes))

    def room(self, node: str) -> float:
        """The rows that may wait for it."""
        presence, worker = self._channel.roster.nodes.get(node), self.workers[node]
        if presence is None or not worker.is_known:
            return math.inf
        two_jobs = 2 * min(worker.most_rows, limits.MAX_JOB_ROWS)
        return max(two_jobs, QUEUE_SECONDS * worker.rows_per_second) * presence.capacity

    def send(self, task: ResolvedTask, pieces: list[Piece], nodes: list[str], now: float) -> None:
        """One job to each node. Checks get random places among the rows of their batch."""
        channel, first = self._channel, pieces[0].batch
        pieces = [
            Piece(one, channel.random.permutation(rows) if one.checks else rows) for one, rows in pieces
        ]
        rows = sum(len(piece.rows) for piece in pieces)
        # A customer's ids never leave its process, but a model of such a task may expect some.
        ids = [f"job-{row}" for row in range(rows)] if task.config.share_ids else None
        packed = task.dataset.pack_columns(_columns(pieces), ids)
        expires_at = max(piece.batch.expires_at for piece in pieces)
        for node in nodes:
            job = Job(
                id=channel.entropy(16),
                task=task.name,
                kind=first.kind.name,
                run=channel.run,
                expires=expires_at - channel.started_at,
                rows=packed,
                row_count=rows,
                answer_shape=list(first.kind.form.shape),
                max_packet=channel.outbox.max_packet,
                price=first.route.prices[node],
                is_trial=first.route.is_trial,
            )
            resend = channel.outbox.private(node, job)
            late_at = now + self.workers[node].late_after(rows) + len(packed) / limits.JOB_BYTES_PER_SECOND
            self._jobs[job.id] = SentJob(
                job.id, node, pieces, rows, resend, now, min(late_at, expires_at), expires_at
            )
            channel.busy[node] += 1

    def answered(self, node: str, job_id: bytes, now: float) -> SentJob | None:
        if (job := self._jobs.get(job_id)) is None or job.node != node:
            return None
        self.forget(job)
        self.workers[node].answered(job.rows, now - job.sent_at)
        return job

    def overdue(self, now: float) -> list[SentJob]:
        return [job for job in self._jobs.values() if now >= job.due_at]

    def mark_late(self, job: SentJob, again_at: float) -> None:
        if not job.is_late:
            job.is_late = True
            self.workers[job.node].counts.late += 1
            self._channel.late[job.node] += 1
        job.due_at = min(again_at, job.expires_at)

    def forget(self, job: SentJob) -> None:
        del self._jobs[job.id]
        for counts in (self._channel.busy, self._channel.late) if job.is_late else (self._channel.busy,):
            counts[job.node] -= 1
            if not counts[job.node]:
                del counts[job.node]

    def close(self) -> None:
        for job in list(self._jobs.values()):
            self.forget(job)


def _columns(pieces: list[Piece]) -> dict[str, Array]:
    batch, rows = pieces[0]
    if len(pieces) == 1 and len(rows) == len(batch.is_open) and not batch.checks:
        return batch.columns
    return {name: np.concatenate([one.columns[name][own] for one, own in pieces]) for name in batch.columns}

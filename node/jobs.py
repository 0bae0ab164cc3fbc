"""The jobs that a node holds, with no socket, clock or model in it.

The driver takes jobs from `ready`, and calls `finish` for each once the model is free of it.
"""

import logging
import math
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from typing import Protocol

from meritnet.node.batch import Batch, decode_batch
from meritnet.node.earnings import Earnings
from meritnet.node.models.predictions import Predictions
from meritnet.protocol import limits
from meritnet.protocol.clients.remote_clock import RemoteClock
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.text import counted
from meritnet.protocol.transport.parcels import make_parcels
from meritnet.protocol.wire.columns import downcast_integers, encode_column
from meritnet.protocol.wire.messages import Failure, Parcel
from meritnet.protocol.wire.serving import Job, JobAnswer

REPORT_SECONDS = 60.0

Key = tuple[str, bytes, bytes]  # the coordinator, its run, and the job's id


class Send(Protocol):
    def __call__(self, coordinator: str, message: Parcel, *, bulk: bool) -> None: ...


@dataclass(frozen=True, slots=True)
class HeldJob:
    coordinator: str
    job: Job
    clock: RemoteClock
    earnings: Earnings  # in its task

    @property
    def key(self) -> Key:
        return self.coordinator, self.job.run, self.job.id

    @property
    def expires_at(self) -> float:
        """By the node's own clock."""
        return self.job.expires - self.clock.offset if self.job.run == self.clock.run else -math.inf

    def decode(self) -> Batch:
        job = self.job
        return decode_batch(
            job.rows, rows=job.row_count, task=job.task, kind=job.kind, id_prefix=job.id.hex()[:12]
        )


class Jobs:
    def __init__(self, identity: Identity, capacity: int, send: Send, log: logging.Logger) -> None:
        self.capacity = capacity
        self.ready: deque[HeldJob] = deque()
        self.heard_at = -math.inf  # of the latest job
        self._identity, self._send, self._tally = identity, send, _Tally(log)
        self._waiting: dict[Key, HeldJob] = {}
        self._started: set[Key] = set()
        self._answers: OrderedDict[Key, list[Parcel]] = OrderedDict()
        self._answer_bytes = 0

    def __len__(self) -> int:
        return len(self._waiting) + len(self._started)

    def add(self, held: HeldJob, now: float) -> None:
        """A job that finds no room gets no reply, so the coordinator treats it as a lost one."""
        key, self.heard_at = held.key, now
        if key in self._waiting or key in self._started:
            return
        if held.expires_at <= now:
            self._tally.counts["expired"] += 1
        elif key in self._answers:
            self._send_all(held.coordinator, self._answers[key])
        elif self._has_room(held, now):
            self._waiting[key] = held
        else:
            self._tally.counts["dropped for lack of room"] += 1

    def has_taken(self, held: HeldJob) -> bool:
        return any(held.key in jobs for jobs in (self._waiting, self._started, self._answers))

    def refuse(self, held: HeldJob, reason: str) -> None:
        """With a reply, so that its rows go to another node at once."""
        failure = Failure(status="error", reason=reason)
        self._send_all(held.coordinator, self._encrypt(held, failure))
        self._tally.add(held.job, failure)

    def advance(self, now: float) -> None:
        """Call it after all that has arrived, since a later heartbeat may show that a job is too old."""
        self._drop_expired(now)
        while self._waiting and len(self._started) < self.capacity:
            self._started.add(key := next(iter(self._waiting)))
            self.ready.append(self._waiting.pop(key))
        self._tally.report(now)

    def finish(self, held: HeldJob, outcome: Predictions | Failure | None, now: float) -> None:
        """None says that the job ran out of time."""
        self._started.remove(held.key)
        if outcome is None or held.expires_at <= now:
            self._tally.counts["expired"] += 1
            return
        parcels = self._encrypt(held, outcome)
        if _size(parcels) + len(parcels) * limits.ENVELOPE_BYTES > limits.MAX_PRIVATE_BYTES:
            reason = f"the predictions take over {limits.MAX_PRIVATE_BYTES // limits.MB} MB"
            parcels = self._encrypt(held, outcome := Failure(status="invalid", reason=reason))
        self._send_all(held.coordinator, parcels)
        if earned := self._tally.add(held.job, outcome):
            held.earnings.add(earned, min(held.expires_at, now + limits.MAX_REQUEST_SECONDS))
        self._answers[held.key] = parcels
        self._answer_bytes += _size(parcels)
        while len(self._answers) > limits.KEPT_JOB_ANSWERS or self._answer_bytes > limits.MAX_PRIVATE_BYTES:
            self._answer_bytes -= _size(self._answers.popitem(last=False)[1])

    def report(self) -> None:
        self._tally.report(math.inf)

    def _has_room(self, held: HeldJob, now: float) -> bool:
        def fits() -> bool:
            size = sum(len(one.job.rows) for one in (held, *self._waiting.values()))
            return len(self) < 2 * self.capacity + limits.WAITING_JOBS and size <= limits.WAITING_JOBS_BYTES

        if not fits():
            self._drop_expired(now)
        return fits()

    def _drop_expired(self, now: float) -> None:
        for key in [key for key, held in self._waiting.items() if held.expires_at <= now]:
            del self._waiting[key]
            self._tally.counts["expired"] += 1

    def _encrypt(self, held: HeldJob, outcome: Predictions | Failure) -> list[Parcel]:
        if isinstance(outcome, Failure):
            answer = JobAnswer(id=held.job.id, failure=outcome)
        else:
            answer = JobAnswer(
                id=held.job.id,
                predictions=downcast_integers(encode_column(outcome.values)),
                confidence=None if outcome.confidence is None else encode_column(outcome.confidence),
            )
        return make_parcels(self._identity, held.coordinator, answer, held.job.max_packet)

    def _send_all(self, coordinator: str, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            self._send(coordinator, parcel, bulk=len(parcels) > 1)


def _size(parcels: list[Parcel]) -> int:
    return sum(len(parcel.data) for parcel in parcels)


class _Tally:
    """One line for the first job, and then at most one a minute."""

    def __init__(self, log: logging.Logger) -> None:
        self.counts: Counter[str] = Counter()  # of the jobs that were not answered, by what became of them
        self._log, self._report_at = log, -math.inf
        self._jobs = self._rows = self._gaps = self._fees = 0
        self._problem: str | None = None

    def add(self, job: Job, outcome: Predictions | Failure) -> int:
        """Returns the job's fee."""
        if isinstance(outcome, Failure):
            self.counts["failed"] += 1
            self._problem = outcome.reason
            return 0
        self._jobs += 1
        self._rows += job.row_count
        self._gaps += (gaps := outcome.gaps)
        self._fees += (fee := job.price * (job.row_count - gaps))
        self._problem = outcome.problem or self._problem
        return fee

    def report(self, now: float) -> None:
        if now < self._report_at or not (self._jobs or self.counts):
            return
        news = [f"{counted(self._jobs, 'job')} answered, with {counted(self._rows, 'row')}"]
        news += [f"{counted(self._fees, 'unit')} earned, by its own count"] if self._fees else []
        news += [f"{counted(self._gaps, 'row')} left out"] if self._gaps else []
        news += [f"{counted(count, 'job')} {fate}" for fate, count in self.counts.items()]
        news += [f"the latest problem: {self._problem}"] if self._problem else []
        self._log.log(logging.WARNING if self._problem else logging.INFO, "customers: %s", "; ".join(news))
        self._jobs = self._rows = self._gaps = self._fees = 0
        self._problem, self._report_at = None, now + REPORT_SECONDS
        self.counts.clear()

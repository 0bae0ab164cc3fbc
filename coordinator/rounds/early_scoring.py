"""Evaluating answers as they arrive, so that a round's result follows soon after its last answer.

This only saves time. Settling evaluates whatever is missing here, such as the answers from before a restart.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from meritnet.coordinator.domain.jobs import Job, JobQueue
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import NEWEST_VERSION, Rules
from meritnet.coordinator.scoring.evaluation import Evaluations, NodeEvaluation, Submission, evaluator
from meritnet.coordinator.scoring.scorer import scorer_of
from meritnet.protocol import limits

MAX_WAITING_BYTES = 16 * limits.MB  # if answers come faster than they are scored, the rest are left out


class EarlyScoring:
    def __init__(self, rules: Rules, truth: Truth) -> None:
        self.evaluations = Evaluations()
        self._evaluator: Callable[[], Callable[[Submission], NodeEvaluation]] = cache(
            lambda: evaluator(scorer_of(rules), truth)
        )
        self._waiting: dict[str, Submission] = {}
        self._waiting_bytes = 0
        self._job: Job[Evaluations] | None = None
        self._in_job: set[str] = set()  # its nodes, without those that have revised their answer since
        # With these, the labels or the loss that count are known only when the round settles.
        waits = rules.delayed_labels or rules.peer_scored or rules.loss
        self._is_possible = not waits and rules.version == NEWEST_VERSION

    def add(self, submission: Submission, size: int) -> None:
        self.evaluations.pop(submission.node, None)
        self._waiting.pop(submission.node, None)
        self._in_job.discard(submission.node)
        if self._is_possible and self._waiting_bytes < MAX_WAITING_BYTES:
            self._waiting[submission.node] = submission
            self._waiting_bytes += size

    def collect(self) -> None:
        if self._job and self._job.is_done:
            job, self._job = self._job, None
            with suppress(Exception):  # settling meets it again, and reports it
                self.evaluations |= {node: one for node, one in job.result().items() if node in self._in_job}

    def start(self, jobs: JobQueue) -> None:
        if self._waiting and self._job is None:
            batch, make = self._waiting, self._evaluator
            self._waiting, self._waiting_bytes, self._in_job = {}, 0, set(batch)
            self._job = jobs.start(lambda _: {node: make()(one) for node, one in batch.items()})

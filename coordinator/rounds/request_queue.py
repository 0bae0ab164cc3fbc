"""Customers' requests while they wait: which go into the next round, and storing how they end."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.requests import RequestState, StoredRequest
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.network.roster import Roster
from meritnet.coordinator.rounds.jobs import JobQueue
from meritnet.coordinator.rounds.opening import Draft
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.scoring.joint.panel import MAX_VOTES, best_earners
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.records.signing import in_utc
from meritnet.protocol.text import counted, printable
from meritnet.protocol.transport.chunks import stride_for
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.encoding import digest
from meritnet.protocol.wire.messages import Outcome

log = logging.getLogger("meritnet.coordinator")

ROLL_CALL_SECONDS = 3.0  # after the link has come up, a node that has not spoken may still be there


def outcome_of(request: StoredRequest, answer: bytes | None, max_packet: int) -> Outcome:
    """`answer` is the sealed one, if it has been answered and that is still kept."""
    known = partial(Outcome, request=request.id, attempt=request.attempt)
    if request.state is not RequestState.ANSWERED:
        return known(refusal=request.reason)
    if answer is None:
        return known(
            refusal="these rows were answered and counted long ago, and the answer is no longer kept"
        )
    return known(hash=digest(answer), sealed=answer if len(answer) <= stride_for(max_packet) else None)


@dataclass
class RequestQueue:
    ledger: Ledger
    outbox: Outbox
    roster: Roster
    jobs: JobQueue
    roll_call_ends_at: float = math.inf  # from then on, a node that is not live is gone

    def start(self, now: float) -> None:
        self.roll_call_ends_at = now + ROLL_CALL_SECONDS

    def why_refused(self, task: TaskState, customer: str, rows: int, now: float) -> str | None:
        """Why this request cannot be answered, if it cannot."""
        terms = task.resolved.requests if task.resolved else None
        if task.stopped:
            return f"task {task.name} opens no more rounds: {task.stopped}"
        if task.opens_later:
            return f"task {task.name} opens at {in_utc(task.opens_later)}"
        if terms is None or task.sampler is None:
            return (
                f"task {task.name} takes no customers; its operator can allow them with the key `customers`"
            )
        if not terms.admits(customer):
            return (
                f"this key is not a customer of task {task.name}; ask the operator to add its id, {customer}"
            )
        needed = terms.checks_for(min(rows, terms.most_rows) if terms.config.reuse else rows)
        if needed > (left := task.sampler.labelled_left()):
            return f"task {task.name} has too few labelled rows left to check the nodes: {left:,}, of {needed:,} needed"
        if not task.standings.earning:
            return f"task {task.name} has no voters yet: no node has shown skill in a settled round"
        if now >= self.roll_call_ends_at and not self._candidates(task):
            return f"task {task.name} has no voters now: none of the nodes that have shown skill is online"
        return None

    def are_ready(self, task: TaskState, moment: Moment) -> bool:
        """Whether a round can open for the requests that wait. Those that cannot be answered fail here."""
        if not task.requests or not task.is_idle:
            return False
        while first := next(iter(task.requests.values()), None):
            if (refusal := self.why_refused(task, first.customer, first.rows, moment.now)) is None:
                all_are_live = task.standings.earning <= self.roster.serving(task.name).keys()
                return all_are_live or moment.now >= self.roll_call_ends_at
            self.fail(task, [first], refusal, moment.wall)
        return False

    def draft(self, task: TaskState, random: np.random.Generator, moment: Moment) -> Draft | None:
        """The oldest requests that fit into one round, shuffled with its checks."""
        sampler, taken = task.sampler, self._take_rows(task, moment)
        if not taken or sampler is None or (terms := sampler.task.requests) is None:
            return None
        dataset, sizes = sampler.task.dataset, [task.requests[one].rows for one in taken]
        draw = sampler.pool.draw(random, terms.checks_for(sum(sizes)))
        blank = dataset.kind.labels.blank(sum(sizes))
        unknown = Truth(blank, np.zeros(len(blank), np.uint64), None if dataset.baseline is None else blank)
        order = random.permutation(len(blank) + len(draw.rows))
        columns = {}
        for name in dataset.features:
            parts = [*(rows[name] for rows in taken.values()), dataset.take(name, draw.rows)]
            columns[name] = np.concatenate(parts)[order]
        places = np.split(np.argsort(order), np.cumsum(sizes))
        return Draft(
            draw,
            dataset.pack_columns(columns),
            Truth.joined([unknown, sampler.task.truth(draw.rows)]).take(order),
            terms.rules,
            {one: own.tolist() for one, own in zip(taken, places, strict=False)},
            self._candidates(task)[: max(1, MAX_VOTES // (len(order) * dataset.kind.form.width))],
        )

    def _candidates(self, task: TaskState) -> list[str]:
        return best_earners(task.standings, self.roster.serving(task.name))

    def _take_rows(self, task: TaskState, moment: Moment) -> dict[str, dict[str, Array]]:
        """By request. The task may have changed since they were accepted, so they are checked again."""
        terms = task.resolved.requests if task.resolved else None
        assert terms is not None and task.sampler is not None
        taken: dict[str, dict[str, Array]] = {}
        rows = size = 0
        left = task.sampler.labelled_left()
        for request in list(task.requests.values()):
            is_alone, total = request.state is RequestState.ALONE, rows + request.rows
            has_room = total <= terms.most_rows and size <= limits.MAX_REQUEST_BYTES
            fits = has_room and terms.checks_for(total) <= left
            if taken and (is_alone or not fits or not terms.admits(request.customer)):
                break
            try:
                if not taken and (why := self.why_refused(task, request.customer, request.rows, moment.now)):
                    raise UsageError(why)
                content = self.ledger.requests.content(request.id) or b""
                taken[request.id] = terms.read_rows(content, request.rows)
            except (UsageError, BadMessage) as error:
                self.fail(task, [request], str(error), moment.wall)
                continue
            if is_alone:
                break
            rows, size = total, size + request.size
        return taken

    def ask_alone(self, task: TaskState, requests: list[StoredRequest]) -> None:
        together = counted(len(requests), "request")
        log.info("%s: a voter failed on %s together; each is asked again alone", task.name, together)
        alone = [replace(request, state=RequestState.ALONE) for request in requests]
        with self.ledger.transaction():
            for request in alone:
                self.ledger.requests.put(request, self.ledger.requests.content(request.id))
        task.requests |= {request.id: request for request in alone}

    def fail(self, task: TaskState, requests: list[StoredRequest], reason: str, wall: float) -> None:
        log.info("%s: %s failed: %s", task.name, counted(len(requests), "request"), reason)
        self.finish(task, dict.fromkeys(requests), RequestState.FAILED, printable(reason), wall)

    def finish(
        self,
        task: TaskState,
        answers: Mapping[StoredRequest, bytes | None],
        state: RequestState,
        reason: str | None,
        wall: float,
    ) -> None:
        """An answer is stored and counted in one transaction, and sent only then."""
        terms = task.resolved.requests if task.resolved else None
        done = {
            replace(one, state=state, reason=reason, changed_at=wall): own for one, own in answers.items()
        }
        with self.ledger.transaction():
            for request, answer in done.items():
                self.ledger.requests.put(request, answer)
                if answer:
                    account = terms.account(request.customer) if terms else None
                    self.ledger.requests.count(request, account, answered=request.rows)
        for request, answer in done.items():
            del task.requests[request.id]
            self.outbox.direct(
                request.customer, outcome_of(request, answer, self.outbox.max_packet), "reader"
            )

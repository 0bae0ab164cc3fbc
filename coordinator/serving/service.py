"""Answering customers. Like the rest of the core, it takes messages and the time, and fills the outbox.

Nothing is stored about a request until it is answered, since its customer sends it again after any outage.
The answer and its bill are stored together, before the answer leaves.
"""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from meritnet.coordinator.domain.jobs import JobQueue
from meritnet.coordinator.domain.requests import StoredAnswer
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.domain.serving_counts import ServingCounts
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.serving.billing import Billing
from meritnet.coordinator.serving.feedback import take_feedback
from meritnet.coordinator.serving.intake import RelayCheck, read_rows, terms_for, wire_bytes
from meritnet.coordinator.serving.jobs import Channel
from meritnet.coordinator.serving.reply_queue import ReplyQueue
from meritnet.coordinator.serving.requests import OpenRequest, Refusal
from meritnet.coordinator.serving.task_service import TaskService
from meritnet.coordinator.serving.task_view import TaskView
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.text import printable, short
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.transport.parcels import ParcelReader
from meritnet.protocol.wire.messages import Parcel
from meritnet.protocol.wire.serving import Feedback, JobAnswer, Reply, Request, Requests

log = logging.getLogger("meritnet.coordinator")

ROLL_CALL_SECONDS = 3.0  # after the link has come up, a node that has not spoken may still be there
REVIEW_SECONDS = 0.2  # between two looks at the nodes, the standings and what has expired
# Of messages that wait for the next step, or until the ledger is known to be the latest.
MOST_UNREAD, MOST_UNREAD_BYTES = 1_000, limits.MAX_WAITING_REQUEST_BYTES


class _New(NamedTuple):
    """A request without a stored answer."""

    request: Request
    start: int  # among the rows of its message
    was_billed: bool  # by an earlier version


class Service:
    def __init__(
        self,
        ledger: Ledger,
        outbox: Outbox,
        admission: Admission,
        jobs: JobQueue,
        refusals: ThrottledLog,
        view: Callable[[str], TaskView | None],
        entropy: Callable[[int], bytes],
        started_at: float,
    ) -> None:
        self._ledger, self._admission, self._jobs = ledger, admission, jobs
        self._refusals, self._view = refusals, view
        self._channel = Channel(outbox, admission.roster, entropy, started_at, b"")
        self._parcels, self._billing = ParcelReader(outbox.identity), Billing(ledger)
        self._tasks: dict[str, TaskService] = {}
        self._names: list[str] = []
        self._unread: list[tuple[str, Requests | Feedback]] = []
        self._unread_bytes = 0
        self._replies = ReplyQueue(outbox)
        self._review_at = self._roll_call_ends_at = 0.0

    @property
    def is_in_use(self) -> bool:
        return bool(self._names)

    def configure(self, names: Iterable[str], keep_answers: float) -> None:
        """`names` are the tasks that take customers."""
        self._names, self._keep_answers, self._review_at = list(names), keep_answers, 0.0

    def start(self, run: bytes, now: float) -> None:
        """On a new connection. Customers then send their requests again, and nodes drop their jobs."""
        self._channel = replace(self._channel, run=run)
        self._roll_call_ends_at, self._review_at, self._unread = now + ROLL_CALL_SECONDS, 0.0, []
        for task in self._tasks.values():
            self._close(task, None, now)
            task.restart(self._channel)

    def counts(self, name: str) -> ServingCounts | None:
        return task.status() if (task := self._tasks.get(name)) else None

    def receive(self, sender: str, parcel: Parcel, now: float) -> None:
        """Raises BadMessage."""
        match message := self._parcels.add(sender, parcel, now):
            case Requests() | Feedback():
                size = wire_bytes(message) if isinstance(message, Requests) else len(repr(message))
                self._unread_bytes = size + (self._unread_bytes if self._unread else 0)
                if len(self._unread) < MOST_UNREAD and self._unread_bytes <= MOST_UNREAD_BYTES:
                    self._unread.append((sender, message))
            case JobAnswer():
                any(task.dispatcher.take_answer(sender, message, now) for task in self._tasks.values())
            case None:
                pass
            case _:
                raise BadMessage("a coordinator takes no private message of its type")

    def advance(self, moment: Moment) -> float:
        """Returns when it is next due."""
        now = moment.now
        if not (self._names or self._tasks or self._unread):
            return math.inf
        for task in self._tasks.values():
            task.collect_route()
        if now >= self._review_at or (
            self._unread and any(task.why_no_nodes for task in self._tasks.values())
        ):
            self._review(moment)
        # Before new jobs are sent, so that none goes to a node which these answers have given away.
        if self._unread or self._billing.is_new_day(moment.wall) or self._has_answers():
            self._store(moment)
        due = [task.advance(now) for task in self._tasks.values()]
        if self._has_answers():
            self._store(moment)
        self._replies.send()
        is_busy = any(task.requests or task.watch.is_busy for task in self._tasks.values())
        return min([*due, self._review_at if is_busy else math.inf])

    def _has_answers(self) -> bool:
        return any(task.dispatcher.finished or task.dispatcher.settled for task in self._tasks.values())

    def _review(self, moment: Moment) -> None:
        now, self._review_at = moment.now, moment.now + REVIEW_SECONDS
        views = {name: view for name in self._names if (view := self._view(name))}
        for name, task in list(self._tasks.items()):
            if name not in views or not task.fits(views[name].resolved):
                self._close(
                    self._tasks.pop(name), Refusal("busy", f"task {name} has just changed; try again"), now
                )
        for name, view in views.items():
            if (service := self._tasks.get(name)) is None:
                service = self._tasks[name] = TaskService(
                    self._channel, self._jobs, self._ledger, view, moment.wall
                )
            service.follow(view, moment, now < self._roll_call_ends_at)
            refusal = self._no_nodes(service, now)
            for request in list(service.requests.values()):
                if now >= request.expires_at:
                    self._expire(service, request, now)
                elif refusal and not request.sent:
                    self._end(service, request, refusal, now)
            service.dispatcher.drop_ended()

    def _no_nodes(self, task: TaskService, now: float) -> Refusal | None:
        may_come = now < self._roll_call_ends_at and task.dispatcher.earning
        if task.why_no_nodes is None or may_come:
            return None
        return Refusal("no_nodes", f"task {task.name} cannot answer now: {task.why_no_nodes}")

    def _store(self, moment: Moment) -> None:
        unread, self._unread, to_review = self._unread, [], list[TaskService]()
        with self._ledger.transaction():
            if self._billing.is_new_day(moment.wall):
                self._billing.follow_calendar(moment.wall)
            for task in self._tasks.values():
                finished, task.dispatcher.finished = task.dispatcher.finished, []
                for request in finished:
                    self._finish(task, request, moment)
                if task.take_settled(self._billing, moment.wall):
                    to_review.append(task)
            for customer, message in unread:
                if isinstance(message, Feedback):
                    to_review += self._take_feedback(customer, message, moment.wall)
                elif message.run == self._channel.run:
                    self._take(customer, message, moment)
            self._billing.save()
        for task in dict.fromkeys(to_review):
            task.review_nodes(moment.wall)

    def _take_feedback(self, customer: str, message: Feedback, wall: float) -> list[TaskService]:
        """Returns its task, if that has learnt anything."""
        view, task = self._view(message.task), self._tasks.get(message.task)
        self._billing.save()
        reply, labelled = take_feedback(
            self._ledger, customer, message, view and view.resolved, wall, self._keep_answers
        )
        self._channel.outbox.private(customer, reply, "reader")
        if not (task and labelled):
            return []
        task.watch.take_feedback(task.routes.route, labelled, wall)
        return [task]

    def _take(self, customer: str, message: Requests, moment: Moment) -> None:
        view, uptime = self._view(message.task), moment.now - self._channel.started_at
        terms = view.resolved.requests if view else None
        account, may_ask = (terms.account(customer), terms.admits(customer)) if terms else (None, False)
        ids = [one.id for one in message.requests] + [one.id for one in message.undelivered]
        known = self._billing.find(customer, message.task, ids)
        new: list[_New] = []
        start = 0
        for request in message.requests:
            if uptime < request.expires:
                answer = known.get(request.id)
                # A former customer still gets what it has paid for, but is billed for nothing more.
                if answer is None or answer.content is None or not (may_ask or answer.is_billed):
                    new.append(_New(request, start, answer is not None))
                elif self._admission.allows_repeat(customer, len(answer.content), moment.now):
                    known[request.id] = self._deliver(
                        answer, request.attempt, request.expires - uptime, account, moment
                    )
            start += request.rows
        for claim in message.undelivered:
            if claim.id in known:
                known[claim.id] = self._billing.credit(known[claim.id], claim.attempt)
            self._replies.note(customer, claim)
        if new:
            self._admit(customer, message, view, new, moment.now)

    def _admit(
        self, customer: str, message: Requests, view: TaskView | None, new: list[_New], now: float
    ) -> None:
        task = self._tasks.get(message.task)
        if task and not (new := [one for one in new if not self._join(task, customer, one.request, now)]):
            return
        try:
            terms = terms_for(customer, message.task, view)
            assert view is not None and task is not None
            if refusal := self._no_nodes(task, now):
                raise refusal
            columns, row_bytes = read_rows(terms, message)
        except Refusal as refusal:
            for request, _, _ in new:
                self._refuse(task, customer, request.id, [request.attempt], refusal, now)
            return
        relaying = RelayCheck(task.guard(view), columns)
        added = []
        for request, start, was_billed in new:
            if self._join(task, customer, request, now):  # one message may hold it twice
                continue
            attempt = self._attempt(request, now)
            try:
                self._billing.check_quotas(terms, customer, request.rows + request.more_rows)
                task.check_room(customer)
                relaying.check(start, request.rows)
            except Refusal as refusal:
                self._refuse(task, customer, request.id, attempt, refusal, now)
            else:
                rows = columns, start, request.rows, row_bytes
                flags = was_billed, terms.takes_feedback(customer)
                added.append(OpenRequest(request.id, task.name, customer, attempt, *rows, now, *flags))
                task.add(added[-1])
                self._billing.hold(task.name, customer, request.rows)
        for one in added if len(added) < len(message.requests) else ():
            task.keep_only_own_rows(one)

    def _join(self, task: TaskService, customer: str, request: Request, now: float) -> bool:
        """Whether it is on its way already. It then gets that answer, even if a new request would be refused."""
        if (same := task.requests.get((customer, request.id))) is None:
            return False
        if now >= same.expires_at:
            self._expire(task, same, now)  # its jobs are over
            return False
        if len(same.attempts) < limits.MAX_ATTEMPTS:
            same.attempts |= self._attempt(request, now)
        return True

    def _attempt(self, request: Request, now: float) -> dict[bytes, float]:
        expires_at = self._channel.started_at + request.expires
        return {request.attempt: min(expires_at, now + limits.MAX_REQUEST_SECONDS)}

    def _finish(self, task: TaskService, request: OpenRequest, moment: Moment) -> None:
        if request.is_over:
            return
        resolved, now = task.dispatcher.task, moment.now
        content, rows = request.packed_answer(resolved.dataset.kind, moment.wall)
        if not rows:
            cause = f" ({request.problem})" if request.problem else ""
            self._end(task, request, Refusal("unanswered", f"no node could answer these rows{cause}"), now)
            return
        self._end(task, request, None, now)
        if not (waiting := {one: until - now for one, until in request.attempts.items() if until > now}):
            task.counts.outcomes["expired"] += 1
            return
        answer = request.stored(resolved.dataset.kind, content, rows, moment.wall)
        task.owe(self._billing, request.paid_rows(), is_check=False)
        task.counts.cost += answer.cost
        account = resolved.requests.account(request.customer) if resolved.requests else None
        for attempt, seconds in waiting.items():
            answer = self._deliver(answer, attempt, seconds, account, moment)
        task.counts.add(rows, now - request.arrived_at)

    def _deliver(
        self, answer: StoredAnswer, attempt: bytes, seconds: float, account: str | None, moment: Moment
    ) -> StoredAnswer:
        """`seconds` are left until the attempt expires."""
        self._replies.add(answer.customer, Reply(id=answer.id, attempt=attempt, answer=answer.content))
        return self._billing.deliver(
            answer, attempt, moment.wall + min(seconds, limits.MAX_REQUEST_SECONDS), account
        )

    def _end(self, task: TaskService, request: OpenRequest, refusal: Refusal | None, now: float) -> None:
        task.remove(request)
        self._billing.hold(task.name, request.customer, -request.rows)
        if refusal:
            self._refuse(task, request.customer, request.id, request.attempts, refusal, now)

    def _expire(self, task: TaskService, request: OpenRequest, now: float) -> None:
        task.counts.outcomes["expired"] += 1
        self._end(task, request, None, now)

    def _close(self, task: TaskService, refusal: Refusal | None, now: float) -> None:
        for request in list(task.requests.values()):
            self._end(task, request, refusal, now)
        task.dispatcher.jobs.close()

    def _refuse(
        self,
        task: TaskService | None,
        customer: str,
        request: str,
        attempts: Iterable[bytes],
        refusal: Refusal,
        now: float,
    ) -> None:
        reason = printable(str(refusal))
        for attempt in attempts:
            self._replies.add(
                customer, Reply(id=request, attempt=attempt, cause=refusal.cause, refusal=reason)
            )
        if task:
            task.counts.outcomes[refusal.cause] += 1
        # The log shows each text once in a while, and must hold no customer's value.
        logged = {"busy": "it is busy", "bad_rows": "its rows do not fit"}.get(refusal.cause, reason)
        self._refusals.add(now, f"refused a request from {short(customer)}", BadMessage(logged, "request"))

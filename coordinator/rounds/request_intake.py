"""Taking in customers' requests. Each is stored once, or refused with the reason."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from meritnet.coordinator.domain.requests import RequestState, StoredRequest, day_of
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.rounds.request_queue import RequestQueue, outcome_of
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.tasks.request_terms import RequestTerms
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import counted, short
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.transport.chunks import Download, Upload
from meritnet.protocol.wire.encoding import digest, unpack
from meritnet.protocol.wire.messages import Chunk, Outcome, Request, RequestRows

GIVE_UP_SECONDS = 10.0  # without a chunk; the customer then offers the rows again


@dataclass
class RequestTransfer:
    request: Request
    download: Download
    progress_at: float


@dataclass
class RequestIntake:
    """The caller holds a transaction, and sends nothing from the outbox until it has committed."""

    tasks: Mapping[str, TaskState]
    queue: RequestQueue
    admission: Admission
    refusals: ThrottledLog
    # By customer and resource.
    _transfers: dict[tuple[str, str], RequestTransfer] = field(default_factory=dict)

    def submit(self, customer: str, request: Request, moment: Moment) -> None:
        store, outbox = self.queue.ledger.requests, self.queue.outbox
        if not self.admission.allows_request(customer, request, moment.now):
            raise BadMessage("its key is asking too often", "rate")
        known = store.find(request.id)
        is_retry = known and known.state is RequestState.FAILED and known.attempt != request.attempt
        if known and known.customer == customer and not is_retry:
            answer = store.content(known.id) if known.state is RequestState.ANSWERED else None
            outcome = outcome_of(replace(known, attempt=request.attempt), answer, outbox.max_packet)
            outbox.direct(customer, outcome, "reader", bulk=answer is not None)
        elif self.admission.roster.is_recent(request.nonce):
            self._take(customer, request, moment)

    def add_chunk(self, customer: str, chunk: Chunk, moment: Moment) -> None:
        if (transfer := self._transfers.get((customer, chunk.resource))) is None:
            return
        transfer.download.add(chunk, moment.now)
        transfer.progress_at = moment.now
        if transfer.download.done:
            del self._transfers[customer, chunk.resource]
            known = self.queue.ledger.requests.find(transfer.request.id)
            if known is None or known.state is RequestState.FAILED:
                whole = transfer.request.model_copy(update={"sealed": transfer.download.take()})
                self._take(customer, whole, moment)

    def pull(self, now: float, busy_until: float) -> float:
        """Ask for the next chunks of large requests, and return when to do so again."""
        for key, transfer in list(self._transfers.items()):
            if now > max(transfer.progress_at, busy_until) + GIVE_UP_SECONDS:
                del self._transfers[key]
            elif fetch := transfer.download.request(now, busy_until):
                self.queue.outbox.direct(key[0], fetch, "reader")
        return min((transfer.download.wake_at for transfer in self._transfers.values()), default=math.inf)

    def answer_for(self, customer: str, request_id: str) -> Upload | None:
        store = self.queue.ledger.requests
        known = store.find(request_id)
        is_theirs = known and (known.customer, known.state) == (customer, RequestState.ANSWERED)
        answer = store.content(request_id) if is_theirs else None
        return Upload(f"joint/{request_id}", answer, self.queue.outbox.max_packet) if answer else None

    def _take(self, customer: str, request: Request, moment: Moment) -> None:
        outcome = partial(Outcome, request=request.id, attempt=request.attempt)
        try:
            task, terms = self._admit(customer, request, moment)
            if request.sealed is None:
                self._start_transfer(customer, request, moment.now)
                return
            self._store(task, terms, customer, request, moment.wall)
        except (UsageError, BadMessage) as error:
            self.refusals.add(
                moment.now, f"refused a request from {short(customer)}", BadMessage(str(error), "request")
            )
            self.queue.outbox.direct(customer, outcome(refusal=str(error)), "reader")
        else:
            self.queue.outbox.direct(customer, outcome(), "reader")

    def _admit(self, customer: str, request: Request, moment: Moment) -> tuple[TaskState, RequestTerms]:
        if (task := self.tasks.get(request.task)) is None:
            raise UsageError(f"there is no task {request.task}")
        rows, terms = request.rows + request.more_rows, task.resolved.requests if task.resolved else None
        if terms and terms.admits(customer):
            self._check_size(terms, request)
            self._check_quotas(terms, customer, rows, day_of(moment.wall))
        if (refusal := self.queue.why_refused(task, customer, rows, moment.now)) or terms is None:
            raise UsageError(refusal)
        waiting = task.requests.values()
        if (
            len(waiting) >= limits.MAX_WAITING_REQUESTS
            or sum(one.customer == customer for one in waiting) >= limits.MAX_WAITING_OF_A_CUSTOMER
            or sum(one.size for one in waiting) >= limits.MAX_WAITING_REQUEST_BYTES
        ):
            raise UsageError(
                f"task {task.name} is busy, with {counted(len(waiting), 'request')} waiting; try again soon"
            )
        return task, terms

    def _check_size(self, terms: RequestTerms, request: Request) -> None:
        size = max(request.size, len(request.sealed or b""))
        if request.rows > terms.most_rows or size > limits.MAX_REQUEST_BYTES:
            most = f"{counted(terms.most_rows, 'row')} and {limits.MAX_REQUEST_BYTES // limits.MB} MB"
            raise UsageError(f"one request may have at most {most}; send the rows in parts")

    def _check_quotas(self, terms: RequestTerms, customer: str, rows: int, day: str) -> None:
        store, task = self.queue.ledger.requests, terms.config.name
        quotas = {
            "this customer's quota": (terms.quota(customer), store.asked(task, day, customer)),
            f"the quota of task {task} for all its customers": (
                terms.config.rows_per_day,
                store.asked(task, day),
            ),
        }
        for whose, (quota, asked) in quotas.items():
            if quota is not None and asked + rows > quota:
                left = f"{max(0, quota - asked):,} of {quota:,} are left until midnight UTC"
                raise UsageError(f"{counted(rows, 'row')} would be over {whose}: {left}")

    def _start_transfer(self, customer: str, request: Request, now: float) -> None:
        key = customer, f"request/{request.id}"
        known = self._transfers.get(key)
        has_room = len(self._transfers) < limits.MAX_UPLOADS
        if known.request.hash != request.hash if known else has_room:
            download = Download(key[1], limits.MAX_REQUEST_BYTES, expected_hash=request.hash)
            self._transfers[key] = RequestTransfer(request, download, now)

    def _store(
        self, task: TaskState, terms: RequestTerms, customer: str, request: Request, wall: float
    ) -> None:
        content = self.queue.outbox.identity.unseal(request.sealed or b"")
        rows = RequestRows.parse(unpack(content, len(content)))
        if (digest(content), rows.customer, rows.task) != (request.id, customer, task.name):
            raise BadMessage("its rows were made for another request")
        terms.read_rows(content, request.rows)
        stored = StoredRequest(
            request.id,
            task.name,
            customer,
            request.attempt,
            request.rows,
            len(content),
            RequestState.WAITING,
            wall,
        )
        self.queue.ledger.requests.put(stored, content)
        self.queue.ledger.requests.count(stored, terms.account(customer), asked=request.rows)
        task.requests[request.id] = stored

"""The customer's side of the protocol, with no socket or clock in it."""

import logging
import math
import secrets
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from meritnet.protocol import limits
from meritnet.protocol.clients import request_rows
from meritnet.protocol.clients.catalogue import GATHER_SECONDS, read_catalogue
from meritnet.protocol.clients.client import Client
from meritnet.protocol.clients.feedback import Labelled, PendingFeedback
from meritnet.protocol.clients.remote_clock import RemoteClock
from meritnet.protocol.clients.request_rows import Columns
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.clients.undelivered import UndeliveredReports, next_pause
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import listed
from meritnet.protocol.transport.batching import batches
from meritnet.protocol.transport.chunks import Download, stride_for
from meritnet.protocol.transport.parcels import ParcelReader, make_parcels
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.encoding import unpack
from meritnet.protocol.wire.serving import (
    Cause,
    Feedback,
    FeedbackReply,
    Private,
    Replies,
    Reply,
    Request,
    Requests,
    RowAnswers,
)

log = logging.getLogger("meritnet.ask")

OFFER_SECONDS = 10.0  # a task's offer is fetched again this often, since its data and settings may change
# A request expires before its caller gives up, so that an answer that is billed has the time to arrive.
RETURN_SHARE, MAX_RETURN_SECONDS = 0.1, 1.0
ENTRY_BYTES = 160  # the most that a request or a report takes in a message, besides rows
MESSAGE_BYTES = 256  # the same for a message, besides its entries and columns


@dataclass(eq=False, slots=True)
class PendingRequest:
    """One caller's attempt. Callers that repeat a request share its id."""

    id: str
    attempt: bytes
    columns: Columns
    rows: int
    more_rows: int
    expires_at: float  # by the customer's clock
    on_done: Callable[[], None] = lambda: None
    copies: int = 0  # that were sent
    pause: float = 0.0
    send_at: float = -math.inf
    parcels: list[m.Parcel] = field(default_factory=list)  # if it takes several packets
    answer: RowAnswers | None = None
    refusal: str | None = None
    cause: Cause | None = None

    @property
    def is_done(self) -> bool:
        return self.answer is not None or self.refusal is not None


class Requester(Client):
    """It keeps to the first trusted coordinator that it hears offering the task."""

    roles = ("reader",)

    def __init__(
        self,
        identity: Identity,
        network: str,
        trust: Trust,
        task: str,
        entropy: Callable[[int], bytes] = secrets.token_bytes,
    ) -> None:
        super().__init__(identity, network, trust, log)
        self.task = task
        self.offer: m.TaskOffer | None = None
        self.pending: dict[bytes, PendingRequest] = {}  # by attempt
        self.feedback: dict[bytes, PendingFeedback] = {}  # by id
        self.undelivered = UndeliveredReports()
        self._entropy = entropy
        self._coordinator = ""
        self._clock = RemoteClock()
        self._parcels = ParcelReader(identity)
        self._unsent: list[PendingRequest] = []
        self._resend_at = math.inf  # no pending request is due before this
        self._catalogue: Download | None = None
        self._offer_at = 0.0
        self._other_tasks: set[str] = set()
        self._gather_until = math.inf

    def add(
        self, columns: Columns, now: float, wait: float, *, salt: bytes | None = None, more_rows: int = 0
    ) -> PendingRequest:
        """Once it has the `offer`. The caller waits for `wait` seconds. The same rows and salt are the same request."""
        if salt is None:
            request_id = self._entropy(16).hex()
        else:
            request_id = request_rows.id_of(columns, salt, self.identity.id, self.task)
        seconds = min(wait, limits.MAX_REQUEST_SECONDS) - min(RETURN_SHARE * wait, MAX_RETURN_SECONDS)
        rows = request_rows.row_count(columns)
        request = PendingRequest(request_id, self._entropy(8), columns, rows, more_rows, now + seconds)
        self.pending[request.attempt] = request
        self._unsent.append(request)
        self.wake_at = 0
        return request

    def add_feedback(self, rows: Sequence[Labelled]) -> PendingFeedback:
        """One message's rows. It is sent until it has a reply, or is taken out of `feedback`."""
        ids, labels = map(list, zip(*rows, strict=True))
        message = Feedback(id=self._entropy(8), task=self.task, answer_ids=ids, labels=labels)
        self.feedback[message.id], self.wake_at = PendingFeedback(message), 0
        return self.feedback[message.id]

    def report_undelivered(self, request: PendingRequest) -> None:
        """Its caller has gone without the answer. It is not sent again, and is credited if it is billed."""
        was_pending = self.pending.pop(request.attempt, None)
        if request.answer is not None:
            self.undelivered.add(request.id, request.attempt, -math.inf)
        elif was_pending and request.copies:
            self.undelivered.add(request.id, request.attempt, request.expires_at)
        elif was_pending and request in self._unsent:
            self._unsent.remove(request)
        self.wake_at = 0

    def on_message(self, coordinator: str, message: m.Message, raw: bytes, now: float) -> None:
        if isinstance(message, m.Status):
            self._on_status(coordinator, message, now)
        elif coordinator != self._coordinator:
            return
        elif isinstance(message, m.Parcel):
            match private := self._parcels.add(coordinator, message, now):
                case Replies():
                    self._on_replies(private, now)
                case FeedbackReply() if (part := self.feedback.get(private.id)) and part.fits(private):
                    self.feedback.pop(private.id).reply = private
                    part.on_done()
        elif isinstance(message, m.Chunk) and message.resource == "tasks" and self._catalogue:
            self._catalogue.add(message, now)
            if self._catalogue.done:
                download, self._catalogue = self._catalogue, None
                offers = read_catalogue(download.take()).tasks
                self.offer = next((offer for offer in offers if offer.name == self.task), self.offer)

    def on_time(self, now: float) -> float:
        if not self._coordinator:
            if now >= self._gather_until:
                raise UsageError(
                    f"there is no task {self.task}; this network has {listed(sorted(self._other_tasks))}"
                )
            return self._gather_until
        if self._catalogue and (fetch := self._catalogue.request(now, self.busy_until)):
            self.send(self._coordinator, fetch)
        for batch in self._batches(self._take_due(now)):
            self._send_batch(batch, now)
        self._send_reports(now)
        feedback_at = self._send_feedback(now) if self.feedback else math.inf
        fetch_at = self._catalogue.wake_at if self._catalogue else math.inf
        return min(fetch_at, feedback_at, max(self._resend_at, self.busy_until), self.undelivered.wake_at)

    def _on_status(self, coordinator: str, status: m.Status, now: float) -> None:
        if self.task not in status.tasks or self._coordinator not in ("", coordinator):
            self._other_tasks = set(sorted({*self._other_tasks, *status.tasks})[: limits.MAX_TASKS])
            self._gather_until = min(self._gather_until, now + GATHER_SECONDS)
            return
        is_new_run = not self._coordinator or status.run != self._clock.run
        self._coordinator = coordinator
        self._clock.hear(status, now)
        if is_new_run:
            self._unsent = list(self.pending.values())
            for request in self._unsent:
                request.pause, request.parcels = 0.0, []
            for part in self.feedback.values():
                part.pause, part.send_at = 0.0, -math.inf
            self.undelivered.restart()
        if is_new_run or now >= max(self._offer_at, self.busy_until):
            self._catalogue, self._offer_at = Download("tasks", limits.MAX_RECORD_BYTES), now + OFFER_SECONDS

    def _on_replies(self, replies: Replies, now: float) -> None:
        for noted in replies.noted:
            self.undelivered.on_noted(noted.attempt)
        for reply in replies.replies:
            try:
                self._on_reply(reply)
            except BadMessage as error:
                self._dropped.add(now, "dropped a reply", error)

    def _on_reply(self, reply: Reply) -> None:
        request = self.pending.get(reply.attempt)
        if request is None or request.id != reply.id:
            if reply.answer is not None:
                self.undelivered.on_answer(reply.attempt)
            return
        if reply.answer is not None:
            request.answer = _read_answer(reply.answer, request.rows)
        else:
            request.cause, request.refusal = reply.cause, reply.refusal or "no cause was given"
            if request.copies > 1:  # another of them may be answered, and that reply may be lost
                self.undelivered.add(request.id, request.attempt, request.expires_at)
            else:
                self.undelivered.on_refusal(request.id, request.attempt)
        del self.pending[request.attempt]
        request.columns, request.parcels = {}, []
        request.on_done()

    @property
    def _max_packet(self) -> int:
        terms = self.offer.requests if self.offer else None
        return (terms.max_packet if terms else None) or limits.MIN_PACKET_BYTES

    def _take_due(self, now: float) -> list[PendingRequest]:
        due, self._unsent = self._unsent, []
        if now >= max(self._resend_at, self.busy_until):
            sent = [one for one in self.pending.values() if one.pause and now < one.expires_at]
            due = [one for one in sent if now >= one.send_at] + due
            self._resend_at = min((one.send_at for one in sent if now < one.send_at), default=math.inf)
        return [one for one in due if now < one.expires_at and one.attempt in self.pending]

    def _batches(self, requests: list[PendingRequest]) -> Iterator[list[PendingRequest]]:
        """Each fits one packet, or else has one request. So no lost packet holds up another caller."""
        if len(requests) == 1:
            yield requests
            return
        alike = defaultdict[Hashable, list[PendingRequest]](list)
        for request in requests:
            alike[request_rows.layout_of(request.columns)].append(request)
        for group in alike.values():
            room = stride_for(self._max_packet) - MESSAGE_BYTES - request_rows.header_size(group[0].columns)
            sized = (
                (one, math.inf if one.parcels else ENTRY_BYTES + request_rows.size_of(one.columns))
                for one in group
            )
            yield from batches(sized, room, limits.MAX_BATCH_REQUESTS)

    def _send_batch(self, batch: list[PendingRequest], now: float) -> None:
        parcels = batch[0].parcels or self._wrap(self._message(batch))
        if len(parcels) > 1:
            batch[0].parcels = parcels
        for parcel in parcels:
            self.send(self._coordinator, parcel, bulk=len(parcels) > 1)
        for request in batch:
            request.copies += 1
            request.pause = next_pause(request.pause)
            request.send_at = now + request.pause
            self._resend_at = min(self._resend_at, request.send_at)

    def _message(self, batch: list[PendingRequest]) -> Requests:
        offset = self._clock.offset
        requests = [
            Request(
                id=one.id,
                attempt=one.attempt,
                rows=one.rows,
                more_rows=one.more_rows,
                expires=max(0.0, one.expires_at + offset),
            )
            for one in batch
        ]
        columns = request_rows.join([one.columns for one in batch])
        return Requests(task=self.task, run=self._clock.run, requests=requests, columns=columns)

    def _send_reports(self, now: float) -> None:
        if due := self.undelivered.take_due(now):
            most = min(limits.MAX_BATCH_REQUESTS, stride_for(self._max_packet) // ENTRY_BYTES)
            for start in range(0, len(due), most):
                message = Requests(task=self.task, run=self._clock.run, undelivered=due[start : start + most])
                self.send(self._coordinator, *self._wrap(message))

    def _send_feedback(self, now: float) -> float:
        """Returns when it is next due."""
        for part in self.feedback.values():
            if now >= part.send_at:
                part.parcels = part.parcels or self._wrap(part.message)
                for parcel in part.parcels:
                    self.send(self._coordinator, parcel, bulk=len(part.parcels) > 1)
                part.pause = next_pause(part.pause)
                part.send_at = now + part.pause
        return min(part.send_at for part in self.feedback.values())

    def _wrap(self, message: Private) -> list[m.Parcel]:
        return make_parcels(self.identity, self._coordinator, message, self._max_packet)


def _read_answer(packed: bytes, rows: int) -> RowAnswers:
    answer = RowAnswers.parse(unpack(packed, len(packed), max_keys=limits.MAX_CLASSES))
    lists = (answer.answers, answer.agreement, *answer.values.values(), *answer.uncertainty.values())
    if any(len(one) != rows for one in lists) or len(answer.cost) not in (0, rows):
        raise BadMessage("its answer is not one for each row")
    return answer

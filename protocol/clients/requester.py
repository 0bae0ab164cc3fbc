"""The customer's side of the protocol, with no socket or clock in it."""

import logging
import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from meritnet.protocol import limits
from meritnet.protocol.clients.catalogue import GATHER_SECONDS, read_catalogue
from meritnet.protocol.clients.client import Client
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity, seal
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import listed
from meritnet.protocol.transport.chunks import Download, Upload
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.columns import Array, encode_column
from meritnet.protocol.wire.encoding import digest, pack
from meritnet.protocol.wire.envelope import Envelope

log = logging.getLogger("meritnet.ask")

RESEND_SECONDS = 1.5
OFFER_SECONDS = 10.0  # a task's offer is fetched again this often, since its data and settings may change
MAX_SEALED_ANSWER_BYTES = 4 * limits.MAX_ANSWER_BYTES


@dataclass(eq=False)
class PendingRequest:
    id: str
    rows: int
    more_rows: int
    upload: Upload  # its sealed rows
    attempt: bytes = field(default_factory=lambda: secrets.token_bytes(16))
    callers: int = 0  # that wait for it
    is_stored: bool = False
    send_at: float = 0.0
    download: Download | None = None  # of a large answer
    answer: m.JointAnswer | None = None
    refusal: str | None = None

    @property
    def is_done(self) -> bool:
        return self.answer is not None or self.refusal is not None


class Requester(Client):
    """It keeps to the first trusted coordinator that it hears offering the task."""

    roles = ("reader",)

    def __init__(self, identity: Identity, network: str, trust: Trust, task: str) -> None:
        super().__init__(identity, network, trust, log)
        self.task = task
        self.offer: m.TaskOffer | None = None
        self.pending: dict[str, PendingRequest] = {}  # by id
        self._coordinator = ""
        self._status: m.Status | None = None
        self._catalogue: Download | None = None
        self._offer_at = 0.0
        self._other_tasks: set[str] = set()
        self._gather_until = math.inf

    def add(self, columns: Mapping[str, Array], salt: bytes, more_rows: int = 0) -> PendingRequest:
        """Once it has the `offer`. The same rows and salt are the same request."""
        encoded = [encode_column(values, name) for name, values in columns.items()]
        rows = m.RequestRows(salt=salt, customer=self.identity.id, task=self.task, columns=encoded)
        content = pack(rows.fields())
        request_id = digest(content)
        upload = Upload(f"request/{request_id}", seal(self._coordinator, content), limits.MIN_PACKET_BYTES)
        request = PendingRequest(request_id, encoded[0].shape[0], more_rows, upload)
        self.wake_at = 0
        return self.pending.setdefault(request_id, request)

    def on_message(self, coordinator: str, message: m.Message, raw: bytes, now: float) -> None:
        if isinstance(message, m.Status):
            self._on_status(coordinator, message, now)
        elif coordinator != self._coordinator:
            return
        elif isinstance(message, m.Outcome) and (request := self.pending.get(message.request)):
            self._on_outcome(request, message)
        elif isinstance(message, m.Chunk | m.Fetch):
            self._on_transfer(message, now)

    def on_time(self, now: float) -> float:
        if self._status is None:
            if now >= self._gather_until:
                raise UsageError(
                    f"there is no task {self.task}; this network has {listed(sorted(self._other_tasks))}"
                )
            return self._gather_until
        wake_at = math.inf
        for download in filter(None, [self._catalogue, *(one.download for one in self.pending.values())]):
            if fetch := download.request(now, self.busy_until):
                self.send(self._coordinator, fetch)
            wake_at = min(wake_at, download.wake_at)
        for request in self.pending.values():
            if request.download is None:
                if now >= request.send_at:
                    request.send_at = now + RESEND_SECONDS
                    self.send(self._coordinator, self._message(request, self._status.nonce))
                wake_at = min(wake_at, request.send_at)
        return wake_at

    def _message(self, request: PendingRequest, nonce: bytes) -> m.Request:
        upload = request.upload
        return m.Request(
            task=self.task,
            id=request.id,
            nonce=nonce,
            attempt=request.attempt,
            rows=request.rows,
            more_rows=request.more_rows,
            hash=upload.hash,
            size=len(upload.content),
            sealed=upload.content if upload.fits_one_packet and not request.is_stored else None,
        )

    def _on_status(self, coordinator: str, status: m.Status, now: float) -> None:
        if self.task not in status.tasks or self._coordinator not in ("", coordinator):
            self._other_tasks = set(sorted({*self._other_tasks, *status.tasks})[: limits.MAX_TASKS])
            self._gather_until = min(self._gather_until, now + GATHER_SECONDS)
            return
        is_new_run = self._status is None or status.run != self._status.run
        self._coordinator, self._status = coordinator, status
        if is_new_run or now >= max(self._offer_at, self.busy_until):
            self._catalogue, self._offer_at = Download("tasks", limits.MAX_RECORD_BYTES), now + OFFER_SECONDS

    def _on_outcome(self, request: PendingRequest, outcome: m.Outcome) -> None:
        if outcome.sealed is not None:
            self._open_answer(request, outcome.sealed)
        elif outcome.hash is not None:
            resource = f"joint/{request.id}"
            request.download = request.download or Download(
                resource, MAX_SEALED_ANSWER_BYTES, expected_hash=outcome.hash
            )
        elif outcome.attempt == request.attempt:
            request.is_stored, request.refusal = True, outcome.refusal
            if request.is_done:
                del self.pending[request.id]

    def _on_transfer(self, message: m.Chunk | m.Fetch, now: float) -> None:
        request = self.pending.get(message.resource.partition("/")[2])
        if isinstance(message, m.Fetch):
            for chunk in request.upload.chunks(message.chunks) if request else ():
                self.send(self._coordinator, chunk, bulk=True)
        elif request and request.download:
            request.download.add(message, now)
            if request.download.done:
                download, request.download = request.download, None
                self._open_answer(request, download.take())
        elif message.resource == "tasks" and self._catalogue:
            self._catalogue.add(message, now)
            if self._catalogue.done:
                download, self._catalogue = self._catalogue, None
                offers = read_catalogue(download.take()).tasks
                self.offer = next((offer for offer in offers if offer.name == self.task), self.offer)

    def _open_answer(self, request: PendingRequest, sealed: bytes) -> None:
        content = self.identity.unseal(sealed)
        signed = Envelope.read(content, MAX_SEALED_ANSWER_BYTES).open(self.network, len(content))
        answer = signed.message
        is_ours = (signed.sender, signed.to) == (self._coordinator, self.identity.id)
        if not (is_ours and isinstance(answer, m.JointAnswer) and answer.request == request.id):
            raise BadMessage("its answer was made for another request")
        lengths = {len(answer.answers), *(one.shape[0] for one in (answer.agreement, *answer.columns))}
        if lengths != {request.rows}:
            raise BadMessage("its answer is not one for each row")
        request.answer = answer
        del self.pending[request.id]

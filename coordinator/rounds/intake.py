"""Taking in answers. Each gets a receipt once it is stored, or a refusal with the reason."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.outbox import Post
from meritnet.coordinator.privacy.meter import declared_spend
from meritnet.coordinator.rounds.answers import check_answer
from meritnet.coordinator.rounds.task_runner import Task
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.transport.chunks import Download, stride_for
from meritnet.protocol.wire.encoding import digest
from meritnet.protocol.wire.messages import Chunk, Receipt, Refusal, Submit

MAX_STALLS = 2
HEAD_START_SECONDS = 10.0


@dataclass
class Transfer:
    offer: Submit
    download: Download
    give_up_at: float


class Intake:
    """The caller holds a transaction, and sends nothing from `post` until it has committed."""

    def __init__(
        self,
        tasks: Mapping[str, Task],
        ledger: Ledger,
        post: Post,
        admission: Admission,
        on_refusal: Callable[[float, str, BadMessage], None],
    ) -> None:
        self._tasks = tasks
        self._ledger = ledger
        self._post = post
        self._admission = admission
        self._on_refusal = on_refusal
        self._offers: dict[tuple[str, str], Submit] = {}  # by node and task, in order of arrival
        self._transfers: dict[tuple[str, str], Transfer] = {}

    def submit(self, node: str, offer: Submit, now: float) -> None:
        if (receipt := self._earlier_receipt(node, offer)) is not None:
            if self._admission.allows_request(node, offer, now):
                self._post.direct(node, receipt)
            return
        try:
            self._check_place(node, offer)
            if offer.sealed is not None:
                self._store(node, offer, offer.sealed)
            elif (node, offer.task) not in self._transfers and self._has_room_to_wait(node):
                self._offers[node, offer.task] = offer
        except BadMessage as error:
            self._refuse(node, offer, error, now)

    def add_chunk(self, node: str, chunk: Chunk, now: float) -> None:
        key = (node, [*chunk.resource.split("/"), ""][1])
        transfer = self._transfers.get(key)
        if transfer is None or (chunk.resource, chunk.hash) != (
            transfer.download.resource,
            transfer.offer.hash,
        ):
            return
        try:
            transfer.download.add(chunk, now)
            if transfer.download.done:
                sealed = transfer.download.take()
                self._end(key)
                self.submit(node, transfer.offer.model_copy(update={"sealed": sealed}), now)
        except BadMessage as error:
            self._end(key)
            self._refuse(node, transfer.offer, error, now)

    def pull(self, now: float) -> float:
        """Ask for the next chunks of large answers, and return when to do so again."""
        for key, transfer in list(self._transfers.items()):
            # Its node offers it again, and it then waits its turn.
            if (
                transfer.download.stalls >= MAX_STALLS
                or now > transfer.give_up_at
                or not self._is_wanted(key[0], transfer.offer)
            ):
                self._end(key)
        while self._offers and len(self._transfers) < limits.MAX_UPLOADS:
            key = next(
                (key for key in self._offers if self._admission.is_reserved(key[0])), next(iter(self._offers))
            )
            offer = self._offers.pop(key)
            if self._is_wanted(key[0], offer):
                spool = tempfile.SpooledTemporaryFile(limits.SPOOL_BYTES)  # noqa: SIM115
                download = Download(
                    f"answer/{offer.task}/{offer.round}", offer.size, expected_hash=offer.hash, sink=spool
                )
                download.expect(offer.size, stride_for(self._post.max_packet))
                patience = HEAD_START_SECONDS + offer.size / limits.MIN_UPLOAD_BYTES_PER_SECOND
                self._transfers[key] = Transfer(offer, download, now + patience)
        for (node, _), transfer in self._transfers.items():
            if request := transfer.download.request(now):
                self._post.direct(node, request)
        return min((transfer.download.wake_at for transfer in self._transfers.values()), default=float("inf"))

    def _has_room_to_wait(self, node: str) -> bool:
        return len(self._offers) < limits.MAX_NODES or self._admission.is_reserved(node)

    def _is_wanted(self, node: str, offer: Submit) -> bool:
        current = self._tasks[offer.task].rounds.current
        return current is not None and current.number == offer.round and node not in current.answers

    def _end(self, key: tuple[str, str]) -> None:
        self._transfers.pop(key).download.close()

    def _earlier_receipt(self, node: str, offer: Submit) -> Receipt | None:
        task = self._tasks.get(offer.task)
        if task and task.broadcast and task.rounds.current and task.rounds.current.number == offer.round:
            stored, answer = task.broadcast.stored, task.rounds.current.answers.get(node)
        elif found := self._ledger.rounds.get(offer.task, offer.round):
            stored, answer = found, self._stored_hash(node, offer)
        else:
            return None
        return (
            None
            if answer is None
            else Receipt(task=offer.task, round=offer.round, announcement=stored.hash, answer=answer)
        )

    def _stored_hash(self, node: str, offer: Submit) -> str | None:
        sequence = self._ledger.results.sequence_of(offer.task, offer.round)
        if sequence is not None:
            return (self._ledger.results.line(sequence, node) or {}).get("answer")
        signed = self._ledger.rounds.answer(offer.task, offer.round, node)
        return None if signed is None else digest(signed)

    def _check_place(self, node: str, offer: Submit) -> None:
        task = self._tasks.get(offer.task)
        self._admission.check_member(node)
        if task is None or offer.round > task.rounds.latest:
            raise BadMessage("there is no such round", "misdirected")
        current = task.rounds.current
        if current is None or task.broadcast is None or current.number != offer.round:
            raise BadMessage("it is late: the round has closed", "late")
        if max(offer.size, len(offer.sealed or b"")) > (limit := task.broadcast.stored.announced.max_answer):
            raise BadMessage(f"it is over this round's limit of {limit:,} bytes", "oversized")
        if not current.has_place_for(node, self._admission.reserved(offer.task), limits.MAX_NODES):
            raise BadMessage(f"the round is full, with {limits.MAX_NODES:,} nodes", "full")

    def _store(self, node: str, offer: Submit, sealed: bytes) -> None:
        task = self._tasks[offer.task]
        assert task.broadcast is not None and task.rounds.current is not None
        stored = task.broadcast.stored
        signed = self._post.identity.unseal(sealed)
        signer, content = check_answer(signed, stored.announced, stored.hash)
        if signer != node:
            raise BadMessage("its answer was signed by another node", "forged")
        spend = None
        if account := task.broadcast.opening.meter_account:
            spend = self._ledger.spends.spend(account, node)
        elif losses := task.broadcast.rules.privacy_loss:
            spend = declared_spend(self._ledger.spends, offer.task, node, content, losses)
        self._ledger.rounds.add_answer(offer.task, offer.round, node, signed, spend)
        answer = digest(signed)
        task.rounds.current.record(node, answer, self._admission.reserved(offer.task))
        self._admission.roster.touch(node)
        self._post.direct(
            node, Receipt(task=offer.task, round=offer.round, announcement=stored.hash, answer=answer)
        )

    def _refuse(self, node: str, offer: Submit, error: BadMessage, now: float) -> None:
        self._on_refusal(now, node, error)
        if self._admission.allows_request(node, offer, now):
            self._post.direct(
                node, Refusal(task=offer.task, round=offer.round, hash=offer.hash, reason=str(error))
            )

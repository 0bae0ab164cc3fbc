"""Taking in answers. Each gets a receipt once it is stored, or a refusal with the reason."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field

from meritnet.coordinator.domain.privacy import Spend
from meritnet.coordinator.domain.rounds import StoredRound
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.privacy.meter import charge_declared_spend
from meritnet.coordinator.rounds.answers import as_submission, check_answer, why_unusable
from meritnet.coordinator.rounds.schedule import OpenRound
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.text import short
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.transport.chunks import STALL_SECONDS, Download, stride_for
from meritnet.protocol.wire.encoding import digest
from meritnet.protocol.wire.messages import Answer, Chunk, Receipt, Refusal, Submit

HEAD_START_SECONDS = 10.0


@dataclass
class Transfer:
    offer: Submit
    download: Download
    started_at: float
    progress_at: float

    def is_too_slow(self, now: float, stride: int) -> bool:
        rate = limits.MIN_UPLOAD_BYTES_PER_SECOND
        has_stalled = now > self.progress_at + STALL_SECONDS + min(stride, self.offer.size) / rate
        return has_stalled or now > self.started_at + HEAD_START_SECONDS + self.offer.size / rate


@dataclass
class Intake:
    """The caller holds a transaction, and sends nothing from the outbox until it has committed."""

    tasks: Mapping[str, TaskState]
    ledger: Ledger
    outbox: Outbox
    admission: Admission
    refusals: ThrottledLog
    busy_until: float = 0.0  # see `Link.BUSY`
    _offers: dict[tuple[str, str], Submit] = field(default_factory=dict)  # by node and task, oldest first
    _transfers: dict[tuple[str, str], Transfer] = field(default_factory=dict)

    def submit(self, node: str, offer: Submit, now: float) -> None:
        if (receipt := self._earlier_receipt(node, offer)) is not None:
            if self.admission.allows_request(node, offer, now):
                self.outbox.direct(node, receipt)
            return
        try:
            current = self._admit(node, offer)
            if offer.sealed is not None:
                self._store(node, current, offer.sealed, offer.revision or 0)
            elif (node, offer.task) not in self._transfers and self._has_room_to_wait(node):
                self._offers[node, offer.task] = offer
        except BadMessage as error:
            self._refuse(node, offer, error, now)

    def add_chunk(self, node: str, chunk: Chunk, now: float) -> None:
        key = (node, [*chunk.resource.split("/"), ""][1])
        transfer = self._transfers.get(key)
        if not transfer or chunk.resource != transfer.download.resource or chunk.hash != transfer.offer.hash:
            return
        try:
            transfer.download.add(chunk, now)
            transfer.progress_at = now
            if transfer.download.done:
                sealed = transfer.download.take()
                self._end(key)
                self.submit(node, transfer.offer.model_copy(update={"sealed": sealed}), now)
        except BadMessage as error:
            self._end(key)
            self._refuse(node, transfer.offer, error, now)

    def pull(self, now: float) -> float:
        """Ask for the next chunks of large answers, and return when to do so again."""
        # A slow node loses its place only if others wait for it. It will offer its answer again, and wait in turn.
        is_crowded = len(self._offers) + len(self._transfers) > limits.MAX_UPLOADS and now >= self.busy_until
        for key, transfer in list(self._transfers.items()):
            too_slow = is_crowded and transfer.is_too_slow(now, stride_for(self.outbox.max_packet))
            if too_slow or not self._is_wanted(key[0], transfer.offer):
                self._end(key)
        while self._offers and len(self._transfers) < limits.MAX_UPLOADS:
            reserved = (key for key in self._offers if self.admission.is_reserved(key[0]))
            key = next(reserved, next(iter(self._offers)))
            offer = self._offers.pop(key)
            if self._is_wanted(key[0], offer):
                spool = tempfile.SpooledTemporaryFile(limits.SPOOL_BYTES)  # noqa: SIM115
                download = Download(
                    f"answer/{offer.task}/{offer.round}", offer.size, expected_hash=offer.hash, sink=spool
                )
                download.expect(offer.size, stride_for(self.outbox.max_packet))
                self._transfers[key] = Transfer(offer, download, now, now)
        for (node, _), transfer in self._transfers.items():
            if request := transfer.download.request(now, self.busy_until):
                self.outbox.direct(node, request)
        return min((transfer.download.wake_at for transfer in self._transfers.values()), default=float("inf"))

    def _has_room_to_wait(self, node: str) -> bool:
        return len(self._offers) < limits.MAX_NODES or self.admission.is_reserved(node)

    def _open_round(self, offer: Submit) -> OpenRound | None:
        current = self.tasks[offer.task].schedule.current if offer.task in self.tasks else None
        return current if current and current.number == offer.round else None

    def _is_wanted(self, node: str, offer: Submit) -> bool:
        current = self._open_round(offer)
        return current is not None and current.takes(node, offer.revision)

    def _end(self, key: tuple[str, str]) -> None:
        self._transfers.pop(key).download.close()

    def _earlier_receipt(self, node: str, offer: Submit) -> Receipt | None:
        if current := self._open_round(offer):
            return None if current.takes(node, offer.revision) else _receipt_in(current, node)
        if (stored := self.ledger.rounds.find(offer.task, offer.round)) is None:
            return None
        if sequence := self.ledger.results.sequence_of(offer.task, offer.round):  # the answers may be pruned
            line = self.ledger.results.line(sequence, node)
            held = (line.answer, line.revision) if line and line.answer else None
        else:
            found = self.ledger.rounds.answer(offer.task, offer.round, node)
            revisions = self.ledger.rounds.revisions(offer.task, offer.round)
            held = found and (digest(found[0]), revisions.get(node, 0))
        return _receipt(stored, *held) if held and held[1] >= (offer.revision or 0) else None

    def _admit(self, node: str, offer: Submit) -> OpenRound:
        # A round that is open takes those who were members when it opened.
        if not ((current := self._open_round(offer)) and node in current.expected):
            self.admission.check_member(node)
        if offer.task not in self.tasks or offer.round > self.tasks[offer.task].schedule.latest:
            raise BadMessage("there is no such round", "misdirected")
        if current is None:
            raise BadMessage("it is late: the round has closed", "late")
        if current.key:  # an older node would hand in a failure, which would stand after its upgrade
            self.admission.check_version(node)
        if max(offer.size, len(offer.sealed or b"")) > (limit := current.stored.announced.max_answer):
            raise BadMessage(f"it is over this round's limit of {limit:,} bytes", "oversized")
        if not current.has_place_for(node, self.admission.reserved(offer.task), limits.MAX_NODES):
            raise BadMessage(f"the round is full, with {limits.MAX_NODES:,} nodes", "full")
        return current

    def _store(self, node: str, current: OpenRound, sealed: bytes, revision: int) -> None:
        stored, signed = current.stored, self.outbox.identity.unseal(sealed)
        signer, answer = check_answer(signed, stored.announced, stored.hash)
        if signer != node:
            raise BadMessage("its answer was signed by another node", "forged")
        if (answer.revision or 0) != revision:
            raise BadMessage("its answer has another revision than it was offered with")
        submission = as_submission(node, answer, hashed := digest(signed))
        if revision or not current.settings.close_early:
            self._refuse_if_unusable(current, submission)
        spend = self._charge(node, current, answer)
        self.ledger.rounds.put_answer(stored.task, stored.number, node, signed, spend, revision)
        current.record(node, hashed, self.admission.reserved(stored.task), revision)
        current.scoring.add(as_submission(node, answer, hashed, spend) if spend else submission, len(signed))
        self.admission.roster.touch(node)
        self.outbox.direct(node, _receipt_in(current, node))

    def _charge(self, node: str, current: OpenRound, answer: Answer) -> Spend | None:
        if account := current.settings.meter_account:
            return self.ledger.spends.spend(account, node)
        losses = current.rules.privacy_loss
        return charge_declared_spend(self.ledger, answer.task, node, answer, losses) if losses else None

    def _refuse_if_unusable(self, current: OpenRound, submission: Submission) -> None:
        if reason := why_unusable(submission, current.rules, current.stored.announced.rows):
            if len(current.refusals) < limits.MAX_NODES:
                current.refusals[submission.node] = reason
            raise BadMessage(reason, "unusable")

    def _refuse(self, node: str, offer: Submit, error: BadMessage, now: float) -> None:
        self.refusals.add(now, f"refused an answer from {short(node)}", error)
        if self.admission.allows_request(node, offer, now):
            refusal = Refusal(
                task=offer.task,
                round=offer.round,
                hash=offer.hash,
                reason=str(error),
                is_unusable=error.kind == "unusable" or None,
            )
            self.outbox.direct(node, refusal)


def _receipt(stored: StoredRound, answer: str, revision: int) -> Receipt:
    return Receipt(
        task=stored.task,
        round=stored.number,
        announcement=stored.hash,
        answer=answer,
        revision=revision or None,
    )


def _receipt_in(current: OpenRound, node: str) -> Receipt:
    return _receipt(current.stored, current.answers[node], current.revisions.get(node, 0))

"""The node's side of the protocol, with no socket, clock or model in it.

The driver takes entries from `ready`, calls `submit` with each one's predictions, and gives up on an
entry whose stage has moved on from PREDICTING. Customers' rows come through `jobs`.
"""

import logging
import random
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field

from meritnet.node.earnings import Earnings
from meritnet.node.entry import Entry, Stage
from meritnet.node.jobs import HeldJob, Jobs
from meritnet.node.models.predictions import Predictions
from meritnet.node.report import describe_line, describe_placement, describe_receipt
from meritnet.protocol import limits
from meritnet.protocol.clients.client import Client
from meritnet.protocol.clients.remote_clock import RemoteClock
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity, seal
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.fees import NO_ROUND
from meritnet.protocol.text import short
from meritnet.protocol.transport.chunks import Upload
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.parcels import ParcelReader
from meritnet.protocol.transport.topics import Topics
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.columns import downcast_integers, encode_column
from meritnet.protocol.wire.encoding import digest
from meritnet.protocol.wire.envelope import wrap
from meritnet.protocol.wire.serving import Job, Placement

SENDS_BEFORE_WARNING = 4
SEAL_BYTES = 48
OLD_PRICE_SECONDS = 10.0  # for a coordinator to hear this process's price, and to choose a route by it


@dataclass
class Peer:
    """What a node knows of one coordinator."""

    status: m.Status
    met_at: float
    clock: RemoteClock = field(default_factory=RemoteClock)
    tasks: list[str] | None = None
    welcomed: bytes | None = None  # the `run` of the coordinator that has welcomed this node
    refusal: str | None = None
    hello_at: float = float("inf")
    hello_count: int = 0  # of all that were sent
    greetings: int = 0  # sent since the last welcome
    joined: dict[str, int] = field(default_factory=dict)  # the latest round of each task
    entries: dict[tuple[str, int], Entry] = field(default_factory=dict)
    keys: dict[str, m.RoundKey] = field(
        default_factory=dict
    )  # the latest of each task; it may outrun its call
    ended: dict[str, str | None] = field(default_factory=dict)
    reported: int = 0  # the highest sequence whose line was logged
    # These two are by task.
    earnings: dict[str, Earnings] = field(default_factory=dict)
    placements: dict[str, Placement] = field(default_factory=dict)


class Session(Client):
    roles = ("node",)

    def __init__(
        self,
        identity: Identity,
        network: str,
        trust: Trust,
        log: logging.Logger,
        *,
        name: str,
        tasks: Collection[str] = (),
        rounds: int | None = None,
        spend: tuple[float | None, float | None] = (None, None),
        jitter: random.Random | None = None,
        revise: bool = False,
        capacity: int = 0,
        price: int = 0,
    ) -> None:
        super().__init__(identity, network, trust, log)
        self.ready: list[Entry] = []
        self.jobs = Jobs(identity, capacity, self.send, log)
        self.receipts: list[bytes] = []  # as they were signed, for the driver to keep
        # The latest in which an answer of no use was held back or refused.
        self.unanswered_round: str | None = None
        self._parcels = ParcelReader(identity)
        self._name, self._price = name, price
        self._spend = spend
        self._revise = revise
        self._tasks = tasks
        self._rounds_left = float("inf") if rounds is None else rounds  # that may still be joined
        self._jitter = jitter or random.Random()
        self._peers: dict[str, Peer] = {}

    @property
    def finished(self) -> bool:
        return self._rounds_left <= 0 and not any(peer.entries for peer in self._peers.values())

    def subscriptions(self) -> list[str]:
        everyone = Topics(self.network, "+")
        return super().subscriptions() + [everyone.task(task) for task in self._tasks or ["+"]]

    def submit(self, entry: Entry, outcome: Predictions | m.Failure) -> None:
        if entry.stage is not Stage.PREDICTING:
            return
        announced = entry.announcement
        signed, room = self._sign_answer(entry, outcome), announced.max_answer - SEAL_BYTES
        if len(signed) > room and isinstance(outcome, Predictions) and outcome.confidence is not None:
            outcome = Predictions(outcome.values)  # an older coordinator leaves no room for the confidence
            signed = self._sign_answer(entry, outcome)
        if len(signed) > room:
            reason = f"the predictions take {len(signed):,} bytes, over the round's limit of {announced.max_answer:,}"
            outcome = m.Failure(status="invalid", reason=reason)
            signed = self._sign_answer(entry, outcome)
        self.wake_at = 0
        if isinstance(outcome, m.Failure) and entry.allows_retry:
            way_out = "nothing is handed in, so you can mend it and start the node again"
            self.log.error("%s: %s; %s", entry.label, outcome.reason, way_out)
            self.unanswered_round = entry.label
            self._peers[announced.coordinator].entries.pop((announced.task, announced.round)).move_to(
                Stage.DONE
            )
            return
        entry.outcome = outcome if self._revise else None
        self._start_upload(entry, signed)

    def _start_upload(self, entry: Entry, signed: bytes) -> None:
        entry.move_to(Stage.SUBMITTING)
        entry.answer_hash = digest(signed)
        sealed = seal(entry.announcement.coordinator, signed)
        entry.upload = Upload(entry.resource("answer"), sealed, entry.max_packet)

    def leave(self) -> list[Packet]:
        """Goodbyes, so that no round is opened and no job is sent for a node that is gone."""
        self._rounds_left = 0
        for coordinator, peer in self._peers.items():
            self._send_hello(coordinator, peer)
        packets, self._outbox = self._outbox, []
        return packets

    def on_message(self, coordinator: str, message: m.Message, raw: bytes, now: float) -> None:
        if isinstance(message, m.Status):
            self._on_status(
                coordinator, self._peers.setdefault(coordinator, Peer(message, now)), message, now
            )
        peer = self._peers[coordinator]
        match message:
            case m.Parcel():
                self._on_parcel(coordinator, peer, message, now)
            case m.Welcome():
                self._on_welcome(coordinator, peer, message)
            case m.Call():
                self._on_call(coordinator, peer, message, now)
            case m.RoundKey() if message.task in peer.status.tasks:
                peer.keys[message.task] = message
                if entry := peer.entries.get((message.task, message.round)):
                    entry.add_key(message, self.identity)
            case m.Chunk() | m.Fetch():
                self._on_transfer(coordinator, peer, message, now)
            case m.Receipt() | m.Refusal():
                self._on_reply(peer, message, raw, now)
            case m.Line():
                self._on_line(peer, message)

    def on_time(self, now: float) -> float:
        wake_at = float("inf")
        self.jobs.advance(now)
        for coordinator, peer in self._peers.items():
            if now >= peer.hello_at:
                self._send_hello(coordinator, peer)
            wake_at = min(wake_at, peer.hello_at)
            for earnings in peer.earnings.values():
                earnings.advance(now)
            for entry in peer.entries.values():
                if entry.stage is Stage.FETCHING and entry.rows is not None:
                    entry.stage = Stage.PREDICTING
                    self.ready.append(entry)
                if message := entry.next_message(now, self._jitter, self.busy_until):
                    self.send(coordinator, message)
                    if isinstance(message, m.Submit) and entry.sends == SENDS_BEFORE_WARNING:
                        hint = f"the coordinator may be down, or {self._acl_hint(coordinator)}"
                        if entry.was_fetched or now < self.busy_until:
                            hint = "a link to the broker is slow, or the coordinator is down"
                        self.log.warning("%s: no receipt yet, still resending; %s", entry.label, hint)
                wake_at = min(wake_at, entry.wake_at)
        return wake_at

    def forget(self, coordinator: str) -> None:
        for entry in self._peers.pop(coordinator).entries.values():
            entry.move_to(Stage.DONE)

    def _on_status(self, coordinator: str, peer: Peer, status: m.Status, now: float) -> None:
        new_roll_call = peer.tasks is None or status.nonce != peer.status.nonce
        if status.run != peer.status.run:  # it is back from an outage, in which messages were lost
            for entry in peer.entries.values():
                entry.wake_at = min(entry.wake_at, now + self._jitter.uniform(0, 0.5))
        peer.status = status
        peer.clock.hear(status, now)
        tasks = [name for name in status.tasks if not self._tasks or name in self._tasks]
        if tasks != peer.tasks:
            peer.tasks = tasks
            if tasks:
                self.log.info("offering to serve %s for coordinator %s", ", ".join(tasks), short(coordinator))
            if unknown := sorted(set(self._tasks) - set(tasks)):
                offered = ", ".join(status.tasks)
                who, lacking = short(coordinator), ", ".join(unknown)
                self.log.warning("coordinator %s has no task %s; it offers %s", who, lacking, offered)
        if peer.welcomed != status.run:
            peer.hello_at = now
        elif new_roll_call:
            peer.hello_at = min(peer.hello_at, now + self._jitter.uniform(0, status.beat / 2))
        for name in tasks:
            task = status.tasks[name]
            if task.ended and peer.ended.get(name) != task.ended:
                self.log.info("%s: no more rounds for now: %s", name, task.ended)
            peer.ended[name] = task.ended
            self._close_rounds_before(peer, name, task.round + (not task.open), now)
            if (
                task.open
                and task.round > peer.joined.get(name, 0)
                and self._rounds_left > 0
                and not peer.refusal
            ):
                self.send(coordinator, m.CallRequest(task=name))

    def _send_hello(self, coordinator: str, peer: Peer) -> None:
        peer.hello_at = float("inf")
        peer.hello_count += 1
        greet = peer.welcomed != peer.status.run or peer.refusal is not None
        tasks = peer.tasks if peer.tasks and self._rounds_left > 0 else []
        hello = m.Hello(
            nonce=peer.status.nonce,
            count=peer.hello_count,
            name=self._name,
            tasks=tasks,
            greet=greet,
            capacity=self.jobs.capacity,
            price=self._price or None,
            decrypts=True,
        )
        self.send(coordinator, hello)
        peer.greetings += greet
        if peer.greetings == SENDS_BEFORE_WARNING and greet:
            who, hint = short(coordinator), self._acl_hint(coordinator)
            self.log.warning("coordinator %s is heard, but does not hear this node; %s", who, hint)

    def _acl_hint(self, coordinator: str) -> str:
        return f"the broker may deny this account the topic {Topics(self.network, coordinator).up('node')}"

    def _on_welcome(self, coordinator: str, peer: Peer, welcome: m.Welcome) -> None:
        if welcome.run != peer.status.run:
            return
        if welcome.refusal and welcome.refusal != peer.refusal:
            self.log.warning("coordinator %s refuses this node: %s", short(coordinator), welcome.refusal)
        elif peer.refusal and not welcome.refusal:
            self.log.info("coordinator %s has admitted this node", short(coordinator))
        peer.welcomed, peer.refusal, peer.greetings = welcome.run, welcome.refusal, 0

    def _on_parcel(self, coordinator: str, peer: Peer, parcel: m.Parcel, now: float) -> None:
        message = self._parcels.add(coordinator, parcel, now) if self.jobs.capacity else None
        if isinstance(message, Job) and message.task in (peer.tasks or ()):
            held = HeldJob(coordinator, message, peer.clock, self._earnings(peer, message.task))
            is_underpaid = message.price < self._price and not message.is_trial
            # A late job is sent again, and a refusal would then cost the fee for work that is under way.
            if is_underpaid and now > peer.met_at + OLD_PRICE_SECONDS and not self.jobs.has_taken(held):
                self.jobs.refuse(
                    held, f"a job offered {message.price:,} a row, and the price is {self._price:,}"
                )
            else:
                self.jobs.add(held, now)
        elif isinstance(message, Placement) and message.task in (peer.tasks or ()):
            if message != peer.placements.get(message.task):
                self.log.log(*describe_placement(message))
            peer.placements[message.task] = message

    def _earnings(self, peer: Peer, task: str) -> Earnings:
        if task not in peer.earnings:
            peer.earnings[task] = Earnings(task, self.log)
        return peer.earnings[task]

    def _on_call(self, coordinator: str, peer: Peer, call: m.Call, now: float) -> None:
        entry = Entry(call, peer.status.beat, now)
        announced = entry.announcement
        if (announced.network, announced.coordinator) != (self.network, coordinator):
            raise BadMessage("its announcement was made for another network or coordinator")
        if announced.task not in (peer.tasks or ()) or announced.round <= peer.joined.get(announced.task, 0):
            return
        self._close_rounds_before(peer, announced.task, announced.round, now)
        latest = peer.status.tasks[announced.task]
        if self._rounds_left > 0 and not peer.refusal and announced.round >= latest.round + (not latest.open):
            self._rounds_left -= 1
            peer.joined[announced.task] = announced.round
            peer.entries[announced.task, announced.round] = entry
            if len(peer.entries) > limits.MAX_NODE_ROUNDS:
                peer.entries.pop(next(iter(peer.entries))).move_to(Stage.DONE)
            if key := peer.keys.get(announced.task):
                entry.add_key(key, self.identity)

    def _close_rounds_before(self, peer: Peer, task: str, number: int, now: float) -> None:
        """Rounds never reopen, so even a replayed message may be believed about this."""
        for (entry_task, entry_number), entry in peer.entries.items():
            unfinished = entry.stage in (Stage.FETCHING, Stage.PREDICTING, Stage.RECEIPTED)
            if unfinished and entry_task == task and entry_number < number:
                entry.move_to(Stage.CLOSED, now + entry.resend_seconds)

    def _on_transfer(self, coordinator: str, peer: Peer, message: m.Chunk | m.Fetch, now: float) -> None:
        for entry in peer.entries.values():
            if isinstance(message, m.Chunk) and message.resource == entry.resource("rows"):
                entry.add_chunk(message, now)
            elif isinstance(message, m.Fetch) and entry.upload and message.resource == entry.upload.resource:
                entry.sends, entry.was_fetched = 1, True
                for chunk in entry.upload.chunks(message.chunks):
                    self.send(coordinator, chunk, bulk=True)

    def _on_reply(self, peer: Peer, reply: m.Receipt | m.Refusal, raw: bytes, now: float) -> None:
        entry = peer.entries.get((reply.task, reply.round))
        if entry is None or entry.upload is None:
            return
        if isinstance(reply, m.Refusal):
            if reply.hash == entry.upload.hash:
                self.log.warning("%s: the answer was refused: %s", entry.label, reply.reason)
                self.unanswered_round = entry.label if reply.is_unusable else self.unanswered_round
                peer.entries.pop((reply.task, reply.round)).move_to(Stage.DONE)
        elif reply.announcement == entry.hash and (held := reply.revision or 0) >= entry.revision:
            if reply.answer != entry.answer_hash and entry.outcome is not None:
                entry.revision = held + 1
                self._start_upload(entry, self._sign_answer(entry, entry.outcome))
                return
            if news := describe_receipt(entry, reply):
                self.log.info("%s: %s", entry.label, news)
            self.receipts.append(raw)
            entry.move_to(Stage.RECEIPTED)
            self._close_rounds_before(peer, reply.task, peer.joined[reply.task], now)

    def _on_line(self, peer: Peer, line: m.Line) -> None:
        if line.round == NO_ROUND:
            if line.line and (line.task in peer.status.tasks or line.task in peer.earnings):
                self._earnings(peer, line.task).hear(line.sequence or 0, line.line)
            return
        entry = peer.entries.pop((line.task, line.round), None)
        if entry is not None:
            entry.move_to(Stage.DONE)
        if entry is not None or (line.sequence or 0) > peer.reported:
            peer.reported = max(peer.reported, line.sequence or 0)
            self.log.info("%s", describe_line(line))

    def _sign_answer(self, entry: Entry, outcome: Predictions | m.Failure) -> bytes:
        given = outcome if isinstance(outcome, Predictions) else None
        answer = m.Answer(
            task=entry.announcement.task,
            round=entry.announcement.round,
            announcement=entry.hash,
            nonce=secrets.token_bytes(16),  # the answer's hash is published, and must not give it away
            name=self._name,
            epsilon=self._spend[0],
            delta=self._spend[1],
            revision=entry.revision or None,
            predictions=downcast_integers(encode_column(given.values)) if given else None,
            confidence=encode_column(given.confidence) if given and given.confidence is not None else None,
            failure=outcome if isinstance(outcome, m.Failure) else None,
        )
        return wrap(self.identity, self.network, entry.announcement.coordinator, answer)

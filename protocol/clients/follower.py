"""The subscriber's side of the protocol: hear results, and fetch those that were missed or cut short."""

import logging
from collections.abc import Mapping

from meritnet.protocol import limits
from meritnet.protocol.clients.client import Client
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.chain import Chain
from meritnet.protocol.records.signing import Record, parse_record, verify_record
from meritnet.protocol.text import short
from meritnet.protocol.transport.chunks import Download
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.topics import Topics
from meritnet.protocol.wire.messages import Chunk, Message, Status

STALLS_BEFORE_WARNING = 3


class Follower(Client):
    roles = ("reader", "node")

    def __init__(
        self,
        network: str,
        trust: Trust,
        now: float,
        start: int | None,
        resume: Mapping[str, Record],
        task: str | None = None,
    ) -> None:
        """Begin after `resume`'s record for a coordinator, else at `start`, else at its latest result."""
        super().__init__(Identity(), network, trust, logging.getLogger("meritnet.subscriber"))
        self._started_at = now
        self._start = start
        self._task = task
        self._announced: set[str] = set()
        self._chains = {party: Chain(last["sequence"] + 1, last) for party, last in resume.items()}
        self._downloads: dict[tuple[str, str], Download] = {}

    def subscriptions(self) -> list[str]:
        everyone = Topics(self.network, "+")
        shared = [everyone.all_readers()] if self.role == "reader" else []
        return [*super().subscriptions(), everyone.results("+"), *shared]

    def pop(self) -> Record | None:
        for chain in self._chains.values():
            if (record := chain.pop()) is not None:
                self.wake_at = 0  # there may now be room to fetch more
                return record
        return None

    def on_record(self, packet: Packet, now: float) -> None:
        coordinator = packet.topic.split("/")[3]
        if coordinator in self.live_until or coordinator in self.trust.named:
            self._accept_record(coordinator, packet.payload, now)

    def on_message(self, coordinator: str, message: Message, raw: bytes, now: float) -> None:
        if isinstance(message, Status):
            # Whoever was listening before the coordinator started expects to see its whole run.
            was_waiting = message.uptime <= now - self._started_at
            first = message.started_at_sequence + 1 if was_waiting else message.sequence
            chain = self._chain(coordinator, first)
            chain.newest = max(chain.newest, message.sequence)
            if coordinator not in self._announced:
                self._announce(coordinator, message, chain)
        elif isinstance(message, Chunk) and (coordinator, message.resource) in self._downloads:
            download = self._downloads[coordinator, message.resource]
            download.add(message, now)
            if download.done:
                del self._downloads[coordinator, message.resource]
                self._accept_record(coordinator, download.take(), now)

    def on_time(self, now: float) -> float:
        live = {party: chain for party, chain in self._chains.items() if party in self.live_until}
        wanted = [(party, f"result/{sequence}") for party in live for sequence in live[party].missing()]
        self._downloads = {
            key: self._downloads.get(key) or Download(key[1], limits.MAX_RECORD_BYTES) for key in wanted
        }
        for position, ((coordinator, resource), download) in enumerate(self._downloads.items()):
            if request := download.request(now, self.busy_until):
                self.send(coordinator, request)
                if position == 0 and download.stalls == STALLS_BEFORE_WARNING:
                    self.log.warning("waiting for coordinator %s to send %s", short(coordinator), resource)
        return min((download.wake_at for download in self._downloads.values()), default=float("inf"))

    def forget(self, coordinator: str) -> None:
        self._chains.pop(coordinator, None)
        self._announced.discard(coordinator)

    def _announce(self, coordinator: str, status: Status, chain: Chain) -> None:
        self._announced.add(coordinator)
        self.log.info("following coordinator %s from its result %d", coordinator, chain.next)
        if self._task not in (None, *status.tasks):
            self.log.warning("it has no task %s; it offers %s", self._task, ", ".join(status.tasks))

    def _accept_record(self, coordinator: str, content: bytes, now: float) -> None:
        record = parse_record(content)
        if record["coordinator"] != coordinator or "nodes" not in record:
            raise BadMessage("it is not a result of the coordinator that its topic names")
        verify_record(record, self.network)
        if coordinator in self._chains or self._start is not None:
            self._chain(coordinator, record["sequence"]).add(record, len(content))
            if record.get("truncated"):
                resource = f"result/{record['sequence']}"
                download = Download(resource, limits.MAX_RECORD_BYTES)
                download.expect_broadcast(now)
                self._downloads.setdefault((coordinator, resource), download)

    def _chain(self, coordinator: str, default_start: int) -> Chain:
        if coordinator not in self._chains:
            self._chains[coordinator] = Chain(self._start or max(default_start, 1))
        return self._chains[coordinator]

"""`follow_weights`: the merged weights of several coordinators, whenever they change."""

import logging
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from meritnet.protocol import limits
from meritnet.protocol.clients.client import Client
from meritnet.protocol.clients.trust import Trust, choose_trust
from meritnet.protocol.crypto.identity import Identity, check_id
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.records.merging import (
    DEFAULT_KAPPA,
    DEFAULT_MAX_AGE,
    check_settings,
    is_usable,
    merge_weights,
)
from meritnet.protocol.records.signing import Record, parse_record, verify_record
from meritnet.protocol.text import check_name
from meritnet.protocol.transport.broker import DEFAULT_URL, Broker, PathLike
from meritnet.protocol.transport.chunks import Download
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.topics import Topics
from meritnet.protocol.wire.messages import Chunk, Message, Status

GATHER_SECONDS = 3.0  # for all to be heard, before the first merge is made without some
AGEING_SECONDS = 1.0


class WeightsFollower(Client):
    roles = ("reader", "node")

    def __init__(self, network: str, trust: Trust) -> None:
        super().__init__(Identity(), network, trust, logging.getLogger("meritnet.weights"))
        self.records: dict[str, Record] = {}
        self._newest: dict[str, int] = {}  # that was taken or asked for
        self._downloads: dict[str, Download] = {}

    def subscriptions(self) -> list[str]:
        records = [Topics(self.network, party).weights() for party in sorted(self.trust.named)]
        return super().subscriptions() + records

    def on_record(self, packet: Packet, now: float) -> None:
        self._accept_record(packet.topic.split("/")[3], packet.payload)

    def on_message(self, coordinator: str, message: Message, raw: bytes, now: float) -> None:
        download = self._downloads.get(coordinator)
        if isinstance(message, Status):
            self._fetch_if_newer(coordinator, message.sequence)
        elif isinstance(message, Chunk) and download and message.resource == download.resource:
            download.add(message, now)
            if download.done:
                self._accept_record(coordinator, self._downloads.pop(coordinator).take())

    def on_time(self, now: float) -> float:
        for coordinator, download in self._downloads.items():
            if request := download.request(now, self.busy_until):
                self.send(coordinator, request)
        return min([now + AGEING_SECONDS, *(download.wake_at for download in self._downloads.values())])

    def _fetch_if_newer(self, coordinator: str, sequence: int) -> None:
        if sequence > self._newest.get(coordinator, 0):
            self._newest[coordinator] = sequence
            self._downloads[coordinator] = Download(f"weights/{sequence}", limits.MAX_RECORD_BYTES)

    def _accept_record(self, coordinator: str, content: bytes) -> None:
        record = parse_record(content)
        sequence = record["sequence"]
        held = self.records.get(coordinator, {}).get("sequence", 0)
        if record["coordinator"] != coordinator or sequence <= held:
            return
        if record.get("truncated"):
            verify_record(record, self.network)
            self._fetch_if_newer(coordinator, sequence)
        elif is_usable(record, self.network):
            self.records[coordinator] = record
            if sequence >= self._newest.get(coordinator, 0):
                self._newest[coordinator] = sequence
                self._downloads.pop(coordinator, None)
        else:
            raise BadMessage("it is not a signed record of weights that sum to at most 1")


async def follow_weights(
    stakes: Mapping[str, float],
    broker: str | Sequence[str] = DEFAULT_URL,
    *,
    network: str = "default",
    kappa: float = DEFAULT_KAPPA,
    max_age: float = DEFAULT_MAX_AGE,
    ca_file: PathLike | None = None,
    cert_file: PathLike | None = None,
    key_file: PathLike | None = None,
) -> AsyncGenerator[dict[str, Any], None]:
    """Yield what `merge_weights` gives, whenever a coordinator publishes or goes quiet."""
    check_settings(stakes, kappa, max_age)
    staked = {check_id(party, "a trusted coordinator"): stake for party, stake in stakes.items()}
    if len(staked) < len(stakes):
        raise UsageError("a coordinator is listed twice")
    address = Broker.parse(broker, ca_file, cert_file, key_file)
    trust = choose_trust(address, check_name(network, "the network"), list(staked))
    follower = WeightsFollower(network, trust)
    gather_until, last, merged_from = float("inf"), None, None
    async with follower.connect(address) as connection:
        while True:
            await follower.exchange(connection)
            now = time.monotonic()
            gather_until = min(gather_until, now + GATHER_SECONDS) if connection.up else gather_until
            if last is None and len(follower.records) < len(staked) and now < gather_until:
                continue
            # Records also age while the broker is away.
            follower.wake_at = min(follower.wake_at, now + AGEING_SECONDS)
            inputs = (int(time.time()), [record["hash"] for record in follower.records.values()])
            if inputs == merged_from:
                continue
            merged_from = inputs
            as_of = datetime.fromtimestamp(inputs[0], UTC)
            merged = merge_weights(
                follower.records.values(), staked, as_of, network=network, kappa=kappa, max_age=max_age
            )
            if (content := {**merged, "as_of": None}) != last:
                last = content
                yield merged

"""Publishing the coordinator's records, and listening to what the broker holds under its name."""

import logging
from collections.abc import Iterable

from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.network.outbox import Post
from meritnet.protocol.errors import BadMessage, ChainError
from meritnet.protocol.records.signing import Record, parse_record, verify_record, whole_hash

log = logging.getLogger("meritnet.coordinator")

RETURN_SECONDS = 10.0


class OwnRecords:
    def __init__(self, ledger: Ledger, post: Post) -> None:
        self._ledger = ledger
        self._post = post
        self._expected_by = float("inf")
        self._checked = False  # whether it is known if the broker takes this account's results

    def publish(self, record: Record, content: bytes, now: float) -> None:
        self._post.record(record, content)
        if not self._checked:
            self._expected_by = min(self._expected_by, now + RETURN_SECONDS)

    def republish(self, tasks: Iterable[str], now: float) -> None:
        """The broker may have come back empty, or a crash may have come between storing and publishing."""
        results = self._ledger.results
        sequences = sorted(filter(None, map(results.latest_of, tasks)))
        for content in [*map(results.content, sequences), results.weights(results.tip()[0])]:
            if content is not None:
                self.publish(parse_record(content), content, now)

    def hear(self, content: bytes) -> None:
        """Raises ChainError on proof that this key has signed something that the ledger does not hold."""
        record = parse_record(content)
        if record["coordinator"] != self._post.identity.id:
            raise BadMessage("it is another's record, on this coordinator's topic")
        result_hash = whole_hash(record) if "nodes" in record else record.get("result")
        if record["sequence"] < 2**53 and result_hash == self._ledger.results.hash_of(record["sequence"]):
            self._checked |= "nodes" in record
            return
        verify_record(record, self._post.network)
        raise ChainError(
            f"the broker holds this coordinator's result {record['sequence']}, "
            f"which its ledger (at result {self._ledger.results.tip()[0]}) does not: "
            "the ledger is an old copy, or the key is in use elsewhere. Going on would fork "
            "the chain and reuse spent rows; see 'After losing the ledger' in docs/operations.md",
            (record,),
        )

    def tick(self, now: float) -> float:
        if now >= self._expected_by and not self._checked:
            self._checked = True
            log.error(
                "results do not come back from the broker; let this account read and write %s",
                self._post.topics.results("#"),
            )
        return float("inf") if self._checked else self._expected_by

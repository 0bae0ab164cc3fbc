"""Checking the records that the broker holds under this coordinator's name against its ledger."""

import logging

from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.network.outbox import Outbox
from meritnet.protocol.errors import BadMessage, ChainError
from meritnet.protocol.records.signing import parse_record, verify_record, whole_hash

log = logging.getLogger("meritnet.coordinator")

RETURN_SECONDS = 10.0


class ForkGuard:
    def __init__(self, ledger: Ledger, outbox: Outbox) -> None:
        self._ledger = ledger
        self._outbox = outbox
        self._expected_by = float("inf")
        self._checked = False  # whether it is known if the broker takes this account's results

    def expect_records(self, now: float) -> None:
        """Some have been published, and should come back from the broker."""
        self._expected_by = min(self._expected_by, now + RETURN_SECONDS)

    def hear(self, content: bytes) -> None:
        """Raises ChainError on proof that this key has signed something that the ledger does not hold."""
        record = parse_record(content)
        if record["coordinator"] != self._outbox.identity.id:
            raise BadMessage("it is another's record, on this coordinator's topic")
        result_hash = whole_hash(record) if "nodes" in record else record.get("result")
        if record["sequence"] < 2**53 and result_hash == self._ledger.results.hash_of(record["sequence"]):
            self._checked |= "nodes" in record
            return
        verify_record(record, self._outbox.network)
        raise ChainError(
            f"the broker holds this coordinator's result {record['sequence']}, "
            f"which its ledger (at result {self._ledger.results.latest()}) does not: "
            "the ledger is an old copy, or the key is in use elsewhere. Going on would fork "
            "the chain and reuse spent rows; see 'After losing the ledger' in docs/operations.md",
            (record,),
        )

    def tick(self, now: float) -> float:
        if now >= self._expected_by and not self._checked:
            self._checked = True
            topic = self._outbox.topics.results("#")
            log.error("results do not come back from the broker; let this account read and write %s", topic)
        return float("inf") if self._checked else self._expected_by

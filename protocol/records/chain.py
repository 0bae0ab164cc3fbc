"""Putting one coordinator's verified results in order, and noticing when they contradict each other."""

from meritnet.protocol import limits
from meritnet.protocol.errors import ChainError
from meritnet.protocol.records.signing import Record, whole_hash
from meritnet.protocol.text import short


class Chain:
    def __init__(self, start: int, last: Record | None = None) -> None:
        self.next = start
        self.newest = start - 1  # the highest sequence that is known to exist
        self._ahead: dict[int, Record] = {}
        self._seen: dict[int, tuple[Record, int]] = {}
        self._seen_bytes = 0
        self._last = last
        if last is not None:
            self._remember(last, 0)

    def add(self, record: Record, size: int) -> None:
        sequence = record["sequence"]
        self.newest = max(self.newest, sequence)
        known = self._ahead.get(sequence) or self._seen.get(sequence, (None,))[0]
        if known is not None and whole_hash(known) != whole_hash(record):
            who = f"coordinator {short(record['coordinator'])}"
            raise ChainError(f"{who} signed two different results numbered {sequence}", (known, record))
        if known is None:
            self._remember(record, size)
        if not record.get("truncated") and self.next <= sequence < self.next + limits.RESULTS_AHEAD:
            self._ahead[sequence] = record

    def pop(self) -> Record | None:
        """The next result in order, if it has arrived."""
        record = self._ahead.get(self.next)
        if record is None:
            return None
        if self._last is not None and record.get("previous") != self._last["hash"]:
            which = f"result {self.next} of coordinator {short(record['coordinator'])}"
            raise ChainError(f"{which} does not follow from its result {self.next - 1}", (self._last, record))
        self._last = self._ahead.pop(self.next)
        self.next += 1
        return record

    def missing(self) -> list[int]:
        end = min(self.newest + 1, self.next + limits.RESULTS_AHEAD)
        return [sequence for sequence in range(self.next, end) if sequence not in self._ahead]

    def _remember(self, record: Record, size: int) -> None:
        self._seen[record["sequence"]] = (record, size)
        self._seen_bytes += size
        while self._seen_bytes > limits.REMEMBERED_RESULTS_BYTES and len(self._seen) > 1:
            self._seen_bytes -= self._seen.pop(next(iter(self._seen)))[1]

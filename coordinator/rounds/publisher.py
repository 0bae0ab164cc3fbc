"""Sending a result to subscribers, and to each node its own line."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from meritnet.coordinator.ledger import Ledger, PackedResult
from meritnet.coordinator.network.fork_guard import ForkGuard
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.network.roster import Roster
from meritnet.protocol.records.result import Result, ResultHead
from meritnet.protocol.records.signing import Record, dump_record, parse_record
from meritnet.protocol.wire.messages import Line, NodeLine

LINES_AT_ONCE = 100


def line_message(head: ResultHead, line: Record | None) -> Line:
    own = NodeLine.parse(line) if line else None
    return Line(task=head.task, round=head.round, sequence=head.sequence, void=head.void, line=own)


@dataclass
class ResultPublisher:
    ledger: Ledger
    outbox: Outbox
    roster: Roster
    guard: ForkGuard
    results: list[Result] = field(default_factory=list)  # newly settled, for the driver to take
    unsent_lines: deque[tuple[Result, Record]] = field(default_factory=deque)

    def publish(self, packed: PackedResult, record: Record, weights: Record, now: float) -> None:
        result, content = packed.result, packed.content
        self.outbox.record(record, content)
        self.outbox.rest_of_result(record["sequence"], content)
        self.outbox.record(weights, dump_record(weights))
        self.guard.expect_records(now)
        live = self.roster.serving(result.task)
        self.unsent_lines += (
            (result, line) for line in record["nodes"] if result.fees or line["answer"] or line["id"] in live
        )
        self.results.append(result)

    def republish(self, tasks: Iterable[str], now: float) -> None:
        """The broker may have come back empty, or a crash may have come between storing and publishing."""
        store = self.ledger.results
        if latest := store.latest():
            sequences = sorted(filter(None, {latest, *map(store.latest_of, tasks)}))
            for content in [*map(store.content, sequences), store.weights(latest)]:
                self.outbox.record(record := parse_record(content), content)
                if "fees" in record:  # a node cannot ask for these lines, as it can for a round's
                    result = Result.parse(record)
                    self.unsent_lines += ((result, line) for line in record["nodes"])
            self.guard.expect_records(now)

    def send_lines(self) -> None:
        """A few at a time and after the result, which would otherwise wait for thousands of signatures."""
        for _ in range(min(LINES_AT_ONCE, len(self.unsent_lines))):
            result, line = self.unsent_lines.popleft()
            self.outbox.direct(line["id"], line_message(result, line))

"""Moving the fees that nodes have earned from the ledger's pending table into the chain of results."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from meritnet.coordinator.domain.requests import FeeKey
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.ledger import Ledger, PackedResult
from meritnet.coordinator.rounds.publisher import ResultPublisher
from meritnet.protocol import limits
from meritnet.protocol.records.fees import MOST_UNITS, fee_result
from meritnet.protocol.records.result import Fee, Result, Weights
from meritnet.protocol.records.signing import dump_record, sign_record, timestamp

LOOK_SECONDS = 1.0


@dataclass
class FeePayer:
    """It adds to the chain, so it must not be called while a round's result is being signed."""

    ledger: Ledger
    publisher: ResultPublisher
    _look_at: float = -math.inf
    _due_at: dict[str, float] = field(default_factory=dict)  # by task

    def pay_due(self, rewards: Mapping[str, int], moment: Moment, at_once: bool = False) -> int:
        """Returns the number of results that it has added."""
        if moment.now < self._look_at and not at_once:
            return 0
        self._look_at = moment.now + LOOK_SECONDS
        tasks = [task for task in self.ledger.fees.tasks() if at_once or self._is_due(task, moment)]
        for task in tasks:
            self._pay(task, rewards, moment)
            self._due_at[task] = moment.now + limits.FEE_RESULT_SECONDS
        return len(tasks)

    def _is_due(self, task: str, moment: Moment) -> bool:
        if task not in self._due_at:  # an earlier leader may just have paid
            latest = self.ledger.results.latest_fees_at(task)
            age = moment.wall - datetime.fromisoformat(latest).timestamp() if latest else math.inf
            self._due_at[task] = moment.now + limits.FEE_RESULT_SECONDS - max(0.0, age - 1)  # whole seconds
        return moment.now >= self._due_at[task]

    def _pay(self, task: str, rewards: Mapping[str, int], moment: Moment) -> None:
        ledger, outbox = self.ledger, self.publisher.outbox
        rows, latest = _within_limit(ledger.fees.pending(task)), ledger.results.latest()
        known = {
            "network": outbox.network,
            "coordinator": outbox.identity.id,
            "sequence": latest + 1,
            "closed_at": timestamp(moment.wall),
            "settled_at": timestamp(moment.wall),
            "tasks": dict(rewards),
            "previous": ledger.results.hash_of(latest),
        }
        record = sign_record(outbox.identity, self._unsigned(task, rows).model_copy(update=known).to_record())
        result = Result.parse(record)
        # They keep their time too, since fees must not make old weights look fresh.
        before = Weights.load(ledger.results.weights(latest)).to_record() if latest else {"weights": {}}
        same = result.model_dump(include={"version", "network", "coordinator", "settled_at"}) | before
        weights = sign_record(outbox.identity, same | {"sequence": latest + 1, "result": result.hash})
        packed = PackedResult.of(result, record, dump_record(weights))
        with ledger.transaction():
            ledger.results.add(packed)
            ledger.fees.remove(rows)
        self.publisher.publish(packed, record, weights, moment.now)

    def _unsigned(self, task: str, rows: Mapping[FeeKey, int]) -> Result:
        results, fees = self.ledger.results, defaultdict[str, list[Fee]](list)
        for node, price in sorted({(key.node, key.price) for key in rows}):
            served, checks = (rows.get(FeeKey(task, node, price, is_check), 0) for is_check in (False, True))
            fees[node].append(Fee(price=price, rows=served, checks=checks))
        if (judged := results.last_judged(task)) is None:
            return fee_result(task, "", fees, {})
        lines = {node: line for node in fees if (line := results.line(judged, node))}
        return fee_result(task, results.head(judged).kind, fees, lines)


def _within_limit(pending: Mapping[FeeKey, int]) -> dict[FeeKey, int]:
    """What does not fit waits for the next result."""
    taken, room = {}, MOST_UNITS
    for key, rows in pending.items():
        if fitting := min(rows, room // key.price):
            taken[key] = fitting
            room -= fitting * key.price
    return taken

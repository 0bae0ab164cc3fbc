"""Settling closed rounds into the chain of results."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from meritnet.coordinator.domain.rounds import Opening, dump_trace, load_trace
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.ledger.rounds import StoredRound, dump_keys, load_keys
from meritnet.coordinator.privacy.scores import draw_release
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.scoring.evaluation import Truth
from meritnet.coordinator.scoring.overall_weights import make_result, make_weights, weights_of
from meritnet.coordinator.scoring.pay.chance import Keys
from meritnet.coordinator.scoring.private import Release
from meritnet.coordinator.scoring.samples import Trace, latest
from meritnet.coordinator.scoring.settlement import Context, Memory, settle
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.signing import Record, dump_record, sign_record, timestamp
from meritnet.protocol.wire.columns import encode_column
from meritnet.protocol.wire.encoding import pack


@dataclass(frozen=True)
class Account:
    """What a task's latest judged result says, in the forms that later rounds need."""

    memory: Memory = field(default_factory=Memory)
    weights: Mapping[str, float] | None = None
    earning: frozenset[str] = frozenset()

    @classmethod
    def after(cls, result: Record | None) -> "Account":
        if result is None:
            return cls()
        earning = frozenset(
            line["id"] for line in result["nodes"] if line["task_score"] > result["pay_threshold"]
        )
        return cls(Memory.after(result), weights_of(result), earning)


@dataclass(frozen=True)
class Settled:
    result: Record
    result_content: bytes
    weights: Record
    weights_content: bytes


class Books:
    def __init__(self, ledger: Ledger, identity: Identity, rewards: Mapping[str, int]) -> None:
        """`rewards` names the tasks that are now configured."""
        self._ledger = ledger
        self._identity = identity
        self._rewards = rewards
        self.sequence, self._previous = ledger.results.tip()
        self._histories: dict[str, list[Trace]] = {}
        self._accounts: dict[str, Account] = {}

    def account(self, task: str) -> Account:
        if task not in self._accounts:
            self._accounts[task] = Account.after(self._ledger.results.last_judged(task))
        return self._accounts[task]

    def history(self, task: str) -> list[Trace]:
        if task not in self._histories:
            self._histories[task] = latest(traces_before(self._ledger, task))
        return self._histories[task]

    def settle(self, stored: StoredRound, truth: Truth, wall: float) -> Settled:
        """In one transaction. If it raises, the round is still closed and can be settled again."""
        rounds, task, announced = self._ledger.rounds, stored.task, stored.announced
        rules = rounds.rules(announced.rules_hash)
        opening = Opening.model_validate_json(rounds.part(task, stored.number, "terms"))
        rewards = {**self._rewards, task: rules.reward}
        context = Context(
            memory=self.account(task).memory,
            served=opening.served,
            history=self.history(task),
            earlier_rows=scored_rows_before(self._ledger, task) if stored.reused else (),
            publish=partial(self._release, stored, rules),
            epsilon_spent=opening.epsilon_spent,
            other_tasks=[
                (rewards[other], self.account(other).memory.standings) for other in rewards if other != task
            ],
        )
        settlement = settle(rules, truth, stored_submissions(self._ledger, stored), context)
        summary = rounds.find_part(task, stored.number, "consensus")
        unsigned = make_result(
            settlement.outcome | ({"consensus": json.loads(summary)} if summary else {}),
            task,
            stored.number,
            stored.closed_at or wall,
            network=announced.network,
            coordinator=announced.coordinator,
            sequence=self.sequence + 1,
            reused=stored.reused,
            settled_at=timestamp(wall),
            tasks=rewards,
            announcement=stored.hash,
            previous=self._previous,
        )
        result = sign_record(self._identity, unsigned)
        accounts = {name: self.account(name) for name in rewards}
        if result["void"] is None:
            accounts[task] = Account.after(result)
        current = {name: account.weights for name, account in accounts.items() if account.weights is not None}
        weights = sign_record(self._identity, make_weights(result, current))
        weights_content = dump_record(weights)
        with self._ledger.transaction():
            content = self._ledger.results.add(result, weights_content)
            if settlement.trace is not None:
                rounds.put_part(task, stored.number, "scored", dump_keys(settlement.scored_keys))
                rounds.put_part(task, stored.number, "trace", dump_trace(settlement.trace))
            if rules.delayed_labels:
                rounds.put_part(task, stored.number, "labels", pack(encode_column(truth.labels).fields()))
            rounds.mark_settled(task, stored.number)
        self.sequence, self._previous = result["sequence"], result["hash"]
        self._accounts[task] = accounts[task]
        self._histories[task] = latest(filter(None, [settlement.trace, *context.history]))
        return Settled(result, content, weights, weights_content)

    def _release(self, stored: StoredRound, rules: Rules, exact: Release) -> Release:
        """Noise is on disk before anything is made from it, and a second try finds it there."""
        rounds = self._ledger.rounds
        if (earlier := rounds.find_part(stored.task, stored.number, "noised")) is not None:
            return Release.model_validate_json(earlier)
        release = draw_release(
            exact, rules, self.account(stored.task).memory.standings, np.random.default_rng()
        )
        with self._ledger.transaction():
            rounds.put_part(stored.task, stored.number, "noised", release.model_dump_json().encode())
        return release


def traces_before(ledger: Ledger, task: str, sequence: int = 2**62) -> Iterator[Trace]:
    """Newest first, as far back as they have been kept."""
    for _, number in ledger.results.judged(task, sequence):
        if (content := ledger.rounds.find_part(task, number, "trace")) is None:
            return
        yield load_trace(content)


def scored_rows_before(ledger: Ledger, task: str, sequence: int = 2**62) -> Iterator[tuple[Keys, float]]:
    """The keys and smoothing of the task's judged rounds, newest first."""
    for _, number in ledger.results.judged(task, sequence):
        stored = ledger.rounds.get(task, number)
        assert stored is not None
        yield (
            load_keys(ledger.rounds.part(task, number, "scored")),
            ledger.rounds.rules(stored.announced.rules_hash).smoothing,
        )

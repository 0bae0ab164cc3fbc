"""Settling closed rounds into the chain of results."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from meritnet.coordinator.answers import read_submission
from meritnet.coordinator.commitment import Opening, Secret
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.ledger.rounds import StoredRound, dump_keys, load_keys
from meritnet.coordinator.privacy.scores import draw_release
from meritnet.coordinator.results import make_result, make_weights, timestamp, weights_of
from meritnet.coordinator.scoring.luck import Keys, carried_weight
from meritnet.coordinator.scoring.private import Release
from meritnet.coordinator.scoring.rules import Rules
from meritnet.coordinator.scoring.settlement import Context, Memory, settle
from meritnet.protocol.identity import Identity
from meritnet.protocol.records import Record, dump_record, sign_record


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
        self._accounts: dict[str, Account] = {}

    def account(self, task: str) -> Account:
        if task not in self._accounts:
            self._accounts[task] = Account.after(self._ledger.results.last_judged(task))
        return self._accounts[task]

    def settle(self, stored: StoredRound, wall: float) -> Settled:
        """In one transaction. If it raises, the round is still closed and can be settled again."""
        rounds, task, announced = self._ledger.rounds, stored.task, stored.announced
        rules = rounds.rules(announced.rules_hash)
        secret = Secret.load(rounds.part(task, stored.number, "secret"))
        opening = Opening.model_validate_json(rounds.part(task, stored.number, "terms"))
        scored = secret.keys[secret.truth.scored]
        rewards = {**self._rewards, task: rules.reward}
        context = Context(
            memory=self.account(task).memory,
            served=opening.served,
            publish=partial(self._release, stored, rules),
            epsilon_spent=opening.epsilon_spent,
            carried_luck=carried_weight(scored, self._scored_history(task)) if stored.reused else 0.0,
            other_tasks=[
                (rewards[other], self.account(other).memory.standings) for other in rewards if other != task
            ],
        )
        submissions = (
            read_submission(signed, announced, spend) for signed, spend in rounds.answers(task, stored.number)
        )
        unsigned = make_result(
            settle(rules, secret.truth, submissions, context),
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
        latest = {name: account.weights for name, account in accounts.items() if account.weights is not None}
        weights = sign_record(self._identity, make_weights(result, latest))
        weights_content = dump_record(weights)
        with self._ledger.transaction():
            content = self._ledger.results.add(result, weights_content)
            rounds.put_part(task, stored.number, "scored", dump_keys(scored))
            rounds.mark_settled(task, stored.number)
        self.sequence, self._previous = result["sequence"], result["hash"]
        self._accounts[task] = accounts[task]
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

    def _scored_history(self, task: str) -> Iterator[tuple[Keys, float]]:
        rounds = self._ledger.rounds
        for _, number in self._ledger.results.judged(task):
            stored = rounds.get(task, number)
            assert stored is not None
            yield (
                load_keys(rounds.part(task, number, "scored")),
                rounds.rules(stored.announced.rules_hash).smoothing,
            )

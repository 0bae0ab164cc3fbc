"""Settling closed rounds into the chain of signed results."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from meritnet.coordinator.domain.keys import dump_keys
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.privacy import Release
from meritnet.coordinator.domain.rounds import StoredRound
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.privacy.scores import draw_release
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.rounds.closing import ClosedRound
from meritnet.coordinator.rounds.history import History, last_judged_round, scored_rows_before
from meritnet.coordinator.rounds.joint_errors import log_joint_error
from meritnet.coordinator.scoring.ensemble import ensemble_panel
from meritnet.coordinator.scoring.panel import NUMERIC_ERRORS
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.scoring.pay.weights import overall_weights
from meritnet.coordinator.scoring.scorer import LossError
from meritnet.coordinator.scoring.settlement import Context, Settlement, settle
from meritnet.coordinator.tasks.loss import LossFunction
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.records.result import ConsensusSummary, Result, Weights
from meritnet.protocol.records.signing import Record, dump_record, sign_record, timestamp
from meritnet.protocol.wire.columns import to_fields
from meritnet.protocol.wire.encoding import pack


@dataclass(frozen=True)
class Settled:
    result: Result
    record: Record  # the result as it was signed
    content: bytes  # and as it was stored
    weights: Record
    weights_content: bytes


class Settler:
    def __init__(self, ledger: Ledger, identity: Identity) -> None:
        self._ledger = ledger
        self._identity = identity
        self.rewards: Mapping[str, int] = {}  # of the tasks that are configured
        self.sequence = ledger.results.latest()
        self.standings: dict[str, Standings] = {}
        self.histories: dict[str, History] = {}
        self._just_settled: dict[
            str, tuple[Rules, list[str]]
        ] = {}  # by task, with the nodes that were scored

    def load(self, task: str) -> None:
        sequence = self._ledger.results.last_judged(task)
        self.standings[task] = (
            Standings.after(self._ledger.results.get(sequence)) if sequence else Standings()
        )
        self.histories[task] = History.load(self._ledger, task)

    def settle(
        self,
        closed: ClosedRound,
        truth: Truth,
        wall: float,
        latest_loss: LossFunction | None,
        excuses: Mapping[str, str],
    ) -> Settled:
        """In one transaction. If it raises, the round is still closed and can be settled again."""
        ledger, stored, rules, task = self._ledger, closed.stored, closed.rules, closed.stored.task
        rewards = {**self.rewards, task: rules.reward}
        history = self.histories[task]
        context = Context(
            task=task,
            round=stored.number,
            standings=self.standings[task],
            live_nodes=closed.settings.live_nodes,
            excuses=excuses,
            history=history.samples,
            stacking=history.stacking,
            pool=history.pool,
            panels=history.panels,
            evaluated=closed.evaluated,
            earlier_rows=scored_rows_before(ledger, task) if stored.reused or stored.for_requests else (),
            add_noise=partial(self._add_noise, closed),
            epsilon_spent=closed.settings.epsilon_spent,
            other_tasks=[
                (reward, self.standings[other]) for other, reward in rewards.items() if other != task
            ],
        )
        settlement = self._score(closed, truth, context, latest_loss)
        if settlement.joint_error:
            log_joint_error(task, stored.number, settlement.joint_error)
        unsigned = self._fill_in(settlement.result, stored, rewards, wall)
        record = sign_record(self._identity, unsigned.to_record())
        result = unsigned.model_copy(update={"hash": record["hash"], "signature": record["signature"]})
        standings = self.standings | ({} if result.void else {task: Standings.after(result)})
        weights = sign_record(self._identity, make_weights(result, standings).to_record())
        parts = {Part.FINAL_LABELS: pack(to_fields(truth.labels))} if rules.delayed_labels else {}
        if settlement.sample:
            parts[Part.SCORED_KEYS] = dump_keys(settlement.scored_keys)
            parts[Part.SAMPLE] = settlement.sample.dump()
        if settlement.stacking:
            parts[Part.STACKING] = settlement.stacking.dump()
        if settlement.pool_change:
            parts[Part.POOL_CHANGE] = settlement.pool_change.dump()
        weights_content = dump_record(weights)
        with ledger.transaction():
            if settlement.sample and history.stacking and not history.stacking.for_pay:  # no audit needs it
                ledger.rounds.drop_part(
                    task, last_judged_round(ledger, task, self.sequence + 1), Part.STACKING
                )
            content = ledger.results.add(result, record, weights_content)
            ledger.rounds.put_parts(stored, parts)
            ledger.rounds.update_state(replace(stored, state="settled"))
            for part in (Part.SETTINGS, Part.CONSENSUS, Part.LOSS):
                ledger.rounds.drop_part(task, stored.number, part)
        self.sequence, self.standings = self.sequence + 1, standings
        self.histories[task] = history.after(settlement)
        if settlement.sample:
            self._just_settled[task] = rules, settlement.sample.nodes
        return Settled(result, record, content, weights, weights_content)

    def look_ahead(self, task: str) -> None:
        """While there is time, make the panel that the next result needs if the same nodes answer again."""
        if latest := self._just_settled.pop(task, None):
            rules, nodes = latest
            with suppress(*NUMERIC_ERRORS):  # settling meets it again
                ensemble_panel(rules, self.standings[task], nodes, self.histories[task].panels)

    def _score(
        self, closed: ClosedRound, truth: Truth, context: Context, latest_loss: LossFunction | None
    ) -> Settlement:
        """With the loss that the round committed to, whatever its file says now. Only one that fails is replaced."""
        stored = closed.stored

        def score_with(loss: LossFunction | None) -> Settlement:
            return settle(
                closed.rules, truth, stored_submissions(self._ledger, stored), replace(context, loss=loss)
            )

        if closed.rules.loss is None:
            return score_with(None)
        committed = LossFunction.load(self._ledger.rounds.part(stored.task, stored.number, Part.LOSS))
        if committed.hash != closed.rules.loss:
            raise MeritnetError(f"the ledger's copy of the loss of round {stored.number} is damaged")
        for loss in dict.fromkeys([committed, latest_loss or committed]):
            try:
                return score_with(loss)
            except LossError as error:
                failure = error
        raise LossError(
            f"{failure}. Round {stored.number} keeps its answers, and waits until the loss is mended"
        )

    def _fill_in(self, result: Result, stored: StoredRound, rewards: dict[str, int], wall: float) -> Result:
        """Add what only the coordinator knows."""
        summary = self._ledger.rounds.find_part(stored.task, stored.number, Part.CONSENSUS)
        known = {
            "network": stored.announced.network,
            "coordinator": stored.announced.coordinator,
            "sequence": self.sequence + 1,
            "reused": stored.reused,
            "closed_at": timestamp(stored.closed_at or wall),
            "settled_at": timestamp(wall),
            "tasks": rewards,
            "announcement": stored.hash,
            "previous": self._ledger.results.hash_of(self.sequence),
        }
        consensus = {"consensus": ConsensusSummary.load(summary)} if summary else {}
        return result.model_copy(update=known | consensus)

    def _add_noise(self, closed: ClosedRound, exact: Release) -> Release:
        """Noise is stored before anything is made from it, so that a second try cannot draw it again."""
        ledger, stored = self._ledger, closed.stored
        if (earlier := ledger.rounds.find_part(stored.task, stored.number, Part.RELEASE)) is not None:
            return Release.load(earlier)
        standings = self.standings[stored.task].nodes
        release = draw_release(exact, closed.rules, standings, np.random.default_rng())
        with ledger.transaction():
            ledger.rounds.put_parts(stored, {Part.RELEASE: release.dump()})
        return release


def make_weights(result: Result, standings: Mapping[str, Standings]) -> Weights:
    """Over those of the result's tasks that have a judged round."""
    rewards = (result.tasks or {}).items()
    judged = [(pay, weights) for task, pay in rewards if (weights := standings[task].weights) is not None]
    same = result.model_dump(include={"version", "network", "coordinator", "sequence", "settled_at"})
    return Weights(**same, result=result.hash or "", weights=overall_weights(judged))

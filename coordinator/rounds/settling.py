"""The two jobs that turn a closed round into a signed result. Neither changes anything but the stored noise."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from meritnet.coordinator.domain.keys import dump_keys
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.privacy import Release
from meritnet.coordinator.ledger import Ledger, LedgerProxy, PackedResult, Part
from meritnet.coordinator.privacy.scores import draw_release
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.rounds.closing import ClosedRound
from meritnet.coordinator.rounds.earlier_requests import pool_before
from meritnet.coordinator.rounds.history import History, scored_rows_before
from meritnet.coordinator.scoring.earlier_pool.pooling import PooledSettlement, settle_pooled
from meritnet.coordinator.scoring.joint.timeline import Forecast
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.pay.standings import Standings, performance_of
from meritnet.coordinator.scoring.pay.weights import overall_weights
from meritnet.coordinator.scoring.scorer import LossError
from meritnet.coordinator.scoring.settlement import Settlement, settle
from meritnet.coordinator.tasks.loss import LossFunction
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.records.result import ConsensusSummary, Result, Weights
from meritnet.protocol.records.signing import Record, dump_record, sign_record, timestamp
from meritnet.protocol.wire.columns import to_fields
from meritnet.protocol.wire.encoding import pack

EARLIER_ROUNDS_AT_ONCE = 8


@dataclass(frozen=True)
class Scored:
    """All of a result that depends on its own task alone."""

    closed: ClosedRound
    settlement: Settlement
    history: History  # with this round in it
    parts: Mapping[Part, bytes]  # to store with the result


@dataclass(frozen=True)
class ChainEnd:
    """What the next result follows, whichever task's it is."""

    sequence: int
    hash: str | None
    rewards: Mapping[str, int]
    standings: Mapping[str, Standings]


@dataclass(frozen=True)
class Signed:
    scored: Scored
    result: Result
    standings: Standings  # of its task, with this round in them
    record: Record  # the result as it was signed
    packed: PackedResult
    weights: Record


def score_round(
    closed: ClosedRound,
    truth: Truth,
    standings: Standings,
    history: History,
    excuses: Mapping[str, str],
    suspended: frozenset[str],
    losses: list[LossFunction | None],
    ledger: LedgerProxy,
) -> Scored:
    """With the first of `losses` that works."""
    stored, forecast = closed.stored, None
    if closed.settings.forecasts:
        forecast = Forecast.load(
            ledger.call(lambda one: one.rounds.part(stored.task, stored.number, Part.FORECAST))
        )
    context = Context(
        task=stored.task,
        round=stored.number,
        standings=standings,
        live_nodes=closed.settings.live_nodes,
        excuses=excuses,
        suspended=suspended,
        history=history.samples,
        stacking=history.stacking,
        panels=history.panels,
        forecast=forecast,
        evaluated=closed.evaluated,
        add_noise=partial(_add_noise, ledger, closed, standings),
        epsilon_spent=closed.settings.epsilon_spent,
    )
    submissions = stored_submissions(ledger, stored)
    settle_round = settle
    if stored.for_requests:
        settle_round = partial(settle_pooled, ledger.call(partial(pool_before, task=stored.task)))
    for loss in losses:
        if stored.reused or stored.for_requests:
            earlier = ledger.iterate(partial(scored_rows_before, task=stored.task), EARLIER_ROUNDS_AT_ONCE)
            context = replace(context, earlier_rows=earlier)
        try:
            settlement = settle_round(closed.rules, truth, submissions, replace(context, loss=loss))
            if settlement.labelled and closed.settings.known_at:
                settlement = replace(
                    settlement, labelled=replace(settlement.labelled, known_at=closed.last_known)
                )
            return Scored(closed, settlement, history.after(settlement), _parts(closed, truth, settlement))
        except LossError as error:
            failure = error
    raise LossError(f"{failure}. Round {stored.number} keeps its answers, and waits until the loss is mended")


def losses_to_try(
    ledger: Ledger, closed: ClosedRound, latest: LossFunction | None
) -> list[LossFunction | None]:
    """The loss that the round committed to, whatever its file says now. Only one that fails is replaced."""
    if closed.rules.loss is None:
        return [None]
    committed = LossFunction.load(ledger.rounds.part(closed.stored.task, closed.stored.number, Part.LOSS))
    if committed.hash != closed.rules.loss:
        raise MeritnetError(f"the ledger's copy of the loss of round {closed.stored.number} is damaged")
    return list(dict.fromkeys([committed, latest or committed]))


def _add_noise(proxy: LedgerProxy, closed: ClosedRound, standings: Standings, exact: Release) -> Release:
    """Noise is stored before anything is made from it, so that a second try cannot draw it again."""
    stored = closed.stored

    def store(ledger: Ledger) -> None:
        with ledger.transaction():
            ledger.rounds.put_parts(stored, {Part.RELEASE: release.dump()})

    if earlier := proxy.call(
        lambda ledger: ledger.rounds.find_part(stored.task, stored.number, Part.RELEASE)
    ):
        return Release.load(earlier)
    release = draw_release(exact, closed.rules, standings.nodes, np.random.default_rng())
    proxy.call(store)
    return release


def _parts(closed: ClosedRound, truth: Truth, settlement: Settlement) -> dict[Part, bytes]:
    parts = {Part.FINAL_LABELS: pack(to_fields(truth.labels))} if closed.rules.delayed_labels else {}
    if settlement.sample:
        parts[Part.SCORED_KEYS] = dump_keys(settlement.scored_keys)
        parts[Part.SAMPLE] = settlement.sample.dump()
    if settlement.stacking:
        parts[Part.STACKING] = settlement.stacking.dump()
    if settlement.labelled:
        parts[Part.LABELLED] = settlement.labelled.dump()
    if isinstance(settlement, PooledSettlement):
        parts[Part.POOL_CHANGE] = settlement.pool_change.dump()
    return parts


def sign_result(
    identity: Identity, scored: Scored, end: ChainEnd, consensus: bytes | None, wall: float
) -> Signed:
    """Adds what depends on other tasks, and what only the coordinator knows."""
    stored, reward, result = scored.closed.stored, scored.closed.rules.reward, scored.settlement.result
    known: dict[str, object] = {
        "network": stored.announced.network,
        "coordinator": stored.announced.coordinator,
        "sequence": end.sequence + 1,
        "reused": stored.reused,
        "closed_at": timestamp(stored.closed_at or wall),
        "settled_at": timestamp(wall),
        "tasks": {**end.rewards, stored.task: reward},
        "announcement": stored.hash,
        "previous": end.hash,
    }
    if result.checks:  # the last of a pool has only a part of a reward, but its task weighs no less for that
        known["tasks"] = {stored.task: reward, **end.rewards}
    if consensus:
        known["consensus"] = ConsensusSummary.load(consensus)
    if others := [(pay, end.standings[task]) for task, pay in end.rewards.items() if task != stored.task]:
        known["nodes"] = [
            line.model_copy(update={"performance": performance_of(line.id, reward, line.task_score, others)})
            for line in result.nodes
        ]
    record = sign_record(identity, result.model_copy(update=known).to_record())
    result = result.model_copy(update=known | {"hash": record["hash"], "signature": record["signature"]})
    standings = end.standings[stored.task] if result.void else Standings.after(result)
    weights = sign_record(
        identity, make_weights(result, {**end.standings, stored.task: standings}).to_record()
    )
    return Signed(
        scored, result, standings, record, PackedResult.of(result, record, dump_record(weights)), weights
    )


def make_weights(result: Result, standings: Mapping[str, Standings]) -> Weights:
    """Over those of the result's tasks that have a judged round."""
    rewards = (result.tasks or {}).items()
    judged = [(pay, weights) for task, pay in rewards if (weights := standings[task].weights) is not None]
    same = result.model_dump(include={"version", "network", "coordinator", "sequence", "settled_at"})
    return Weights(**same, result=result.hash or "", weights=overall_weights(judged))

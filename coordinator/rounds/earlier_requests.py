"""Finishing what version 2 of the rules left behind: rounds of customers' requests, and checks in the pool.

A round of requests that is still open is closed at the start, and settles under its own rules. The checks that
wait after that are judged in one last round, which is stored as closed and is sent to nobody. Its result
empties the pool, so the ledger alone says whether that round is still owed.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meritnet.coordinator.domain.labels import CommittedLabels, Truth
from meritnet.coordinator.domain.rounds import RoundSettings, StoredRound
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.rounds.closing import ClosedRound
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.scoring.earlier_pool.checks import Checks, PoolChange
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.scorer import without_loss
from meritnet.coordinator.tasks.loss import LossFunction
from meritnet.protocol.text import counted
from meritnet.protocol.wire.encoding import digest, pack

log = logging.getLogger("meritnet.coordinator")


def pool_before(ledger: Ledger, task: str, sequence: int | None = None) -> list[Checks]:
    """Before that result, or now. Oldest first."""
    pool: list[Checks] = []
    parts = ledger.rounds.parts_before(task, sequence or ledger.results.latest() + 1, Part.POOL_CHANGE)
    for change in map(PoolChange.load, parts):
        pool[:0] = change.adds
        if change.empties:
            break
    return pool


def prune_pool(ledger: Ledger, task: str, number: int) -> None:
    """Once that round's answers are dropped, no audit needs the checks that it judged."""
    change = ledger.rounds.find_part(task, number, Part.POOL_CHANGE)
    if change and PoolChange.load(change).empties:
        ledger.rounds.drop_parts_before(task, number, Part.POOL_CHANGE)


def owes_checks(ledger: Ledger, task: str) -> bool:
    """Whether checks wait in its pool, or will once its rounds have settled."""
    unsettled = (stored.for_requests for stored in ledger.rounds.unsettled() if stored.task == task)
    return any(unsettled) or bool(_answered(pool_before(ledger, task)))


def close_request_round(ledger: Ledger, task: str, wall: float) -> None:
    """If one is open. Its rows are dropped, so that they are never sent again."""
    if (latest := ledger.rounds.latest(task)) and latest.for_requests and latest.state == "open":
        with ledger.transaction():
            ledger.rounds.update_state(replace(latest, state="closed", closed_at=wall))
            ledger.rounds.drop_part(task, latest.number, Part.ROWS)
        log.info("%s round %d: closed by the upgrade, as it carried customers' rows", task, latest.number)


def add_last_round(ledger: Ledger, task: TaskState, wall: float) -> None:
    """For a task that is idle. It does nothing if no check waits."""
    store, pool = ledger.rounds, pool_before(ledger, task.name)
    if not (waiting := _answered(pool)):
        return
    earlier, latest = store.latest_for_requests(task.name), store.get(task.name, task.schedule.latest)
    rules, loss = _with_loss_at_hand(_last_rules(store.rules(earlier), waiting), task)
    # An audit lets a round overtake earlier ones only in a task whose labels come later.
    rules = rules.model_copy(update={"delayed_labels": bool(task.closed)})
    # A round needs a row. This one has no label, so it adds no check.
    blank = kind_of(rules).labels.blank(1)
    truth = Truth(blank, np.zeros(1, np.uint64), None if pool[0].truth.baseline is None else blank)
    labels, number = CommittedLabels(b"", truth).dump(), latest.number + 1
    hashes = {"rows_hash": digest(b""), "rules_hash": rules.digest(), "commitment": digest(labels)}
    announcement = pack(earlier.announced.model_copy(update={"round": number, "rows": 1, **hashes}).fields())
    stored = StoredRound(
        task.name, number, "open", wall, None, latest.shuffles, earlier.reused, announcement, True
    )
    parts = {Part.COMMITTED_LABELS: labels, Part.SETTINGS: _settings().dump()}
    with ledger.transaction():
        store.add(stored, rules)
        store.put_parts(stored, parts | ({Part.LOSS: loss.dump()} if loss else {}))
        store.update_state(stored := replace(stored, state="closed", closed_at=wall))
    task.schedule.latest = number
    task.closed.append(ClosedRound.load(ledger, stored))
    log.info("%s round %d: judging %s from before the upgrade", task.name, number, counted(waiting, "check"))


def _answered(pool: Sequence[Checks]) -> int:
    """How many checks there are, up to the last that any node answered. The upgrade may have cut the rest off."""
    end = max((place for place, checks in enumerate(pool, 1) if checks.nodes), default=0)
    return sum(map(len, pool[:end]))


def _last_rules(rules: Rules, waiting: int) -> Rules:
    """A part of a pool counts for that part of a round, in the standings too.

    At their full weight, a few checks would raise the pay threshold for many rounds to come.
    """
    needed = rules.pool_rows or waiting
    part = {
        "reward": rules.reward * waiting // needed,
        "smoothing": rules.smoothing * min(1, waiting / needed),
    }
    return rules.model_copy(update={"pool_rows": waiting, "removed": None, **part})


def _with_loss_at_hand(rules: Rules, task: TaskState) -> tuple[Rules, LossFunction | None]:
    """A settled round keeps no copy of its loss, so only the task's present one can be used."""
    if rules.loss is None:
        return rules, None
    if (now := task.resolved) and now.loss and now.dataset.kind.layout == kind_of(rules).layout:
        return rules.model_copy(update={"loss": now.loss.hash}), now.loss
    log.warning("%s: the loss of its waiting checks is gone, so the usual metric takes its place", task.name)
    return without_loss(rules), None


def _settings() -> RoundSettings:
    return RoundSettings(
        deadline=0,
        close_early=True,
        expected=[],
        live_nodes={},
        epsilon_spent=0,
        meter_account=None,
        ids=[""],
        work=[],
        asks_again=False,
        writes_consensus=False,
        awaits_labels=False,
        labels_timeout=None,
    )

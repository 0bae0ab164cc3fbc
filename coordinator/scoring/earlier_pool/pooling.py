"""From the checks of many small rounds to one round that can be judged."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.baseline import Baseline, constant_errors
from meritnet.coordinator.scoring.earlier_pool.checks import Checked, Checks, PoolChange
from meritnet.coordinator.scoring.earlier_rules import STEPS
from meritnet.coordinator.scoring.evaluation import (
    Evaluations,
    LazySubmissions,
    Submission,
    Submissions,
    valid_answers,
)
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.coordinator.scoring.settlement import Settlement, settle
from meritnet.protocol import limits
from meritnet.protocol.records.result import CheckCount
from meritnet.protocol.wire.columns import Array


@dataclass(frozen=True, kw_only=True)
class PooledSettlement(Settlement):
    pool_change: PoolChange


@dataclass(frozen=True, kw_only=True)
class _PooledSubmission(Submission):
    """A node's answers to the checks of many rounds. They have been read already."""

    checked: Array
    answered: Array | None  # if it missed some checks, which then have the blind answer

    def read(self, kind: Kind, rows: int) -> tuple[Array | None, Array | None]:
        return self.checked, self.answered


class _Pooled(NamedTuple):
    """What a round of requests leaves to be settled."""

    truth: Truth  # without any label while the checks are too few
    submissions: Submissions
    change: PoolChange
    checks: CheckCount

    @property
    def is_judged(self) -> bool:
        return bool(len(self.truth.labels))


def settle_pooled(
    pool: Sequence[Checks], rules: Rules, truth: Truth, submissions: Submissions, context: Context
) -> PooledSettlement:
    """In place of `settle`, for a round whose rules have `pool_rows`."""
    scorer = STEPS.scorer_of(rules, context.loss)
    pooled = _pool_checks(scorer, truth, STEPS.admit(scorer.kind, submissions), pool, context.standings)
    changes: dict[str, object] = {"checks": pooled.checks}
    if not pooled.is_judged:  # it lists only those who answered, and has no reward to pay
        known = {node: one for node, one in context.standings.nodes.items() if node in submissions}
        context = replace(context, standings=replace(context.standings, nodes=known), live_nodes={})
        why = _explain_waiting(pooled.checks)
        changes |= {"void": why, "reason": why, "reward": 0, "unallocated": 0}
    settlement = settle(rules, pooled.truth, pooled.submissions, context)
    settlement = replace(settlement, result=settlement.result.model_copy(update=changes))
    return PooledSettlement(**vars(settlement), pool_change=pooled.change)


def _explain_waiting(checks: CheckCount) -> str:
    reason = (
        f"it carried customers' rows; its checks wait in the pool ({checks.waiting:,} of {checks.needed:,})"
    )
    lost = (
        f"; {checks.discarded:,} earlier ones are discarded, since the task's answers have another form now"
    )
    return reason + lost * bool(checks.discarded)


def _pool_checks(
    scorer: Scorer, truth: Truth, submissions: Submissions, pool: Sequence[Checks], standings: Standings
) -> _Pooled:
    kind, needed, handed_in = scorer.kind, scorer.rules.pool_rows or 0, Evaluations()
    rows = np.flatnonzero(has_label(truth.labels))
    answers = valid_answers(kind, len(truth.labels), submissions.values(), handed_in)
    nodes = {
        node: Checked(handed_in[node].name, handed_in[node].spend, answer[rows]) for node, answer in answers
    }
    own = Checks(kind.layout, truth.take(rows), nodes)
    fits = all(
        one.layout == own.layout and (one.truth.baseline is None) == (truth.baseline is None)
        for one in pool[:1]
    )
    judged, waiting = _first_rows([*(pool if fits else ()), own], needed)
    discarded = 0 if fits else sum(map(len, pool))
    count = CheckCount(rows=len(own), waiting=sum(map(len, waiting)), needed=needed, discarded=discarded)
    # Statuses and hashes are this round's, so that receipts are honoured.
    entries = {
        node: Submission(node, one.name, one.answer, None, one.status, one.reason, one.spend)
        for node, one in handed_in.items()
    }
    if not judged:
        return _Pooled(truth.take(slice(0)), entries, PoolChange(not fits or not pool, [own]), count)
    joined = Truth.joined([checks.truth for checks in judged])
    return _Pooled(
        joined, _submissions(scorer, joined, judged, entries, standings), PoolChange(True, waiting), count
    )


def _first_rows(pool: list[Checks], needed: int) -> tuple[list[Checks], list[Checks]]:
    """Exactly `needed` checks if there are as many, and the rest."""
    for place, checks in enumerate(pool):
        if len(checks) >= needed:
            rest = [checks.part(slice(needed, None))] * (len(checks) > needed)
            return [*pool[:place], checks.part(slice(needed))], [*rest, *pool[place + 1 :]]
        needed -= len(checks)
    return [], pool


def _submissions(
    scorer: Scorer, truth: Truth, judged: list[Checks], entries: Submissions, standings: Standings
) -> Submissions:
    parts: dict[str, list[tuple[slice, Checked]]] = defaultdict(list)
    start = 0
    for checks in judged:
        for node, one in checks.nodes.items():
            parts[node].append((slice(start, start + len(checks)), one))
        start += len(checks)
    # Each round may have had other keys, and a result has room for only so many.
    earlier = sorted(
        parts.keys() - entries, key=lambda node: (node not in standings.earning, -len(parts[node]), node)
    )
    nodes = sorted([*entries, *earlier[: max(0, limits.MAX_NODES - len(entries))]])
    blind = cache(partial(_blind_answer, scorer, truth))

    def read(node: str) -> Submission:
        entry = entries.get(node)
        if entry and entry.status != "scored" and node not in parts:
            return entry
        answered = np.zeros(len(truth.labels), bool)
        for rows, _ in parts.get(node, ()):
            answered[rows] = True
        answer = (scorer.kind.answers.perfect(truth.labels) if answered.all() else blind()).copy()
        for rows, one in parts.get(node, ()):
            answer[rows] = one.answer
        last = entry if entry and entry.status == "scored" else parts[node][-1][1]
        missed = None if answered.all() else answered
        return _PooledSubmission(
            node,
            last.name,
            entry.answer if entry else None,
            spend=last.spend,
            checked=answer,
            answered=missed,
        )

    return LazySubmissions(nodes, read)


def _blind_answer(scorer: Scorer, truth: Truth) -> Array:
    """The baseline column, or else the constant with the best score."""
    kind, labels = scorer.kind, truth.labels
    if truth.baseline is not None:
        return kind.answers.perfect(truth.baseline)
    summarise, baseline = scorer.summariser(labels), Baseline(constant_errors(scorer.perfect(labels), scorer))
    constants = (kind.answers.constant(row, labels) for row in kind.metrics.constants(labels))
    return max(constants, key=lambda answer: baseline.score(summarise(answer), scorer)[1])

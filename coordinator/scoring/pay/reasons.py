"""Why a node, or everyone, earned nothing or less."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.pay.contribution import MOST_NODES, Contribution
from meritnet.coordinator.scoring.pay.copies import Group
from meritnet.coordinator.scoring.pay.standings import NodeScore
from meritnet.coordinator.scoring.pay.weights import Allocation
from meritnet.protocol.records.result import NodeResult
from meritnet.protocol.text import counted
from meritnet.protocol.wire.columns import Array

CLEAR_OF_CHANCE = 0.2  # a round score that would be paid in full on enough rows
LITTLE = 0.5  # of the share that its merit would bring
SUSPENDED = "it is suspended, since it failed checks in customers' jobs, and earns no reward until it returns"


def explain_pay(
    node: str, score: NodeScore, allocation: Allocation, rules: Rules, needs_good_round: bool
) -> str | None:
    if node in allocation.capped:
        return f"held to the task's max_weight of {rules.max_weight:g}"
    if node in allocation.weights:
        return _partly_paid(allocation, score.round_score or 0.0)
    if node in allocation.outranked:
        return f"only the top {rules.top} are paid"
    round_score, task_score, losses = score.round_score or 0.0, score.standing.task_score, score.losses
    if round_score <= 0 < (score.skill or 0.0):
        undeclared = "it declared no epsilon, so " if losses.delta is None else ""
        return f"{undeclared}its privacy losses outweigh its skill"
    if round_score <= 0 and needs_good_round:
        return "no better than guessing this round" if rules.skill else "its round score is not above 0"
    if task_score <= allocation.threshold:
        threshold = allocation.threshold
        return f"task score {task_score:.3f} is not above {threshold:.3f}, which luck alone can reach"
    return "it had no stake when the round opened"


def explain_copies(group: Group, names: Mapping[str, str]) -> dict[str, str]:
    alike = f"one of {len(group.parts):,} nodes with the same or nearly the same answers"
    firsts, name = group.order[0], names[group.first]
    own = (
        "it had this model first"
        if len(firsts) == 1
        else f"{len(firsts):,} tie for first and share one model's pay"
    )
    later = f"{name} had this model first, so it earns only the merit that it has above the keys before it"
    return dict.fromkeys(group.parts, f"{alike}; {later}") | dict.fromkeys(firsts, f"{alike}; {own}")


def explain_contributions(
    contributions: Mapping[str, Contribution],
    merits: Mapping[str, float],
    allocation: Allocation,
    names: Mapping[str, str],
) -> dict[str, str]:
    """For each node that gets much less than its skill would bring, why."""
    total, total_merit = math.fsum(one.value for one in contributions.values()), math.fsum(merits.values())
    reasons, steadiest = {}, max((one.attendance for one in contributions.values()), default=0.0)
    for node, merit in merits.items():
        own, little = contributions.get(node), LITTLE * merit / total_merit * total
        if node in allocation.capped:
            continue
        if own is None:
            reasons[node] = f"only the {MOST_NODES:,} nodes with the most merit can contribute"
        elif own.attendance < LITTLE * steadiest and own.value / own.attendance * steadiest > little:
            share = f"{own.attendance:.0%} of its contribution counts"
            reasons[node] = f"it is new or was lately absent, so {share}; that rises with each round"
        elif own.value <= little:
            amount = "little" if own.value else "nothing"
            reasons[node] = (
                f"it adds {amount} to the joint answer, since other nodes already give what it knows"
            )
            if own.closest:
                likeness = f"{names[own.closest]} (correlation {own.correlation:.2f})"
                reasons[node] += f"; its errors are most like those of {likeness}"
    return reasons


def with_gaps(reason: str | None, answered: Array | None) -> str | None:
    if answered is None:
        return reason
    gaps = f"it gave no answer to {np.count_nonzero(~answered):,} of {counted(len(answered), 'row')}"
    return f"{reason}; {gaps}" if reason else gaps


def explain_round(lines: Sequence[NodeResult], unallocated: int, allocation: Allocation) -> str | None:
    if not any(line.status == "scored" for line in lines):
        return "nothing is paid: no node gave a valid answer"
    if not allocation.weights and any(
        one.suspended and one.task_score > allocation.threshold for one in lines
    ):
        return "nothing is paid: the nodes that would have earned it are suspended"
    if not allocation.weights and any(line.contribution is not None for line in lines):
        return "nothing is paid: no node both is above the pay threshold and adds to the joint answer"
    if not allocation.weights:
        return f"nothing is paid: no node both scored above 0 and has a task score above {allocation.threshold:.3f}"
    if unallocated and allocation.capped == allocation.weights.keys():
        return "every paid node is at max_weight, so the rest is not paid"
    best = max(line.round_score or 0.0 for line in lines)
    return _partly_paid(allocation, best) if unallocated else None


def _partly_paid(allocation: Allocation, round_score: float) -> str | None:
    if allocation.paid_share >= 1:
        return None
    few_rows = "too few rows have been scored to tell skill from luck"
    cause = few_rows if round_score >= CLEAR_OF_CHANCE else "the whole field is near chance"
    return f"{cause}, so only {allocation.paid_share:.0%} of the reward is paid"

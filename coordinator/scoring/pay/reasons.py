"""Why a node, or everyone, earned nothing or less."""

from collections.abc import Collection
from typing import Any

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.pay.weights import Allocation


def explain_pay(
    line: dict[str, Any],
    threshold: float,
    allocation: Allocation,
    rules: Rules,
    copies: int,
    needs_good_round: bool,
) -> str | None:
    node = line["id"]
    if copies and node in allocation.weights:
        return f"one of {copies} nodes whose answers are copies of each other; they share one model's pay"
    if node in allocation.capped:
        return f"held to the task's max_weight of {rules.max_weight:g}"
    if node in allocation.weights:
        if allocation.paid_share < 1:
            return (
                f"the whole field is near chance, so only {allocation.paid_share:.0%} of the reward is paid"
            )
        return None
    if node in allocation.outranked:
        return f"only the top {rules.top} are paid"
    if (
        line["round_score"]
        <= 0
        < line["round_score"] + line.get("epsilon_loss", 0) + line.get("delta_loss", 0)
    ):
        undeclared = "it declared no epsilon, so " if line["delta"] is None else ""
        return f"{undeclared}its privacy losses outweigh its skill"
    if line["round_score"] <= 0 and needs_good_round:
        return "no better than guessing this round" if rules.skill else "its round score is not above 0"
    if line["task_score"] <= threshold:
        return f"task score {line['task_score']:.3f} is not above {threshold:.3f}, which luck alone can reach"
    return "it had no stake when the round opened"


def explain_round(
    lines: Collection[dict[str, Any]], unallocated: int, threshold: float, allocation: Allocation
) -> str | None:
    if not any(line["status"] == "scored" for line in lines):
        return "nothing is paid: no node gave a valid answer"
    if not allocation.weights:
        return f"nothing is paid: no node both scored above 0 and has a task score above {threshold:.3f}"
    if unallocated and allocation.capped == allocation.weights.keys():
        return "every paid node is at max_weight, so the rest is not paid"
    if unallocated and allocation.paid_share < 1:
        return f"the whole field is near chance, so only {allocation.paid_share:.0%} of the reward is paid"
    return None

"""Settling a round again, with or without the operator's own loss. A bundle never holds that function."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from meritnet.coordinator.audit.comparison import compare
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import Submissions
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.scorer import LOSS, LossError, without_loss
from meritnet.coordinator.scoring.settlement import Settlement
from meritnet.coordinator.tasks.loss import LossFunction
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.result import Audit, NodeResult, Result


def rescore(
    settle: Callable[[Rules, Truth, Submissions, Context], Settlement],
    result: Result,
    rules: Rules,
    truth: Truth,
    submissions: Submissions,
    context: Context,
    losses: Mapping[str, LossFunction],
    unchecked: Counter[str],
) -> Settlement:
    """Raises BadMessage if the result differs. `losses` are those that the auditor has given, by hash."""
    if (rules.loss is None) != (result.loss is None):
        raise BadMessage("it does not name the loss that its rules have")
    if rules.loss and not losses:
        unchecked["the operator's loss, and the scores and weights of its rounds; give it with --loss"] += 1
        settlement = settle(without_loss(rules), truth, submissions, context)
        # The loss also chooses the blind answer to pooled checks that a node missed.
        only = () if rules.pool_rows and not result.void else (Audit.FROM_ANSWER,)
        compare(_without_loss(result), settlement.result, rules.version, only)
        return settlement
    if result.loss and result.loss not in losses:
        problem = f"its loss has the hash {result.loss[:12]}, and no --loss that was given has"
        raise BadMessage(f"{problem}; give each version of the function that these rounds used")
    settlement = settle(rules, truth, submissions, replace(context, loss=losses.get(result.loss or "")))
    compare(result, settlement.result, rules.version)
    if rules.loss and result.loss != rules.loss:
        if rules.loss not in losses:
            unchecked["that a loss which was replaced after the answers were in had failed; give it too"] += 1
            return settlement
        with suppress(LossError):
            settle(rules, truth, submissions, replace(context, loss=losses[rules.loss]))
            raise BadMessage(
                "its loss was replaced after the answers were in, though the announced one works"
            )
    return settlement


def _without_loss(result: Result) -> Result:
    def strip(line: NodeResult) -> NodeResult:
        metrics = line.metrics and {name: value for name, value in line.metrics.items() if name != LOSS}
        return line.model_copy(update={"metrics": metrics})

    return result.model_copy(update={"nodes": list(map(strip, result.nodes))})

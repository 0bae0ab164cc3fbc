"""Each node's line in a result: its scores, its pay, and the reason for that."""

from itertools import starmap
from typing import Any

from meritnet.coordinator.scoring.evaluation import NodeEvaluation
from meritnet.coordinator.scoring.judging import JudgedRound
from meritnet.coordinator.scoring.kinds.parts.metrics import Details
from meritnet.coordinator.scoring.pay.reasons import (
    SUSPENDED,
    explain_contributions,
    explain_copies,
    explain_pay,
    with_gaps,
)
from meritnet.coordinator.scoring.pay.standings import performance_of
from meritnet.coordinator.scoring.paying import Pay
from meritnet.protocol.records.result import NodeResult

MOST_LISTED_OUTPUTS = 100_000  # over all lines, so that a result stays within the limit for a record


def make_lines(judged: JudgedRound, pay: Pay) -> list[NodeResult]:
    """The best paid come first."""
    scorer, baseline, evaluations, scores = judged.scorer, judged.baseline, judged.evaluations, judged.scores
    rules, kind, allocation = scorer.rules, scorer.kind, pay.allocation
    lists_outputs = 0 < len(kind.form.outputs or ()) * len(evaluations) <= MOST_LISTED_OUTPUTS
    first_of = {node: group.first for group in pay.copies.groups for node in group.parts}
    names, reasons = {node: entry.name for node, entry in evaluations.items()}, {}
    if pay.contributions is not None:
        reasons = explain_contributions(pay.contributions, judged.merits, allocation, names)
    for group in pay.copies.groups:
        is_paid = any(node in allocation.weights for node in group.parts)
        reasons |= {
            node: why
            for node, why in explain_copies(group, names).items()
            if is_paid or not group.parts[node]
        }

    def reason(node: str, entry: NodeEvaluation) -> str | None:
        if entry.status != "scored":
            return entry.reason
        if baseline.void:
            return "the round is void"
        if node in judged.suspended:
            return SUSPENDED
        if node == judged.context.baseline_node:
            return with_gaps("it is the baseline, which earns nothing", entry.answered)
        if judged.context.baseline_node and rules.skill and (scores[node].round_score or 0) <= 0:
            return with_gaps("no better than the baseline", entry.answered)
        why = reasons.get(node) or explain_pay(
            node, scores[node], allocation, rules, baseline.needs_good_round
        )
        return with_gaps(why, entry.answered)

    def optional_fields(node: str, entry: NodeEvaluation, details: Details) -> dict[str, Any]:
        fields = dict(vars(scores[node].losses)) if rules.privacy_loss else {}
        if node in judged.suspended:
            fields["suspended"] = True
        if lists_outputs:
            fields["outputs"] = details.outputs and {  # without the metrics of later rules
                output: {name: value for name, value in own.items() if name in (entry.metrics or ())}
                for output, own in details.outputs.items()
            }
        if rules.revisions:
            fields["revision"] = entry.revision
        if entry.calibration:
            fields["calibration"] = entry.calibration
        if pay.contributions is not None:
            fields["contribution"] = pay.contributions[node].value if node in pay.contributions else 0.0
        if rules.stakes is not None:
            fields["stake"] = rules.stakes.get(node, 0.0)
        return fields

    def line(node: str, entry: NodeEvaluation) -> NodeResult:
        score, is_exact = scores[node], entry.statistics and not rules.private
        details = kind.metrics.details(scorer.own(entry.statistics)) if is_exact else Details()
        return NodeResult.under_rules(
            rules.version,
            id=node,
            name=entry.name,
            status=entry.status,
            reason=reason(node, entry),
            answer=entry.answer,
            answered=_share_answered(entry),
            metrics=entry.metrics,
            classes=details.classes,
            skills=score.skills,
            round_score=score.round_score,
            task_score=score.standing.task_score,
            absences=score.standing.absences,
            performance=performance_of(
                node, rules.reward, score.standing.task_score, judged.context.other_tasks
            ),
            group=first_of.get(node),
            weight=allocation.weights.get(node, 0.0),
            payout=pay.payouts.get(node, 0),
            **optional_fields(node, entry, details),
        )

    return sorted(starmap(line, evaluations.items()), key=_rank)


def _share_answered(entry: NodeEvaluation) -> float | None:
    if entry.statistics is None:
        return None
    return 1.0 if entry.answered is None else float(entry.answered.mean())


def _rank(line: NodeResult) -> tuple[float, bool, float, bool, str]:
    return -line.weight, line.round_score is None, -(line.round_score or 0), line.status != "scored", line.id

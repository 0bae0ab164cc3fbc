"""The one path from a round's answers to its payouts."""

from dataclasses import dataclass, replace

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring import earlier_rules, paying
from meritnet.coordinator.scoring.ensemble import (
    cross_validate,
    ensemble_panel,
    judge_forecast,
    judge_panel,
    remember_round,
)
from meritnet.coordinator.scoring.evaluation import Submissions
from meritnet.coordinator.scoring.joint.labelled import LabelledRound
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS
from meritnet.coordinator.scoring.judging import Context, JudgedRound, judge
from meritnet.coordinator.scoring.lines import make_lines
from meritnet.coordinator.scoring.pay.reasons import explain_round
from meritnet.coordinator.scoring.private import privacy_report
from meritnet.coordinator.scoring.samples import AnswerSample
from meritnet.coordinator.scoring.stacking import Stacking
from meritnet.protocol.records.result import PayRules, Result


@dataclass(frozen=True)
class Settlement:
    result: Result  # not yet signed
    scored_keys: Keys
    sample: AnswerSample | None  # a void round leaves none
    stacking: Stacking | None = None  # if it paid for contribution
    labelled: LabelledRound | None = None  # for the joint answer
    joint_error: Exception | None = None  # why it has no `ensemble`, or has learnt nothing for the next one


def settle(rules: Rules, truth: Truth, submissions: Submissions, context: Context) -> Settlement:
    """Raises LossError if the operator's own loss fails."""
    steps = earlier_rules.STEPS if rules.version in earlier_rules.VERSIONS else paying.STEPS
    scorer = steps.scorer_of(rules, context.loss)
    judged = judge(scorer, truth, steps.admit(scorer.kind, submissions), context)
    pay = paying.pay_round(judged, steps)
    result, labelled, ensemble, joint_error = _result(judged, pay), None, None, None
    try:
        if judged.sample and context.panels:
            labelled = remember_round(judged, pay.copies.groups)
        if judged.sample and context.forecast:
            ensemble = judge_forecast(judged, context.forecast)
        elif judged.sample and context.panels:
            panel = ensemble_panel(judged.rules, set(judged.sample.nodes), context.panels)
            ensemble = judge_panel(judged, panel) if panel else None
        elif judged.sample and context.cross_validates and len(judged.sample.nodes) > 1:
            ensemble = cross_validate(judged)
    except NUMERIC_ERRORS as error:
        joint_error = error
    result = result.model_copy(update={"ensemble": ensemble}) if ensemble else result
    sample = judged.sample and replace(judged.sample, seniority=pay.copies.seniority)
    return Settlement(
        result, judged.truth.scored_keys, sample, pay.stacking, labelled, joint_error=joint_error
    )


def _result(judged: JudgedRound, pay: paying.Pay) -> Result:
    rules, context, baseline = judged.rules, judged.context, judged.baseline
    lines, rows = make_lines(judged, pay), len(judged.truth.scored_keys)
    report = rules.private and privacy_report(rules, rows, baseline.noise, context.epsilon_spent)
    return Result.unsigned(
        rules.version,
        task=context.task,
        round=context.round,
        kind=rules.kind,
        rows=rows,
        void=baseline.void,
        reward=rules.reward,
        unallocated=pay.unallocated,
        reason=baseline.void or explain_round(lines, pay.unallocated, pay.allocation),
        rules=PayRules.under_rules(rules.version, **rules.model_dump(include=set(PayRules.model_fields))),
        baseline=baseline.published(judged.scorer),
        pay_threshold=judged.threshold,
        paid_share=pay.allocation.paid_share,
        luck=judged.variance,
        nodes=lines,
        **{"privacy": report} if report else {},
        **{"loss": context.loss.hash} if rules.loss and context.loss else {},
    )

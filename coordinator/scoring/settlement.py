"""The one path from a round's answers to its payouts."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import NEWEST_VERSION, Rules
from meritnet.coordinator.scoring import earlier_rules
from meritnet.coordinator.scoring.baseline import Baseline, exact_baseline
from meritnet.coordinator.scoring.checks import Checks, PoolChange
from meritnet.coordinator.scoring.copy_groups import Copies, JudgedRound, find_copies
from meritnet.coordinator.scoring.ensemble import ensemble_panel, judge_ensemble
from meritnet.coordinator.scoring.evaluation import (
    Evaluations,
    NodeEvaluation,
    Submissions,
    evaluate_against_peers,
    evaluate_answers,
)
from meritnet.coordinator.scoring.lines import Pay, make_lines
from meritnet.coordinator.scoring.panel import (
    MOST_CANDIDATES,
    NUMERIC_ERRORS,
    SettledPanels,
    can_stack,
)
from meritnet.coordinator.scoring.pay.chance import carried_weight, next_variance, pay_threshold
from meritnet.coordinator.scoring.pay.contribution import MOST_NODES, find_contributions, learn_for_pay
from meritnet.coordinator.scoring.pay.losses import PrivacyLosses, privacy_losses
from meritnet.coordinator.scoring.pay.payouts import split_reward
from meritnet.coordinator.scoring.pay.reasons import (
    explain_round,
    explain_waiting,
)
from meritnet.coordinator.scoring.pay.standings import NodeScore, Standing, Standings
from meritnet.coordinator.scoring.pay.weights import allocate
from meritnet.coordinator.scoring.pooling import pool_checks
from meritnet.coordinator.scoring.private import AddNoise, apply_noise, privacy_report
from meritnet.coordinator.scoring.samples import AnswerSample, make_sample
from meritnet.coordinator.scoring.scorer import OperatorLoss, Scorer, scorer_of
from meritnet.coordinator.scoring.stacking import Stacking, learn_round
from meritnet.protocol.records.result import Ensemble, PayRules, Result

_NEWEST_STEPS = earlier_rules.Steps(scorer_of, find_copies, learn_for_pay)
ROUNDING = 1e-12  # a constant answer's score is 0 only up to this


@dataclass(frozen=True)
class Context:
    """What a round is settled against, besides its own rules, labels and answers."""

    task: str = "task"
    round: int = 1
    standings: Standings = field(default_factory=Standings)
    live_nodes: Mapping[str, str] = field(default_factory=dict)  # their names when it opened, by id
    excuses: Mapping[str, str] = field(default_factory=dict)  # why a node has no answer, if not for time
    history: Sequence[AnswerSample] = ()  # of the latest judged rounds, newest first
    earlier_rows: Iterable[tuple[Keys, float]] = ()  # if rows are reused: those rounds' keys and smoothing
    add_noise: AddNoise | None = None  # for private scores
    epsilon_spent: float = 0.0
    other_tasks: Sequence[tuple[int, Standings]] = ()  # each with its reward
    loss: OperatorLoss | None = None  # if the rules name one
    stacking: Stacking | None = None  # as the latest judged round left it
    pool: Sequence[Checks] = ()
    panels: SettledPanels | None = None  # with these, the joint answer is judged too, though no pay needs it
    evaluated: Evaluations = field(default_factory=dict)  # some of the answers, on these very labels


@dataclass(frozen=True)
class Settlement:
    result: Result  # not yet signed
    scored_keys: Keys
    sample: AnswerSample | None  # a void round leaves none
    stacking: Stacking | None = None  # nor this
    pool_change: PoolChange | None = None
    joint_error: Exception | None = None  # why it has no `ensemble`, or has learnt nothing for the next one


def settle(rules: Rules, truth: Truth, submissions: Submissions, context: Context) -> Settlement:
    """Raises LossError if the operator's own loss fails."""
    steps = _NEWEST_STEPS if rules.version == NEWEST_VERSION else earlier_rules.STEPS
    scorer = steps.scorer_of(rules, context.loss)
    if rules.pool_rows is None:
        return _judge(steps, scorer, truth, submissions, context)
    pooled = pool_checks(scorer, truth, submissions, context.pool, context.standings)
    changes: dict[str, object] = {"checks": pooled.checks}
    if not pooled.is_judged:  # it lists only those who answered, and has no reward to pay
        known = {node: one for node, one in context.standings.nodes.items() if node in submissions}
        context = replace(context, standings=replace(context.standings, nodes=known), live_nodes={})
        why = explain_waiting(pooled.checks)
        changes |= {"void": why, "reason": why, "reward": 0, "unallocated": 0}
    settlement = _judge(steps, scorer, pooled.truth, pooled.submissions, context)
    return replace(settlement, result=settlement.result.model_copy(update=changes), pool_change=pooled.change)


def _judge(
    steps: earlier_rules.Steps, scorer: Scorer, truth: Truth, submissions: Submissions, context: Context
) -> Settlement:
    rules, before = scorer.rules, context.standings
    evaluations, truth = _evaluate(scorer, truth, submissions, context)
    if rules.private is None:
        baseline = exact_baseline(scorer, truth, context.history)
    else:
        assert context.add_noise is not None
        baseline = apply_noise(rules, truth, evaluations, context.add_noise)
    scores = {
        node: _score(entry, before.nodes.get(node) or Standing(entry.name), baseline, scorer)
        for node, entry in evaluations.items()
    }

    keys, variance, sample = truth.scored_keys, before.variance, None
    if not baseline.void:
        carried = carried_weight(keys, context.earlier_rows)
        variance = next_variance(variance, rules.smoothing, len(keys), carried, baseline.noise, baseline.luck)
        sample = _sample(scorer, truth, evaluations)
    threshold = pay_threshold(variance, rules.luck_sigmas)
    merits = {
        node: score.standing.task_score - threshold
        for node, score in scores.items()
        if score.standing.task_score > threshold
        and score.round_score is not None
        and (score.round_score > 0 or not baseline.needs_good_round)
    }
    merits, copies = dict(sorted(merits.items(), key=lambda item: (-item[1], item[0]))), Copies()
    if sample and rules.discount_duplicates and rules.stakes is None:
        judged = JudgedRound(rules, merits, scores, baseline, len(keys), threshold)
        copies = steps.find_copies(judged, [sample, *context.history], before)
        sample = replace(sample, seniority=copies.seniority)
    # A copy that earns nothing must not take weight from its original.
    unpaid = {node for group in copies.groups for node, part in group.parts.items() if not part}
    groups, ranked = copies.groups, [node for node in merits if node not in unpaid]
    stacking, contributions, values = None, {}, None
    if rules.pays_contribution:
        if sample:
            stacking = steps.learn_for_pay(context.stacking, scorer, truth, submissions, ranked)
            contributions = find_contributions(stacking, min(len(ranked), MOST_NODES))
        values = {node: one.value for node, one in contributions.items()}
    allocation = allocate(merits, threshold, rules, groups, values)
    payouts, unallocated = split_reward(rules.reward, allocation.weights)
    pay = Pay(merits, groups, contributions if rules.pays_contribution else None, allocation, payouts)
    lines = make_lines(scorer, baseline, evaluations, scores, pay, context.other_tasks)
    report = rules.private and privacy_report(rules, len(keys), baseline.noise, context.epsilon_spent)
    ensemble, joint_error = None, None
    try:
        if sample and context.panels:
            stacking = stacking or _learn_for_votes(scorer, truth, submissions, ranked, context.stacking)
            ensemble = _ensemble(scorer, truth, submissions, sample, baseline, scores, context)
    except NUMERIC_ERRORS as error:
        joint_error = error
    result = Result.unsigned(
        rules.version,
        task=context.task,
        round=context.round,
        kind=rules.kind,
        rows=len(keys),
        void=baseline.void,
        reward=rules.reward,
        unallocated=unallocated,
        reason=baseline.void or explain_round(lines, unallocated, allocation),
        rules=PayRules.under_rules(rules.version, **rules.model_dump(include=set(PayRules.model_fields))),
        baseline=baseline.published(scorer),
        pay_threshold=threshold,
        paid_share=allocation.paid_share,
        luck=variance,
        nodes=lines,
        **{"privacy": report} if report else {},
        **{"ensemble": ensemble} if ensemble else {},
        **{"loss": context.loss.hash} if rules.loss and context.loss else {},
    )
    return Settlement(result, keys, sample, stacking, joint_error=joint_error)


def _evaluate(
    scorer: Scorer, truth: Truth, submissions: Submissions, context: Context
) -> tuple[Evaluations, Truth]:
    """The absent nodes get an entry too. Among peers, the truth is what they say."""
    rules, before = scorer.rules, context.standings
    if rules.peer_scored:
        evaluations, truth = evaluate_against_peers(scorer, truth, submissions.values())
    elif known := context.evaluated:
        rest = evaluate_answers(
            scorer, truth, (submissions[node] for node in submissions if node not in known)
        )
        # Copies, because noise changes them, and settling may be tried again.
        evaluations = {
            node: rest.get(node) or (copy(known[node]) if rules.private else known[node])
            for node in submissions
        }
    else:
        evaluations = evaluate_answers(scorer, truth, submissions.values())
    names = {node: known.name for node, known in before.nodes.items()} | dict(context.live_nodes)
    removed = set(rules.removed or ())
    for node, name in names.items():
        if node not in evaluations and node not in removed:
            evaluations[node] = NodeEvaluation(name, "absent", context.excuses.get(node, "no answer in time"))
    return evaluations, truth


def _sample(scorer: Scorer, truth: Truth, evaluations: Evaluations) -> AnswerSample:
    answers = {node: one.sample for node, one in sorted(evaluations.items()) if one.sample is not None}
    answered = {node: rows for node in answers if (rows := evaluations[node].answered) is not None}
    return make_sample(scorer, truth, answers, answered)


def _learn_for_votes(
    scorer: Scorer, truth: Truth, submissions: Submissions, ranked: list[str], before: Stacking | None
) -> Stacking | None:
    if not can_stack(scorer.kind, scorer.rules) or truth.baseline is not None:
        return None
    before = replace(before or Stacking(), for_pay=False)
    return learn_round(
        before,
        Scorer(scorer.kind, scorer.rules),
        truth,
        submissions,
        ranked[:MOST_CANDIDATES],
        MOST_CANDIDATES,
    )


def _ensemble(
    scorer: Scorer,
    truth: Truth,
    submissions: Submissions,
    now: AnswerSample,
    baseline: Baseline,
    scores: Mapping[str, NodeScore],
    context: Context,
) -> Ensemble | None:
    if not (
        panel := context.panels and ensemble_panel(scorer.rules, context.standings, now.nodes, context.panels)
    ):
        return None
    best = max((skill for one in scores.values() if (skill := one.skill) is not None), default=0.0)
    return judge_ensemble(scorer, truth, submissions, panel, baseline, best)


def _score(entry: NodeEvaluation, before: Standing, baseline: Baseline, scorer: Scorer) -> NodeScore:
    rules, losses, skills, round_score = scorer.rules, PrivacyLosses(), None, None
    if rules.privacy_loss and entry.status == "scored":
        losses = privacy_losses(entry.spend, rules.privacy_loss)
    if baseline.void:
        return NodeScore(before, losses)
    if entry.statistics is not None:
        skills, skill = baseline.score(entry.statistics, scorer)
        round_score = skill - (losses.epsilon_loss or 0) - (losses.delta_loss or 0)
        round_score = round_score if abs(round_score) > ROUNDING else 0.0
    counted = round_score and scorer.counted_score(round_score)
    return NodeScore(before.after(entry.status, counted, rules.smoothing), losses, skills, round_score)

"""The first half of settling: from a round's answers to each node's scores and merit."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.baseline import Baseline, exact_baseline, model_baseline
from meritnet.coordinator.scoring.evaluation import (
    Evaluations,
    NodeEvaluation,
    Submissions,
    evaluate_against_peers,
    evaluate_answers,
)
from meritnet.coordinator.scoring.joint.panel import SettledPanels
from meritnet.coordinator.scoring.joint.timeline import Forecast
from meritnet.coordinator.scoring.pay.chance import carried_weight, next_variance, pay_threshold
from meritnet.coordinator.scoring.pay.losses import PrivacyLosses, privacy_losses
from meritnet.coordinator.scoring.pay.standings import NodeScore, Standing, Standings
from meritnet.coordinator.scoring.private import AddNoise, apply_noise
from meritnet.coordinator.scoring.samples import AnswerSample, make_sample
from meritnet.coordinator.scoring.scorer import OperatorLoss, Scorer
from meritnet.coordinator.scoring.stacking import Stacking
from meritnet.protocol.records.result import ChanceVariance

ROUNDING = 1e-12  # a constant answer's score is 0 only up to this


@dataclass(frozen=True)
class Context:
    """What a round is settled against, besides its own rules, labels and answers."""

    task: str = "task"
    round: int = 1
    standings: Standings = field(default_factory=Standings)
    live_nodes: Mapping[str, str] = field(default_factory=dict)  # their names when it opened, by id
    excuses: Mapping[str, str] = field(default_factory=dict)  # why a node has no answer, if not for time
    suspended: frozenset[str] = frozenset()  # also since the round opened, which its rules could not know
    history: Sequence[AnswerSample] = ()  # of the latest judged rounds, newest first
    earlier_rows: Iterable[tuple[Keys, float]] = ()  # if rows are reused: those rounds' keys and smoothing
    add_noise: AddNoise | None = None  # for private scores
    epsilon_spent: float = 0.0
    other_tasks: Sequence[tuple[int, Standings]] = ()  # each with its reward
    loss: OperatorLoss | None = None  # if the rules name one
    stacking: Stacking | None = None  # as the latest judged round left it
    panels: SettledPanels | None = None  # with these, the joint answer is judged too, though no pay needs it
    cross_validates: bool = False  # without them, whether it is judged on the round's own rows
    baseline_node: str | None = None  # in `score`: skill is measured against it, and it earns nothing
    forecast: Forecast | None = None  # a joint answer that was made beforehand, and is judged in their place
    evaluated: Evaluations = field(default_factory=dict)  # some of the answers, on these very labels


@dataclass(frozen=True)
class JudgedRound:
    scorer: Scorer
    context: Context
    truth: Truth
    submissions: Submissions
    evaluations: Evaluations
    baseline: Baseline
    scores: Mapping[str, NodeScore]
    variance: ChanceVariance
    threshold: float
    merits: Mapping[str, float]  # best first
    sample: AnswerSample | None  # a void round has none

    @property
    def rules(self) -> Rules:
        return self.scorer.rules

    @cached_property
    def suspended(self) -> frozenset[str]:
        if "suspended" in Rules.added_after(self.rules.version):
            return frozenset()
        return self.context.suspended.union(self.rules.suspended or ())


def judge(scorer: Scorer, truth: Truth, submissions: Submissions, context: Context) -> JudgedRound:
    rules, before = scorer.rules, context.standings
    evaluations, truth = _evaluate(scorer, truth, submissions, context)
    if context.baseline_node and (reference := evaluations[context.baseline_node].statistics) is not None:
        baseline = model_baseline(scorer, truth, reference)
    elif rules.private is None:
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
        and node != context.baseline_node
        and score.round_score is not None
        and (score.round_score > 0 or not baseline.needs_good_round)
    }
    merits = dict(sorted(merits.items(), key=lambda item: (-item[1], item[0])))
    return JudgedRound(
        scorer,
        context,
        truth,
        submissions,
        evaluations,
        baseline,
        scores,
        variance,
        threshold,
        merits,
        sample,
    )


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

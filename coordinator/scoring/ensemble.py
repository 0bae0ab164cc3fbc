"""What the network's joint answer is worth, on rows that had no part in making it."""

import math
from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import with_stand_ins
from meritnet.coordinator.scoring.joint.curve import FOLDS
from meritnet.coordinator.scoring.joint.labelled import MOST_NODES, LabelledRound, read_answers
from meritnet.coordinator.scoring.joint.panel import (
    MAX_VOTES,
    JointAnswers,
    Panel,
    SettledPanels,
    fit_panel,
    most_voters,
)
from meritnet.coordinator.scoring.joint.timeline import Forecast
from meritnet.coordinator.scoring.judging import JudgedRound
from meritnet.coordinator.scoring.pay.copies import Group
from meritnet.coordinator.scoring.scorer import LossError
from meritnet.protocol.records.result import Ensemble
from meritnet.protocol.wire.columns import Array


def remember_round(judged: JudgedRound, copies: Sequence[Group]) -> LabelledRound | None:
    """Copies come last, or enough of them would leave no place for other models."""
    if not (judged.sample and judged.sample.nodes) or judged.rules.private:
        return None
    later = {node for group in copies for node in group.parts if node != group.first}
    nodes = sorted(
        judged.sample.nodes, key=lambda node: (node in later, -judged.scores[node].standing.task_score)
    )
    return LabelledRound.of(
        judged.scorer, judged.truth, judged.submissions, judged.sample, nodes[:MOST_NODES]
    )


def ensemble_panel(rules: Rules, scored: Container[str], panels: SettledPanels) -> Panel | None:
    """None if a round with these valid answers has no joint answer to judge."""
    nodes = [] if rules.private or rules.peer_scored else panels.known(scored)
    return panels.of(rules, nodes) if nodes else None


def judge_panel(judged: JudgedRound, panel: Panel) -> Ensemble | None:
    """None if the answers are too large to hold, or the joint one cannot be scored."""
    rows = np.arange(len(judged.truth.labels))[judged.truth.scored]
    if len(panel.nodes) * len(rows) * judged.scorer.kind.form.width > MAX_VOTES:
        return None
    return _judge(judged, rows, Forecast.of(_answer(judged, panel, rows), len(panel.nodes)))


def judge_forecast(judged: JudgedRound, forecast: Forecast) -> Ensemble | None:
    rows = np.arange(len(judged.truth.labels))[judged.truth.scored]
    said = {name: values[rows] for name, values in forecast.uncertainty.items()}
    return _judge(
        judged, rows, Forecast(forecast.answers[rows], forecast.answered[rows], said, forecast.voters)
    )


def cross_validate(judged: JudgedRound) -> Ensemble | None:
    """For a round without earlier ones. Each row is answered by a panel that was fitted on the other folds."""
    kind, truth = judged.scorer.kind, judged.truth
    rows = np.arange(len(truth.labels))[truth.scored]
    folds = [rows[start::FOLDS] for start in range(min(FOLDS, len(rows)))]
    most, parts, nodes = most_voters(kind, len(folds[0])), [], set()
    for fold in folds:
        labels = truth.labels.copy()
        labels[fold] = kind.labels.blank(len(fold))
        others = LabelledRound.unjudged(judged.rules, replace(truth, labels=labels), judged.submissions, most)
        assert others is not None
        panel = fit_panel(judged.rules, others.sample.nodes, [others])
        parts.append(_answer(judged, panel, fold))
        nodes |= set(panel.nodes)
    return _judge(judged, np.concatenate(folds), Forecast.of(JointAnswers.joined(parts), len(nodes)))


def _answer(judged: JudgedRound, panel: Panel, rows: Array) -> JointAnswers:
    kind, submissions = judged.scorer.kind, judged.submissions
    return panel.answer(read_answers(kind, len(judged.truth.labels), submissions, panel.nodes, rows))


def _judge(judged: JudgedRound, rows: Array, joint: Forecast) -> Ensemble | None:
    scorer, kind, truth = judged.scorer, judged.scorer.kind, judged.truth.take(rows)
    if not (answered := joint.answered).any():
        return None
    answers = with_stand_ins(kind, truth, joint.answers, answered)
    try:
        statistics = scorer.summariser(truth.labels)(answers)
    except LossError:
        return None
    metrics, score = scorer.measure(statistics), judged.baseline.score(statistics, scorer)[1]
    if not all(math.isfinite(value or 0) for value in (score, *metrics.values())):
        return None
    best = max((one.skill for one in judged.scores.values() if one.skill is not None), default=0.0)
    for values in joint.uncertainty.values():
        answered = answered & ~np.isnan(values)
    said = {name: values[answered] for name, values in joint.uncertainty.items()}
    checked = (
        kind.uncertainty.check(answers[answered], said, truth.labels[answered])
        if said and answered.any()
        else {}
    )
    return Ensemble(metrics=metrics, score=score, best_node_score=best, nodes=joint.voters, **checked)

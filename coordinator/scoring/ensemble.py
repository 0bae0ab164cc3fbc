"""What the network's joint answer is worth, on rows that had no part in making it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import answers_of
from meritnet.coordinator.scoring.judging import JudgedRound
from meritnet.coordinator.scoring.panel import (
    MAX_VOTES,
    MOST_CANDIDATES,
    Panel,
    SettledPanels,
    best_earners,
    can_stack,
)
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.scoring.scorer import LossError, Scorer
from meritnet.coordinator.scoring.stacking import Stacking, learn_round
from meritnet.protocol.records.result import Ensemble

ROWS_AT_ONCE = 10_000  # a vote makes several copies of its answers


def ensemble_panel(
    rules: Rules, standings: Standings, scored: Iterable[str], panels: SettledPanels
) -> Panel | None:
    """None if a round with these valid answers has no joint answer to judge."""
    nodes = [] if rules.private or rules.peer_scored else best_earners(standings, set(scored))
    return panels.of(rules, nodes) if nodes else None


def learn_for_votes(judged: JudgedRound, ranked: Sequence[str]) -> Stacking | None:
    # No audit follows this, so rounds under earlier rules enter as new ones do.
    scorer = Scorer(judged.scorer.kind, judged.rules)
    if not can_stack(scorer.kind, scorer.rules) or judged.truth.baseline is not None:
        return None
    before = replace(judged.context.stacking or Stacking(), for_pay=False)
    return learn_round(
        before, scorer, judged.truth, judged.submissions, ranked[:MOST_CANDIDATES], MOST_CANDIDATES
    )


def judge_ensemble(judged: JudgedRound, panel: Panel) -> Ensemble | None:
    """None if the answers are too large to hold, or the joint one cannot be scored."""
    scorer, truth, submissions = judged.scorer, judged.truth, judged.submissions
    kind, labels = scorer.kind, truth.scored_labels
    if len(panel.nodes) * len(labels) * kind.form.width > MAX_VOTES:
        return None
    answers = [one[truth.scored] for one in answers_of(kind, len(truth.labels), submissions, panel.nodes)]
    blocks = (
        np.array([answer[start : start + ROWS_AT_ONCE] for answer in answers], kind.answers.dtype)
        for start in range(0, len(labels), ROWS_AT_ONCE)
    )
    joint = np.concatenate([panel.vote(block).answers for block in blocks])
    try:
        statistics = scorer.summariser(labels)(joint)
    except LossError:
        return None
    metrics, score = scorer.measure(statistics), judged.baseline.score(statistics, scorer)[1]
    if not all(math.isfinite(value or 0) for value in (score, *metrics.values())):
        return None
    best = max((one.skill for one in judged.scores.values() if one.skill is not None), default=0.0)
    return Ensemble(metrics=metrics, score=score, best_node_score=best, nodes=len(panel.nodes))

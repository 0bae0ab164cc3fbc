"""What the network's joint answer is worth, on rows that had no part in making it."""

import math
from collections.abc import Iterable

import numpy as np

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.baseline import Baseline
from meritnet.coordinator.scoring.evaluation import Submissions, answers_of
from meritnet.coordinator.scoring.panel import MAX_VOTES, Panel, SettledPanels, best_earners
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.scoring.scorer import LossError, Scorer
from meritnet.protocol.records.result import Ensemble

ROWS_AT_ONCE = 10_000  # a vote makes several copies of its answers


def ensemble_panel(
    rules: Rules, standings: Standings, scored: Iterable[str], panels: SettledPanels
) -> Panel | None:
    """None if a round with these valid answers has no joint answer to judge."""
    nodes = [] if rules.private or rules.peer_scored else best_earners(standings, set(scored))
    return panels.of(rules, nodes) if nodes else None


def judge_ensemble(
    scorer: Scorer,
    truth: Truth,
    submissions: Submissions,
    panel: Panel,
    baseline: Baseline,
    best_node_score: float,
) -> Ensemble | None:
    """None if the answers are too large to hold, or the joint one cannot be scored. That must not hold up the pay."""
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
    metrics, score = scorer.measure(statistics), baseline.score(statistics, scorer)[1]
    is_finite = all(math.isfinite(value or 0) for value in (score, *metrics.values()))
    return (
        Ensemble(metrics=metrics, score=score, best_node_score=best_node_score, nodes=len(panel.nodes))
        if is_finite
        else None
    )

"""What a round's answers are measured against, exactly or through noise; or why they cannot be."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Kind, Rules
from meritnet.coordinator.scoring import private
from meritnet.coordinator.scoring.evaluation import Mark, Truth
from meritnet.coordinator.scoring.kinds.classification import METRICS, measure
from meritnet.coordinator.scoring.kinds.statistics import ClassCounts, Tally
from meritnet.coordinator.scoring.samples import BASELINE_ROWS, Trace, row_losses
from meritnet.coordinator.scoring.skill import (
    Yardsticks,
    blind_yardsticks,
    clip_skill,
    skills,
    weighted_skill,
)

NO_CONTRAST = "its labels cannot tell one answer from another by the paid metrics"
SMALL_ROUND = 30  # rows; fewer cannot be their own yardstick


@dataclass(frozen=True)
class Judgement:
    yardsticks: Yardsticks = field(default_factory=dict)
    void: str | None = None
    noise: float = 0.0  # in a round score
    small: tuple[float, float] | None = None  # the baseline's loss in this round, and its usual one

    def score(self, mark: Mark, rules: Rules) -> tuple[dict[str, float], float]:
        """A mark's skills, and their mean."""
        assert mark.statistics is not None
        if self.small is None:
            values = skills(mark.statistics, mark.yardsticks or self.yardsticks, rules)
            return values, weighted_skill(values, rules)
        name = small_round_metric(rules.kind)
        shortfall = METRICS[name].shortfall
        assert shortfall is not None
        skill = clip_skill((self.small[0] - shortfall(mark.statistics)) / self.small[1])
        return {name: skill}, skill

    def baseline(self, rules: Rules) -> dict[str, dict[str, float]] | None:
        """By paid metric, what turns a node's error e into its skill: (error - e) / scale."""
        if self.small:
            return {small_round_metric(rules.kind): {"error": self.small[0], "scale": self.small[1]}}
        if not rules.skill or rules.peer_scored:
            return None
        return {name: {"error": error, "scale": error} for name, error in self.yardsticks.items()}


def small_round_metric(kind: Kind) -> str:
    return "accuracy" if kind == "classification" else "mae"


def judge_exactly(rules: Rules, truth: Truth, history: Sequence[Trace]) -> Judgement:
    labels = truth.scored_labels
    if not len(labels):
        return Judgement(
            void="too few nodes answered to check each other"
            if rules.peer_scored
            else "none of its rows has a label"
        )
    if truth.baseline is not None:
        return _judge_by_baseline(rules, labels, truth.baseline[truth.scored], history)
    if labels.min() == labels.max():
        return Judgement(void="all its labels are equal, so a constant answer would be perfect")
    yardsticks = blind_yardsticks(Tally(labels, rules)(labels), rules)
    return (
        Judgement(yardsticks)
        if all(value > 0 for value in yardsticks.values())
        else Judgement(void=NO_CONTRAST)
    )


def _judge_by_baseline(
    rules: Rules, labels: NDArray[Any], baseline: NDArray[Any], history: Sequence[Trace]
) -> Judgement:
    if len(labels) < SMALL_ROUND:
        losses = row_losses(baseline, labels)
        usual = float(
            np.concatenate([losses, *(trace.baseline_losses for trace in history)])[:BASELINE_ROWS].mean()
        )
        small = (float(losses.mean()), usual) if rules.skill else None
        return Judgement(small=small) if usual > 0 else Judgement(void="the baseline has not yet been wrong")
    statistics = Tally(labels, rules)(baseline)
    yardsticks = {
        name: shortfall(statistics) for name in rules.pay_by if (shortfall := METRICS[name].shortfall)
    }
    return (
        Judgement(yardsticks)
        if all(value > 0 for value in yardsticks.values())
        else Judgement(void="the baseline is perfect")
    )


def judge_privately(
    rules: Rules, truth: Truth, marks: dict[str, Mark], publish: private.Publisher
) -> Judgement:
    """Replaces each mark's exact statistics with noised ones."""
    labels = private.clipped(truth.scored_labels, rules)
    exact = {node: mark.statistics for node, mark in marks.items() if mark.statistics is not None}
    release = publish(
        private.Release(
            shared=private.shared_part(Tally(labels, rules)(labels), rules),
            nodes={node: private.own_part(statistics, rules) for node, statistics in exact.items()},
        )
    )
    for node, statistics in exact.items():
        mark = marks[node]
        if node in release.nodes:
            predicted = statistics.predicted if isinstance(statistics, ClassCounts) else []
            mark.statistics = private.rebuild(
                release.shared, release.nodes[node], len(labels), predicted, rules
            )
            mark.metrics = measure(mark.statistics, rules)
        else:
            mark.statistics, mark.sample, mark.status = None, None, "skipped"
            mark.reason = "the privacy budget has no place for this many nodes; its standing is kept"
    blind = private.guesser(release.shared, len(labels), rules)
    if private.drowned(blind, rules):
        return Judgement(void="the error of a constant answer cannot be told from the privacy noise")
    yardsticks = blind_yardsticks(blind, rules)
    if any(value <= 0 for value in yardsticks.values()):
        return Judgement(void=NO_CONTRAST)
    return Judgement(yardsticks, noise=private.score_noise(blind, yardsticks, rules))

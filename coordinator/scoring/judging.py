"""What a round's answers are measured against, exactly or through noise; or why they cannot be."""

from dataclasses import dataclass, field

from meritnet.coordinator.scoring import private
from meritnet.coordinator.scoring.marking import Mark, Truth
from meritnet.coordinator.scoring.metrics import measure
from meritnet.coordinator.scoring.rules import Rules
from meritnet.coordinator.scoring.skill import Yardsticks, blind_yardsticks
from meritnet.coordinator.scoring.statistics import ClassCounts, Tally

NO_CONTRAST = "its labels cannot tell one answer from another by the paid metrics"


@dataclass(frozen=True)
class Judgement:
    yardsticks: Yardsticks = field(default_factory=dict)
    void: str | None = None
    noise: float = 0.0  # in a round score


def judge_exactly(rules: Rules, truth: Truth) -> Judgement:
    labels = truth.scored_labels
    if not len(labels):
        return Judgement(void="none of its rows has a label")
    if labels.min() == labels.max():
        return Judgement(void="all its labels are equal, so a constant answer would be perfect")
    yardsticks = blind_yardsticks(Tally(labels, rules)(labels), rules)
    return (
        Judgement(yardsticks)
        if all(value > 0 for value in yardsticks.values())
        else Judgement(void=NO_CONTRAST)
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
            mark.metrics = measure(mark.statistics, rules.kind)
        else:
            mark.statistics, mark.status = None, "skipped"
            mark.reason = "the privacy budget has no place for this many nodes; its standing is kept"
    blind = private.guesser(release.shared, len(labels), rules)
    if private.drowned(blind, rules):
        return Judgement(void="the error of a constant answer cannot be told from the privacy noise")
    yardsticks = blind_yardsticks(blind, rules)
    if any(value <= 0 for value in yardsticks.values()):
        return Judgement(void=NO_CONTRAST)
    return Judgement(yardsticks, noise=private.score_noise(blind, yardsticks, rules))

"""From metrics to a round score: 1 is perfect, and 0 is the best that ignoring the features can do."""

import math

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds.classification import METRICS
from meritnet.coordinator.scoring.kinds.statistics import Statistics

Yardsticks = dict[str, float]


def blind_yardsticks(statistics: Statistics, rules: Rules) -> Yardsticks:
    """By paid metric, the shortfall of the best constant answer. Any answer's statistics will do."""
    return {name: blind(statistics) for name in rules.pay_by if (blind := METRICS[name].blind)}


def skills(statistics: Statistics, yardsticks: Yardsticks, rules: Rules) -> dict[str, float]:
    """What each paid metric brings to the round score."""
    values = {}
    for name in rules.pay_by:
        metric = METRICS[name]
        if rules.skill and metric.shortfall:
            values[name] = (
                clip_skill(1 - metric.shortfall(statistics) / yardsticks[name])
                if yardsticks[name] > 0
                else 0.0
            )
        else:
            values[name] = (metric.measure(statistics) or 0.0) * (-1 if metric.is_loss else 1)
    return values


def clip_skill(value: float) -> float:
    return max(-1.0, min(1.0, value))


def weighted_skill(values: dict[str, float], rules: Rules) -> float:
    total = math.fsum(rules.pay_by.values())
    return math.fsum(weight / total * values[name] for name, weight in rules.pay_by.items())

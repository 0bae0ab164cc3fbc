"""Private scores: which integers are noised, and how statistics are rebuilt from the noised ones.

Neighbouring rounds differ in one label. Everything after `rebuild` sees only noised values, public
ones (the row count, the predictions) and the rules.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Frozen, Rules
from meritnet.coordinator.scoring.kinds.classification import METRICS
from meritnet.coordinator.scoring.kinds.statistics import ClassCounts, ErrorSums, Statistics
from meritnet.coordinator.scoring.pay.standings import Standing
from meritnet.coordinator.scoring.skill import Yardsticks

# Sums of errors are counted in steps of 1/GRID of the most that one label can move them. One step of that
# is left for rounding, so that they too move by at most GRID.
GRID = 2**20
_STEPS = GRID - 2
RANDOM_PLACES = 0.1
CLEAR_OF_NOISE = 3  # deviations


class Release(Frozen):
    """The integers that depend on the labels: those shared by all nodes, and each node's own."""

    shared: list[int]
    nodes: dict[str, list[int]]


def squared_sensitivity(kind: str, nodes: int) -> int:
    """Of a whole release, in units of `unit`.

    A label moves one of a node's counts of correct rows by 1, and two counts of the histogram. It moves
    each of a node's two error sums, and each of the two baselines, by at most one unit.
    """
    return nodes + 2 if kind == "classification" else 2 * nodes + 2


def unit(kind: str) -> int:
    return 1 if kind == "classification" else GRID


def clipped(values: NDArray[Any], rules: Rules) -> NDArray[Any]:
    bounds = rules.private and rules.private.bounds
    return np.clip(values, *bounds) if bounds else values


def shared_part(statistics: Statistics, rules: Rules) -> list[int]:
    if isinstance(statistics, ClassCounts):
        return [int(count) for count in statistics.actual]
    return _to_grid(statistics.around_median, statistics.around_mean, rules)


def own_part(statistics: Statistics, rules: Rules) -> list[int]:
    if isinstance(statistics, ClassCounts):
        return [int(count) for count in statistics.correct]
    return _to_grid(statistics.absolute, statistics.squared, rules)


def rebuild(shared: list[int], own: list[int], rows: int, predicted: list[float], rules: Rules) -> Statistics:
    """Statistics that real answers could have, so that every metric is in its range."""
    if rules.classes is None:
        return ErrorSums(rows, *_from_grid(own, rows, rules), *_from_grid(shared, rows, rules))
    counts = [max(0, count) for count in shared]
    actual = (
        [count * rows / sum(counts) for count in counts]
        if any(counts)
        else [rows / len(counts)] * len(counts)
    )
    correct = [float(min(max(0, count), most)) for count, most in zip(own, predicted, strict=True)]
    return ClassCounts(rows, actual, predicted, correct, rules.average, rules.positive)


def guesser(shared: list[int], rows: int, rules: Rules) -> Statistics:
    """The statistics of an answer that ignores the features."""
    if rules.classes is None:
        return rebuild(shared, shared, rows, [], rules)
    blank = rebuild(shared, [0] * len(shared), rows, [0.0] * len(shared), rules)
    assert isinstance(blank, ClassCounts)
    return replace(blank, predicted=blank.actual, correct=[count * count / rows for count in blank.actual])


def drowned(blind: Statistics, rules: Rules) -> bool:
    """Whether the baseline's error is too near to 0, by the noise, for skill to be measured against it."""
    assert rules.private is not None
    margin = CLEAR_OF_NOISE * rules.private.sigma
    if isinstance(blind, ClassCounts):
        return blind.rows - max(blind.actual) < margin
    span = _span(rules)
    errors = {"mae": blind.around_median / span}
    return any(errors.get(name, blind.around_mean / span**2) < margin for name in rules.pay_by)


def score_noise(blind: Statistics, yardsticks: Yardsticks, rules: Rules) -> float:
    """The deviation that the noise gives a guesser's round score: each noised value's effect, in quadrature."""
    assert rules.private is not None
    sigma, total = rules.private.sigma, math.fsum(rules.pay_by.values())

    def score(statistics: Statistics) -> float:
        parts = []
        for name, weight in rules.pay_by.items():
            metric = METRICS[name]
            if rules.skill and metric.shortfall and metric.blind:
                parts.append(
                    weight * (metric.blind(statistics) - metric.shortfall(statistics)) / yardsticks[name]
                )
            else:
                parts.append(weight * (metric.measure(statistics) or 0.0) * (-1 if metric.is_loss else 1))
        return math.fsum(parts) / total

    nudged: list[Statistics]
    if isinstance(blind, ClassCounts):
        nudged = [replace(blind, correct=_nudge(blind.correct, k, sigma)) for k in range(len(blind.actual))]
        nudged += [replace(blind, actual=_nudge(blind.actual, k, sigma)) for k in range(len(blind.actual))]
    else:
        linear, squared = sigma * _span(rules), sigma * _span(rules) ** 2
        nudged = [
            replace(blind, absolute=blind.absolute + linear),
            replace(blind, squared=blind.squared + squared),
            replace(blind, around_median=blind.around_median + linear),
            replace(blind, around_mean=blind.around_mean + squared),
        ]
    return math.hypot(*(score(other) - score(blind) for other in nudged))


def metric_noise(rules: Rules, rows: int) -> dict[str, float]:
    """The deviation of the metrics for which it does not depend on the labels."""
    assert rules.private is not None
    share = rules.private.sigma / rows
    if rules.classes is not None:
        return {"accuracy": share * math.sqrt(len(rules.classes))}
    return {"mae": share * _span(rules), "mse": share * _span(rules) ** 2}


def choose_places(
    candidates: list[str], standings: Mapping[str, Standing], places: int, random: np.random.Generator
) -> list[str]:
    """By task score, with a tenth drawn among the rest so that newcomers can enter."""
    shuffled = [candidates[index] for index in random.permutation(len(candidates))]
    ranked = sorted(shuffled, key=lambda node: -standings[node].task_score if node in standings else 0.0)
    drawn = int(places * RANDOM_PLACES + random.random())  # a tenth on average, also of a few places
    by_score = ranked[: places - drawn]
    taken = set(by_score)
    return by_score + [node for node in shuffled if node not in taken][:drawn]


Publisher = Callable[[Release], Release]  # from the exact release to the noised one of those with a place


def _nudge(counts: list[float], index: int, step: float) -> list[float]:
    return [count + step * (place == index) for place, count in enumerate(counts)]


def _span(rules: Rules) -> float:
    assert rules.private is not None and rules.private.bounds is not None
    return rules.private.bounds[1] - rules.private.bounds[0]


def _to_grid(linear: float, squared: float, rules: Rules) -> list[int]:
    return [round(linear / _span(rules) * _STEPS), round(squared / _span(rules) ** 2 * _STEPS)]


def _from_grid(values: list[int], rows: int, rules: Rules) -> tuple[float, float]:
    linear, squared = (min(max(value / _STEPS, 0.0), rows) for value in values)
    squared = max(squared, linear**2 / rows)  # no RMSE is below its MAE
    return linear * _span(rules), squared * _span(rules) ** 2

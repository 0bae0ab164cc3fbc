"""Trials in which the truth is known: two equally good models on made-up rows of each kind."""

from collections import defaultdict
from dataclasses import asdict

import numpy as np

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.comparison.blocks import stretches
from meritnet.coordinator.scoring.comparison.models import compare
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.scoring.scorer import scorer_of

LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
NORMAL = np.array([-1.96, -0.6745, 0, 0.6745, 1.96])


# Each takes `noise`, which draws a standard normal number for each row, and returns labels and a maker of answers.
def classes(noise):
    labels = np.digitize(noise(), [-0.2, 0.8])
    hard = noise()
    return labels, lambda: np.where(hard + noise() > 1, (labels + 1 + (noise() > 0)) % 3, labels)


def probabilities(noise):
    signal = noise()
    labels = (signal + noise() > 0.5).astype(np.intp)
    return labels, lambda: 1 / (1 + np.exp(-1.4 * (signal + 0.5 * noise() - 0.5)))


def numbers(noise):
    signal = 2 * noise()
    return signal + noise(), lambda: signal + 0.7 * noise()


def quantiles(noise):
    labels, answer = numbers(noise)
    return labels, lambda: answer()[:, None] + 1.1 * NORMAL


def two_outputs(single):
    def make(noise):
        (first, one), (second, other) = single(noise), single(noise)
        return np.stack([first, 50 * second], axis=1), lambda: np.stack([one(), 50 * other()], axis=1)

    return make


def tags(noise):
    signals = np.stack([noise(), noise() - 0.4, noise() - 0.8], axis=1)
    blur = lambda: np.stack([noise(), noise(), noise()], axis=1)  # noqa: E731
    return (signals > 0).astype(np.int8), lambda: (signals + 0.6 * blur() > 0).astype(np.int8)


def texts(noise):
    words = [
        [f"w{size}", "of", "some", "longer", "text"][: 2 + size] for size in np.digitize(noise(), [-1, 0, 1])
    ]

    def answer():
        wrong = np.digitize(noise(), [0.2, 1])
        return np.array([" ".join(["no"] * n + own[n:]) for own, n in zip(words, wrong, strict=True)], object)

    return np.array(list(map(" ".join, words)), object), answer


class UnevenLoss:
    hash = "uneven"

    def __call__(self, labels, answers):
        return np.where(answers < labels, 3.0, 1.0) * np.abs(answers - labels)


# The kind, its settings, its rows, and the operator's loss.
CASES = {
    "classes": ("classification", {"classes": [0, 1, 2]}, classes, None),
    "probabilities": (
        "probability",
        {"classes": [0, 1], "positive": 1, "average": "binary"},
        probabilities,
        None,
    ),
    "numbers": ("regression", {}, numbers, None),
    "operator's loss": ("regression", {}, numbers, UnevenLoss()),
    "quantiles": ("quantiles", {"quantiles": LEVELS}, quantiles, None),
    "two outputs": ("multi_regression", {"outputs": ["a", "b"]}, two_outputs(numbers), None),
    "two outputs' quantiles": (
        "multi_quantiles",
        {"outputs": ["a", "b"], "quantiles": LEVELS},
        two_outputs(quantiles),
        None,
    ),
    "tags": ("multilabel", {"classes": ["a", "b", "c"]}, tags, None),
    "texts": ("text", {}, texts, None),
}


def scorer_for(case, pay_by=None):
    name, settings, _, loss = CASES[case]
    kind = KINDS[name](**settings)
    pay_by = pay_by or ({"loss": 1.0} if loss else kind.metrics.default_pay_by(None))
    return scorer_of(Rules(kind=name, **asdict(kind), pay_by=pay_by, loss=loss and loss.hash), loss)


def independent(rows):
    return lambda random: (None, lambda: random.normal(size=rows))


def clustered(sizes, shared=0.3):
    """`shared` is the part of each number's variance that its cluster has in common."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)

    def noise(random):
        common = random.normal(size=len(sizes))[clusters]
        return shared**0.5 * common + (1 - shared) ** 0.5 * random.normal(size=len(clusters))

    return lambda random: (clusters, lambda: noise(random))


def weekly(weeks, places=10, ahead=4):
    """Half of each number's variance is common to its week, and lasts for `ahead` weeks, as forecasts' errors do."""
    moments = np.repeat(np.arange(weeks), places)

    def noise(random):
        common = np.convolve(random.normal(size=weeks + ahead - 1), np.ones(ahead), "valid") / ahead**0.5
        return (common[moments] + random.normal(size=len(moments))) / 2**0.5

    return lambda random: (stretches(moments), lambda: noise(random))


def true_metrics(case, rows=400_000):
    scorer, random = scorer_for(case), np.random.default_rng(1)
    labels, answer = CASES[case][2](independent(rows)(random)[1])
    return scorer.measure(scorer.summariser(labels)(scorer.kind.answers.read(answer(), rows)))


def run_trials(case, design, trials, true, seed=0, pay_by=None, in_time=False):
    """By metric, the share of the intervals that hold its true value. Also the share of p-values below 0.05."""
    scorer, random = scorer_for(case, pay_by), np.random.default_rng(seed)
    held, alarms = defaultdict(list), []
    for _ in range(trials):
        clusters, noise = design(random)
        labels, answer = CASES[case][2](noise)
        given = [Submission(name, name, predictions=answer()) for name in "ab"]
        figures, _ = compare(scorer, Truth(labels), given, clusters, in_time=in_time)
        alarms.append(figures["b"].p_value < 0.05)
        for one in figures.values():
            for name, ends in one.intervals.items():
                held[name].append(ends is not None and ends[0] <= true[name] <= ends[1])
    return {name: float(np.mean(own)) for name, own in held.items()}, float(np.mean(alarms))

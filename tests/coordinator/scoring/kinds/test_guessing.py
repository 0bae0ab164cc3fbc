"""A short form of `benchmarks/guessing.py`."""

import tracemalloc

import numpy as np
import pytest

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import LazySubmissions, Submission
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.settlement import settle
from tests.support import kind_fields


@pytest.mark.parametrize(
    ("name", "metrics"),
    [
        ("classes, 1% positive", ["f1", "macro_f1"]),
        ("probabilities, 1% positive", ["brier", "auc", "average_precision"]),
        ("the cost of missed frauds, 1% positive", ["loss"]),
        ("tags, 1% positive", ["micro_f1", "macro_f1"]),
        ("sentences", ["token_f1"]),
        ("spans", ["micro_f1", "overlap_f1"]),
        ("boxes", ["f1"]),
    ],
)
@pytest.mark.long
def test_guessers_take_under_one_percent(name, metrics):
    made = kind_fields.FIELDS[name](0)
    assert max(made.share_of_guessers(metric, 0, guessers=40, rounds=5) for metric in metrics) < 0.01


@pytest.mark.parametrize(
    ("make", "metric"),
    [
        (kind_fields.honest_and_bent_probabilities, "brier"),
        (kind_fields.honest_and_bent_quantiles, "pinball"),
    ],
)
def test_the_honest_answer_earns_most(make, metric):
    paid = kind_fields.pay_of_models(make(0), metric)
    assert max(paid, key=paid.get) == "honest"


def test_answers_are_held_one_at_a_time():
    random, rules = (
        np.random.default_rng(0),
        Rules(kind="probability", classes=list("abcd"), pay_by={"brier": 1}),
    )
    rows, nodes = 50_000, 100
    answers = LazySubmissions(
        map(str, range(nodes)), lambda node: Submission(node, "", predictions=random.dirichlet([1] * 4, rows))
    )
    tracemalloc.start()
    try:
        settle(rules, Truth(random.integers(0, 4, rows)), answers, Context())
        assert tracemalloc.get_traced_memory()[1] < nodes * rows * 4 * 8 / 5
    finally:
        tracemalloc.stop()

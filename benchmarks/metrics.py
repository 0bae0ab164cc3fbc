"""All metrics for 100 nodes on 100,000 rows, checks of validity included, beside scikit-learn's functions."""

import math
from functools import partial

import numpy as np
from sklearn import metrics as sk

from benchmarks.measuring import best_time, finish, in_time, report
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import evaluate_answers
from meritnet.coordinator.scoring.scorer import scorer_of
from tests.support.scoring import class_rules, number_rules, submissions_of

random, ROWS = np.random.default_rng(0), 100_000


def seconds_for(rules, labels, answers):
    return best_time(
        lambda: evaluate_answers(scorer_of(rules), Truth(labels), submissions_of(answers).values()), 5
    )


def compare(what, rules, labels, answers, functions, least=-math.inf):
    ours = seconds_for(rules, labels, answers)
    theirs = best_time(
        lambda: [function(labels, answer) for answer in answers.values() for function in functions], 2
    )
    report(
        f"{what}, faster than scikit-learn",
        theirs / ours,
        "x",
        least=least,
        beside=f"{1000 * ours:.0f} ms against {1000 * theirs:.0f} ms",
    )


classes = random.integers(0, 10, ROWS)
guesses = {
    f"n{n}": np.where(random.random(ROWS) < 0.8, classes, random.integers(0, 10, ROWS)) for n in range(100)
}
averaged = [
    partial(function, average="macro") for function in (sk.precision_score, sk.recall_score, sk.f1_score)
]
compare("classification", class_rules(range(10)), classes, guesses, [sk.accuracy_score, *averaged], 30)

amounts = random.normal(size=ROWS)
estimates = {f"n{n}": amounts + random.normal(size=ROWS) for n in range(100)}
errors = [sk.mean_absolute_error, sk.mean_squared_error, sk.root_mean_squared_error, sk.r2_score]
compare("regression", number_rules(), amounts, estimates, errors)


def add_up_errors():
    """The least that these metrics need, with no check of the answers."""
    for answer in estimates.values():
        error = answer - amounts
        error @ error, np.abs(error, out=error).sum()


ours, floor = seconds_for(number_rules(), amounts, estimates), best_time(add_up_errors, 5)
beside = f"{in_time(ours)} against {in_time(floor)} in bare numpy"
report("regression, over its floor", ours / floor, "x", most=3, beside=beside)

for count, positive in ((2, 1), (10, None)):
    labels = random.integers(0, count, ROWS)
    scores = {f"n{n}": np.exp(random.normal(size=(ROWS, count)) + np.eye(count)[labels]) for n in range(100)}
    scores = {name: values / values.sum(axis=1, keepdims=True) for name, values in scores.items()}
    scores = {name: values[:, 1].copy() for name, values in scores.items()} if positive else scores
    auc = partial(sk.roc_auc_score, multi_class="ovr")
    rules = Rules(kind="probability", classes=list(range(count)), positive=positive, pay_by={"brier": 1})
    functions = [sk.brier_score_loss, sk.log_loss, auc, sk.average_precision_score]
    compare(f"probabilities of {count} classes", rules, labels, scores, functions, 5)
finish()

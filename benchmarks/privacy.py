"""What a leaderboard leaks, and how well a private one still ranks. Noise is real, so figures vary a little."""

import numpy as np
from scipy.stats import kendalltau

from benchmarks.measuring import finish, report
from tests.support.scoring import Series, class_rules, noise_source, private_rules, score, with_accuracy


def vote_accuracy(random, private):
    """1,000 keys answer 4,000 rows at random; their answers are then weighted by their published scores."""
    labels = random.integers(0, 2, 4000)
    answers = {f"n{number}": random.integers(0, 2, len(labels)) for number in range(1000)}
    rules = private_rules(nodes=len(answers)) if private else class_rules()
    lines = score(rules, labels, answers, add_noise=noise_source(rules))["nodes"]
    vote = sum((line["metrics"]["accuracy"] - 0.5) * (2 * answers[line["id"]] - 1) for line in lines)
    return np.mean((vote > 0) == labels)


def ranking(random):
    labels, levels = random.integers(0, 2, 10_000), np.linspace(0.55, 0.95, 200)
    answers = {f"n{number}": with_accuracy(random, labels, level) for number, level in enumerate(levels)}
    series = Series(private_rules(nodes=200, rounds=10))
    for _ in range(10):
        series.play(labels, answers, add_noise=noise_source(series.rules))
    scores = [series.standings.nodes[node].task_score for node in answers]
    return kendalltau([np.mean(answer == labels) for answer in answers.values()], scores).statistic


random = np.random.default_rng()
exact, noised = (np.mean([vote_accuracy(random, private) for _ in range(5)]) for private in (False, True))
report(
    "accuracy of a score-weighted vote at epsilon 1", noised, most=0.56, beside=f"{exact:.3f} on exact scores"
)
report(
    "Kendall's tau, 200 nodes, 10 rounds on the same 10,000 rows",
    np.mean([ranking(random) for _ in range(3)]),
    least=0.9,
)
finish()

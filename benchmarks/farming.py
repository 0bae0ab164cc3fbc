"""Copies, colluders and forecasters, on real models and new seeds in every run."""

import math
import secrets

import numpy as np

from benchmarks.measuring import best_time, finish, report
from meritnet.coordinator.scoring.duplicates import find_groups
from tests.support import fields
from tests.support.scoring import class_rules, settle_answers

seeds = [secrets.randbelow(2**31) for _ in range(5)]
print(f"       seeds {seeds}")
large = {seed: fields.classifiers(seed) for seed in seeds}
small = {seed: (labels, dict(list(answers.items())[:4])) for seed, (labels, answers) in large.items()}


def gain(field, changed, pick=max, **rules):
    return pick(fields.gain_of_copies(*field[seed], changed, seed, **rules) for seed in seeds)


undefended = gain(large, 0, discount_duplicates=False)
report(
    "ten exact copies among 20, worst seed",
    gain(large, 0),
    "x",
    most=1.15,
    beside=f"{undefended:.1f}x with no discount",
)
for changed in (0.01, 0.03, 0.05):
    report(
        f"ten copies with {changed:.0%} changed among 20, worst seed", gain(large, changed), "x", most=1.15
    )
report("ten exact copies among 4, worst seed", gain(small, 0), "x", most=1.15)
report("ten copies with 3% changed among 4, worst seed", gain(small, 0.03), "x")
few_rows = {
    seed: (labels[:900], {name: values[:900] for name, values in answers.items()})
    for seed, (labels, answers) in small.items()
}
report("the same on 900 rows", gain(few_rows, 0.03), "x")

for copies, rank, least in (
    ("four later keys run its model", None, 0.95),
    ("the weakest older key changes to its model", -1, 0.95),
    ("a middling older key does, whose scores hardly change, so that they tie", 10, -math.inf),
):
    kept = min(fields.kept_by_the_first_key(*large[seed], rank) for seed in seeds)
    report(f"pay that a key keeps, in its worst round and seed, when {copies}", kept, least=least)

links = 0
for seed, (labels, answers) in large.items():
    random = np.random.default_rng(seed)
    guessers = {f"guess-{number}": random.integers(0, 3, len(labels)) for number in range(1000)}
    links += sum(
        len(fields.linked_families(fields.play(labels, field))) for field in (answers, answers | guessers)
    )
report("honest classifiers linked across families, alone and beside 1,000 guessers", links, most=0)
report("honest forecasters linked", sum(len(fields.linked_forecasters(seed)) for seed in seeds), most=0)

shares, paid = zip(*map(fields.forecast_pay, seeds), strict=True)
report("share of the pay to a forecaster 15% better than yesterday, worst seed", min(shares), least=0.8)
report("share of a year's rewards that is paid, worst seed", min(paid), least=0.4)

honest, best = np.mean([fields.consensus_accuracy(*large[seed], 0, seed) for seed in seeds], axis=0)
attacked = np.mean([fields.consensus_accuracy(*large[seed], 0.6, seed)[0] for seed in seeds])
report(
    "points of consensus accuracy lost to 60% colluders",
    100 * (honest - attacked),
    most=3,
    beside=f"{honest:.3f} without",
)
report("points behind the best single node", 100 * (best - honest), most=1, beside=f"the best has {best:.3f}")

for classes, rows in ((2, 3_000), (10, 3_000), (10, 30_000)):
    random, rules = np.random.default_rng(seeds[0]), class_rules(range(classes))
    labels, hardness = random.integers(0, classes, rows), random.random(rows) ** 6
    answers = {
        f"n{n}": np.where(random.random(rows) < hardness, random.integers(0, classes, rows), labels)
        for n in range(1000)
    }
    sample = settle_answers(class_rules(range(classes), discount_duplicates=False), labels, answers).sample
    seconds = best_time(lambda: find_groups(list(answers), [sample], rules), 2)  # noqa: B023
    report(f"duplicate detection, 1,000 nodes, {classes} classes, {rows:,} rows", seconds, " s", most=2)
finish()

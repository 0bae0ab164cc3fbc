"""The joint answer against the best node, and what pay for contribution gives to copies, guessers and newcomers."""

import secrets
import tracemalloc

import numpy as np

from benchmarks.measuring import best_time, finish, report
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.pay.contribution import find_contributions
from meritnet.coordinator.scoring.scorer import scorer_of
from meritnet.coordinator.scoring.stacking import Stacking, learn_round
from tests.support import fields, joint_fields
from tests.support.scoring import submissions_of

GAINS = {"exact": 1.01, "noisy": 1.25, "a pair": 1.15, "retrained": 3.6, "retrained, over their average": 1.9}

seeds = [secrets.randbelow(2**31) for _ in range(3)]
print(f"       seeds {seeds}")

losses = {
    name: [joint_fields.loss_against_the_best_node(name, seed) for seed in seeds]
    for name in joint_fields.DATA_SETS
}
for name, ratios in losses.items():
    report(f"loss of the joint answer over the best node's; {name}, the worst seed", max(ratios), "x", most=1)
report("the same, as the mean of the data sets", np.mean(list(losses.values())), "x", most=0.95)

classifiers = {seed: fields.classifiers(seed) for seed in seeds}
for what, accuracy in {
    "poor": lambda *field: fields.consensus_accuracy(*field)[0],
    "able": fields.accuracy_with_able_colluders,
}.items():
    taken = max(
        accuracy(*field, 0, seed) - accuracy(*field, 0.6, seed) for seed, field in classifiers.items()
    )
    report(
        f"accuracy that 60% of the nodes take from the vote, as {what} colluders",
        100 * taken,
        " points",
        most=1,
    )

for name in joint_fields.DATA_SETS.keys() - {"digits"}:  # which has too few rows for 25 rounds
    made = [joint_fields.Field(name, seed, 25 * joint_fields.ROWS) for seed in seeds]
    gains = list(map(joint_fields.gains_of_ten_keys, made))
    for what, most in GAINS.items():
        report(f"{name}: ten keys over one, {what}", np.mean([one[what] for one in gains]), "x", most=most)
    progress = np.mean(list(map(joint_fields.newcomers_progress, made)))
    report(f"{name}: a newcomer at round 10, of its lasting share", 100 * progress, "%", least=80)
    report(
        f"{name}: 100 guessers, under contribution",
        100 * joint_fields.share_of_guessers(made[0]),
        "%",
        most=1,
    )

equals = [joint_fields.pay_of_near_equals(seed, [0.004] * 4) for seed in seeds]
report("the least that one of four equally good models earns in a round", 100 * np.min(equals), "%", least=20)
for noise in (0.01, 0.05, 0.1):
    taken = np.mean([joint_fields.pay_of_near_equals(seed, [0, noise])[:, 1] for seed in seeds])
    report(f"what a copy with {noise:.0%} more squared error takes from its original", 100 * taken, "%")

random, scorer = (
    np.random.default_rng(seeds[0]),
    scorer_of(Rules(kind="probability", classes=[0, 1], pay_by={"brier": 1})),
)
logits = random.normal(0, 2, 1000)
truth = Truth((random.random(1000) < 1 / (1 + np.exp(-logits))).astype(np.int32))
chances = 1 / (1 + np.exp(-logits - random.normal(size=(1000, 1000))))
crowd = submissions_of({str(node): np.column_stack([1 - own, own]) for node, own in enumerate(chances)})
first = learn_round(Stacking(), scorer, truth, crowd, list(crowd), 1000)


def contribution():
    return find_contributions(learn_round(first, scorer, truth, crowd, list(crowd), 1000), 1000)


report("contribution for 1,000 nodes on 1,000 rows of two classes", best_time(contribution), " s", most=2)
tracemalloc.start()
contribution()
report("its memory", tracemalloc.get_traced_memory()[1] / 2**20, " MB", most=100)
finish()

"""The joint answer against the best node, and what pay for contribution gives to copies, guessers and newcomers."""

import secrets
import time
import tracemalloc

import numpy as np

from benchmarks.measuring import best_time, finish, report
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, read_answers
from meritnet.coordinator.scoring.joint.panel import fit_panel
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.pay.contribution import find_contributions
from meritnet.coordinator.scoring.scorer import scorer_of
from meritnet.coordinator.scoring.stacking import Stacking, learn_round
from tests.support import fields, joint_fields
from tests.support.scoring import class_rules, consensus_after, submissions_of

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


def with_guessers(labels, answers, count):
    random = np.random.default_rng(0)
    guessers = {f"guesser-{number}": random.permutation(labels) for number in range(count)}
    labelled = len(labels) // 3
    joint = consensus_after(class_rules(range(3)), labels, answers | guessers, labelled).joint
    return np.mean(joint.vote.answers == labels[labelled:])


taken = max(with_guessers(*field, 0) - with_guessers(*field, 100) for field in classifiers.values())
report("accuracy that 100 guessers take from the vote", 100 * taken, " points", most=1)


def uncertainty_of(field):
    joint = consensus_after(field.rules(), field.labels, field.models, 3000).joint
    return kind_of(field.rules()).uncertainty.check(
        joint.vote.answers, joint.uncertainty, field.labels[3000:]
    )


for name in sorted(joint_fields.DATA_SETS.keys() - {"digits"}):
    found = uncertainty_of(joint_fields.Field(name, seeds[0], 8000))
    if "coverage" in found:
        report(f"{name}: labels between lower and upper", 100 * found["coverage"], "%", least=87, most=93)
    else:
        report(f"{name}: the gap between confidence and accuracy", found["confidence_gap"], most=0.03)

random, rules = np.random.default_rng(seeds[0]), class_rules(range(10))
labels = random.integers(10, size=3000)
knows = random.random((50, 3000)) + random.random(3000) < random.uniform(0.5, 1.3, (50, 1))
given = {
    str(node): Submission(
        str(node),
        "",
        predictions=np.where(own, labels, random.permutation(labels)),
        confidence=own + random.normal(size=3000),
    )
    for node, own in enumerate(knows)
}
known = LabelledRound.unjudged(rules, Truth(labels), given)
panel = fit_panel(rules, list(given), [known])
one_row = read_answers(kind_of(rules), 3000, given, panel.nodes, slice(1))
seconds = best_time(lambda: fit_panel(rules, list(given), [known]), clock=time.process_time)
report(f"a fit for {len(panel.nodes)} nodes, 10 classes and 3,000 labels", seconds, " s", most=1)
thousand = best_time(lambda: [panel.answer(one_row) for _ in range(1000)], clock=time.process_time)
report("its answer to one row", thousand, " ms", most=0.3)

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

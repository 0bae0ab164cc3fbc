"""What routes buy from real vendors, on rows that did not choose them, and how long the choice takes."""

import time
from dataclasses import replace

import numpy as np

from benchmarks.measuring import finish, report
from benchmarks.real_data import PRICES, Models, data_folder
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.joint.following import follow
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, read_answers
from meritnet.coordinator.scoring.joint.routes import Planner, choose_plan
from meritnet.coordinator.scoring.joint.stages import StageFits
from meritnet.coordinator.scoring.kinds import kind_of
from tests.support.scoring import class_rules, submissions_of

MATCHED_AT = {"ferplus": 0.40, "expw": 0.65, "yelp": 0.75, "audiomnist": 0.20, "command": 0.45}
LABELS, SPLITS = 3000, 6
BUDGETS = np.arange(1, 21) / 20  # as shares of the best vendor's price


def split(models, seed):
    """The rules, a round of labelled rows, and the answers to the other rows with their labels."""
    rows = np.random.default_rng(seed).permutation(len(models.labels))
    labels, rules = models.labels[rows], class_rules(range(models.labels.max() + 1))
    codes = np.array([*range(labels.max() + 1), None], object)
    given = submissions_of(dict(zip(models.names, codes[models.answers[:, rows]], strict=True)))
    for name, own in zip(models.names, models.confidence[:, rows], strict=True):
        given[name] = replace(given[name], confidence=own)
    kind, unseen = kind_of(rules), slice(LABELS, None)
    truth = Truth(np.concatenate([labels[:LABELS], kind.labels.blank(len(labels[unseen]))]))
    answers = read_answers(kind, len(rows), given, models.names, unseen)
    return rules, [LabelledRound.unjudged(rules, truth, given)], answers, labels[unseen]


def trial(models, prices, seed):
    """By budget: the points over the best vendor, and how far the confidence is off at the worst stage."""
    rules, rounds, answers, labels = split(models, seed)
    best, planner = (models.answers == models.labels).mean(axis=1).argmax(), Planner(rules, prices, rounds)
    for budget in BUDGETS * prices[models.names[best]]:
        stages = planner.fits.stages(planner.plan(budget))
        joint, _, stops = follow(stages, prices, budget, models.names, answers)
        is_right = joint.vote.answers == labels
        too_sure = np.bincount(stops, (joint.uncertainty["confidence"] - is_right) * joint.answered)
        rows = np.bincount(stops)
        ahead = 100 * (is_right.mean() - np.mean(answers.values[best] == labels))
        yield ahead, np.abs(too_sure[rows >= 300] / rows[rows >= 300]).max()


def many_nodes(count=50, classes=10):
    """Dearer nodes tend to be better, and some rows are hard for all."""
    random = np.random.default_rng(0)
    labels, skill = random.integers(classes, size=2 * LABELS), random.uniform(0, 2, (count, 1))
    margins = skill + random.normal(0, 1, len(labels)) + random.normal(0, 1, (count, len(labels)))
    answers = np.where(margins > 0.5, labels, (labels + random.integers(1, 3, margins.shape)) % classes)
    names = [f"node-{place:02}" for place in range(count)]
    prices = np.exp(2 * skill[:, 0] + random.normal(0, 0.5, count)).round()
    confidence = margins + random.normal(0, 1, margins.shape)
    return Models(labels, answers, confidence, names), dict(zip(names, prices.tolist(), strict=True))


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def fit_stages(rules, plan, rounds):
    return StageFits(rules, [node for stage in plan.stages for node in stage.nodes], rounds).stages(plan)


models, prices = many_nodes()
rules, rounds, *_ = split(models, 0)
some_free = {node: price * (place % 2) for place, (node, price) in enumerate(prices.items())}
for what, asked, budget in (
    ("a small budget", prices, 10),
    ("a large budget", prices, 300),
    ("half of them free", some_free, 10),
    ("all free", dict.fromkeys(prices, 0), 0),
):
    plan, seconds = timed(choose_plan, rules, asked, budget, rounds)
    beside = f"fitting its stages takes {timed(fit_stages, rules, plan, rounds)[1]:.2f} s"
    report(f"choosing a route among 50 nodes, {what}", seconds, " s", most=5, beside=beside)

folder = data_folder()
for name, prices in PRICES.items():
    models = Models.of_vendors(folder, name)
    ahead, off = np.mean([list(trial(models, prices, seed)) for seed in range(SPLITS)], axis=0).T
    for share, least in ((1, 3.3), (0.5, 2.0)) if name == "ferplus" else ():
        what = f"{name}: over the best vendor, with {share:.0%} of its price as the budget"
        report(what, np.interp(share, BUDGETS, ahead), " points", least=least)
    # From the largest budget that falls short, so that one lucky budget does not count.
    short = slice(last := np.flatnonzero(ahead < 0).max(initial=0), last + 2)
    matched = np.interp(0, ahead[short], BUDGETS[short])
    report(f"{name}: the share of the best vendor's price that matches it", matched, most=MATCHED_AT[name])
    report(f"{name}: confidence against accuracy, at the stage where it is most off", off.mean(), most=0.03)
finish()

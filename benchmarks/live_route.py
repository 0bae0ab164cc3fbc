"""Real vendors' answers along a route, live through `meritnet serve`, beside the same route followed offline.

Each request is one row, which is the hardest for the budget:
offline, the least sure of all rows go on first.
"""

import asyncio
import json
from dataclasses import replace
from itertools import islice

import numpy as np

from benchmarks.callers import in_turn, posts
from benchmarks.measuring import finish, mosquitto, report, scratch_folder
from benchmarks.real_data import WHOLE_PRICES, Models, data_folder
from benchmarks.serving import LABELS, replayed
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.joint.following import follow
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, read_answers
from meritnet.coordinator.scoring.joint.stages import StageFits
from meritnet.coordinator.scoring.kinds import kind_of
from tests.support.processes import Processes
from tests.support.scoring import class_rules, submissions_of

MOST_ASKED, CALLERS, WINDOW = 10_000, 16, 1000


def shuffled(models):
    rows = np.random.default_rng(0).permutation(len(models.labels))[: LABELS + MOST_ASKED]
    return Models(models.labels[rows], models.answers[:, rows], models.confidence[:, rows], models.names)


def offline(models, route):
    """The answers to the rows without labels, and their costs."""
    labels, rules = models.labels, class_rules(range(models.labels.max() + 1))
    nodes = list(route.names)
    models = models.only([models.names.index(route.names[node]) for node in nodes])
    codes = np.array([*range(labels.max() + 1), None], object)
    given = submissions_of(dict(zip(nodes, codes[models.answers], strict=True)))
    for node, own in zip(nodes, models.confidence, strict=True):
        given[node] = replace(given[node], confidence=own)
    kind = kind_of(rules)
    truth = Truth(np.concatenate([labels[:LABELS], kind.labels.blank(len(labels) - LABELS)]))
    plan = route.plan.model_copy(update={"stages": [stage for stage in route.plan.stages if stage.share]})
    on_route = [node for stage in plan.stages for node in stage.nodes]
    stages = StageFits(rules, on_route, [LabelledRound.unjudged(rules, truth, given)]).stages(plan)
    answers = read_answers(kind, len(labels), given, nodes, slice(LABELS, None))
    joint, costs, _ = follow(stages, route.prices, route.budget, nodes, answers)
    return joint.vote.answers, costs


def measure(processes, broker, name, models):
    prices, labels = [WHOLE_PRICES[name][one] for one in models.names], models.labels[LABELS:]
    budget = prices[(models.answers == models.labels).mean(axis=1).argmax()] / 2
    service = replayed(processes, broker, name, models, prices, budget)
    print(f"       {name}, at half of the best vendor's price: rows go to {service.route}")
    requests = posts({"instances": [{"row": LABELS + row}]} for row in range(len(labels)))
    calls = asyncio.run(in_turn(service.port, islice(requests, len(labels)), CALLERS))
    assert {call.status for call in calls.values()} <= {200, 409}  # 409: no node had an answer to the row
    replies = {row: json.loads(call.body) for row, call in calls.items() if call.status == 200}
    live = 100 * sum(one["predictions"] == [labels[row]] for row, one in replies.items()) / len(labels)
    answers, offline_costs = offline(models, service.stored_route())
    expected = 100 * np.mean(answers == labels)
    beside = f"{live:.2f}% against {expected:.2f}% right, on {len(labels):,} rows"
    report(f"{name}: live against offline", live - expected, " points", least=-0.5, most=0.5, beside=beside)
    costs = np.array([one["cost"][0] for one in replies.values()])
    assert costs.sum() == service.usage().cost
    report(
        "  fees, as a share of the budget",
        costs.mean() / budget,
        most=1,
        beside=f"offline {offline_costs.mean() / budget:.3f}",
    )
    dearest = np.convolve(costs, np.ones(WINDOW), "valid").max() / WINDOW
    report(f"  the same in the dearest {WINDOW:,} rows in a row", dearest / budget, most=1.02)


if __name__ == "__main__":
    folder = data_folder()
    with mosquitto() as started:
        for vendors in WHOLE_PRICES:
            with scratch_folder() as scratch, Processes(scratch) as running:
                measure(running, started, vendors, shuffled(Models.of_vendors(folder, vendors)))
    finish()

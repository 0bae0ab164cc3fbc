"""How soon a real vendor that goes bad leaves the route, and that honest ones stay. The network is simulated."""

import logging
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import numpy as np

from benchmarks.measuring import finish, report, scratch_folder
from benchmarks.real_data import VENDORS, WHOLE_PRICES, Models, data_folder
from meritnet.coordinator.domain.routes import Plan, PlannedStage
from meritnet.coordinator.serving import route
from tests.support.vendors import Market, Vendors, always

ROUND_ROWS, CHECK_ROWS = 3000, 700
TRIALS, MOST_ROWS = 5, 4000
HARD_ROWS = 1_000_000  # over all sets
SECOND_KEY, TWO_ANSWERS = "guessing, with a second key", "guessing, with two answers a row"


def best_two(rules, prices, budget, rounds):
    return Plan(stages=[PlannedStage(nodes=list(prices)[:2], share=1)], cost=0)


@contextmanager
def market(name, seed, share=1.0, fault=None):
    """Its budget is that share of the best vendor's price."""
    models = Models.of_vendors(data_folder(), name)
    rows = np.random.default_rng(seed).permutation(len(models.labels))
    best = models.names[(models.answers == models.labels).sum(axis=1).argmax()]
    prices = WHOLE_PRICES[name]
    given = (
        dict(zip(models.names, one[:, rows], strict=True)) for one in (models.answers, models.confidence)
    )
    vendors = Vendors(models.labels[rows], *given, prices, ROUND_ROWS + CHECK_ROWS)
    if fault == SECOND_KEY:
        vendors.add_second_key(best)
    planning = nullcontext()
    if fault == TWO_ANSWERS:  # the search finds such a route only on some of the sets
        vendors.prices, planning = dict.fromkeys(prices, 0), patch.object(route, "choose_plan", best_two)
    task = {"rows": ROUND_ROWS, "budget_per_row": share * prices[best]}
    with planning, scratch_folder() as folder, Market(folder, vendors, seed, **task) as net:
        yield net, best


def trial(name, seed, fault, feedback):
    """The customers' rows and the checks until the vendor is suspended, and whether another one was."""
    with market(name, seed, fault=fault) as (net, best):
        net.ask(500, 50, feedback=feedback)
        on_route = [node for stage in net.plan for node in stage]
        assert fault != TWO_ANSWERS or len(net.plan[0]) == 2, net.plan
        bad = best if fault.startswith("guessing") and best in on_route else on_route[0]
        assert fault != SECOND_KEY or (bad == best and net.vendors.second_keys[bad] not in on_route), net.plan
        own = net.vendors.confidence[bad]
        net.vendors.on_jobs[bad] = {
            "guessing": net.commonest if seed % 2 else net.guessing,
            "always sure": always(own.max()),
            "never sure": always(own.min()),
            "sure at random": lambda answers, _: (answers, net.rng.choice(own, len(answers))),
        }[fault.partition(",")[0]]
        before = net.counts.checks
        rows = net.rows_until_suspended(MOST_ROWS, feedback=feedback)
        return rows, net.counts.checks - before, len(set(net.suspended()) - {bad})


logging.disable(logging.WARNING)
wrongly = 0
for fault in ("guessing", TWO_ANSWERS, SECOND_KEY, "always sure", "never sure", "sure at random"):
    for feedback in (False,) if fault == TWO_ANSWERS else (True, False):
        most_rows = 300 if feedback or fault == TWO_ANSWERS else 2000
        for name in VENDORS:
            found = np.array([trial(name, seed, fault, feedback) for seed in range(TRIALS)])
            (rows, checks, _), wrongly = np.median(found, axis=0), wrongly + found[:, 2].sum()
            what = f"{name}, {fault}, {'with' if feedback else 'without'} feedback"
            report(f"{what}: rows until it is suspended", rows, most=most_rows)
            report(f"{what}: checks", checks, most=200)
report("honest vendors that were suspended beside a bad one", wrongly, most=0)

for name in VENDORS:
    with market(name, 0, share=0.5) as (net, _):
        vendors, budget = net.vendors, net.task["budget_per_row"]
        rows = np.arange(vendors.labelled, len(vendors.labels))
        right = sum(own[rows] == vendors.labels[rows] for own in vendors.answers.values())
        hard, costs = np.concatenate([rows, *[rows[right < len(vendors.answers)]] * 4]), []
        for _ in range(20):  # the days bring new checks
            costs += net.ask(HARD_ROWS // len(VENDORS) // 20, 250, hard, feedback=not costs)[1].tolist()
            net.wall_offset += 86_400 / 4
        spent = np.convolve(costs, np.ones(1000), "valid")[::250].max() / 1000 / budget
        beside = f"{net.counts.checks} checks"
        report(
            f"{name}, harder rows: vendors suspended",
            len(net.ledger.routes.suspensions("t")),
            most=0,
            beside=beside,
        )
        report(
            f"{name}, harder rows: the dearest 1,000 rows over their budget", 100 * (spent - 1), "%", most=2
        )
finish()

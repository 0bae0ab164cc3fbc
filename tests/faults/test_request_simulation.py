"""Each check of the simulation of customers' calls fails once the code is broken."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from meritnet.coordinator.ledger.fees import FeeStore
from meritnet.coordinator.ledger.requests import RequestStore
from meritnet.coordinator.ledger.routes import RouteStore
from meritnet.coordinator.rounds.fees import FeePayer
from meritnet.coordinator.runtime.core import CoordinatorCore
from meritnet.coordinator.serving.billing import Billing
from meritnet.coordinator.serving.budget import Funds
from meritnet.coordinator.serving.checks import CheckSource
from meritnet.coordinator.serving.jobs import SentJobs
from meritnet.coordinator.serving.task_service import TaskService
from meritnet.protocol.errors import MeritnetError
from tests.faults.request_simulation import simulate_requests


def forgets_answers(find, *arguments):
    return {key: replace(one, content=None) for key, one in find(*arguments).items()}


def asks_everyone(send, jobs, task, pieces, nodes, now):
    route, others = pieces[0].batch.route, jobs._channel.roster.nodes.keys() - pieces[0].batch.route.nodes
    send(jobs, task, pieces, nodes, now)
    with patch.dict(route.prices, dict.fromkeys(others, 0)):
        send(SentJobs(jobs._channel), task, pieces, sorted(others), now)


def drops_standings_when_busy(advance, core, moment):
    if core.serving._billing.in_flight:
        task = core.tasks["t"]
        nodes = {node: one for node, one in task.standings.nodes.items() if node in task.standings.earning}
        task.standings = replace(task.standings, nodes=nodes)
    return advance(core, moment)


def opens_a_round_when_busy(advance, core, moment):
    if core.serving._billing.in_flight and core.tasks["t"].schedule.current is None:
        core.tasks["t"].schedule.opens_at = 0
    return advance(core, moment)


def keeps_a_place(forget, jobs, job):
    forget(jobs, job)
    jobs._channel.busy["nobody"] += 1


def forgets_checked_rows(draw, source, *given, **named):
    checks = draw(source, *given, **named)
    source._sampler.pool.seen[
        np.isin(source._sampler.task.dataset.keys, source._ledger.routes.checked_keys("t"))
    ] = False
    return checks


def pays_checks_often(owe, task, billing, rows, is_check):
    owe(task, billing, {key: count * (1 + 9 * is_check) for key, count in rows.items()}, is_check)


def moves_a_unit(unsigned, *arguments):
    first, *others = (result := unsigned(*arguments)).nodes
    nodes = [first.model_copy(update={"payout": first.payout - 1}), *others]
    return result.model_copy(update={"nodes": nodes, "unallocated": 1})


BREAKS = {
    "fees lost": (FeeStore, "add", lambda *_: None, "the fees are not the answers' cost"),
    "fees published twice": (FeeStore, "remove", lambda *_: None, "the fees are not the answers' cost"),
    "no budget": (
        Funds,
        "affordable",
        lambda _, funds, ranks, price: np.arange(len(ranks)),
        "over the budget",
    ),
    "checks not stored": (RouteStore, "add_checks", lambda *_: None, "a check was paid twice|was not stored"),
    "checks used again": (CheckSource, "draw", forgets_checked_rows, "a row was asked twice"),
    "checks overpaid": (TaskService, "owe", pays_checks_often, "a check was paid twice"),
    "feedback": (RequestStore, "put_feedback", lambda *_: None, "feedback did not count once"),
    "audit": (FeePayer, "_unsigned", moves_a_unit, "payout"),
    "no credit": (Billing, "credit", lambda _, billing, answer, attempt: answer, "billed is not delivered"),
    "no bill": (RequestStore, "add_to_bills", lambda *_: None, "billed is not delivered"),
    "no stored answer": (RequestStore, "find", forgets_answers, "a repeat got another answer"),
    "no route": (SentJobs, "send", asks_everyone, "a node without merit got rows"),
    "standings": (CoordinatorCore, "advance", drops_standings_when_busy, "a standing was changed"),
    "rounds": (CoordinatorCore, "advance", opens_a_round_when_busy, "a labelled row was spent"),
    "busy": (SentJobs, "forget", keeps_a_place, "still in flight: {'jobs'"),
    "queue": (
        TaskService,
        "remove",
        lambda remove, task, one: (remove(task, one), task._of_customer.update("x")),
        "still in flight: {'requests'",
    ),
    "quota": (
        Billing,
        "hold",
        lambda hold, *rest: hold(*rest[:-1], abs(rest[-1])),
        "still in flight: {'quotas'",
    ),
}


@pytest.mark.long
@pytest.mark.parametrize(("owner", "name", "broken", "complaint"), BREAKS.values(), ids=BREAKS)
def test_it_notices(monkeypatch, owner, name, broken, complaint):
    whole = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: broken(whole, *given, **named))
    with pytest.raises((AssertionError, MeritnetError), match=complaint):
        for seed in range(10):
            simulate_requests(seed)

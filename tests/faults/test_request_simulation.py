"""Each check of the simulation of customers' calls fails once the code is broken."""

from dataclasses import replace

import pytest

from meritnet.coordinator.ledger.requests import RequestStore
from meritnet.coordinator.runtime.core import CoordinatorCore
from meritnet.coordinator.serving.billing import Billing
from meritnet.coordinator.serving.dispatch import Dispatcher
from meritnet.coordinator.serving.task_service import TaskService
from tests.faults.request_simulation import simulate_requests


def forgets_answers(find, *arguments):
    return {key: replace(one, content=None) for key, one in find(*arguments).items()}


def asks_everyone(send, dispatcher, batch, nodes, now):
    send(dispatcher, batch, list(dispatcher._channel.roster.nodes), now)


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


def keeps_a_place(forget, dispatcher, job_id):
    forget(dispatcher, job_id)
    dispatcher._channel.busy["nobody"] += 1


BREAKS = {
    "no credit": (Billing, "credit", lambda _, billing, answer, attempt: answer, "billed is not delivered"),
    "no bill": (RequestStore, "add_to_bills", lambda *_: None, "billed is not delivered"),
    "no stored answer": (RequestStore, "find", forgets_answers, "a repeat got another answer"),
    "no route": (Dispatcher, "_send", asks_everyone, "a node without merit got rows"),
    "standings": (CoordinatorCore, "advance", drops_standings_when_busy, "a standing was changed"),
    "rounds": (CoordinatorCore, "advance", opens_a_round_when_busy, "a labelled row was spent"),
    "busy": (Dispatcher, "_forget", keeps_a_place, "still in flight: {'jobs'"),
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
    monkeypatch.setattr(owner, name, lambda *arguments: broken(whole, *arguments))
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(10):
            simulate_requests(seed)

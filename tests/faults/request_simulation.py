"""Customers' requests under seeded faults: each is answered and counted once, whichever party crashes."""

import tempfile
from collections import Counter
from pathlib import Path

from tests.faults.network import Simulation
from tests.support.data import perfect, wrong_on
from tests.support.requests import OPEN, billed, rows, spent, warmed_up

SIZES = (1, 2, 3, 6)


TASKS = [OPEN | {"rows": 30, "deadline": 20, "check_share": 0.8}]


def simulate_requests(seed, crash_at=None):
    """Returns the number of storage steps that the requests took. With `crash_at`, that crash is the only fault."""
    with tempfile.TemporaryDirectory() as folder, Simulation(Path(folder), seed, TASKS, rows=400) as net:
        random = net.random
        warmed_up(net, {"a": perfect, "b": wrong_on(4)})
        customers, first_step = [net.customer(), net.customer()], net.database.steps
        net.run_until(lambda: all(customer.requester.offer for customer in customers))
        net.database.crash_at = first_step + (crash_at or random.randint(1, 250))
        if crash_at is None:
            for _ in range(random.randint(1, 4)):
                fault = random.choice([net.crash, net.lose_broker, net.freeze_broker, net.restart_node])
                net.later(random.uniform(0, 3), fault)
            net.delay_jobs(random.choice([0, 0.1, 1]))
            net.lose_packets(random.uniform(0, 0.3), random.choice([0.01, 0.3]))

        def send(number):
            return customers[number % 2].send(salt=bytes([number]), x=rows(SIZES[number], number))

        requests = list(map(send, range(len(SIZES))))
        if crash_at is None:  # a customer's process ends, and is started again
            net.run_for(random.uniform(0, 2))
            net.run_until(lambda: net.broker_up)
            net.remove(customers[0])
            customers[0] = net.customer(customers[0].identity)
            requests[::2] = map(send, range(0, len(SIZES), 2))
        net.run_until_done(*requests)
        answered = Counter()
        for number, request in enumerate(requests):
            assert request.answer or (crash_at is None and "no voter" in request.refusal), request.refusal
            if not request.answer:  # the faults may have kept the voters away
                net.run_for(40)
                request = send(number)
                net.run_until_done(request)
            assert len(request.answer.answers) == SIZES[number]
            answered[customers[number % 2].id] += SIZES[number]
        net.run_until(lambda: net.coordinator and not net.ledger.rounds.unsettled())
        assert billed(net) == answered, "a request was not counted exactly once"
        results = net.check_ledger()
        pooled = sum(result["rows"] for result in results[1:]) + results[-1]["checks"]["waiting"]
        assert pooled == spent(net) - 30, "a check was lost, or judged twice"
        return net.database.steps - first_step

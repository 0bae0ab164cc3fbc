"""The real parties and ledger under seeded faults.

Run seeds with: python -m tests.faults.simulation FIRST END [failover | requests]
"""

import logging
import multiprocessing
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

from tests.faults.edits import simulate_edits
from tests.faults.failover_simulation import simulate_failover
from tests.faults.job_simulation import simulate_jobs
from tests.faults.network import STORMY_SECONDS, Simulation
from tests.faults.request_simulation import simulate_requests, simulate_requests_across_failovers
from tests.support.data import NUMBERS, TASK, perfect, wrong_on

TASKS = [task | {"rows": 30, "max_rounds": 2, "deadline": 3} for task in (TASK, NUMBERS)]


def simulate(seed, crash_at=None):
    """Returns the number of storage steps. With `crash_at`, that crash is the only fault."""
    with tempfile.TemporaryDirectory() as folder, Simulation(Path(folder), seed, TASKS, rows=100) as net:
        random, subscriber = net.random, net.subscriber()
        net.node("quick", perfect)
        net.node("slow", wrong_on(4), delay=random.uniform(0, 1.5))
        net.database.crash_at = crash_at
        only_outages = crash_at is not None or seed % 3 == 0
        if crash_at is None:
            faults = [net.crash, net.lose_broker, net.freeze_broker, net.jump_clock] + [net.restart_node] * (
                not only_outages
            )
            for _ in range(random.randint(1, 4)):
                net.later(random.uniform(1, STORMY_SECONDS * random.random() + 2), random.choice(faults))
            net.database.crash_at = random.randint(1, 150)
            net.delay_jobs(random.choice([0, 0.1, 1]))
        if not only_outages:
            net.lose_packets(random.uniform(0, 0.3), random.choice([0.01, 0.3, 3]))
        net.run_until(lambda: net.coordinator and net.coordinator.finished and len(subscriber.results) == 4)
        results = net.check_ledger()
        assert subscriber.results == results
        if only_outages:
            statuses = {line["status"] for result in results for line in result["nodes"]}
            assert statuses == {"scored"}, "a node paid for an outage"
        return net.database.steps


def every_kind(seed):
    simulate(seed)
    others = (
        simulate_edits,
        simulate_requests,
        simulate_failover,
        simulate_jobs,
        simulate_requests_across_failovers,
    )  # some of these take longer
    others[seed % 5](seed // 5)


def requests(seed):
    (simulate_requests_across_failovers if seed % 2 else simulate_requests)(seed // 2)


def failure_of(run, seed):
    try:
        run(seed)
    except Exception:
        return f"seed {seed} failed:\n{traceback.format_exc(limit=-2)}"
    return None


if __name__ == "__main__":
    seeds, failed = range(int(sys.argv[1]), int(sys.argv[2])), 0
    chosen = {"": every_kind, "failover": simulate_failover, "requests": requests}["".join(sys.argv[3:])]
    with multiprocessing.get_context("spawn").Pool(initializer=logging.disable) as pool:
        for failure in filter(None, pool.imap_unordered(partial(failure_of, chosen), seeds, 20)):
            failed += 1
            print(failure, flush=True)
    print(f"{len(seeds) - failed} passed, {failed} failed")
    sys.exit(bool(failed))

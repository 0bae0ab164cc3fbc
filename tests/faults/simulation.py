"""The real parties and ledger under seeded faults. Run seeds with: python -m tests.faults.simulation FIRST END"""

import logging
import multiprocessing
import sys
import tempfile
import traceback
from pathlib import Path

from tests.faults.edits import simulate_edits
from tests.faults.fragile import FragileNetwork
from tests.support.data import NUMBERS, TASK, perfect, write_task, wrong_on
from tests.support.network import LATENCY

TASKS = [task | {"rows": 30, "max_rounds": 2, "deadline": 3} for task in (TASK, NUMBERS)]
STORMY_SECONDS = 10


class Simulation(FragileNetwork):
    def __init__(self, folder, seed):
        write_task(folder / "data.csv", 100)
        super().__init__(folder, TASKS, seed)

    def lose_broker(self):
        """It comes back empty, and the parties find it again one by one."""
        if not self.broker_up:
            return
        self.broker_up = False
        for party in [party for party in self.parties if party.online]:
            party.disconnect()
        self.retained.clear()
        self.later(self.random.uniform(0, 8), self._restore_broker)

    def _restore_broker(self):
        self.broker_up = True

        def reconnect(party):
            alive = party in self.parties and (party is not self.seat or self.coordinator)
            if alive and self.broker_up and not party.online:
                party.connect()

        for party in self.parties:
            self.later(self.random.uniform(0, 1.5), lambda party=party: reconnect(party))

    def freeze_broker(self):
        """Nobody is disconnected, and nothing is delivered for a while."""
        usual, until = self.delays, self.now + self.random.uniform(3, 20)
        self.delays = lambda packet: [max(0, until - self.now) + delay for delay in usual(packet)]

    def restart_node(self):
        old = self.random.choice([party for party in self.parties if hasattr(party, "session")])
        if self.broker_up:
            self.remove(old)
            self.node("again", old.model, old.delay, old.identity)

    def jump_clock(self):
        self.wall_offset += self.random.choice([-1, 1]) * self.random.choice([5, 3600, 10**7])

    def finish(self, subscriber):
        self.run_until(
            lambda: self.coordinator and self.coordinator.finished and len(subscriber.results) == 4
        )
        results = self.check_ledger()
        assert subscriber.results == results
        return results


def simulate(seed, crash_at=None):
    """Returns the number of storage steps. With `crash_at`, that crash is the only fault."""
    with tempfile.TemporaryDirectory() as folder, Simulation(Path(folder), seed) as net:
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
        if not only_outages:
            loss, lag = random.uniform(0, 0.3), random.choice([0.01, 0.3, 3])

            def delays(packet):
                if net.now > STORMY_SECONDS:
                    return [LATENCY]
                copies = 0 if random.random() < loss else random.choice([1, 1, 1, 2, 3])
                return [random.uniform(0, lag) for _ in range(copies)]

            net.delays = delays
        results = net.finish(subscriber)
        if only_outages:
            assert all(line["status"] == "scored" for result in results for line in result["nodes"]), (
                "a node paid for an outage"
            )
        return net.database.steps


def failure_of(seed):
    logging.disable(logging.CRITICAL)
    try:
        simulate(seed)
        if seed % 5 == 0:  # these take longer
            simulate_edits(seed // 5)
    except Exception:
        return f"seed {seed} failed:\n{traceback.format_exc(limit=-2)}"
    return None


if __name__ == "__main__":
    seeds, failed = range(int(sys.argv[1]), int(sys.argv[2])), 0
    with multiprocessing.get_context("spawn").Pool() as pool:
        for failure in filter(None, pool.imap_unordered(failure_of, seeds, 20)):
            failed += 1
            print(failure, flush=True)
    print(f"{len(seeds) - failed} passed, {failed} failed")
    sys.exit(bool(failed))

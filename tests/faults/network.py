"""A simulated network with every fault that the simulations draw from."""

from tests.faults.fragile import FragileNetwork
from tests.support.data import write_task
from tests.support.network import LATENCY

STORMY_SECONDS = 10


class Simulation(FragileNetwork):
    def __init__(self, folder, seed, tasks, rows):
        write_task(folder / "data.csv", rows)
        super().__init__(folder, tasks, seed)

    def lose_packets(self, loss, lag):
        """And repeat and delay them, until the storm is over."""

        def delays(packet):
            if self.now > STORMY_SECONDS:
                return [LATENCY]
            copies = 0 if self.random.random() < loss else self.random.choice([1, 1, 1, 2, 3])
            return [self.random.uniform(0, lag) for _ in range(copies)]

        self.delays = delays

    def delay_jobs(self, most):
        """So that faults come while jobs are under way, and jobs end in any order."""
        self.job_delay = lambda job: self.random.uniform(0, most)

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

"""Two coordinators on one ledger, under seeded faults.

It is harsher than PostgreSQL. A leader that has lost the lead is not told, can still read, and goes on until the epoch
stops one of its writes. Run seeds with: python -m tests.faults.simulation FIRST END failover
"""

import math
import sqlite3
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

from nacl.signing import VerifyKey

from meritnet.coordinator.ledger import Ledger, StorageError
from meritnet.coordinator.ledger.sqlite import Sqlite
from meritnet.coordinator.runtime.core import CoordinatorCore, subscriptions
from meritnet.coordinator.runtime.watermark import Watermark
from meritnet.protocol.crypto.identity import Identity
from tests.faults.fragile import Crash, fragile
from tests.faults.network import Simulation
from tests.support.data import TASK, perfect, wrong_on
from tests.support.network import CoordinatorParty, Network

TASKS = [TASK | {"rows": 12, "max_rounds": 2, "deadline": 20}]


class Seat(CoordinatorParty):
    """One coordinator's process."""

    core = None  # its own, and not the network's

    def __init__(self, network):
        super().__init__(network, subscriptions("default", network.identity.id))
        self.database = fragile(Sqlite)(network.ledger.database.connection)
        self.ledger, self.core, self.held = Ledger(self.database), None, None

    def lead(self):
        self.core, self.held = None, None
        self.guard(self._start)

    def _start(self):
        net = self.network
        self.ledger.try_to_lead()
        self.core = CoordinatorCore(
            net.setup, net.identity, self.ledger, net.moment, entropy=net.random.randbytes
        )
        net.leader = self
        self.connect()

    def turn(self, events):
        if self.held is not None:
            self.held += events
        else:
            super().turn(events)

    def guard(self, work):
        net, connection = self.network, self.network.ledger.database.connection
        before = connection.total_changes
        try:
            work()
        except (Crash, StorageError):
            self.fall()
        else:
            assert net.leader is self or connection.total_changes == before, "a former leader wrote"

    def fall(self):
        self.core, self.online, self.wake_at = None, False, math.inf
        self.network.later(self.network.random.uniform(0, 0.5), self.network.elect)

    def freeze(self, seconds):
        def thaw():
            events, self.held = self.held, None
            if events is not None:
                self.turn(events)

        if self.held is None:
            self.held, self.wake_at = [], math.inf
            self.network.later(seconds, thaw)


@cache
def first_start(pair):
    """A setup and a new ledger, made once: they would take as long as a seed does."""
    folder = tempfile.TemporaryDirectory()
    with Simulation(Path(folder.name), 0, pair.tasks, pair.rows) as net:
        return folder, net.setup, net.identity, net.ledger.database.connection.serialize()


class Pair(Network):
    tasks, rows = TASKS, 30
    lose_packets, delay_jobs = Simulation.lose_packets, Simulation.delay_jobs
    check_ledger = Simulation.check_ledger

    def __init__(self, seed):
        super().__init__(Path(first_start(type(self))[0].name), self.tasks, seed)
        self.is_whole = seed % 20 == 0  # the others save time, with no subscriber and no real signatures

    def open_state(self):
        _, self.setup, identity, content = first_start(type(self))
        connection = sqlite3.connect(":memory:", isolation_level=None)
        self._stack.callback(connection.close)
        # Without the two bytes that ask for a write-ahead log, which a ledger in memory cannot have.
        connection.deserialize(content[:18] + b"\1\1" + content[20:])
        # The watermark is each machine's own file, and only the ledger is shared.
        self._stack.enter_context(patch.object(Watermark, "raise_to_ledger", lambda _: None))
        if not self.is_whole:
            self._stack.enter_context(patch.object(Identity, "sign", lambda *_: bytes(64)))
            self._stack.enter_context(patch.object(VerifyKey, "verify", lambda *_: None))
        return identity, Ledger(Sqlite(connection))

    def make_seat(self, filters):
        self.seats, self.leader = [Seat(self), Seat(self)], None
        self.parties.append(self.seats[1])
        return self.seats[0]

    def start(self, setup=None):
        self.elect()

    def elect(self):
        if not (self.leader and self.leader.core):
            self.random.choice([seat for seat in self.seats if not seat.core]).lead()

    def kill_leader(self):
        self.leader.fall()

    def freeze_leader(self):
        """Its lease may run out meanwhile, or not."""
        frozen = self.leader

        def depose():
            other = self.seats[self.seats[0] is frozen]
            if self.leader is frozen and not other.core:
                other.lead()

        frozen.freeze(self.random.uniform(0, 4))
        self.later(self.random.uniform(0, 1.5), depose)


def simulate_failover(seed):
    with Pair(seed) as net:
        random, subscriber = net.random, net.is_whole and net.subscriber()
        net.node("quick", perfect, delay=random.uniform(0, 0.3))
        net.node("slow", wrong_on(4), delay=random.uniform(0, 0.8))
        for seat in net.seats:  # a StorageError after a commit is one whose outcome the leader does not learn
            seat.database.crash_at = seat.database.steps + random.randint(1, 250)
            seat.database.failure = random.choice([Crash, StorageError])
        for _ in range(random.randint(1, 2)):
            net.later(
                random.uniform(1.9, 3.2),
                random.choice([net.kill_leader, net.freeze_leader, net.freeze_leader]),
            )
        net.delay_jobs(random.choice([0, 0.1, 0.5]))
        if seed % 3 == 0:
            net.lose_packets(random.uniform(0, 0.1), 0.05)
        net.run_until(
            lambda: (
                len(subscriber.results) == 2 if subscriber else net.leader.core and net.leader.core.finished
            )
        )
        assert len(results := net.check_ledger()) == 2
        assert not subscriber or subscriber.results == results

"""A simulated network whose coordinator can crash at any step of storing."""

import json
from contextlib import contextmanager
from functools import cache

from meritnet.coordinator.ledger.database import Database
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.ledger.sqlite import Sqlite
from meritnet.protocol.wire.messages import Receipt
from tests.faults.invariants import check_ledger
from tests.support.network import CoordinatorParty, Network, message_of


class Crash(BaseException):
    """The process is gone: nothing may catch this."""


class Fragile(Database):
    """For a database.

    It fails at a chosen step: there is one before each write and each commit of writes, and one after it.
    """

    steps = 0
    crash_at = None
    failure = Crash
    _has_written = False

    def write_many(self, statement, rows):
        self._has_written = True
        self._step()
        super().write_many(statement, rows)
        self._step()

    @contextmanager
    def _transaction(self):
        self._has_written = False
        with super()._transaction():
            yield
            if self._has_written:
                self._step()
        if self._has_written:
            self._step()

    def _step(self):
        self.steps += 1
        if self.steps == self.crash_at:
            raise self.failure


@cache
def fragile(database):
    return type(f"Fragile{database.__name__}", (Fragile, database), {})


class FragileCoordinator(CoordinatorParty):
    def guard(self, work):
        try:
            work()
        except Crash:
            self.network.crash()


class FragileNetwork(Network):
    broker_up = True

    def make_seat(self, filters):
        self.database = self.ledger.database
        self.database.__class__ = fragile(type(self.database))
        self.ledger = Ledger(self.database)
        if isinstance(self.database, Sqlite):  # a crash here is the process's, not the machine's
            self.database.row("PRAGMA synchronous = OFF")
        return FragileCoordinator(self, filters)

    def start(self, setup=None):
        try:
            super().start(setup)
        except Crash:
            self.later(0, self._revive)

    def crash(self):
        if self.coordinator is not None:
            self.stop()
            self.later(self.random.choice([0, 0.3, 6]), self._revive)

    def _revive(self):
        if self.broker_up:
            self.start(self.restart_setup())
        else:
            self.later(0.5, self._revive)

    def restart_setup(self):
        return self.setup

    def check_ledger(self):
        signed = [message_of(packet) for packet in self.sent if b"receipt" in packet.payload]
        receipts = [(entry.to, entry.message) for entry in signed if isinstance(entry.message, Receipt)]
        published = [json.loads(packet.payload) for packet in self.sent if "/results/" in packet.topic]
        return check_ledger(self.ledger, receipts, published)

"""Customers' calls under seeded faults: what was delivered is billed once, and nothing else, whichever party fails."""

import math
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from meritnet.coordinator.ledger import StorageError
from meritnet.protocol.wire.messages import Parcel
from tests.faults.failover_simulation import Pair
from tests.faults.fragile import Crash
from tests.faults.network import STORMY_SECONDS, Simulation
from tests.support.data import NUMBERS, perfect
from tests.support.network import message_of
from tests.support.requests import ASKED, OPEN, billed, noisy, rows, spent, warmed_up

ROUND_ROWS, CALLS, LONGEST_WAIT, DAY = 40, 14, 25, 86_400
TASKS = [OPEN | {key: NUMBERS[key] for key in ("label", "drop")} | {"rows": ROUND_ROWS}]


def is_bad(x):
    return (x >= ASKED) & (x % 23 == 22)


def fickle(seed, random):
    """It raises on a bad row, and never answers alike twice. So only a stored answer can be repeated."""
    model = noisy(seed, 0.01)
    return lambda batch: 1 / 0 if is_bad(batch["x"]).any() else model(batch) + random.random() / 100


class Story:
    """Nodes and callers on a network that has settled one round."""

    def __init__(self, net):
        self.net, self.random = net, net.random
        models = {name: fickle(ord(name), net.random) for name in "ab"}
        warmed_up(net, models | {"guesser": lambda batch: 17 - perfect(batch)})
        self.customers = [net.customer() for _ in range(3)]
        net.run_until(lambda: all(customer.requester.offer for customer in self.customers))
        self.standings = self.core.tasks["t"].standings.nodes
        self.waiting, self.keyed, self.refusals = 0, set(), []
        self.answers, self.delivered = defaultdict(list), {}  # by customer and the request's id
        for node in net.nodes:
            node.delay = self.random.choice([0, 0.05, 0.4])

    @property
    def core(self):
        return self.net.leader.core if isinstance(self.net, Pair) else self.net.coordinator

    def call(self, who, number, wait=LONGEST_WAIT, hangs_up=False, after=0.0):
        """As `serve` does it. The first customer gives each call a key, and the others two in three."""
        salt, x = bytes([number]) if who == 0 or number % 3 else None, rows(1 + number % 5, 7 * number)
        self.waiting += 1

        def begin():
            customer = self.customers[who]
            if customer.requester.offer is None:
                return self.net.later(0.3, begin)
            request, ended = customer.requester.add({"x": x}, self.net.now, wait, salt=salt), []

            def end():
                if not ended:
                    ended.append(True)
                    self.waiting -= 1
                    if customer is self.customers[who]:  # or else it was killed
                        self._end(customer, request, x, hangs_up)

            request.on_done = lambda: self.net.later(0, end)
            self.net.later(wait * (self.random.random() if hangs_up else 1), end)
            self.keyed |= {(who, number)} if salt else set()
            return customer.turn([])

        self.net.later(after, begin)

    def _end(self, customer, request, x, hangs_up):
        if request.refusal:
            self.refusals.append(request.cause)
            return
        if request.answer:
            self.answers[customer.id, request.id].append(request.answer)
            values = np.array(request.answer.answers, float)
            assert not (np.abs(values - (x % 17 + 0.5)) > 0.45).any(), "a row got another row's answer"
        if request.answer and not hangs_up:
            self.delivered[customer.id, request.id] = int(np.isfinite(values).sum())
        else:
            customer.report_undelivered(request)

    def make_calls(self):
        random = self.random
        for number in range(CALLS):
            who, after = random.randrange(3), random.uniform(0, 4)
            for _ in range(random.choice([1, 1, 2, 3])):
                self.call(
                    who, number, random.choice([0.3, 1, 3, LONGEST_WAIT]), random.random() < 0.25, after
                )
                after += random.choice([0, 0.3, 1, 3])

    def add_faults(self, *of_coordinator):
        net, random = self.net, self.random
        faults = [*of_coordinator, self.kill_node, self.freeze_node, self.kill_customer, self.jump_clock]
        for fault in [of_coordinator[0], *random.choices(faults, k=random.randint(0, 4))]:
            net.later(random.uniform(0, 6), fault)
        net.delay_jobs(random.choice([0, 0.1, 1]))
        net.lose_packets(random.choice([0, 0.1, 0.3]), random.choice([0.01, 0.3, 2]))

    def _when_connected(self, action):
        if getattr(self.net, "broker_up", True):
            action()
        else:
            self.net.later(0.5, lambda: self._when_connected(action))

    def kill_node(self):
        net, old = self.net, self.random.choice(self.net.nodes[:2])

        def start():
            net.nodes[net.nodes.index(old)] = net.node("again", old.model, old.delay, old.identity)

        if old in net.parties:
            net.remove(old)
            net.later(self.random.choice([0, 1, 10]), lambda: self._when_connected(start))

    def freeze_node(self):
        node, held = self.random.choice(self.net.nodes[:2]), []

        def thaw():
            del node.turn
            node.turn(held)

        def hold(events):
            held.extend(events)
            node.wake_at = math.inf

        if "turn" not in vars(node):
            node.turn = hold
            self.net.later(self.random.uniform(0, 10), thaw)

    def kill_customer(self):
        def restart():
            self.net.remove(self.customers[0])
            self.customers[0] = self.net.customer(self.customers[0].identity)

        self._when_connected(restart)

    def jump_clock(self):
        self.net.wall_offset += self.random.choice([-DAY, DAY])

    def run_calls(self):
        net = self.net
        net.run_until(
            lambda: not self.waiting and not any(one.requester.undelivered for one in self.customers)
        )

    def check(self):
        """Once the faults are over. A killed customer could report nothing, so it fetches all its answers."""
        net = self.net
        net.run_for(max(STORMY_SECONDS - net.now, 0) + LONGEST_WAIT)
        self.refusals.clear()
        for who, number in sorted(self.keyed):
            if who == 0 or self.random.random() < 0.5:
                self.call(who, number)
        self.call(1, CALLS + 1)
        self.run_calls()
        assert not self.refusals, f"it has not recovered: {self.refusals}"
        net.run_for(LONGEST_WAIT)
        self._check_bills()
        to_guesser = (message_of(packet) for packet in net.sent if net.nodes[2].id in packet.topic)
        assert not any(isinstance(one.message, Parcel) for one in to_guesser), "a node without merit got rows"
        assert (len(net.check_ledger()), spent(net)) == (1, ROUND_ROWS), "a labelled row was spent"
        assert self.core.tasks["t"].standings.nodes == self.standings, "a standing was changed"
        assert not (left := self._in_flight()), f"something is still in flight: {left}"

    def _check_bills(self):
        for first, *repeats in self.answers.values():
            assert all(one == first for one in repeats), "a repeat got another answer"
        owed = Counter()
        for (customer, _), count in self.delivered.items():
            owed[customer] += count
        assert owed and Counter(billed(self.net)) == owed, (
            f"billed is not delivered: {billed(self.net)}, {owed}"
        )

    def _in_flight(self):
        service = self.core.serving
        task = service._tasks["t"]
        held = {
            "messages": service._unread or service._replies or service._noted,
            "requests": task.requests or task._of_customer or round(task._bytes),
            "queue": task.dispatcher._waiting or task.dispatcher._waiting_rows or task.dispatcher.finished,
            "jobs": task.dispatcher._jobs or service._channel.busy or service._channel.late,
            "quotas": service._billing.in_flight,
            "nodes": sum(len(node.session.jobs) for node in self.net.nodes),
            "customers": sum(len(customer.requester.pending) for customer in self.customers),
        }
        return {name: value for name, value in held.items() if value}


def simulate_requests(seed, crash_at=None):
    """Returns the number of storage steps that the calls took. With `crash_at`, that crash is the only fault."""
    with tempfile.TemporaryDirectory() as folder, Simulation(Path(folder), seed, TASKS, rows=100) as net:
        story, first_step = Story(net), net.database.steps
        net.database.crash_at = first_step + (crash_at or net.random.randint(1, 100))
        if crash_at is None:
            story.make_calls()
            story.add_faults(net.crash, net.lose_broker, net.freeze_broker)
        else:
            for number in range(4):  # two are answered, and two are credited and then billed again
                story.call(number % 3, 3 * number + 1, hangs_up=number < 2, after=number)
                story.call(number % 3, 3 * number + 1, after=number + 1.5)
        story.run_calls()
        assert crash_at is None or (len(story.delivered), story.refusals) == (4, []), "a crash cost a call"
        steps, net.database.crash_at = net.database.steps - first_step, None
        story.check()
        return steps


class ServingPair(Pair):
    tasks, rows = TASKS, 100


def simulate_requests_across_failovers(seed):
    with ServingPair(seed) as net:
        story = Story(net)
        for seat in net.seats:
            seat.database.crash_at = seat.database.steps + net.random.randint(1, 150)
            seat.database.failure = net.random.choice([Crash, StorageError])
        story.make_calls()
        story.add_faults(net.freeze_leader, net.freeze_leader, net.kill_leader)
        story.run_calls()
        for seat in net.seats:
            seat.database.crash_at = None
        story.check()

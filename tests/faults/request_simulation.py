"""Customers' calls under seeded faults: what was delivered is billed and paid once, whichever party fails."""

import math
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from meritnet.coordinator.ledger import StorageError
from meritnet.protocol.crypto.identity import Identity
from tests.faults.failover_simulation import Pair
from tests.faults.fragile import Crash
from tests.faults.invariants import check_feedback, check_fees, rounds_in
from tests.faults.network import STORMY_SECONDS, Simulation
from tests.support.data import NUMBERS, perfect
from tests.support.requests import ASKED, OPEN, billed, rows, spent

ROWS, ROUND_ROWS, CALLS, LONGEST_WAIT, DAY = 400, 120, 14, 25, 86_400
CUSTOMERS = [Identity(bytes([number]) * 32) for number in range(3)]
PRICES, BUDGET = {"a": 1, "b": 5, "guesser": 0}, 3
TASKS = [
    OPEN
    | {key: NUMBERS[key] for key in ("label", "drop")}
    | {"customers": {"id": [one.id for one in CUSTOMERS], "feedback": ["true"] * 3}}
    | {"rows": ROUND_ROWS, "budget_per_row": BUDGET, "check_share": 0.3}
]


def is_bad(x):
    return (x >= ASKED) & (x % 23 == 22)


def fickle(random, error_when_unsure):
    """It raises on a bad row, and never answers alike twice. So only a stored answer can be repeated."""

    def predict(batch):
        if is_bad(x := batch["x"]).any():
            raise ZeroDivisionError
        # Most of the customers' rows are hard, so that the budget has to hold some back.
        is_unsure = np.where(x < ASKED, x % 4 == 0, x % 4 != 0)
        errors = [random.uniform(-1, 1) * (error_when_unsure if one else 0.02) for one in is_unsure]
        return {"prediction": perfect(batch) + errors, "confidence": 1.0 - is_unsure}

    return predict


class Story:
    """Nodes and callers on a network that has settled one round."""

    def __init__(self, net):
        self.net, self.random = net, net.random
        models = fickle(net.random, 0.4), fickle(net.random, 0.02), lambda batch: 17 - perfect(batch)
        net.nodes = [
            net.node(name, one, price=PRICES[name]) for name, one in zip(PRICES, models, strict=True)
        ]
        self.lives = list(net.nodes)  # also those that are killed
        net.run_rounds(1)
        self.customers = [net.customer(identity) for identity in CUSTOMERS]
        net.run_until(lambda: net.ledger.routes.get("t"))
        stages = [stage.nodes for stage in net.ledger.routes.get("t").plan.stages if stage.share]
        assert stages == [[node.id] for node in net.nodes[:2]], "the route has not two stages"
        net.run_until(lambda: all(customer.requester.offer for customer in self.customers))
        self.standings = self.core.tasks["t"].standings.nodes
        self.waiting, self.keyed, self.refusals = 0, set(), []
        self.answers, self.delivered = defaultdict(list), {}  # by customer and the request's id
        self.costs, self.labels = {}, defaultdict(dict)  # as above; and by customer and answer id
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
            self.costs[customer.id, request.id] = sum(request.answer.cost)
            labels = zip(customer.answer_ids(request), (x % 17 + 0.5).tolist(), strict=True)
            self.labels[customer.id] |= (labels := {one: label for one, label in labels if one})
            if customer.requester.offer and self.random.random() < 0.5:
                customer.send_feedback(list(labels), list(labels.values()))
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
            price = PRICES["ab"[place := net.nodes.index(old)]]
            net.nodes[place] = net.node("again", old.model, old.delay, old.identity, price=price)
            self.lives.append(net.nodes[place])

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
        repeated = [
            (who, number) for who, number in sorted(self.keyed) if who == 0 or self.random.random() < 0.5
        ]
        for _ in range(
            2
        ):  # if a node's only timed jobs were slow, the first burst may be more than may wait for it
            self.refusals.clear()
            for who, number in [*repeated, (1, CALLS + 1)]:
                self.call(who, number)
            self.run_calls()
            if set(self.refusals) != {"busy"}:
                break
        assert not self.refusals, f"it has not recovered: {self.refusals}"
        for customer in self.customers:
            if labels := self.labels[customer.id]:
                customer.feedback(list(labels), list(labels.values()))
        net.run_for(LONGEST_WAIT)
        self._check_bills()
        check_feedback(net.ledger, sum(map(len, self.labels.values())))
        assert not net.nodes[2].jobs, "a node without merit got rows"
        assert (len(rounds_in(net.check_ledger())), spent(net)) == (1, ROUND_ROWS), "a labelled row was spent"
        assert self.core.tasks["t"].standings.nodes == self.standings, "a standing was changed"
        assert not (left := self._in_flight()), f"something is still in flight: {left}"
        self._check_fees()
        self.core.tasks["t"].schedule.opens_at = 0  # this round must avoid the rows of the checks
        net.run_until(lambda: len(rounds_in(net.results)) > 1)
        net.check_ledger()
        net.audit()

    def _check_fees(self):
        net, seen = self.net, Counter()
        paid = check_fees(net.ledger, net.check_ledger(), BUDGET, sum(self.costs.values()))
        stored = set(net.ledger.routes.checked_keys("t").tolist())
        for node in self.lives:
            for x in (int(x) for batch in node.jobs for x in batch["x"]):
                seen[node.id, x < ASKED] += 1
                assert x >= ASKED or net.setup.tasks["t"].dataset.keys[x].item() in stored, (
                    "a check was not stored"
                )
        assert paid <= seen, "a node is paid for rows that it never got"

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
            "messages": service._unread or service._replies._replies or service._replies._noted,
            "requests": task.requests or task._of_customer or round(task._bytes),
            "queue": task.dispatcher._waiting or task.dispatcher._waiting_rows or task.dispatcher.finished,
            "jobs": task.dispatcher.jobs._jobs
            or task.dispatcher._queues
            or service._channel.busy
            or service._channel.late,
            "quotas": service._billing.in_flight,
            "nodes": sum(len(node.session.jobs) for node in self.net.nodes),
            "customers": sum(len(customer.requester.pending) for customer in self.customers),
        }
        return {name: value for name, value in held.items() if value}


def simulate_requests(seed, crash_at=None):
    """Returns the number of storage steps that the calls took. With `crash_at`, that crash is the only fault."""
    with tempfile.TemporaryDirectory() as folder, Simulation(Path(folder), seed, TASKS, ROWS) as net:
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
    tasks, rows = TASKS, ROWS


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

"""A real `serve` with callers that go on through every fault, and what they must be billed for."""

import http.client
import itertools
import json
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from meritnet.coordinator.broker.local import free_port
from meritnet.protocol.crypto.identity import Identity
from tests.faults.invariants import check_feedback, check_fees
from tests.support.data import write_csv
from tests.support.processes import wait_for
from tests.support.requests import rows

PRICES, BUDGET, THREADS, TIMEOUT = {"a": 1, "b": 5}, 3, 3, 5
SERVED = {"customers": "customers.csv", "rows_per_day": 10**9, "budget_per_row": BUDGET}  # a task's keys
SERVED |= {"check_share": 0.2, "checks_per_day": 10_000}
# The cheap one errs only where it is unsure, so those rows go on. It never errs for a customer, so any route is right.
MODELS = """
import random, time

def b(batch):
    time.sleep(random.uniform(0, {round_seconds} if len(batch) == 20 else 0.1))  # a round, or a job
    return batch["x"] % 2

def a(batch):
    x = batch["x"]
    return dict(prediction=b(batch) ^ ((x % 15 == 0) & (x < 10**7)), confidence=1.0 * (x % 5 > 0))
"""


def write_parties(folder, round_seconds):
    (folder / "model.py").write_text(MODELS.format(round_seconds=round_seconds))
    write_csv(
        folder / "customers.csv", ["id", "feedback"], [(Identity.load(folder / "customer.key").id, "true")]
    )


def start_node(processes, name, broker):
    return processes.meritnet(
        "node", f"model.py:{name}", "--key", f"{name}.key", "--price", PRICES[name], "--broker", broker
    )


def rows_of(number):
    return rows(1 + number % 3, 10**7 + 3 * number)


class Callers:
    """Each call has a number, which gives its rows and its `Idempotency-Key`."""

    def __init__(self, processes, broker, seed):
        self._processes, self._broker, self._seed, self._port = processes, broker, seed, free_port()
        self._numbers, self._done = itertools.count(), threading.Event()
        self._delivered, self._failed = {}, Counter()
        self._made_before_a_kill = 0

    def __enter__(self):
        self.start_serve()
        self._pool = ThreadPoolExecutor(THREADS)
        self._loops = [self._pool.submit(self._go_on, random.Random(self._seed + n)) for n in range(THREADS)]
        return self

    def __exit__(self, *_):
        self._done.set()
        self._pool.shutdown()

    def start_serve(self):
        self._made_before_a_kill = next(self._numbers)
        options = ("--listen", f"127.0.0.1:{self._port}", "--timeout", TIMEOUT, "--key", "customer.key")
        self.serve = self._processes.meritnet("serve", "--task", "t", "--broker", self._broker, *options)
        return self.serve.says("answering at")

    def wait_for_an_answer(self):
        before = len(self._delivered)
        wait_for(
            lambda: (
                len(self._delivered) > before or any(loop.done() and loop.result() for loop in self._loops)
            ),
            lambda: self.serve.err[-3000:],
        )

    def _go_on(self, chance):
        number = next(self._numbers)
        while not self._done.wait(chance.uniform(0, 0.3)):
            if (is_answered := self._call(number)) and chance.random() < 0.5:
                self._send_labels([number])
            if chance.random() < (0.8 if is_answered else 0.5):  # or else it is repeated
                number = next(self._numbers)

    def _post(self, path, body, headers=()):
        """The reply, or None if it failed."""
        headers = {"Content-Type": "application/json", **dict(headers)}
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=90)) as connection:
            try:
                connection.request("POST", path, json.dumps(body), headers)
                reply = connection.getresponse()
                status, content = reply.status, reply.read()
            except (ConnectionError, http.client.HTTPException):
                status = None
        assert status in (200, 409, 429, 504, None), content
        if status != 200:
            self._failed[status] += 1
            return None
        return json.loads(content)

    def _send_labels(self, numbers):
        ids = [one for number in numbers for one in self._delivered[number]["answer_id"]]
        labels = [x % 2 for number in numbers for x in rows_of(number).tolist()]
        reply = self._post("/feedback", {"answer_id": ids, "label": labels})
        assert reply is None or set(reply["outcome"]) <= {"accepted", "repeated"}, reply
        return reply

    def _call(self, number):
        body = {"instances": [{"x": x} for x in rows_of(number).tolist()]}
        if not (answer := self._post("/invocations", body, {"Idempotency-Key": str(number)})):
            return False
        assert answer["predictions"] == (rows_of(number) % 2).tolist(), "a row got another row's answer"
        assert self._delivered.setdefault(number, answer) == answer, "a repeat got another answer"
        return True

    def finish(self):
        """While the network runs. A killed `serve` could report nothing, so its calls are repeated."""
        self.__exit__()
        for loop in self._loops:
            loop.result()
        unknown = set(range(self._made_before_a_kill)) - self._delivered.keys()
        for number in [*unknown, *list(self._delivered)[::10], *itertools.islice(self._numbers, 30)]:
            wait_for(lambda number=number: self._call(number), lambda: self.serve.err[-3000:])
        wait_for(lambda: self._send_labels(self._delivered), lambda: self.serve.err[-3000:])
        assert "may bill" not in self.serve.stop().err and "Traceback" not in self.serve.err, self.serve.err

    def judge(self, ledger, results):
        [usage] = ledger.requests.usage("0", "9")
        owed = sum(len(rows_of(number)) for number in self._delivered)
        assert usage.rows == owed, f"{usage.rows} rows are billed, and {owed} were delivered"
        costs = Counter(cost for answer in self._delivered.values() for cost in answer["cost"])
        paid = check_fees(ledger, results, BUDGET, sum(costs.elements()))
        checks = sum(rows for (_, is_check), rows in paid.items() if is_check)
        assert checks and costs[PRICES["a"]] and costs[sum(PRICES.values())], (
            f"a part was not tried: {checks}, {costs}"
        )
        check_feedback(ledger, owed)
        fees = f"fees exact, with rows by cost {dict(costs)} and {checks} paid checks"
        failed = f"calls that failed, by status: {dict(self._failed)}"
        return f"{owed} delivered rows billed once each, and {usage.credited} credited; {fees}; {failed}"

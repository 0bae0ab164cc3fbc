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
from tests.support.processes import wait_for
from tests.support.requests import rows

SERVED = {"customers": "anyone", "rows_per_day": 10**9}  # a task's keys
THREADS, TIMEOUT = 3, 5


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
            if chance.random() < (0.8 if self._call(number) else 0.5):  # or else it is repeated
                number = next(self._numbers)

    def _call(self, number):
        body = json.dumps({"instances": [{"x": x} for x in rows_of(number).tolist()]})
        headers = {"Content-Type": "application/json", "Idempotency-Key": str(number)}
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=90)) as connection:
            try:
                connection.request("POST", "/invocations", body, headers)
                reply = connection.getresponse()
                status, content = reply.status, reply.read()
            except (ConnectionError, http.client.HTTPException):
                status = None
        assert status in (200, 409, 429, 504, None), content
        if status != 200:
            self._failed[status] += 1
            return False
        answer = json.loads(content)
        assert answer["predictions"] == (rows_of(number) % 2).tolist(), "a row got another row's answer"
        assert self._delivered.setdefault(number, answer) == answer, "a repeat got another answer"
        return True

    def finish(self):
        """While the network runs. A killed `serve` could report nothing, so its calls are repeated."""
        self.__exit__()
        for loop in self._loops:
            loop.result()
        unknown = set(range(self._made_before_a_kill)) - self._delivered.keys()
        for number in [*unknown, *list(self._delivered)[::10], next(self._numbers)]:
            wait_for(lambda number=number: self._call(number), lambda: self.serve.err[-3000:])
        assert "may bill" not in self.serve.stop().err and "Traceback" not in self.serve.err, self.serve.err

    def judge(self, ledger):
        [usage] = ledger.requests.usage("0", "9")
        owed = sum(len(rows_of(number)) for number in self._delivered)
        assert usage.rows == owed, f"{usage.rows} rows are billed, and {owed} were delivered"
        failed = f"calls that failed, by status: {dict(self._failed)}"
        return f"{owed} delivered rows billed once each, and {usage.credited} credited; {failed}"

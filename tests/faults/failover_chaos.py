"""A leader, a standby and two PostgreSQL servers under faults, as real processes.

Run with: python -m tests.faults.failover_chaos TIMES [SEED]
"""

import random
import shutil
import signal
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from meritnet.coordinator.ledger import locate
from meritnet.coordinator.ledger.postgres import LEASE_SECONDS
from tests.faults.callers import SERVED, Callers, start_node, write_parties
from tests.faults.chaos import receipts_in
from tests.faults.invariants import check_ledger, rounds_in
from tests.support.data import TASK, write_config, write_task
from tests.support.postgres import PASSWORD, Postgres, url_of
from tests.support.processes import Mosquitto, Processes, wait_for
from tests.support.proxy import SlowLink

PRIVATE = {
    "name": "p",
    "data": "private.csv",
    "classes": [0, 1],
    "private_scores": {"epsilon": 10, "nodes": 2},
}
# The seconds that may pass from a fault to the next result.
ALLOWED = {"kill": 10, "freeze": 30, "cut_off": 30, "restart_database": 60, "promote_replica": 60}


class Machine:
    """A coordinator with a `state` folder of its own, and its own links to the servers."""

    def __init__(self, processes, name, links):
        self._processes, self.config, self.links, self.runs = processes, f"{name}.toml", links, []

    def start(self):
        url = url_of(link.port for link in self.links)
        self.runs.append(self._processes.meritnet("coordinator", self.config, "--json", MERITNET_LEDGER=url))
        return self.process

    @property
    def process(self):
        return self.runs[-1]

    @property
    def settled(self):
        return sum('"for_rows"' not in line for line in self.process.out.split("\n")[:-1])  # without fees

    @property
    def is_standing_by(self):
        log = self.process.err
        assert self.process.popen.poll() is None, log[-3000:]
        return log.rfind("is its standby") > log.rfind("is now the leader")


class Site:
    def __init__(self, processes, stack, rows, seed):
        self.processes, folder = processes, processes.folder
        self.primary = stack.enter_context(Postgres()).create()
        self.replica = stack.enter_context(Postgres()).follow(self.primary)
        self.primary.wait_for_commits("replica")
        broker = Mosquitto(processes).start().url
        write_task(folder / "data.csv", rows)
        write_task(folder / "private.csv", rows, start=rows)
        write_parties(folder, round_seconds=0.9)
        task, self.machines = TASK | {"rows": 20, "deadline": 5, "min_nodes": 2}, []
        for name in ("first", "second"):
            write_config(
                folder, task | SERVED, task | PRIVATE, name=f"{name}.toml", broker=broker, state=name
            )
            links = [stack.enter_context(SlowLink(one.port, 10**9)) for one in (self.primary, self.replica)]
            self.machines.append(Machine(processes, name, links))
        processes.meritnet("id", "--config", "first.toml").ends()
        shutil.copytree(folder / "first", folder / "second")
        for name in "ab":
            start_node(processes, name, broker)
        self.watch = processes.meritnet("watch", "--json", "--start", 1, "--broker", broker)
        self.machines[0].start().results(1)
        self.machines[1].start()
        self.callers = stack.enter_context(Callers(processes, broker, seed))

    def roles(self):
        """The leader and the standby, once one stands by and the other settles rounds."""
        before = {machine: machine.settled for machine in self.machines}

        def found():
            leader, standby = sorted(self.machines, key=lambda machine: machine.is_standing_by)
            return standby.is_standing_by and leader.settled > before[leader] and (leader, standby)

        return wait_for(found, self._logs)

    def _logs(self):
        return "\n\n".join(machine.process.err[-2000:] for machine in self.machines)

    def _seconds_until_a_result(self, fault, *machines):
        start = time.monotonic()
        fault()
        before = sum(machine.settled for machine in machines)

        def has_settled():
            assert all(machine.process.popen.poll() is None for machine in machines), self._logs()
            return sum(machine.settled for machine in machines) > before

        wait_for(has_settled, self._logs)
        return time.monotonic() - start

    def kill(self, leader, standby):
        seconds = self._seconds_until_a_result(leader.process.kill, standby)
        leader.start()
        return seconds

    def freeze(self, leader, standby):
        seconds = self._seconds_until_a_result(
            lambda: leader.process.popen.send_signal(signal.SIGSTOP), standby
        )
        leader.process.popen.send_signal(signal.SIGCONT)
        return seconds

    def cut_off(self, leader, standby):
        seconds = self._seconds_until_a_result(
            lambda: [link.flowing.clear() for link in leader.links], standby
        )
        for link in leader.links:
            link.flowing.set()
        return seconds

    def restart_database(self, *machines):
        return self._seconds_until_a_result(lambda: (self.primary.kill(), self.primary.start()), *machines)

    def promote_replica(self, *machines):
        def promote():
            self.primary.kill()
            self.primary, self.replica = self.replica, self.primary
            self.primary.sql("SELECT pg_promote()")
            self.replica.follow(self.primary)
            self.primary.wait_for_commits("replica")

        return self._seconds_until_a_result(promote, *machines)

    def lose_replica_then_primary(self, *machines):
        """The replica is away for longer than a lease, so the primary has commits that it never gets."""

        def promote():
            self.primary.kill()
            self.primary, self.replica = self.replica, self.primary
            self.primary.start().sql("SELECT pg_promote()")

        self.replica.kill()
        time.sleep(LEASE_SECONDS + 10)  # the outage itself
        return self._seconds_until_a_result(promote, *machines)

    def judge(self):
        processes, url = self.processes, self.primary.url("postgres")
        machines = self.roles()
        self.callers.finish()
        for machine in reversed(machines):
            machine.process.stop()
        last = processes.meritnet(
            "coordinator", "first.toml", "--json", "--rounds", 1, MERITNET_LEDGER=url
        ).ends()
        wait_for(lambda: last.records[-1]["hash"] in self.watch.out, lambda: self.watch.err)
        runs = [run for machine in self.machines for run in machine.runs]
        receipts = receipts_in(processes.folder)
        with locate(url).read() as ledger:
            # Noise that was drawn twice would show as two results for one round.
            results = check_ledger(ledger, receipts, [record for run in runs for record in run.records])
            bills = self.callers.judge(ledger, results)
        assert self.watch.records == results and len(receipts) >= len(rounds_in(results))
        assert {line["status"] for result in rounds_in(results) for line in result["nodes"]} == {"scored"}
        assert not any(PASSWORD in run.err or "Traceback" in run.err for run in runs)
        processes.meritnet("export", "first.toml", "all.zip", "--force", MERITNET_LEDGER=url).ends(
            seconds=600
        )
        processes.meritnet("audit", "all.zip", "--receipts", "a.receipts.jsonl").ends(seconds=600)
        rounds = f"{len(rounds_in(results))} rounds settled once each and audited"
        return f"{rounds}, with all {len(receipts)} receipted answers; {bills}"


def fail_over(processes, faults, seed):
    """Returns the seconds from each fault to the next result, by its kind, and the verdict."""
    chance, seconds = random.Random(seed), defaultdict(list)
    with ExitStack() as stack:
        site = Site(processes, stack, 5000 + 500 * len(faults), seed)
        for fault in chance.sample(faults, len(faults)):
            leader, standby = site.roles()
            site.callers.wait_for_an_answer()
            time.sleep(chance.uniform(0, 0.7))  # the random moment itself
            seconds[fault].append(getattr(site, fault)(leader, standby))
            print(f"{fault}: the next result came after {seconds[fault][-1]:.1f} s", flush=True)
        return seconds, site.judge()


if __name__ == "__main__":
    chosen = int(sys.argv[2]) if len(sys.argv) > 2 else random.randrange(10**6)
    print(f"seed {chosen}", flush=True)
    mix = ["kill", "freeze", "kill", "restart_database", "kill", "cut_off", "kill", "promote_replica"]
    with tempfile.TemporaryDirectory() as parent:
        Path(parent, "run").mkdir()
        with Processes(Path(parent, "run")) as started:
            taken, verdict = fail_over(started, [mix[n % len(mix)] for n in range(int(sys.argv[1]))], chosen)
    for kind, times in taken.items():
        print(f"{kind}, {len(times)} times: at worst {max(times):.1f} s, of {ALLOWED[kind]} allowed")
    print(verdict)
    sys.exit(any(max(times) > ALLOWED[kind] for kind, times in taken.items()))

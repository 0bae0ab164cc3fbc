"""kill -9 on real processes at random moments. Run with: python -m tests.faults.chaos KILLS [SEED]"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from meritnet.coordinator.ledger.location import locate
from meritnet.protocol.records.receipts import read_receipts
from tests.faults.callers import SERVED, Callers, start_node, write_parties
from tests.faults.invariants import check_ledger, rounds_in
from tests.support.data import TASK, write_config, write_task
from tests.support.processes import Mosquitto, Processes, wait_for


def receipts_in(folder):
    entries = (signed for path in folder.glob("*.receipts.jsonl") for _, signed in read_receipts(path))
    return [(signed.to, signed.message) for signed in entries if signed]


def kill_at_random(processes, kills, seed):
    folder, chance = processes.folder, random.Random(seed)
    broker = Mosquitto(processes)
    connect = ("--broker", broker.url)
    write_task(folder / "data.csv", 20_000 + 2_000 * kills)
    write_parties(folder, round_seconds=0.1)
    write_config(folder, TASK | SERVED | {"rows": 20, "deadline": 5}, broker=broker.url)
    starters = {
        "broker": lambda: broker.start().process,
        "coordinator": lambda: processes.meritnet("coordinator", "meritnet.toml", "--json"),
        "node a": lambda: start_node(processes, "a", broker.url),
        "node b": lambda: start_node(processes, "b", broker.url),
    }
    running = {name: start() for name, start in starters.items()}
    watch = processes.meritnet("watch", "--json", "--start", 1, *connect)
    turns = ("coordinator", "broker", "node a", "coordinator", "serve", "node b", "broker", "coordinator")
    victims = [turns[number % len(turns)] for number in range(kills)]
    chance.shuffle(victims)
    watch.results(1)
    with Callers(processes, broker.url, seed) as callers:
        running["serve"], starters["serve"] = callers.serve, callers.start_serve
        for victim in victims:
            # Otherwise it strikes while the last victim is still recovering. `serve` needs a coordinator to start.
            if chance.random() < 0.6 or victim == "serve":
                watch.results(watch.out.count("\n") + 1)
                callers.wait_for_an_answer()
            time.sleep(chance.uniform(0, 0.3))  # the random moment itself
            assert running[victim].popen.poll() is None, running[victim].err
            running[victim].kill()
            running[victim] = starters[victim]()
        watch.results(watch.out.count("\n") + 2)
        callers.finish()
    running["coordinator"].stop()
    last = processes.meritnet("coordinator", "meritnet.toml", "--json", "--rounds", 1).ends().records[-1:]
    wait_for(lambda: watch.records[-1:] == last, lambda: watch.err)

    receipts = receipts_in(folder)
    with locate(str(folder / "state")).read() as ledger:
        results = check_ledger(ledger, receipts, watch.records)
        bills = callers.judge(ledger, results)
    assert watch.records == results and len(receipts) >= len(rounds_in(results))
    processes.meritnet("export", "meritnet.toml", "all.zip", "--force").ends(seconds=600)
    processes.meritnet("audit", "all.zip", "--receipts", "a.receipts.jsonl").ends(seconds=600)
    rounds = f"{len(rounds_in(results))} rounds settled once each and audited"
    summary = f"{rounds}, with all {len(receipts)} receipted answers"
    return f"{dict(Counter(victims))}: {summary}; {bills}"


if __name__ == "__main__":
    chosen = int(sys.argv[2]) if len(sys.argv) > 2 else random.randrange(10**6)
    print(f"seed {chosen}", flush=True)
    with tempfile.TemporaryDirectory() as parent:
        Path(parent, "run").mkdir()
        with Processes(Path(parent, "run")) as started:
            print(kill_at_random(started, int(sys.argv[1]), chosen))

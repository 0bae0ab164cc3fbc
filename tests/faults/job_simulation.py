"""Slow jobs of several tasks at once, under seeded crashes and reloads. The chain must pass an audit."""

import csv
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from meritnet.coordinator.ledger import Part
from meritnet.coordinator.rounds import settling
from tests.faults.network import Simulation
from tests.support.data import NUMBERS, TASK, write_csv
from tests.support.requests import noisy

SHORT = {"max_rounds": 2, "deadline": 20}
PRIVATE = TASK | SHORT | {"rows": 200, "classes": [0, 1], "private_scores": {"epsilon": 8.0, "nodes": 2}}
WORK = TASK | SHORT | {"name": "w", "data": "work.csv", "drop": [], "rows": 30, "consensus_file": "out.csv"}
OTHER = NUMBERS | SHORT | {"data": "other.csv", "drop": [], "rows": 30}


def simulate_jobs(seed):
    with tempfile.TemporaryDirectory() as name, patch.object(settling, "_add_noise", noted := NotedNoise()):
        folder = Path(name)
        write_csv(folder / "work.csv", ["x", "y"], [(x, x % 2 if x % 3 else "") for x in range(1000, 1200)])
        write_csv(folder / "other.csv", ["x", "z"], [(x, x % 17 + 0.5) for x in range(2000, 2100)])
        with Simulation(folder, seed, [PRIVATE, WORK, OTHER], rows=400) as net:
            random = net.random

            def reload(*tasks):
                if net.coordinator:
                    net.seat.guard(lambda: net.reload(*tasks))

            faults = [
                net.crash,
                net.lose_broker,
                lambda: reload(PRIVATE, WORK),
                lambda: reload(PRIVATE, WORK | {"reward": random.randint(1, 10**7)}, OTHER),
            ]
            net.node("a", noisy(1))
            net.node("b", noisy(2, 0.2))
            net.delay_jobs(1)
            net.database.crash_at = net.database.steps + random.randint(1, 400)
            for _ in range(random.randint(1, 4)):
                net.later(random.uniform(2, 10), random.choice(faults))
            net.run_for(10)
            net.run_to_end()
            net.database.crash_at = None
            results = net.check_ledger()
            net.audit()
            stored = {n: {net.ledger.rounds.part("t", n, Part.RELEASE)} for n in (1, 2)}
            assert noted.releases == stored, "noise was used that is not the stored one"
            with (folder / "out.csv").open() as file:
                written = Counter(row["id"] for row in csv.DictReader(file))
            assert set(written.values()) == {1}, "an answer was written twice"
            assert all("consensus" in result for result in results if result["task"] == "w")


class NotedNoise:
    """All the noise that scoring was given, by round."""

    def __init__(self):
        self.releases, self._add_noise = {}, settling._add_noise

    def __call__(self, ledger, closed, standings, exact):
        release = self._add_noise(ledger, closed, standings, exact)
        self.releases.setdefault(closed.stored.number, set()).add(release.dump())
        return release

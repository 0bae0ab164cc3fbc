"""A coordinator's folder in which every kind of task has checks in its pool, and some have an unfinished round.

test_earlier_requests.py runs this on the second release, so the imports are that release's.
"""

from pathlib import Path

import every_kind as story
import numpy as np

from meritnet.coordinator.rounds.closing import ClosedRound
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.receipts import keep_receipts
from tests.support.data import write_csv
from tests.support.network import EPOCH, Network

FOLDER = Path("coordinator")


def play(net):
    nodes = {
        name: net.node(name, story.model(name), identity=Identity(story.secret(name)))
        for name in story.ERRORS
    }
    net.run_rounds(len(net.config.task))
    customers = {task.name: net.customer(task=task.name) for task in net.config.task}
    # 32 rows go with 8 checks, so each pool is judged once, and then holds 16 of 40.
    for name, customer in customers.items():
        for size in [1] if name == "one_check" else [32] * 7:
            naive = {"naive": np.full(size, 8.5)} if name == "baseline" else {}
            assert customer.ask(x=100_000 + np.arange(size), **naive).answer
    net.run_for(5)

    ClosedRound.is_ready = lambda *_: False  # as if it were killed between closing and settling
    customers["text"].send(x=story.ASKED[0])
    net.run_until(lambda: net.coordinator.tasks["text"].closed)
    nodes["third"].delay = 1e6
    net.restart(*story.tasks_with_customers(probability={"interval": 0}, later=story.LATER))
    customers["regression"].send(x=story.ASKED[0])
    net.run_until(lambda: len(net.ledger.rounds.answerers("regression", 9)) == 3)
    net.run_for(0.2)
    unsettled = {one.task: (one.state, one.for_requests) for one in net.ledger.rounds.unsettled()}
    expected = {"text": ("closed", True), "regression": ("open", True), "probability": ("open", False)}
    assert unsettled == expected | {"later": ("open", False)}, unsettled
    keep_receipts(Path("careful.receipts.jsonl"), "default", nodes["careful"].session.receipts)


FOLDER.mkdir()
write_csv(FOLDER / "data.csv", ["x", *story.COLUMNS], map(story.row, range(400)))
write_csv(FOLDER / "later.csv", ["id", "y"], [("r0", 0), ("r1", 1)])
write_csv(FOLDER / "bare.csv", ["x", "id"], (story.row(x)[:2] for x in range(400)))
(FOLDER / "costs.py").write_text(story.LOSS)
network = Network(FOLDER, story.tasks_with_customers())
network.wall_offset = story.START - EPOCH
with network:
    play(network)

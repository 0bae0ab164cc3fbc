"""A coordinator's folder with every kind of task, in mid-work, and what its nodes saw.

make_fixtures.py runs this on the second release, so the imports are that release's and must not follow a renaming.
"""

import json
from collections import defaultdict
from pathlib import Path

import every_kind as story

from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.receipts import keep_receipts
from tests.support.data import write_config, write_csv
from tests.support.network import EPOCH, Network

FOLDER = Path("coordinator")
KEYS = {name: Identity(story.secret(name)) for name in [*story.ERRORS, "customer"]}
MEMBERS = {"members": "members.csv"}
DAY = 24 * 3600


def write_members(*stakes):
    rows = [(KEYS[name].id, f"account of {name}") for name in story.ERRORS]
    with_stakes = [(*row, stake) for row, stake in zip(rows, stakes, strict=False)]
    write_csv(FOLDER / "members.csv", ["id", "account", *["stake"] * bool(stakes)], with_stakes or rows)


def play(net):
    def run_to(rounds):
        net.restart(*story.tasks(rounds), **MEMBERS)
        net.run_until(lambda: len(net.results) == rounds * len(story.TASKS))

    nodes = {name: net.node(name, story.model(name), identity=KEYS[name]) for name in story.ERRORS}
    run_to(1)
    net.wall_offset += 40 * DAY
    net.run_until(net.ledger.results.pruned_to)
    run_to(3)  # copies are sought only without stakes
    write_members(1, 1, 2, 0.5)
    run_to(4)

    # From here on, only customers open rounds.
    waits = {"max_rounds": None, "interval": "1d"}
    net.restart(*story.tasks(4, customers=waits), **MEMBERS)
    customer = net.customer(KEYS["customer"], "customers")
    assert all(customer.ask(x=rows, salt=b"salt").answer for rows in story.ASKED[:2])
    net.run_for(5)
    checks = net.results[-1]["checks"]
    assert 0 < checks["waiting"] < checks["needed"]
    for node in nodes.values():
        node.delay = 1e6
    customer.send(x=story.ASKED[2], salt=b"salt")
    assert net.open_round("customers").stored.for_requests
    net.run_for(1)

    seen = defaultdict(list)
    for batch in nodes["careful"].batches:
        seen[batch.task].append(batch["x"].tolist())
    keep_receipts(Path("careful.receipts.jsonl"), "default", nodes["careful"].session.receipts)
    facts = {"coordinator": net.identity.id, "pruned_to": net.ledger.results.pruned_to(), "seen": seen}
    Path("facts.json").write_text(json.dumps(facts) + "\n")
    write_config(FOLDER, *story.tasks(story.ROUNDS), **MEMBERS)


FOLDER.mkdir()
write_csv(FOLDER / "data.csv", ["x", *story.COLUMNS], map(story.row, range(story.ROWS * (story.ROUNDS + 2))))
write_csv(FOLDER / "customers.csv", ["id", "account"], [(KEYS["customer"].id, "account of customer")])
(FOLDER / "costs.py").write_text(story.LOSS)
write_members()
network = Network(FOLDER, story.tasks(1), settings=MEMBERS)
network.wall_offset = story.START - EPOCH
with network:
    play(network)

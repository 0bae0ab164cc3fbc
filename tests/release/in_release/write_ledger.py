"""A coordinator's folder in mid-work, its nodes' keys and receipts, and what those nodes saw.

make_fixtures.py runs this on the release, so the imports are the release's and must not follow a renaming.
"""

import json
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from meritnet.coordinator.watermark import raise_watermark
from meritnet.node.keys import default_key_path
from meritnet.protocol import messages as m
from meritnet.protocol.encoding import unpack
from meritnet.protocol.identity import Identity
from meritnet.protocol.receipts import keep_receipts, receipts_path
from tests.support.data import perfect, write_config, write_csv, wrong_on
from tests.support.network import EPOCH, Network

FOLDER = Path("coordinator")
# No setting keeps answers for over ten years, so the rounds are dated too late to be pruned or timed out.
START = datetime(2200, 1, 1, tzinfo=UTC).timestamp()

COMMON = {"label": "y", "drop": [], "interval": 0, "deadline": 60, "min_nodes": 3}
METER = {"training_file": "train.csv", "bounds": {"age": [20, 80]}, "categories": {"group": ["a", "b"]}}
TASKS = {
    "plain": {"rows": 100},
    "numbers": {"id": "id", "rows": 60, "min_nodes": 4, "privacy_loss": {"training_rows": 1000}},
    "private": {
        "id": "id",
        "classes": [0, 1],
        "rows": "all",
        "private_scores": {"epsilon": 10.0, "rounds": 2, "nodes": 3},
    },
    "metered": {"rows": 60, "privacy_loss": METER},
    "later": {"id": "id", "classes": [0, 1], "rows": 60, "labels_file": "labels.csv", "labels_timeout": "7d"},
    "work": {"id": "id", "rows": 120, "consensus_file": "answers.csv"},
}


def write_data():
    """No two tasks share a value of `x`."""

    def table(name, header, rows):
        write_csv(FOLDER / f"{name}.csv", header.split(), rows)

    def extras(x):
        return ["red", "grün", ""][x % 3], date(2024, 1, 1) + timedelta(x), x / 8 if x % 7 else "", x % 5 == 0

    table("plain", "x colour day size new y", [(x, *extras(x), x % 2) for x in range(500)])
    table("numbers", "id x y", [(f"n{x}", x, x % 17 + 0.5) for x in range(1000, 1180)])
    table("private", "id x y", [(f"p{x}", x, x % 2) for x in range(2000, 2200)])
    table("metered", "x y", [(x, x % 2) for x in range(3000, 3120)])
    table("train", "age group", [(20 + n % 60, "ab"[n % 3 == 0]) for n in range(200)])
    table("later", "id x", [(f"l{x}", x) for x in range(4000, 4180)])
    table("work", "id x y", [(f"w{x}", x, x % 2 if x < 5400 else "") for x in range(5000, 5500)])


def tasks(**changes):
    return [
        {"name": name, "data": f"{name}.csv"} | COMMON | keys | changes.get(name, {})
        for name, keys in TASKS.items()
    ]


def up_to(**rounds):
    # With `max_rounds`, the work's held rows would be let go.
    limits = {name: {"max_rounds": rounds.get(name, 1)} for name in TASKS} | {"work": {"interval": "1d"}}
    return tasks(**limits)


def seen(node):
    rows = {name: [] for name in TASKS}
    for batch in node.batches:
        rows[batch.task].append(batch["x"].tolist())
    return rows


def play(net):
    def join(name, model, **options):
        return net.node(name, model, identity=Identity.load(default_key_path(name)), **options)

    careful = join("careful", wrong_on(10), spend=(2.0, 1e-6))
    copy = join("copy", wrong_on(10), spend=(2.0, 1e-6))
    other = join("other", wrong_on(9, 4), spend=(1.0, None))
    broken = join("broken", lambda batch: 1 / 0, tasks=["numbers"])
    sleepy = join("sleepy", perfect, delay=1e6, tasks=["numbers"])
    net.run_until(lambda: len(net.results) == 5)

    write_csv(FOLDER / "labels.csv", ["id", "y"], [(f"l{x}", x % 2) for x in seen(careful)["later"][0]])
    net.restart(*up_to())
    net.run_until(lambda: len(net.results) == 6)

    net.send_up(careful.identity, m.Query(task="metered", kind="count", where={"group": "a"}, epsilon=0.5))
    net.send_up(
        careful.identity, m.Query(task="metered", kind="mean", columns=["age"], epsilon=0.25, delta=1e-6)
    )
    net.run_for(1)
    count, mean = (
        unpack(careful.identity.unseal(reply.sealed))["values"][0]
        for reply in net.messages(m.Reply, to=careful.id)
    )

    net.restart(*up_to(plain=2, numbers=2, later=3))
    net.run_until(lambda: len(net.results) == 8)

    other.delay = 1e6
    net.restart(*up_to(plain=3, numbers=2, later=3))
    current = net.open_round("plain")
    net.run_for(1)
    assert current.awaited == {other.id} and len(net.coordinator.tasks["later"].closed) == 2
    assert len(net.ledger.work.keys("work", finished=False))

    nodes = {"careful": careful, "copy": copy, "other": other, "broken": broken, "sleepy": sleepy}
    # The simulator leaves these two to the asyncio shells.
    raise_watermark(net.config, len(net.results))
    keep_receipts(receipts_path(default_key_path("careful")), "default", careful.session.receipts)
    facts = {
        "coordinator": net.identity.id,
        "nodes": {name: node.id for name, node in nodes.items()},
        "readings": {"count": count, "mean": mean},
        "open_answers": current.answers,
        "seen": seen(careful),
    }
    Path("facts.json").write_text(json.dumps(facts) + "\n")
    Path("results.jsonl").write_text("".join(json.dumps(result) + "\n" for result in net.results))


FOLDER.mkdir()
write_data()
write_config(FOLDER, *tasks())
network = Network(FOLDER, up_to())
(FOLDER / "data.csv").unlink()  # the simulator's own table
network.wall_offset = START - EPOCH
with network:
    play(network)

"""The Node.js example, which follows docs/protocol.md alone, against a real coordinator."""

import hashlib
import json
import shutil

from tests.support.data import TASK, write_config, write_csv
from tests.support.processes import ROOT, need

MAX_PACKET = 16384
# Long class names make each result pass the packet limit, so that it is truncated and takes several chunks.
CLASSES = [f"{number}-" + "\N{GRINNING FACE}" * 195 for number in range(20)]
MODEL = f"""
def perfect(batch):
    return [{CLASSES!a}[x % 20] for x in batch["x"]]

def parity(batch):
    return batch["x"] % 2
"""


def test_it_fetches_what_it_missed_and_drops_what_was_altered(processes, tmp_path, mosquitto):
    node, npm, mosquitto_pub = need("node"), need("npm"), need("mosquitto_pub")
    example = tmp_path / "subscriber_js"
    ignore = shutil.ignore_patterns("node_modules", "package-lock.json")
    shutil.copytree(ROOT / "examples" / "subscriber_js", example, ignore=ignore)
    install = processes.start(npm, "install", "--no-audit", "--no-fund", cwd=example)

    write_csv(tmp_path / "data.csv", ["x", "y", "z"], [(x, x % 2, CLASSES[x % 20]) for x in range(2000)])
    (tmp_path / "model.py").write_text(MODEL)
    large = TASK | {"name": "large", "label": "z", "drop": ["y"], "kind": "classification"}
    write_config(tmp_path, TASK, large, broker=mosquitto.url, max_packet=MAX_PACKET)
    connect = ("--broker", mosquitto.url)
    processes.meritnet("node", "model.py:parity", "--name", "parity", "--task", "t", *connect)
    processes.meritnet("node", "model.py:perfect", "--name", "perfect", "--task", "large", *connect)
    missed = processes.meritnet("coordinator", "meritnet.toml", "--rounds", 3, "--json").ends().records
    assert (
        len(missed) == 6 and max(len(json.dumps(r, ensure_ascii=False).encode()) for r in missed) > MAX_PACKET
    )
    install.ends()

    # The coordinator is down, so the forgeries arrive before the result whose place they claim.
    coordinator_id = missed[0]["coordinator"]
    command = (node, "subscriber.js", mosquitto.url, coordinator_id)
    altered = missed[0] | {"reward": 1}
    # Whole numbers and ASCII only, so that json.dumps writes the canonical form.
    content = {key: missed[0][key] for key in ("version", "network", "coordinator", "sequence", "previous")}
    digest = hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    rehashed = content | {"hash": digest, "signature": missed[0]["signature"]}
    for number, forgery in enumerate([altered, rehashed]):
        topic = f"meritnet/default/results/{coordinator_id}/forged{number}"
        address = ("-h", "127.0.0.1", "-p", mosquitto.port)
        processes.start(mosquitto_pub, *address, "-q", 1, "-r", "-t", topic, "-m", json.dumps(forgery)).ends()
    subscriber = processes.start(*command, 1, cwd=example).says("wrong hash").says("wrong signature")
    late = processes.start(*command, 3, cwd=example)
    assert subscriber.out == ""

    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    expected = missed + coordinator.results(4)
    assert subscriber.results(len(expected)) == expected
    assert late.results(len(expected) - 2) == expected[2:]

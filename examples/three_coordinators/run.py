"""Three coordinators with their own keys and data, three nodes, and the merged weights.

The third coordinator cheats: it admits only its own node. The merge gives that node nothing.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

QUICKSTART = Path(__file__).resolve().parents[1] / "quickstart"
STAKES = {"north": 4, "south": 4, "cheat": 2}
MERITNET = [sys.executable, "-m", "meritnet.cli"]

with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    port = probe.getsockname()[1]

with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    here = {"cwd": folder, "env": os.environ | {"MERITNET_BROKER": f"mqtt://127.0.0.1:{port}"}}

    def id_of(*arguments):
        return subprocess.run(
            [*MERITNET, "id", *arguments], **here, capture_output=True, text=True
        ).stdout.strip()

    def start(*arguments):
        process = subprocess.Popen(
            [*MERITNET, *arguments], **here, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        stack.callback(process.wait)
        stack.callback(process.terminate)

    nodes = {name: id_of("--key", f"{name}.key") for name in ("careful", "simple", "friend")}
    (folder / "friends.csv").write_text(f"id\n{nodes['friend']}\n")
    header, *rows = (QUICKSTART / "churn.csv").read_text().splitlines()
    coordinators = {}
    for share, name in enumerate(STAKES):
        (folder / f"{name}.csv").write_text("\n".join([header, *rows[share::3]]) + "\n")
        members = 'members = "friends.csv"\n' * (name == "cheat")
        task = f'name = "churn"\ndata = "{name}.csv"\nid = "customer"\nlabel = "churned"\nrows = 200\ninterval = 3\n'
        (folder / f"{name}.toml").write_text(
            f'state = "{name}"\n{members}[[task]]\n{task}min_nodes = {1 if members else 2}\n'
        )
        coordinators[name] = id_of("--config", f"{name}.toml")
        start("coordinator", f"{name}.toml", *["--broker", f"local:{port}"] * (share == 0))

    for name, party in (coordinators | nodes).items():
        print(f"{name:8} {party}", flush=True)
    for name in ("careful", "simple"):  # each of these processes serves all three coordinators
        start("node", f"{QUICKSTART}/model.py:{name}", "--key", f"{name}.key")
    start(
        "node", f"{QUICKSTART}/model.py:simple", "--key", "friend.key", "--coordinator", coordinators["cheat"]
    )
    trust = [f"--trust={coordinators[name]}={stake}" for name, stake in STAKES.items()]
    subprocess.run([*MERITNET, "merge-weights", *trust, "--count", "7"], **here, check=True)

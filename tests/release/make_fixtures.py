"""Has the release write the fixtures in v1/.

    python -m tests.release.make_fixtures /srv/meritnet

The folder must not exist, and is removed afterwards. A ledger stores its data's whole paths, so choose one that
says nothing about your machine. Every run makes new keys and noise. Run it to pin more, never to mend a test:
users hold files like these, and cannot make theirs again.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.release.released import FIXTURES, HERE, NoHistory, Release

CURSOR_AT = 3
MIDDLE = 7  # the first result that rests on an earlier one of its task


def make(release, folder, scratch):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MERITNET_")}
    env |= release.env | {"MERITNET_HOME": str(folder / "home")}

    def meritnet(*arguments):
        return subprocess.check_output([*release.meritnet, *map(str, arguments)], cwd=folder, env=env)

    with_simulator = env | {"PYTHONPATH": env["PYTHONPATH"] + os.pathsep + str(release.checkout)}
    for script in ("write_ledger.py", "write_messages.py", "write_tables.py"):
        subprocess.run(
            [*release.python, HERE / "in_release" / script], cwd=folder, env=with_simulator, check=True
        )

    config = "coordinator/meritnet.toml"
    meritnet("backup", config, scratch / "backup")
    shutil.make_archive(folder / "backup", "zip", scratch / "backup")  # a ledger is mostly empty room
    meritnet("export", config, "whole.zip", "--force")
    meritnet("export", config, "middle.zip", "--force", "--start", MIDDLE)
    (folder / "payouts.jsonl").write_bytes(meritnet("payouts", config, "--json"))

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # On a copy, so that the ledger stays as it was backed up.
    copy = shutil.copytree(folder / "coordinator", scratch / "coordinator")
    serve = [*release.meritnet, "coordinator", "meritnet.toml", "--broker", f"local:{port}"]
    with subprocess.Popen(serve, cwd=copy, env=env) as coordinator:
        try:
            # 127.1 is loopback to the system but not to meritnet, which therefore remembers whom it trusts.
            meritnet(
                "watch", "--cursor", "cursor.json", "--count", CURSOR_AT, "--broker", f"mqtt://127.1:{port}"
            )
        finally:
            coordinator.terminate()


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        release = Release(Path(scratch))
        folder.mkdir()
        try:
            make(release, folder, Path(scratch))
            shutil.rmtree(FIXTURES, ignore_errors=True)
            shutil.copytree(folder, FIXTURES, ignore=shutil.ignore_patterns("*.lock"))
        finally:
            shutil.rmtree(folder)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(Path(sys.argv[1]).resolve())
    except (NoHistory, FileExistsError) as error:
        sys.exit(str(error))

"""Has a release write its fixtures, in v1/ or v2/.

    python -m tests.release.make_fixtures v2 /srv/meritnet

The folder must not exist, and is removed afterwards. A ledger stores its data's whole paths, so choose one that
says nothing about your machine. Every run makes new keys and noise. Run it to pin more, never to mend a test:
users hold files like these, and cannot make theirs again.
"""

import gzip
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.release.released import HERE, NoHistory, Release
from tests.support.postgres import Postgres, program

CURSOR_AT = 3
MIDDLE = 7  # the first result that rests on an earlier one of its task


def environment(release, **more):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MERITNET_")}
    return env | release.env | more


def run_script(release, script, folder, env):
    paths = [env["PYTHONPATH"], str(release.checkout), str(HERE / "in_release")]
    command = [*release.python, HERE / "in_release" / script]
    subprocess.run(command, cwd=folder, env=env | {"PYTHONPATH": os.pathsep.join(paths)}, check=True)


def make_v1(release, folder, scratch):
    env = environment(release, MERITNET_HOME=str(folder / "home"))

    def meritnet(*arguments):
        return subprocess.check_output([*release.meritnet, *map(str, arguments)], cwd=folder, env=env)

    for script in ("write_ledger.py", "write_messages.py", "write_tables.py"):
        run_script(release, script, folder, env)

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


def make_v2(release, folder, scratch):
    """The same rounds twice. A ledger is mostly empty room, so both are compressed."""

    def write(name, **ledger):
        (own := folder / name).mkdir()
        env = environment(release, MERITNET_HOME=str(scratch / "home"), **ledger)

        def meritnet(command, *arguments):
            words = [command, "coordinator/meritnet.toml", *map(str, arguments)]
            return subprocess.check_output([*release.meritnet, *words], cwd=own, env=env)

        run_script(release, "write_every_kind.py", own, env)
        (own / "payouts.jsonl").write_bytes(meritnet("payouts", "--json"))
        (own / "usage.jsonl").write_bytes(meritnet("usage", "--json"))
        return meritnet

    meritnet = write("sqlite")
    meritnet("export", "whole.zip", "--force")
    meritnet("export", "middle.zip", "--force", "--start", 45)
    ledger = folder / "sqlite/coordinator/state/ledger.sqlite"
    (folder / "sqlite/ledger.sqlite.gz").write_bytes(gzip.compress(ledger.read_bytes()))
    ledger.unlink()

    with Postgres() as cluster:
        url = cluster.create().url("postgres")
        write("postgres", MERITNET_LEDGER=url)
        dump = subprocess.check_output([program("pg_dump"), "--inserts", "--no-owner", url])
    # Without psql's own commands, so that any client can load it.
    statements = (line for line in dump.splitlines(True) if not line.startswith((b"\\", b"--")))
    (folder / "postgres/ledger.sql.gz").write_bytes(gzip.compress(b"".join(statements)))


MAKERS = {"v1": make_v1, "v2": make_v2}


def main(version, folder):
    with tempfile.TemporaryDirectory() as scratch:
        release = Release(Path(scratch), version)
        folder.mkdir()
        try:
            MAKERS[version](release, folder, Path(scratch))
            shutil.rmtree(HERE / version, ignore_errors=True)
            shutil.copytree(folder, HERE / version, ignore=shutil.ignore_patterns("*.lock", "__pycache__"))
        finally:
            shutil.rmtree(folder)


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in MAKERS:
        sys.exit(__doc__)
    try:
        main(sys.argv[1], Path(sys.argv[2]).resolve())
    except (NoHistory, FileExistsError) as error:
        sys.exit(str(error))

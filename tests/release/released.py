"""The released versions: their code, from the repository's history, and the files that they wrote."""

import io
import json
import os
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

COMMITS = {"v1": "8fd7020aa8db9aa09d6852805e68409ce5099a5a", "v2": "ec33f5e50ecea12a34b5e9c67fd54dd65db58ed3"}
HERE = Path(__file__).resolve().parent
FIXTURES = HERE / "v1"

LIST_MODULES = """
import importlib, pkgutil, meritnet
for module in pkgutil.walk_packages(meritnet.__path__, "meritnet."):
    if not module.name.endswith("__main__"):
        print(importlib.import_module(module.name).__file__)
"""


class NoHistory(Exception):
    pass


class Release:
    """Installs it in `folder`. Run `python` or `meritnet` with `env`, and none of today's code is in reach."""

    def __init__(self, folder, version="v1"):
        self.checkout, self.site = folder / "checkout", folder / "site"
        with zipfile.ZipFile(io.BytesIO(_archive(COMMITS[version]))) as archive:
            archive.extractall(self.checkout)
        pip = (
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-index",
            "--no-deps",
            "--no-build-isolation",
        )
        subprocess.run([*pip, "--target", self.site, self.checkout], check=True)
        # As a namespace, `meritnet` would also take in every other copy on the path.
        (self.site / "meritnet" / "__init__.py").touch()
        # Without -S, the hook of an editable install would supply whatever module the release lacks.
        self.python = (sys.executable, "-S", "-P")
        self.meritnet = (*self.python, "-m", "meritnet.cli")
        self.env = {"PYTHONPATH": os.pathsep.join([str(self.site), *site.getsitepackages()])}
        self._check_modules()

    def _check_modules(self):
        listed = subprocess.check_output(
            [*self.python, "-c", LIST_MODULES], env=os.environ | self.env, text=True
        )
        own = {path for path in self.site.glob("meritnet/*/**/*.py") if path.name != "__main__.py"}
        strays = set(map(Path, listed.splitlines())) ^ own
        assert own and not strays, f"the release does not run its own modules: {sorted(strays)[:5]}"


def _archive(commit):
    if shutil.which("git") is None:
        raise NoHistory("git is not installed, so the release cannot be taken from the history")
    git = ("git", "-C", HERE.parents[1])
    if subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode:
        raise NoHistory(
            f"the release, commit {commit[:7]}, is not in this copy's history; "
            "use a full clone, or `git fetch --unshallow`"
        )
    return subprocess.check_output([*git, "archive", "--format=zip", commit])


def read_fixture(name):
    """A JSON file or JSON Lines, in which {"hex": ...} stands for bytes."""

    def parse(text):
        return json.loads(text, object_hook=lambda it: bytes.fromhex(it["hex"]) if set(it) == {"hex"} else it)

    text = (FIXTURES / name).read_text(encoding="utf-8")
    return list(map(parse, text.splitlines())) if name.endswith(".jsonl") else parse(text)

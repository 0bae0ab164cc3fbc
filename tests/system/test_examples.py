"""The commands in examples/README.md, as they are written there."""

import re
import shlex
import shutil
import sys

import pytest

from tests.support.processes import ROOT

SECTIONS = dict(
    re.findall(r"## (\w+):.*?```sh\n(.*?)```", (ROOT / "examples" / "README.md").read_text(), re.DOTALL)
)


@pytest.mark.parametrize("name", ["scikit_learn", "sounds"])
def test_an_example_reaches_a_paid_round(processes, tmp_path, mosquitto, name):
    folder = shutil.copytree(
        ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns("state")
    )
    started = []
    for program, *arguments in map(shlex.split, SECTIONS[name].splitlines()):
        if program == "python":
            processes.start(sys.executable, *arguments, cwd=folder).ends()
        else:
            started.append(processes.meritnet(*arguments, cwd=folder, MERITNET_BROKER=mosquitto.url))
    assert "Traceback" not in started[0].says("paid 1,000,000 of 1,000,000").err

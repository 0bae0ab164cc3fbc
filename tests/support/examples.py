"""Running the commands in examples/README.md, as they are written there."""

import re
import shlex
import shutil
import sys

from tests.support.processes import MERITNET, ROOT

SECTIONS = dict(
    re.findall(
        r"## (\w+):(?:(?!\n## ).)*?```sh\n(.*?)```", (ROOT / "examples" / "README.md").read_text(), re.DOTALL
    )
)


def start_example(name, processes, broker):
    """Returns its coordinator."""
    ignored = shutil.ignore_patterns("state", "*.key")
    folder = shutil.copytree(ROOT / "examples" / name, processes.folder / name, ignore=ignored)
    started = []
    for program, *arguments in map(shlex.split, SECTIONS[name].splitlines()):
        command = sys.executable if program == "python" else MERITNET
        process = processes.start(command, *arguments, cwd=folder, MERITNET_BROKER=broker, MERITNET_JSON="1")
        if program == "python" and not started:
            process.ends()
        else:
            started.append(process)
    return started[0]

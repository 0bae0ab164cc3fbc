"""Joining a network as docs/nodes.md says, and not joining one by accident."""

import re
import shlex
import shutil

from meritnet.coordinator.broker.local import free_port
from tests.support.processes import ROOT


def test_the_worked_example_ends_in_a_payout(processes, tmp_path):
    example = (ROOT / "docs/nodes.md").read_text().split("\n## ")[1]
    commands = "".join(re.findall(r"```sh\n(.*?)```", example, re.DOTALL)).splitlines()
    coordinator, rival, tasks, trial, node = (shlex.split(line)[1:] for line in commands)
    ignored, port = shutil.ignore_patterns("state"), free_port()
    folder = shutil.copytree(ROOT / "examples/quickstart", tmp_path / "quickstart", ignore=ignored)
    (folder / "mine.py").write_text(re.search(r"```python\n(.*?)```", example, re.DOTALL)[1])
    processes.meritnet(*coordinator, cwd=folder, MERITNET_BROKER=f"local:{port}")
    place = {"cwd": folder, "MERITNET_BROKER": f"mqtt://127.0.0.1:{port}"}
    processes.meritnet(*rival, **place)
    assert "churn: classification" in processes.meritnet(*tasks, **place).ends().out
    assert "round score 0.5" in processes.meritnet(*trial, **place).ends().out
    log = processes.meritnet(*node, **place).says("payout").err
    assert re.search(r"churn round 1: accuracy .*; task score .*, payout \d+,\d{3}", log)


def test_the_demo_keeps_out_of_the_default_network_of_a_given_broker(processes, mosquitto):
    demo = processes.meritnet("demo", "--json", MERITNET_BROKER=mosquitto.url).says('"sequence"')
    assert demo.records[0]["network"] == "demo"

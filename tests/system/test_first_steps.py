"""What a new user does first."""

import re
import shlex
import shutil
import sys

import pytest

from meritnet.coordinator.broker.local import free_port, is_listening
from tests.support.data import by_name
from tests.support.processes import ROOT


def test_the_demo_tells_its_story_and_leaves_nothing_behind(processes, tmp_path):
    (tmp_path / "temp").mkdir()
    demo = processes.meritnet(
        "demo", "--rounds", 2, "--json", TMPDIR=str(tmp_path / "temp"), MERITNET_HOME="home"
    ).ends()
    rounds = [result for result in demo.records if "fees" not in result]
    assert sorted(result["kind"] for result in rounds) == sorted(
        ["classification", "probability", "regression"] * 2
    )
    for lines in map(by_name, rounds):
        assert lines["linear"]["payout"] > 100_000 > lines["guesser"]["payout"]
        assert lines["crasher"]["status"] == "error"
    alone, before, during, after = (
        [float(one) for one in re.search(rf"{row} .* ([\d.]+)% +([\d.]+)\n", demo.err).groups()]
        for row in (", alone", "before it broke", "while it was broken", "after it was dropped")
    )
    assert before[1] <= 4 < alone[1] and min(before[0], after[0]) > 90 > during[0]
    assert re.search(
        r"suspended (linear|forest|small-tree)\. Its evidence: .* checks", " ".join(demo.err.split())
    )
    assert [path.name for path in tmp_path.rglob("*")] == ["temp"]
    assert not is_listening(int(re.search(r"127.0.0.1:(\d+)", demo.err)[1]))


@pytest.mark.smoke
def test_the_readmes_four_terminals_work_and_again_from_a_new_folder(processes, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    commands = next(block for block in blocks if "meritnet watch" in block).splitlines()
    port = free_port()
    for name in ("first", "second"):
        folder = shutil.copytree(
            ROOT / "examples" / "quickstart", tmp_path / name, ignore=shutil.ignore_patterns("state")
        )
        coordinator, *others = [
            processes.meritnet(*shlex.split(command)[1:], cwd=folder, MERITNET_BROKER=broker)
            for command, broker in zip(
                commands, [f"local:{port}"] + [f"mqtt://127.0.0.1:{port}"] * 3, strict=True
            )
        ]
        watch = others[-1].says("result 1: churn round 1, 200 rows; paid 1,000,000")
        assert watch.out.index("careful") < watch.out.index("simple")
        if name == "second":
            script = (folder / "pay.py").read_text().replace("1883", str(port)).replace("count=3", "count=1")
            owed = processes.start(sys.executable, "-c", script).ends().out
            assert sum(int(line.split()[1]) for line in owed.splitlines()) == 1_000_000
        for process in (*others, coordinator):
            process.stop()


def test_a_wheel_holds_every_source_file_and_runs_outside_the_checkout(processes, tmp_path):
    source = tmp_path / "source"
    packages = ("protocol", "tables", "node", "coordinator", "cli")
    for name in packages:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {
        path.relative_to(source) for name in packages for path in (source / name).rglob("*") if path.is_file()
    }
    pip = (sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-compile")
    processes.start(*pip, "--target", "site", "./source").ends()
    installed = tmp_path / "site" / "meritnet"
    assert {path.relative_to(installed) for path in installed.rglob("*") if path.is_file()} == expected
    script = "import meritnet.cli.main as cli; print(cli.__file__); cli.main()"
    ran = processes.start(sys.executable, "-c", script, "id", PYTHONPATH=str(tmp_path / "site")).ends()
    assert ran.out.startswith(str(installed)) and len(ran.out.split()[1]) == 52


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["node", "gone.py"], "gone.py does not exist"),
        (["node", "model.py:guess"], "nothing named 'guess'; try model.py:mine"),
        (["node", "broken.py"], "broken.py, line 2: ModuleNotFoundError"),
        (["watch", "--broker", "localhost"], "must look like mqtt://"),
        (["coordinator", "gone.toml"], "cannot read gone.toml"),
        (["id", "--key", "model.py"], "not a meritnet key"),
    ],
)
def test_mistakes_get_one_line(processes, tmp_path, arguments, message):
    (tmp_path / "model.py").write_text("def mine(batch): ...")
    (tmp_path / "broken.py").write_text("\nimport no_such_module")
    assert message in processes.refuses(*arguments)


def test_the_guide_to_running_a_task_ends_in_a_statement(processes, tmp_path, mosquitto):
    text = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/running.md").read_text(), re.DOTALL))
    init, cd, check, *nodes, start, pay = (
        shlex.split(line)[1:] for line in text.replace("8080", str(free_port())).splitlines()
    )
    for name in ("churn.csv", "model.py"):
        shutil.copy(ROOT / "examples/quickstart" / name, tmp_path)
    processes.meritnet(*init).ends()
    place = {"cwd": tmp_path / cd[0], "MERITNET_BROKER": mosquitto.url}
    processes.meritnet(*check, **place).ends()
    for node in [processes.meritnet(*node, **place) for node in nodes]:
        node.says("connected to")
    processes.meritnet(*start, **place).says("result 1:")
    lines = [line.split(",") for line in processes.meritnet(*pay, **place).ends().out.splitlines()[1:]]
    assert {name for _, name, _, payout in lines if int(payout)} == {"model", "simple"}


def test_help_imports_no_heavy_library(processes):
    done = processes.meritnet("--help", PYTHONPROFILEIMPORTTIME="1").ends()
    imported = set(re.findall(r"\| +(\w+)", done.err))
    assert "typer" in imported and not imported & {"numpy", "pydantic", "paho", "nacl"}


def test_an_idle_node_imports_no_heavy_library(processes, tmp_path, mosquitto):
    (tmp_path / "model.py").write_text("def predict(batch): ...")
    node = processes.meritnet("node", "model.py", "--broker", mosquitto.url, PYTHONPROFILEIMPORTTIME="1")
    imported = set(re.findall(r"\| +(\w+)", node.says("connected to").stop().err))
    assert "numpy" in imported and not imported & {"polars", "aiohttp", "scipy", "psycopg"}

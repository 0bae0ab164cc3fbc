"""Every command that uses a broker, on every kind of account that deploy/mosquitto/setup.sh makes."""

import json
import re
import urllib.request

import pytest
import typer

from meritnet.cli.main import app
from meritnet.node import Node
from meritnet.protocol import MeritnetError, list_tasks
from tests.support.data import TASK, perfect, write_config, write_csv, write_task
from tests.support.deployment import MODELS, Secured
from tests.support.processes import ROOT, Processes, wait_for

pytestmark = pytest.mark.long

ACCOUNTS = ["coordinator", "node", "reader"]
MANUAL = (ROOT / "docs/deployment.md").read_text()
# From the manual's table: the accounts of each command.
ALLOWED = {
    command: [account for account in ACCOUNTS if f"{account}'s" in accounts]
    for commands, accounts in re.findall(
        r"^\| (`.*`) \| (.*) \|$", MANUAL.split("| Command |")[1].split("\n\n")[0], re.M
    )
    for command in re.findall("`(.*?)`", commands)
}
# What follows each command, and what it prints when it has worked.
RUNS = {
    "node": ("model.py:perfect --name {account} --task t --rounds 1", "payout"),
    "tasks": ("", "t: classification"),
    "tasks --save": ("saved", "saved the 20 rows of held round 1"),
    "tasks --download": ("public-{account}", "saved 100 labelled rows of t"),
    "ask": ("new.csv --task t --json", '"answer":'),
    "watch": ("--start 1 --count 2 --json", '"sequence":'),
    "merge-weights": ("--trust {id}=1 --count 1", "node "),
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Task `t` runs round after round, and the first round of `held` stays open."""
    folder = tmp_path_factory.mktemp("accounts")
    write_task(folder / "data.csv", 20_000)
    write_task(folder / "public.csv", 100, start=50_000)
    write_task(folder / "train.csv", 100, start=60_000)
    write_csv(folder / "new.csv", ["x"], [[7]])
    write_csv(folder / "labels.csv", ["answer_id", "label"], [[f"a1-{'0' * 32}-0", 1]])
    (folder / "model.py").write_text(MODELS)
    with Processes(folder) as processes:
        secured = Secured(processes)
        metered = {"training_file": "train.csv", "bounds": {"x": [0, 70_000]}}
        write_config(
            folder,
            TASK | {"interval": 2, "customers": "anyone", "public_data": "public.csv"},
            TASK | {"name": "held", "rows": 20, "deadline": 3600, "privacy_loss": metered},
        )
        coordinator = secured.meritnet("coordinator", "coordinator", "meritnet.toml", "--json")
        for model, task in (("perfect", "t"), ("held", "held")):
            secured.meritnet("node", "node", f"model.py:{model}", "--task", task, "--key", f"{model}.key")
        coordinator.results(2)
        wait_for(lambda: list(folder.glob("*.asked")))
        yield secured


def assert_refused(process, wanted, status=2):
    error = process.ends(status).err.splitlines()[-1]
    assert "does not let this account write meritnet/" in error and all(one in error for one in wanted)
    assert "Traceback" not in process.err


def test_the_manual_and_these_tests_have_every_command_that_uses_a_broker():
    commands = typer.main.get_command(app).commands.items()
    connecting = {name for name, one in commands if any("--broker" in option.opts for option in one.params)}
    assert {command.split()[0] for command in ALLOWED} == connecting
    assert ALLOWED.keys() == {*RUNS, "coordinator", "serve", "feedback", "load", "demo"}


@pytest.mark.parametrize("account", ACCOUNTS)
@pytest.mark.parametrize("command", RUNS)
def test_a_command_works_on_its_accounts_and_ends_on_the_others(running, command, account):
    arguments, success = RUNS[command]
    process = running.meritnet(
        account, *f"{command} {arguments}".format(account=account, id=running.id).split()
    )
    if account in ALLOWED[command]:
        process.ends().says(success)
    else:
        assert_refused(process, [f"a {allowed}'s" for allowed in ALLOWED[command]])


@pytest.mark.parametrize("account", ACCOUNTS)
def test_serve_answers_only_on_its_account(running, account):
    server = running.meritnet(account, "serve", "--task", "t", "--listen", "127.0.0.1:0")
    if account not in ALLOWED["serve"]:
        assert_refused(server, ["a reader's"])
        return
    url = re.search(r"answering at (\S+)", server.says("answering at").err)[1]
    request = urllib.request.Request(url, b'{"instances": [{"x": 7}]}', {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        assert json.load(reply)["predictions"] == [1]


@pytest.mark.parametrize("account", ACCOUNTS)
def test_feedback_reaches_the_coordinator_only_on_its_account(running, account):
    process = running.meritnet(account, "feedback", "labels.csv", "--task", "t")
    if account in ALLOWED["feedback"]:
        assert "feedback" in process.ends(1).err and "does not let this account" not in process.err
    else:
        assert_refused(process, ["a reader's"])


@pytest.mark.parametrize("account", ["node", "reader", "other"])
def test_a_coordinator_ends_on_any_account_but_its_own(processes, account):
    write_task(processes.folder / "data.csv")
    secured = Secured(processes)
    assert_refused(secured.meritnet(account, "coordinator", "meritnet.toml"), [secured.id])


@pytest.mark.parametrize("account", ACCOUNTS)
def test_a_whole_network_in_one_command_ends_on_every_account(running, account):
    assert_refused(running.meritnet(account, "load", "--nodes", 2), [], status=1)
    assert_refused(running.meritnet(account, "demo"), [])


async def test_python_calls_follow_the_same_rules(running):
    def on(account):
        return {"broker": running.url(account), "ca_file": running.folder / "ca.crt"}

    assert [task["name"] for task in await list_tasks(**on("node"))] == ["t", "held"]
    async with Node(perfect, **on("node")).meter("held") as meter:
        assert meter.rows == 100
    with pytest.raises(MeritnetError, match="use a node's account"):
        async with Node(perfect, **on("reader")).meter("held"):
            pass


def test_an_account_for_one_coordinator_is_enough(processes):
    write_task(processes.folder / "data.csv")
    secured = Secured(processes, lambda acl, own: acl.replace("up/+/node", f"up/{own}/node"))
    secured.meritnet("coordinator", "coordinator", "meritnet.toml")
    node = ("node", "node", "model.py:perfect", "--rounds", 1)
    (processes.folder / "model.py").write_text(MODELS)
    assert_refused(secured.meritnet(*node), ["a node's"])
    assert "payout" in secured.meritnet(*node, "--coordinator", secured.id).ends().err

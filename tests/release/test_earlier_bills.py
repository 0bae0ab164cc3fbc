"""What the second release billed its customer, across the upgrade, a backup and a restore."""

import json
import shutil

import pytest

from meritnet.protocol.crypto.identity import Identity
from tests.release.in_release import every_kind as story
from tests.release.test_second_release import CONFIG, DATABASES, unpack
from tests.support.network import EPOCH, Network
from tests.support.processes import wait_for

ROWS = 32  # in each of its three requests. It answered two, and the third waited


def ask_again(folder, settings, requests, days):
    tasks = [one for one in story.tasks(4, customers={"interval": "1000d"}) if one["name"] == "customers"]
    net = Network(folder / "coordinator", tasks, seed=days, settings=settings | {"members": "members.csv"})
    net.wall_offset = story.START - EPOCH + days * 86_400
    with net:
        for name in story.ERRORS:
            net.node(name, story.model(name), identity=Identity(story.secret(name)))
        net.run_for(15)
        customer = net.customer(Identity(story.secret("customer")), "customers")
        return [customer.ask(x=rows, salt=b"salt").answer for rows in requests]


@pytest.mark.long
@pytest.mark.parametrize("database", DATABASES)
def test_each_request_is_billed_once(database, tmp_path, request, meritnet, monkeypatch):
    settings = unpack(database, tmp_path, request)
    before = json.loads((tmp_path / "usage.jsonl").read_text()) | {"credited": 0, "cost": 0}
    assert before["rows"] == 2 * ROWS and meritnet("usage", CONFIG, "--json").record == before
    assert meritnet("backup", CONFIG, "old").status == 0

    # Later than `keep_answers`, since that release knew a request for ever.
    ask_again(tmp_path, settings, story.ASKED[:2], days=41)
    assert meritnet("usage", CONFIG, "--json").record == before
    assert meritnet("backup", CONFIG, "upgraded").status == 0
    answers = ask_again(tmp_path, settings, story.ASKED, days=42)
    for answer, rows in zip(answers, story.ASKED, strict=True):
        assert (answer.answers == rows % 2).mean() > 0.8
    after = before | {"rows": 3 * ROWS}
    assert meritnet("usage", CONFIG, "--json").record == after
    assert meritnet("backup", CONFIG, "new").status == 0
    wait_for(lambda: "later bills" in meritnet("restore", "upgraded", CONFIG).err, seconds=10)

    for backup, usage in (("old", before), ("new", after)):
        shutil.rmtree(tmp_path / "coordinator/state")
        if database == "postgres":
            settings = {"ledger": (url := request.getfixturevalue("postgres").new_schema())}
            monkeypatch.setenv("MERITNET_LEDGER", url)
        assert meritnet("restore", backup, CONFIG).status == 0
        assert meritnet("usage", CONFIG, "--json").record == usage
        repeated = ask_again(tmp_path, settings, story.ASKED, days=43)
        assert meritnet("usage", CONFIG, "--json").record == after
    assert repeated == answers

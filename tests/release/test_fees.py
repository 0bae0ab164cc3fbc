"""Fees from a real coordinator, as its output, the dashboard, a node and a released subscriber show them."""

import sqlite3
from contextlib import closing

import pytest

from meritnet.protocol.crypto.identity import Identity
from tests.release.test_mixed_versions import MODEL, release  # noqa: F401 (a fixture)
from tests.support.browser import address_of, get
from tests.support.data import TASK, write_config, write_task


@pytest.mark.long
def test_everyone_sees_each_fee_once_over_a_kill_and_a_stop(release, processes, mosquitto, tmp_path):  # noqa: F811
    def earn(rows):
        with closing(sqlite3.connect(tmp_path / "state/ledger.sqlite", timeout=60)) as ledger, ledger:
            ledger.execute("INSERT INTO fees VALUES ('t', ?, 3, 0, ?)", (node_id, rows))

    write_task(tmp_path / "data.csv")
    (tmp_path / "model.py").write_text(MODEL)
    write_config(tmp_path, TASK | {"max_rounds": 1}, broker=mosquitto.url, web="0", state="state")
    connect, node_id = ("--broker", mosquitto.url), Identity.load(tmp_path / "node.key").id
    watch = processes.start(*release.meritnet, "watch", "--start", 1, "--count", 3, *connect, **release.env)
    node = processes.meritnet("node", "model.py", "--key", "node.key", "--price", 3, *connect)
    coordinator = processes.meritnet("coordinator", "meritnet.toml").says("result 1")
    earn(100)
    coordinator.says("result 2: t fees; paid 300: 300 for customers' rows and 0 for checks")
    node.says("t: earned 300 units in fees, for 100 rows at 3 each (result 2)")
    shown = {"": "1,000,300", "tasks/t": ">Fees<", "results/2": "100 rows at 3", f"nodes/{node_id}": "× 3"}
    for path, text in shown.items():
        status, page = get(f"{address_of(coordinator)}/{path}")
        assert status == 200 and text in page, path
    earn(7)
    coordinator.kill()
    again = processes.meritnet("coordinator", "meritnet.toml").says("no more rounds for now")
    assert "t fees; paid 21" in again.stop().out
    assert "paid 300 of 300" in watch.ends().out and "paid 21 of 21" in watch.out
    assert processes.meritnet("payouts", "meritnet.toml", "--json").ends().records[0]["payout"] == 1_000_321

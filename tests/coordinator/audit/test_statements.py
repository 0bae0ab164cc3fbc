"""Statements by period and by task."""

import itertools
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from meritnet.coordinator import payouts
from tests.support.data import NUMBERS, TASK, perfect, write_config, write_task, wrong_on
from tests.support.network import EPOCH

DAY, YEAR = 86_400, 365 * 86_400


@pytest.mark.parametrize("jump", [0, -3 * DAY, 3 * DAY, -50 * YEAR, 70 * YEAR], ids=str)
@pytest.mark.long
def test_statements_made_day_by_day_add_up_exactly_and_never_change(network, tmp_path, jump):
    write_task(tmp_path / "data.csv", 5000)
    tasks = [TASK | {"interval": 10}, NUMBERS | {"interval": 10, "reward": 777}]
    config, net = write_config(tmp_path, *tasks), network(*tasks, folder=tmp_path)
    net.node("a", wrong_on(5)), net.node("b", wrong_on(7))
    issued = {}
    for day in range(8):
        for offset in (0, jump * (day == 3), 0):
            net.wall_offset = day * DAY + offset
            net.run_rounds(2)
        start = datetime.fromtimestamp(EPOCH + day * DAY, UTC).date()
        issued[start, start + timedelta(1)] = payouts(
            config, since=start, until=start + timedelta(1), by_task=True
        )
    assert all(
        payouts(config, since=since, until=until, by_task=True) == rows
        for (since, until), rows in issued.items()
    )
    owed, paid = Counter(), Counter()
    for row in itertools.chain(*issued.values()):
        owed[row["id"], row["task"]] += row["payout"]
    for result in net.results:
        paid.update({(line["id"], result["task"]): line["payout"] for line in result["nodes"]})
    assert owed == paid and len(paid) == 4


def test_the_command_takes_dates_and_lists_tasks(network, meritnet, tmp_path):
    write_config(tmp_path, TASK)
    net = network(folder=tmp_path)
    node = net.node("a", perfect)
    net.run_rounds(1)
    statement = partial(meritnet, "payouts", "meritnet.toml")
    assert statement("--by-task", "--since", "2027-01-15").out.split() == [
        "id,name,account,task,payout",
        f"{node.id},a,,t,1000000",
    ]
    assert statement("--until", "2027-01-15").out.split() == ["id,name,account,payout"]
    assert "--since must be a date such as" in statement("--since", "15/01/2027").err
    assert "--until must be later" in statement("--since", "2027-01-15", "--until", "2027-01-15").err

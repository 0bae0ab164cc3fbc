"""A ledger from the release takes its reading decisions when today's code first starts on it."""

import shutil
import sqlite3
import tomllib
from contextlib import closing

import pytest

from meritnet.coordinator.tasks.summary import summarise_task
from meritnet.protocol.errors import UsageError
from tests.release.released import FIXTURES
from tests.support.data import append


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURES / "coordinator", tmp_path, dirs_exist_ok=True)


def task_of(folder, name):
    tasks = tomllib.loads((folder / "meritnet.toml").read_text())["task"]
    return {"drop": None} | next(task for task in tasks if task["name"] == name)


def test_a_row_that_comes_after_the_first_start_changes_nothing(network, folder):
    net = network(task := task_of(folder, "numbers"), folder=folder)
    before, fresh = net.setup.tasks["numbers"].dataset, net.coordinator.tasks["numbers"].sampler.fresh_rows()
    cells = ['"2,5"' if name == task["label"] else "1" for name in before.table.columns]
    append(folder / task["data"], ",".join(cells) + "\n")
    net.restart()
    assert net.setup.tasks["numbers"].dataset.labels.tolist() == before.labels.tolist()
    assert net.coordinator.tasks["numbers"].sampler.fresh_rows() == fresh < len(before)


def test_another_id_is_refused_while_the_releases_rounds_wait_for_labels(network, folder):
    task = task_of(folder, "later")
    (folder / task["labels_file"]).unlink()
    with pytest.raises(UsageError, match="waits for labels under other ids"):
        network(task | {"id": "x", "share_ids": True}, folder=folder)


def test_totals_are_carried_over_and_one_that_became_a_float_is_added_up_again(network, folder):
    with closing(sqlite3.connect(folder / "state/ledger.sqlite")) as database, database:
        totals = dict(database.execute("SELECT node, paid FROM totals WHERE paid > 0"))
        database.execute("UPDATE totals SET paid = 1e19 WHERE node = ?", [min(totals)])
    assert (
        len(totals) > 1 and network(task_of(folder, "plain"), folder=folder).ledger.results.totals() == totals
    )


def test_an_id_that_the_release_did_not_use_for_keys_is_named(network, folder):
    net = network(task_of(folder, "numbers") | {"id": "x", "share_ids": True}, folder=folder)
    warnings = summarise_task(net.coordinator.tasks["numbers"].sampler).warnings
    assert any("`id` was set after the first round" in warning for warning in warnings)

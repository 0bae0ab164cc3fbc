"""No edit has a used row asked again, and rows that are really new are asked."""

import numpy as np
import pytest

from meritnet.coordinator.ledger import Part
from meritnet.coordinator.ledger import rounds as round_store
from meritnet.coordinator.runtime.setup import prepare_change
from tests.support.data import append, write_csv

HEADER = ["id", "x", "size", "town", "day", "y"]


def rows_of(first, count=200):
    random = np.random.default_rng(first)
    return [
        {
            "id": f"{x:05}",
            "x": x,
            "size": random.normal(),
            "town": random.choice(["São Paulo", "Köln"]),
            "day": f"2027-01-{x % 28 + 1:02} 10:11:12",
            "y": random.integers(2),
        }
        for x in range(first, first + count)
    ]


class Running:
    """A task that has asked half of its 200 rows, and can ask the rest."""

    def __init__(self, network, folder, restart, name="data.csv", rows=(), **keys):
        self.folder, self.restart, self.name, self.rows = folder, restart, name, rows or rows_of(0)
        (folder / name).parent.mkdir(exist_ok=True)
        self.save(self.rows)
        self.task = {"data": name.split("/")[0], "drop": [], "rows": 50, "deadline": 1} | keys
        self.net = network(folder=folder, **self.task, max_rounds=2)
        node = self.net.node("a", lambda batch: [0] * len(batch))
        self.net.run_rounds(2)
        self.net.remove(node)
        self.net.restart(self.task | {"min_nodes": 2})
        self.used = {x for batch in node.batches for x in batch["x"].tolist()}
        assert len(self.used) == 100

    def save(self, rows, name=None):
        write_csv(self.folder / (name or self.name), list(rows[0]), [row.values() for row in rows])

    def take_up(self, **keys):
        self.task |= keys
        if self.restart or keys:
            self.net.restart(self.task | {"min_nodes": 2})
        else:
            self.net.refresh()

    def asked(self, **keys):
        """Once the change is taken up. A restart must then find no more."""
        self.take_up(**keys)
        nodes = [self.net.node(name, lambda batch: [0] * len(batch)) for name in "bc"]
        self.net.run_until(lambda: self.net.coordinator.finished)
        for node in nodes:
            self.net.remove(node)
        self.net.restart()
        assert self.net.coordinator.tasks["t"].ended
        return {x for batch in nodes[0].batches for x in batch["x"].tolist()}

    def forget_inventory(self):
        """As in a ledger that a release wrote."""
        with self.net.ledger.transaction():
            self.net.ledger.rounds.put_large_part("t", Part.INVENTORY, b"")

    @property
    def warnings(self):
        return " ".join(self.net.coordinator.tasks["t"].unused_rows)


@pytest.fixture(params=[pytest.param(False, marks=pytest.mark.long), True], ids=["running", "stopped"])
def start(request, network, tmp_path):
    return lambda **keys: Running(network, tmp_path, request.param, **keys)


EDITS = {
    "15 digits": ({}, lambda row: {"size": f"{row['size']:.15g}"}),
    "one decimal": ({}, lambda row: {"size": f"{row['size']:.1f}"}),
    "other units": ({}, lambda row: {"size": row["size"] * 2.54}),
    "other encoding": ({}, lambda row: {"town": row["town"].encode().decode("cp1252")}),
    "no seconds": ({}, lambda row: {"day": row["day"][:-3]}),
    "ids without zeros": ({"id": "id"}, lambda row: {"id": row["x"]}),
    "other ids": ({"id": "id"}, lambda row: {"id": f"c{row['x'] + 7}", "size": f"{row['size']:.1f}"}),
}


@pytest.mark.parametrize("is_from_release", [False, True])
@pytest.mark.parametrize(("keys", "edit"), EDITS.values(), ids=EDITS)
def test_an_edit_has_no_used_row_asked_again(start, keys, edit, is_from_release):
    task = start(**keys)
    if is_from_release:
        task.forget_inventory()
    task.save([row | edit(row) for row in task.rows[::-1]])
    asked = task.asked()
    assert not asked & task.used and "Undo the edit" in task.warnings
    assert task.net.coordinator.tasks["t"].blocked == "no_rows"
    task.save(task.rows + rows_of(200))
    later = task.asked()
    assert not later & (task.used | asked) and len(later | asked) > 290 and not task.warnings


@pytest.mark.parametrize("keeps_original", [False, True])
@pytest.mark.parametrize(("keys", "edit"), EDITS.values(), ids=EDITS)
@pytest.mark.long
def test_nor_has_an_edited_copy_under_another_name(start, keys, edit, keeps_original):
    task = start(name="in/a.csv", **keys)
    if not keeps_original:
        task.save(rows_of(200), "in/c.csv")
        (task.folder / "in/a.csv").unlink()
        task.take_up()
    task.save([row | edit(row) for row in task.rows], "in/b.csv")
    assert not task.asked() & task.used and "seem to be used rows" in task.warnings


def test_nor_has_a_rounded_copy_in_another_order(start):
    task = start()
    task.save(task.rows + [row | {"size": f"{row['size']:.5f}"} for row in task.rows[::-1]])
    assert task.asked() == set(range(200)) - task.used


def test_nor_have_ids_that_are_counted_again_after_sorting(start):
    task = start(id="id")
    task.save([row | {"id": f"{place:05}"} for place, row in enumerate(task.rows[::-1])])
    assert not task.asked() & task.used


def test_nor_has_one_corrected_cell(start):
    task = start()
    task.rows[min(task.used)]["size"] = 0.5
    task.save(task.rows)
    assert task.asked() == set(range(200)) - task.used


def test_nor_has_a_file_that_is_seen_half_written(start):
    task = start()
    task.save(task.rows[:190])
    task.take_up()
    task.save(task.rows[:190] + [row | {"size": 0.5} for row in task.rows[190:]])
    assert not task.asked() & task.used


def test_nor_has_a_round_that_opens_while_the_edit_is_read(network, tmp_path):
    rows = rows_of(0)
    write_csv(tmp_path / "data.csv", HEADER, [row.values() for row in rows])
    net = network(folder=tmp_path, drop=[], rows="all")
    write_csv(tmp_path / "data.csv", HEADER, [(row | {"size": 0.5}).values() for row in rows])
    samplers = prepare_change(net.setup, net.setup.loaders["t"].refresh(), net.ledger)
    node = net.node("a", lambda batch: [0] * len(batch))
    net.run_rounds(1)
    net.coordinator.configure(net.setup.with_samplers(samplers), samplers, net.moment, {})
    net.seat.wake_at = net.now
    net.run_for(3)
    net.restart()
    net.run_for(3)
    assert len(node.batches) == 1


@pytest.mark.parametrize("appended", [1, 300])
def test_later_dates_do_not_turn_the_earlier_ones_round(start, appended):
    rows = [{"x": x, "day": f"{x % 12 + 1:02}/{x // 12 % 12 + 1:02}/2027", "y": x % 2} for x in range(200)]
    task = start(rows=rows, date_order="mdy")
    append(task.folder / "data.csv", "".join(f"{200 + x},25/01/2027,1\n" for x in range(appended)))
    assert task.asked(date_order=None) == set(range(200)) - task.used
    assert "'25/01/2027' is not written like" in task.warnings


@pytest.mark.parametrize("keys", [{}, {"id": "id"}])
def test_rows_may_be_sorted_relabelled_appended_and_corrected_while_fresh(start, keys, monkeypatch):
    monkeypatch.setattr(round_store, "PIECE_BYTES", 100)
    task = start(**keys)
    rows = [row | ({"y": 1 - row["y"]} if row["x"] in task.used else {"size": 0.5}) for row in task.rows]
    task.save(sorted(rows + rows_of(200), key=lambda row: row["size"]))
    assert task.asked() == set(range(400)) - task.used and not task.warnings


def test_used_rows_may_be_deleted(start):
    task = start()
    task.save([row for row in task.rows if row["x"] not in task.used])
    assert task.asked() == set(range(200)) - task.used and not task.warnings


def test_files_may_be_rotated_out_of_a_folder(start):
    task = start(name="in/0.csv")
    for first in (200, 400, 600):
        (task.folder / f"in/{first - 200}.csv").unlink()
        task.save(rows_of(first), f"in/{first}.csv")
        assert task.asked() == set(range(first, first + 200))


def test_replaced_rows_are_asked_once_the_removed_ones_are_counted(start):
    task = start()
    task.save(rows := rows_of(200))
    assert task.asked() == set() and "set removed_rows = 100" in task.warnings
    assert task.asked(removed_rows=100) == set(range(200, 400))
    task.save([row | {"size": 0.5} for row in rows[::-1]])
    assert task.asked() == set() and "set removed_rows = 300" in task.warnings

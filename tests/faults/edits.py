"""The seeded simulation of an operator who edits the data and the configuration, and restores backups."""

import contextlib
import csv
import itertools
import shutil
import sqlite3
import tempfile
from pathlib import Path

import numpy as np

from meritnet.coordinator.runtime.setup import load_setup
from meritnet.coordinator.runtime.watermark import check_watermark
from meritnet.node.entry import Entry
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.messages import Call
from tests.faults.fragile import FragileNetwork

HEADER = ["name", "x", "region", "price", "day", "y"]
SECONDS = 14
# Each would make the reader decide otherwise, if it saw the file for the first time.
SLIPS = [{"y": "2,5"}, {"price": "1,5"}, {"price": "NA"}, {"day": "1/25/2027"}, {"y": "soon"}]
SETTINGS = [
    {"missing": ["-999"]},
    {"missing": []},
    {"missing": None},
    {"rows": 10},
    {"decimal": ","},
    {"id": "name"},
    {"id": "x"},
    {"date_order": "mdy"},
    {"drop": ["price"]},
]


def label_of(x):
    return (4001 + x) / 1000


def row_of(x):
    price = "-999" if x % 9 == 0 else f"1,{x + 100:03}"
    return dict(
        zip(
            HEADER,
            [f"r{x}", x, ["EU", "NA"][x % 2], price, f"{x % 28 + 1}/{x % 5 + 1}/2027", f"{label_of(x):.3f}"],
            strict=True,
        )
    )


class Editing(FragileNetwork):
    def __init__(self, folder, seed):
        in_folder, self.separator = seed % 2, ","
        self.path = folder / ("in/a.csv" if in_folder else "a.csv")
        self.path.parent.mkdir(exist_ok=True)
        self.numbers = itertools.count()
        self.rows, self.slips = [row_of(next(self.numbers)) for _ in range(80)], set()
        self.save()
        self.task = {
            "data": "in" if in_folder else "a.csv",
            "drop": [],
            "rows": 20,
            "interval": 1,
            "deadline": 3,
        }
        self.task["id"] = "name" if seed % 5 == 0 else None
        self.backup = None
        super().__init__(folder, [self.task], seed)

    def save(self):
        def cells(row):
            swap = str.maketrans(".,", ",.") if self.separator == ";" else {}
            return [str(cell).translate(swap) for cell in row.values()]

        with self.path.open("w", newline="") as file:
            csv.writer(file, delimiter=self.separator).writerows([HEADER, *map(cells, self.rows)])

    def add_rows(self):
        self.rows += [row_of(next(self.numbers)) for _ in range(self.random.randint(1, 40))]

    def add_slip(self):
        self.slips.add(x := next(self.numbers))
        self.rows.insert(self.random.choice([0, len(self.rows)]), row_of(x) | self.random.choice(SLIPS))

    def shuffle(self):
        self.random.shuffle(self.rows)

    def save_in_another_way(self):
        self.separator = ";" if self.separator == "," else ","

    def export_twice(self):
        if self.task["id"]:
            return  # a repeated id is an error
        if self.path.parent == self.folder:
            self.rows += self.rows[-30:]
        else:
            shutil.copy(self.path, self.path.with_stem(self.random.choice(["a (1)", "b"])))

    def edit_data(self):
        self.random.choice(
            [
                self.add_rows,
                self.add_slip,
                self.add_slip,
                self.shuffle,
                self.save_in_another_way,
                self.export_twice,
            ]
        )()
        self.save()
        if self.coordinator and self.random.random() < 0.7:
            self.seat.guard(self.refresh)
        else:
            self.crash()

    def edit_configuration(self):
        change = self.random.choice(SETTINGS)
        if not {"decimal", "date_order"} & change.keys():
            self.try_task(self.task | change)
        elif self.try_task(
            self.task | change
        ):  # it fits the files as they are now, but not after the next edit
            assert self.try_task(self.task | dict.fromkeys(change))

    def try_task(self, task):
        try:
            self.configure([task])
            load_setup(self.config, self.ledger)
        except UsageError:
            self.configure([self.task])
            return False
        self.task = task
        self.crash()
        return True

    def back_up(self):
        self.backup = self.copy()

    def restore(self):
        """If the coordinator refuses the backup, the operator finds the newest copy."""
        if self.backup:
            self.crash()
            newest = self.copy()
            self.backup.backup(self.database.connection)
            try:
                check_watermark(self.config, self.ledger)
            except UsageError as error:
                assert "would fork the chain" in str(error)
                newest.backup(self.database.connection)

    def copy(self):
        copy = self._stack.enter_context(contextlib.closing(sqlite3.connect(":memory:")))
        self.database.connection.backup(copy)
        return copy

    def restart_setup(self):
        return None  # the files are read again

    def check_rows(self):
        rounds = {entry.hash: entry for entry in map(Entry, self.messages(Call))}.values()
        asked = {entry.announcement.round: entry.decode(entry.rows)["x"] for entry in rounds}
        assert len(asked) == len(rounds), "two rounds had one number"
        every = np.concatenate(list(asked.values())).tolist()
        assert len(every) == len(set(every)), "a row was asked twice"
        for number, x in asked.items():
            labels = self.ledger.rounds.committed_truth(self.ledger.rounds.get("t", number)).labels
            assert labels.tolist() == label_of(x).tolist(), "a label changed"
        good = {row["x"] for row in self.rows} - self.slips
        assert len(good - set(every)) < 4, "good rows were never asked"


def simulate_edits(seed):
    with tempfile.TemporaryDirectory() as folder, Editing(Path(folder), seed) as net:
        net.node("a", lambda batch: label_of(batch["x"]), delay=net.random.choice([0, 0.4]))
        net.open_round()
        net.database.crash_at = net.database.steps + net.random.randint(1, 300)
        for _ in range(net.random.randint(3, 8)):
            actions = [net.edit_data] * 4 + [net.edit_configuration] * 2 + [net.back_up, net.restore]
            net.later(net.random.uniform(0, SECONDS), net.random.choice(actions))
        net.run_for(SECONDS + 7)
        net.run_to_end()
        net.check_rows()
        net.check_ledger()

"""From CSV to a task that is ready to run: a million rows, and ten thousand columns."""

import logging
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import best_time, finish, memory_mb, report
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import build_dataset, read_options
from meritnet.coordinator.tasks.loader import Loader
from meritnet.tables.reader import read_table

ROWS = 1_000_000
CELLS = 2_500_000
CONTENTS = {
    "numbers": lambda random, rows: random.normal(size=rows).round(5),
    "words": lambda random, rows: random.choice(["northern", "southern", "eastern"], rows),
    "dates": lambda random, rows: (np.datetime64("2020-01-01") + random.integers(0, 3000, rows)).astype(str),
}


def write(path):
    random = np.random.default_rng(0)
    columns = {f"amount{n}": random.normal(size=ROWS).round(5) for n in range(12)}
    columns |= {f"count{n}": random.integers(0, 10_000, ROWS) for n in range(5)}
    columns |= {
        name: random.choice(["north", "south", "east", "west"], ROWS) for name in ("home", "work", "y")
    }
    pl.DataFrame(columns).write_csv(path)


def task_of_width(folder, content, width):
    random, rows = np.random.default_rng(0), CELLS // width
    task = TaskConfig(name="t", data=Path(folder, f"{width}.csv"), label="y")
    columns = {f"c{n}": CONTENTS[content](random, rows) for n in range(width - 1)}
    pl.DataFrame(columns | {"y": random.integers(0, 2, rows)}).write_csv(task.data)
    return task


def load_time(task):
    start = time.process_time()
    Loader(task, False, None, {})
    return time.process_time() - start


def report_width():
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        for content in CONTENTS:
            tasks = [task_of_width(folder, content, width) for width in (100, 10_000)]
            # In turns, so that a busy spell of the machine slows both.
            narrow, wide = np.median([list(map(load_time, tasks)) for _ in range(5)], axis=0)
            beside = f"{wide:.2f} s against {narrow:.2f} s"
            report(
                f"the same {content} in 10,000 columns, over 100", wide / narrow, "x", most=2, beside=beside
            )


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="       %(message)s")
    with tempfile.TemporaryDirectory() as folder:
        task = TaskConfig(name="t", data=Path(folder, "data.csv"), label="y")
        writer = multiprocessing.get_context("spawn").Process(target=write, args=(task.data,))
        writer.start()
        writer.join()
        before, start = memory_mb(field="VmRSS"), time.perf_counter()
        table = read_table(task.data, read_options(task))
        read = time.perf_counter() - start
        build_dataset(task, table)
        seconds, added = time.perf_counter() - start, memory_mb() - before
        size = sum(column.estimated_size("mb") for column in table.columns.values())
        bare = best_time(lambda: pl.read_csv(task.data), 1)
    report(
        "load 1,000,000 rows x 20 columns",
        seconds,
        " s",
        most=5,
        beside=f"reading {read:.2f} s; bare Polars {bare:.2f} s",
    )
    report(
        "memory added, over the table's size",
        added / size,
        "x",
        most=3,
        beside=f"{added:.0f} MB for {size:.0f} MB",
    )
    report_width()
    finish()

"""A million rows by 20 columns, from CSV to a task that is ready to run."""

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
from meritnet.tables.reader import read_table

ROWS = 1_000_000


def write(path):
    random = np.random.default_rng(0)
    columns = {f"amount{n}": random.normal(size=ROWS).round(5) for n in range(12)}
    columns |= {f"count{n}": random.integers(0, 10_000, ROWS) for n in range(5)}
    columns |= {
        name: random.choice(["north", "south", "east", "west"], ROWS) for name in ("home", "work", "y")
    }
    pl.DataFrame(columns).write_csv(path)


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
    finish()

"""Short columns are read together. Each must come out as it would by itself."""

import numpy as np
import pytest

from meritnet.coordinator.datasets import row_keys
from meritnet.tables import column_batches, delimited
from meritnet.tables.formats import TableFormat
from meritnet.tables.reader import read_table
from meritnet.tables.table import ReadOptions
from tests.support.data import write_csv

COLUMNS = [
    ["1", "-20", "300"],
    ["1.5", "2", "-3e4"],
    ["1.234", "22.500", "3"],
    ["1,234.5", "$2", "(3)"],
    ["50%", "2.5%"],
    ["007", "8"],
    ["true", "False"],
    ["red", " green ", "cat_3"],
    ["red", "blue", "1"],
    ["2027-01-25", "2027-02-01"],
    ["25/01/2027", "01/02/2027"],
    ["1/25/2027", "12/13/2027", "2/3/2027 10:30"],
    ["12/25/2027", "11/13/2027", "12/13/2027", "2/3/2027"],
    ["3 March 2027", "4 April 2027"],
    ["in March 2027", "in April 2027"],
    [""],
]


def random_table(path, width, missing):
    random = np.random.default_rng(0)
    columns = []
    for _ in range(width):
        cells = COLUMNS[random.integers(len(COLUMNS))]
        gaps = random.choice(["", "NA", "nan", *(missing or ()), cells[0]], 2)
        columns.append(random.permutation([*np.resize(cells, 38), *gaps]))
    return write_csv(path, [f"c{place}" for place in range(width)], zip(*columns, strict=True))


def reading(path, **options):
    first = read_table(path, ReadOptions(format=TableFormat(), **options))
    for table in (first, read_table(path, ReadOptions(format=first.format, **options))):
        yield {name: (values.dtype, values.to_list()) for name, values in table.columns.items()}
        yield (
            table.notes,
            table.format,
            table.date_formats,
            row_keys.row_hashes(table, table.columns).tolist(),
        )


@pytest.mark.long
@pytest.mark.parametrize("missing", [None, ["-999"]])
def test_columns_are_read_together_as_they_are_alone(tmp_path, monkeypatch, missing):
    path, options = random_table(tmp_path / "d.csv", 50, missing), {"missing": missing}
    together = list(reading(path, **options))
    for module in (column_batches, row_keys):
        monkeypatch.setattr(module, "SHORT_ROWS", 0)
    assert together == list(reading(path, **options))


def test_one_rare_cell_decides_how_a_column_of_dates_is_spelt(tmp_path):
    rows = [["12/25/2027"] * 3] * 50
    rows[1] = ["2/3/2027", "02/03/2027", "2027-02-03"]
    table = read_table(write_csv(tmp_path / "d.csv", ["short", "padded", "mixed"], rows))
    assert table.date_formats == {"short": "%-m/%-d/%Y", "padded": "%m/%d/%Y"}


def test_a_very_wide_file_is_read_whole(tmp_path):
    values = np.arange(100 * (width := 2 * delimited.WIDE)).reshape(100, width)
    table = read_table(
        write_csv(tmp_path / "d.csv", [f"c{place}" for place in range(width)], values.tolist())
    )
    assert (np.column_stack([column.to_numpy() for column in table.columns.values()]) == values).all()

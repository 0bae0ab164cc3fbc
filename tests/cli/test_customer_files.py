"""A customer's file, whose answers must stay in line with its rows."""

import pandas
import pytest

from meritnet.cli.customer_files import read_rows
from meritnet.cli.options import ReadingOptions
from meritnet.protocol.wire.messages import ColumnType


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz", "rows.parquet"])
def test_a_blank_text_in_the_only_column_keeps_its_place(tmp_path, caplog, name):
    texts = ["", "a b", None, "", 'c\n"\nd', "e", ""]
    frame, path = pandas.DataFrame({"text": texts}), tmp_path / name
    frame.to_parquet(path) if name.endswith("parquet") else frame.to_csv(path, index=False)
    rows = read_rows(path, [ColumnType(name="text", type="text")], "t", ReadingOptions())
    assert (rows.ids, rows.left_out) == ([1, 2, 3, 4, 5, 6, 7], {0, 2, 3, 6})
    assert rows.columns["text"].tolist() == list(filter(None, texts))
    assert ("row 1," if name.endswith("parquet") else "line 2,") in caplog.text

import csv
import io

import pytest

from meritnet.tables.csv_output import csv_text


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("name", ["=1+1", "x;=1+1", "x;=1+1;", "x\t @a", 'x;"=1+1"', "x\n-1+1", "x,=1"])
def test_no_spreadsheet_finds_a_formula_whatever_its_separator(name, separator):
    cells = [
        cell for row in csv.reader(io.StringIO(csv_text([[name, 1]])), delimiter=separator) for cell in row
    ]
    assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


def test_plain_text_and_numbers_stay_as_they_are():
    assert csv_text([["a b", "-1", -2, None], ["a;b", 1]]) == 'a b,-1,-2,\r\n"a;b","1"\r\n'

"""Files that are ordinary for the programs that write them, but easy to misread."""

import csv
import gzip
import io
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.tables.ids import find_ids


def column(table, name):
    return table.series(name).to_list()


@pytest.mark.parametrize(
    "content",
    [
        "x;y\n-200,0;1\n2,5;2\n-200;3\n",
        "x,y\n-200.0,1\n2.5,2\n-2e2,3\n",
        '{"x":-200.0}\n{"x":2.5}\n{"x":-200}\n',
    ],
)
def test_a_missing_number_is_missing_in_every_spelling(read, content):
    assert column(read(content, missing=["-200"]), "x") == [None, 2.5, None]


def test_a_missing_number_in_a_typed_file(read):
    pl.DataFrame({"x": [-200.0, 2.5]}).write_parquet(content := io.BytesIO())
    assert column(read(content.getvalue(), missing=["-200"]), "x") == [None, 2.5]


@pytest.mark.parametrize(
    ("wanted", "among", "places"),
    [
        (["1461", "7"], ["7.0", "1461.0"], [1, 0]),
        (["1461.00", "7.0"], ["7", "1461"], [1, 0]),
        (["1", "1.0"], ["1.0", "1"], [1, 0]),
        (["1", "1.0"], ["1"], [0, -1]),
        (["007", "1.5"], ["7.0", "1.50"], [-1, -1]),
    ],
)
def test_whole_ids_match_with_or_without_decimal_zeros(wanted, among, places):
    assert find_ids(pl.Series(wanted), pl.Series(among)).tolist() == places


@pytest.mark.parametrize("cell", ['"Fine" she said', '"Unclosed', 'a 5" nail', '"a" and "b"'])
def test_quotes_in_a_tsv_file_are_text(read, cell):
    table = read(f"text\ty\n{cell}\t1\nplain\t2\n{cell}\t3\n")
    assert column(table, "text") == [cell, "plain", cell] and column(table, "y") == [1, 2, 3]


def test_columns_that_spaces_separate(read):
    table = read(' x     town      y\n 1.5   "New York"  a\n12.25  Ulm       b  \n', labels=["y"])
    assert [column(table, name) for name in table.columns] == [[1.5, 12.25], ["New York", "Ulm"], ["a", "b"]]


def test_sentences_are_one_column(read):
    assert column(read("text\nso very good\nnot that good\n"), "text") == ["so very good", "not that good"]


@given(st.lists(st.text('ab", \n', min_size=1).map(lambda text: f"x{text}x"), min_size=1, max_size=4))
def test_quoted_cells_are_read_as_written(read, cells):
    cells = ['say "hi" , ok', "two\nlines", *cells]
    csv.writer(content := io.StringIO()).writerows([("text", "y"), *((cell, 1) for cell in cells)])
    assert column(read(content.getvalue(), labels=["y"]), "text") == cells


@pytest.mark.parametrize(
    ("cells", "order", "days"),
    [
        (["01.02.2027", "01.03.2027"], "mdy", [(1, 2), (1, 3)]),
        (["01.02.27", "01.03.27"], "mdy", [(1, 2), (1, 3)]),
        (["01.02.2027", "01.03.2027"], None, [(2, 1), (3, 1)]),
        (['"Sept 5, 2027"', '"Oct 6, 2027"'], None, [(9, 5), (10, 6)]),
        (["2027-01-25", "26 Jan 2027"], None, [(1, 25), (1, 26)]),
    ],
)
def test_dates(read, cells, order, days):
    table = read("day,y\n" + "".join(f"{cell},1\n" for cell in cells), date_order=order)
    assert column(table, "day") == [datetime(2027, *day) for day in days]


def test_dates_that_cannot_be_read_get_a_note(read):
    table = read("day,y\n5th of May 2027,1\n6th of May 2027,2\n")
    assert any("write them as 2027-01-25" in note for note in table.notes)


@pytest.mark.parametrize("word", ["„Spaß“", "Fuß…", "«CAFÉ»"])
def test_windows_1252_that_is_partly_valid_utf_8(read, word):
    assert column(read(f"text,y\n{word},1\nKöln,2\n".encode("cp1252")), "text") == [word, "Köln"]


@pytest.mark.parametrize("title", ["Churned,by month", "Churned,by month,2027", "churned"])
def test_a_title_that_names_the_label_is_passed_over(read, title):
    table = read(f"{title}\nx,z,churned\n1,2,0\n3,4,1\n5,6,0\n", labels=["churned"])
    assert list(table.columns) == ["x", "z", "churned"] and column(table, "churned") == [0, 1, 0]


@pytest.mark.parametrize("before", ["", "x,y\n1,2\n"])
def test_a_line_just_over_the_limit(read, before):
    with pytest.raises(UsageError, match=f"{limits.MAX_LINE_CHARS:,} characters"):
        read(before + "a" * (limits.MAX_LINE_CHARS + 10) + "\n3,4\n")


@pytest.mark.parametrize(("blocks", "limit"), [(32, "200 times its packed size"), (400, "limit of 4,")])
def test_a_gzip_that_unpacks_to_too_much_is_refused(read, blocks, limit):
    with pytest.raises(UsageError, match=limit):
        read(gzip.compress(b"1,2\n" * 4 * limits.MB) * blocks)


@pytest.mark.parametrize(
    ("content", "options", "value"),
    [
        ("x,y\n01.02.2027,1\n", {"date_order": "mdy"}, datetime(2027, 2, 1)),
        ("x,y\n-200.0,1\n", {"missing": ["-200"]}, -200),
        ('x,y\n"Sept 5, 2027",1\n', {}, "Sept 5, 2027"),
        ('x,y\n"say ""hi"" , ok",1\n"a\nb",2\n', {}, 'say "hi", ok'),
    ],
)
def test_a_task_that_began_with_the_first_reader_keeps_its_values(read, content, options, value):
    assert column(read(content, version=1, **options), "x")[0] == value
    assert column(read(content, **options), "x")[0] != value

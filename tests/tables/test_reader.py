import csv
import datetime
import gzip
import io
import json

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from meritnet.protocol.errors import UsageError
from meritnet.tables import decoding
from meritnet.tables.folders import join_tables
from meritnet.tables.reader import infer_type, read_table
from meritnet.tables.table import ReadOptions

CLEAN = """\
id,size,town,new,day,y
7,1234.5,Köln,true,2027-01-25,a
07,,Évry,false,2027-02-01,b
007,0.25,Ulm,,2027-03-09,a
"""
EXPECTED = {
    "id": ["7", "07", "007"],
    "size": [1234.5, None, 0.25],
    "town": ["Köln", "Évry", "Ulm"],
    "new": [True, False, None],
    "day": [datetime.datetime(2027, 1, 25), datetime.datetime(2027, 2, 1), datetime.datetime(2027, 3, 9)],
    "y": ["a", "b", "a"],
}
ROWS = [dict(zip(EXPECTED, row, strict=True)) for row in zip(*EXPECTED.values(), strict=True)]
KNOWN = ReadOptions(text=["id"], labels=["y"])


def values(table):
    return {
        name.lower(): list(column) for name, column in table.columns.items() if name != table.index_column
    }


def each_line(change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(CLEAN.splitlines()))


def written(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def workbook(content, rows=None):
    with xlsxwriter.Workbook(content, {"default_date_format": "dd.mm.yyyy"}) as book:
        book.add_worksheet("About").write(0, 0, "Exported for review")
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Quarterly report")
        for number, row in enumerate(rows or [list(EXPECTED), *(row.values() for row in ROWS)]):
            sheet.write_row(2 + number, 1, list(row))


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.50"'),
    "thousands spaces": CLEAN.replace("1234", "1\u202f234"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("0.25", "$0.25"),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "spaces after separators": CLEAN.replace(",", ", "),
    "quotes and spaces": each_line(lambda _, line: " , ".join(f'"{cell}"' for cell in line.split(","))),
    "a quoted header": each_line(
        lambda number, line: line if number else '"' + line.replace(",", '","') + '"'
    ),
    "a title": "Quarterly report\nMade on Monday, by the office\n\n" + CLEAN,
    "a padded title": "Quarterly report,,,,,\n,,,,,\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n07", "\n\n,,,,,\n07") + "\n \n",
    "a trailing separator": CLEAN.replace("\n", ",\n"),
    "a trailing separator on rows only": each_line(lambda number, line: line + "," * bool(number)),
    "an index": each_line(lambda number, line: f"{number - 1 if number else ''},{line}"),
    "R's row names": each_line(lambda number, line: f"{number},{line}" if number else line),
    "upper-case names": each_line(
        lambda number, line: line.replace("true", "TRUE") if number else line.upper()
    ),
    "NA": CLEAN.replace("07,,", "07,NA,").replace("Ulm,", "Ulm,?"),
    "local dates": CLEAN.replace("2027-01-25", "25/1/2027")
    .replace("2027-02-01", "1/2/2027")
    .replace("2027-03-09", "9/3/2027"),
    "an offset": CLEAN.replace("2027-01-25", "2027-01-25T02:00:00+02:00"),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": "\n".join(
        json.dumps({k: v for k, v in row.items() if v is not None}, default=str) for row in ROWS
    ),
    "a JSON list": json.dumps(ROWS, default=str, indent=1),
    "Parquet": written(pl.DataFrame(EXPECTED).with_columns(pl.col("y").cast(pl.Categorical)).write_parquet),
    "xlsx": written(workbook),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [KNOWN, ReadOptions()], ids=["names known", "nothing known"])
def test_every_form_reads_as_the_clean_file(read, form, options):
    assert values(read(FORMS[form], options)) == EXPECTED


def test_a_file_without_a_header_is_named_by_position(read):
    table = read(CLEAN.split("\n", 1)[1], labels=["6"])
    assert values(table) == {str(place + 1): column for place, column in enumerate(EXPECTED.values())}
    assert "no header" in table.notes[-1]


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("y\n1,5\n2,25\n", {"labels": ["y"]}, [1.5, 2.25]),
        ("y\nred, dark\nblue\n", {"labels": ["y"]}, ["red, dark", "blue"]),
        ("x;y\n0,5;1.234\n1;2.500\n", {}, [1234, 2500]),
        ("x;y\n0.5;1.234\n1;2.500\n", {}, [1.234, 2.5]),
        ("x;y\n1;1.234\n2;2.500\n", {"decimal": ","}, [1234, 2500]),
        ("x,y\n1,12.5%\n2,7%\n", {}, [0.125, 0.07]),
        ("x,y\n1,NA\n2,EU\n", {}, ["NA", "EU"]),
        ("x,y\nNA,NA\n2,EU\n", {}, [None, "EU"]),
        ("x,y\nNA,NA\n2,EU\n", {"missing": []}, ["NA", "EU"]),
        ("x,y\n1,NA\n2,EU\n", {"missing": ["NA"]}, [None, "EU"]),
        ("x,y\n1,-999\n2,3\n", {"missing": ["-999"]}, [None, 3]),
        ('x,y\n1,"two\nlines"\n2,5" nail\n', {}, ["two\nlines", '5" nail']),
        # Row keys depend on both: a space after a doubled quote is lost only beside irregular lines.
        ('x,y\n1,"a ""b"" , c"\n', {}, ['a "b" , c']),
        ('x,y\n1,"a ""b"" , c"\n\n', {}, ['a "b" , c']),
        ("x,y\n1,1/2/70\n", {"date_order": "dmy"}, [datetime.datetime(1970, 2, 1)]),
        ("x,y\n1,2027-01-02\n", {"date_order": "dmy"}, [datetime.datetime(2027, 1, 2)]),
        ("x,y\n1,01/02/2027\n", {"date_order": "mdy"}, [datetime.datetime(2027, 1, 2)]),
    ],
)
def test_readings(read, content, settings, expected):
    assert values(read(content, **settings))["y"] == expected


def test_it_says_which_reading_of_na_was_taken(read):
    assert "read as a value" in read("x,y\n1,NA\n2,EU\n").notes[0]
    assert "read as missing" in read("x,y\nNA,NA\n2,EU\n").notes[0]


def test_a_table_knows_whether_it_kept_a_word_for_missing(read, tmp_path):
    kept, missing = read("x,y\n1,NA\n2,EU\n"), read("x,y\nNA,NA\n2,EU\n")
    assert kept.kept_missing_words and read('{"y": "NA"}\n{"y": "EU"}\n').kept_missing_words
    assert not missing.kept_missing_words
    assert not read("x,y\n1,NA\n2,EU\n", missing=[]).kept_missing_words
    assert join_tables(tmp_path, {tmp_path / "a": missing, tmp_path / "b": kept}, []).kept_missing_words


def test_one_text_column_can_be_typed_later(read):
    table = read("size,day\n1.234,01/02/2027\n", text=["size", "day"])
    options = ReadOptions(date_order="dmy")
    typed = [infer_type(name, table.series(name), options, table.origin).item() for name in table.columns]
    assert typed == [1.234, datetime.datetime(2027, 2, 1)]


def test_a_time_with_a_zone_becomes_utc(read):
    times = pl.Series([datetime.datetime(2027, 1, 1, 12)])
    frame = pl.DataFrame({"plain": times, "zoned": times.dt.replace_time_zone("Europe/Berlin")})
    assert values(read(written(frame.write_parquet))) == {
        "plain": [datetime.datetime(2027, 1, 1, 12)],
        "zoned": [datetime.datetime(2027, 1, 1, 11)],
    }


NUMBERS = "x,y\n" + "1,2\n" * 9


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (NUMBERS + "1\n", "line 11: 1 cells where the others have 2, so column 'y' is missing"),
        (NUMBERS + "1,2,3\n", "line 11: 3 cells"),
        (NUMBERS + '1,"2\n3,4\n', "line 11: a quote opens"),
        ("Title\n\n" + NUMBERS + "1,2O\n", "line 13, column 'y': '2O' is not a number"),
        ("x;y\n1;1.234\n2;2.500\n", "line 2, column 'y': '1.234' could be 1.234 or 1234"),
        (
            "x;y\n1;1.5\n2;2.5\n3;2,5\n",
            "line 4, column 'y': '2,5' and '1.5' (line 2) use different decimal marks",
        ),
        ("x,y\n1,01/02/2027\n", "line 2, column 'y': in '01/02/2027' either the day or the month"),
        (
            "x,y\n" + "1,2027-01-01\n" * 9 + "1,2027-02-30\n",
            "line 11, column 'y': '2027-02-30' is not a date",
        ),
        ("x,x\n1,2\n", "names 2 columns 'x'"),
        ("x,y\n1,é\n".encode() + b"2,\xe9\n", "line 3: not utf-8"),
        (gzip.compress(NUMBERS.encode())[:-9], "incomplete gzip"),
        ('{"x": 1}\n{"x": }\n', "line 2, column 7: not JSON"),
        ('{"x": [1]}\n{"x": [1, 2]}\n', "line 2, column 'x': a nested value"),
        (FORMS["Parquet"][:-20], "damaged"),
        (FORMS["xlsx"][:-200], "damaged"),
        (written(lambda file: np.savez(file, x=np.array([{}]))), "not safe to load"),
        (written(lambda file: np.savez(file, x=np.zeros(3), y=np.zeros(2))), "one entry a row"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_or_ambiguous_file_is_refused_with_its_place(read, content, message):
    with pytest.raises(UsageError) as caught:
        read(content)
    assert message in str(caught.value) and "data" in str(caught.value)


def test_a_workbook_keeps_every_digit(read):
    numbers = [0.1234567890123456, 1e-12, 1.234]
    assert (
        values(read(written(lambda file: workbook(file, [["x", "y"], *enumerate(numbers)])), labels=["y"]))[
            "y"
        ]
        == numbers
    )


def test_tensors(read):
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    table = read(written(lambda file: np.savez_compressed(file, image=images, y=np.array([["a"], ["b"]]))))
    np.testing.assert_array_equal(table.take("image", np.array([1])), images[1:], strict=True)
    assert list(table.series("y")) == ["a", "b"]
    assert read(written(pl.DataFrame({"v": [[1.0, 2.0], [3.0, 4.0]]}).write_parquet)).columns["v"].shape == (
        2,
        2,
    )


def test_a_column_is_judged_by_all_its_blocks(read, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 16)
    table = read("a,b,c\n" + "1,1.50,1\n" * 20 + '2.5,007,"1,000"\n')
    assert [column[-2:].to_list() for column in table.columns.values()] == [
        [1, 2.5],
        ["1.50", "007"],
        [1, 1000],
    ]


WORDS = st.text('abé ,;"\n|', min_size=0, max_size=6).map(lambda text: f"w{text}w")
CELLS = [
    st.integers(-(10**9), 10**9),
    st.integers(-(10**7), 10**7).map(lambda n: n / 100 + 0.0625),
    WORDS,
    st.booleans(),
]


@given(
    data=st.data(),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    habits=st.sets(st.sampled_from(["comma", "thousands", "title", "trailing", "gzip", "small blocks"])),
)
def test_random_tables_in_random_dialects(
    tmp_path_factory, data, separator, encoding, ending, quoting, habits
):
    rows = data.draw(st.integers(1, 12))
    kinds = data.draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
    table = {
        f"c{place}": data.draw(st.lists(st.none() | kind, min_size=rows, max_size=rows))
        for place, kind in enumerate(kinds)
    }
    table["y"] = [row + 0.5 for row in range(rows)]

    def spell(value):
        if type(value) not in (int, float):
            return value
        text = format(value, ",") if "thousands" in habits else str(value)
        return text.translate(str.maketrans(",.", ".,")) if "comma" in habits else text

    text = io.StringIO(newline="")
    lines = [list(table), *(list(map(spell, row)) for row in zip(*table.values(), strict=True))]
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows(
        [["A title"], []] * ("title" in habits) + [line + [""] * ("trailing" in habits) for line in lines]
    )
    content = text.getvalue().replace("\n", ending).encode(encoding)
    path = tmp_path_factory.mktemp("table") / "data"
    path.write_bytes(gzip.compress(content) if "gzip" in habits else content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "BLOCK_BYTES", 32 if "small blocks" in habits else 4096)
        assert values(read_table(path, ReadOptions(labels=["y"]))) == table

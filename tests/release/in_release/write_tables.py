"""Tables without an id, saved in many ways, and the key of each of their rows.

make_fixtures.py runs this on the release, so the imports are the release's and must not follow a renaming.
"""

import codecs
import gzip
import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter

from meritnet.coordinator.config import Config
from meritnet.coordinator.setup import load_setup

FOLDER = Path("tables")


def text(header, *rows, separator=",", end="\n"):
    """Cells are parted by bars here, and each row gains its label."""
    lines = [f"{header}|y", *(f"{row}|{'ab'[number % 2]}" for number, row in enumerate(rows))]
    return "".join(line.replace("|", separator) + end for line in lines)


PEOPLE = (
    "name|age|height|member",
    "Zoë|31|1.72|true",
    "Müller|45|1.8|false",
    "Œuvre €|27|-0.5|TRUE",
    "Al|0|1e3|",
)
TEXTS = {
    "commas.csv": text(*PEOPLE),
    "tabs.tsv": text(*PEOPLE, separator="\t"),
    "bars.txt": text(*PEOPLE, separator="|"),
    "utf-16.csv": codecs.BOM_UTF16_LE + text(*PEOPLE, separator="\t", end="\r\n").encode("utf-16-le"),
    "windows-1252.csv": text(*PEOPLE).encode("cp1252"),
    "bom-crlf.csv": text(*PEOPLE, end="\r\n").encode("utf-8-sig"),
    "gzipped.csv.gz": gzip.compress(text(*PEOPLE).encode(), mtime=0),
    "title.csv": "Members, spring\n\n" + text(*PEOPLE) + "\n",
    "semicolons.csv": text(
        "town|price|area", "Köln|1.234,5|12,25", "Graz|-7,125|3", "Bern|980|0,5", separator=";"
    ),
    "quoted.csv": text("note|n", '"one\ntwo"|1', '"one\r\ntwo"|2', '"say ""hi"", then go"|3', '" kept? "|4'),
    "padded.csv": text(" name | n ", "  Ann  |  1 ", "Bo\t| 2.50", "two  words|3  ", "\xa0Cy\xa0|4"),
    "missing.csv": text(
        "n|region|flag", "1|NA|true", "NA|EU|?", "n/a|null|false", "-||None", "2.5|None|true"
    ),
    "missing-words.csv": text("n|region", "1|NA", "2|EU", "3|", "4|N/A"),
    "missing-listed.csv": text("n|region", "1|NA", "-999|EU", "3|unknown", "4|AS"),
    "dates.csv": text(
        "iso|dots|slashes|american|short|named|spelled",
        "2024-02-29|29.02.2024|29/02/2024|2/29/2024|29.02.24|29-Feb-24|February 29 2024",
        "1969-12-31|31.12.1969|31/12/1969|12/31/1969|31.12.69|31-Dec-69|December 31 1969",
        "2031-01-02|2.1.2031|02/01/2031|1/2/2031|02.01.31|2-Jan-31|Jan 2 2031",
    ),
    "dates-day-first.csv": text("day", "01/02/2027", "03/04/2027", "05/06/2027"),
    "times.csv": text(
        "offset|local|clock",
        "2024-03-31T02:30:00+02:00|2024-03-31 02:30|3/31/2024 2:30 PM",
        "2024-03-31T00:30:00.250Z|2024-03-31 23:59:59.5|4/1/2024 12:00:01 AM",
        "2024-03-30T19:00:00-05:30|2024-04-01|4/2/2024 11:15 AM",
    ),
    "money.csv": text(
        "share|dollars|euros|count",
        '12.3%|"$1,200.50"|7 €|"1,000,000"',
        "7%|$0.99|12.5 €|12",
        '-0.07%|-$3|0 €|"2,500"',
    ),
    "codes.csv": text("code|large|zero", "007|9007199254740993|0.0", "07|12|-0.0", "7|-5|0"),
    "kept-as-text.csv": text("ticket|n", "1.0|1", "1.00|1", "1|1"),
    "repeated.csv": text("n|word", "1|x", "1|x", "2|x", "1|x", "|x", "|x", "2|x"),
    "empty-column.csv": text("n|nothing", "1|", "2|", "3|"),
    "index.csv": text("|n", "0|5", "1|6", "2|7"),
    "no-header.csv": "1.5,2,0\n2.5,3,1\n3.5,4,0\n",
    "dropped.csv": text("n|note|m", "1|a|4", "2|b|5", "3|c|6"),
    "lines.jsonl": (
        '{"n": 1, "word": "é", "day": "2024-02-29", "flag": true, "point": [1, 2.5], "y": "a"}\n'
        '{"n": 2.5, "word": null, "day": "2024-03-01", "flag": false, "point": [0, -1], "y": "b"}\n'
        '{"word": " 12 ", "point": [3, 4], "y": "a"}\n'
    ),
    "list.json": '[{"n": "1", "m": 0.1, "y": "a"}, {"n": "2", "m": 1e-7, "y": "b"}]\n',
}
SETTINGS = {
    "missing-listed.csv": {"missing": ["-999", "unknown"]},
    "dates-day-first.csv": {"date_order": "dmy"},
    "kept-as-text.csv": {"text": ["ticket"]},
    "no-header.csv": {"label": "3"},
    "dropped.csv": {"drop": ["note"]},
}

FOLDER.mkdir()
for name, content in TEXTS.items():
    (FOLDER / name).write_bytes(content if isinstance(content, bytes) else content.encode())

moments = [datetime(2024, 2, 29, 12, 30), datetime(1999, 12, 31, 23, 59, 59), None]
pl.DataFrame(
    {
        "whole": pl.Series([1, None, -3], dtype=pl.Int16),
        "real": pl.Series([0.1, float("nan"), None], dtype=pl.Float32),
        "exact": [Decimal("1.10"), Decimal("2.25"), None],
        "word": ["a", "", None],
        "kind": pl.Series(["u", "v", "u"], dtype=pl.Categorical),
        "flag": [True, None, False],
        "day": [date(2024, 2, 29), None, date(1960, 1, 1)],
        "zoned": pl.Series(moments).dt.replace_time_zone("Europe/Berlin"),
        "point": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.5]],
        "y": ["a", "b", "a"],
    }
).write_parquet(FOLDER / "typed.parquet")

with xlsxwriter.Workbook(FOLDER / "book.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
    book.add_worksheet("About").write(0, 0, "The data is on the next sheet")
    sheet = book.add_worksheet("Data")
    sheet.write(0, 0, "Members")
    cells = [["name", "n", "when", "flag", "code", "y"]]
    cells += zip(
        ["Zoë", " Al ", None],
        [1, 0.1, None],
        moments,
        [True, False, True],
        ["007", 7, "x"],
        "aba",
        strict=True,
    )
    for number, row in enumerate(cells):
        sheet.write_row(2 + number, 0, row)

np.savez(
    FOLDER / "arrays.npz",
    image=np.arange(24, dtype=np.uint8).reshape(3, 2, 4),
    sound=np.linspace(0, 1, 6, dtype=np.float32).reshape(3, 2),
    n=np.array([0.5, np.nan, 2]),
    word=np.array(["a", "é", ""]),
    day=np.array(["2024-02-29", "NaT", "1960-01-01"], "M8[D]"),
    y=np.array([0, 1, 0]),
)

known = {}
for path in sorted(FOLDER.iterdir()):
    task = {"name": "t", "data": path.name, "label": "y"} | SETTINGS.get(path.name, {})
    config = Config.model_validate({"task": [task]}, context={"folder": FOLDER})
    dataset = load_setup(config, None).plans["t"].dataset
    keys = [f"{key:016x}" for key in dataset.keys.tolist()]
    known[path.name] = {"task": task, "columns": dataset.imprint.scheme, "keys": keys}
Path("row_keys.json").write_text(json.dumps(known, indent=1) + "\n")

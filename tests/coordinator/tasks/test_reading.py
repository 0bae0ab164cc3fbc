"""What was read once is read the same way later, whatever happens to the files and the configuration."""

import csv
import shutil
from datetime import date, datetime, timedelta

import numpy as np
import pytest

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from tests.support.data import append, perfect, write_csv

ONCE = {"drop": [], "rows": "all"}
SMALL = {"rows": 5}  # so that one new row is enough for a round


def start(network, folder, header, lines, model=perfect, name="data.csv", **task):
    """Runs until every row has been asked."""
    (folder / name).parent.mkdir(exist_ok=True)
    write_csv(folder / name, header, lines)
    net = network(folder=folder, **ONCE | task)
    net.task, net.batches = ONCE | task, net.node("a", model).batches
    net.run_for(10)
    return net


def asked_after_change(net, restart, column="x", **settings):
    """The rows that are asked once the change is taken up. Another restart must add nothing."""
    before = len(net.batches)
    for step in [net.refresh] * (not restart) + [lambda: net.restart(net.task | settings)] * 2:
        step()
        net.run_for(10)
    return sorted(value for batch in net.batches[before:] for value in batch[column].tolist())


def thousandths(batch):
    return batch["x"] / 1000 + 4


@pytest.fixture(params=[False, True], ids=["running", "stopped"])
def restart(request):
    return request.param


@pytest.mark.parametrize("cell", ['"2,5"', '"2,500"', "soon", "007"])
def test_a_label_that_contradicts_the_others_is_left_out_by_line(network, tmp_path, restart, caplog, cell):
    rows = [(x, f"{4 + x / 1000:.3f}") for x in range(200)]
    net = start(network, tmp_path, ["x", "y"], rows, thousandths)
    append(tmp_path / "data.csv", f"200,{cell}\n" + "".join(f"{x},4.{x}\n" for x in range(201, 300)))
    assert asked_after_change(net, restart) == list(range(201, 300))
    assert [result["nodes"][0]["payout"] for result in net.results] == [1_000_000] * 2
    assert net.results[1]["nodes"][0]["metrics"]["mae"] == pytest.approx(0)
    [warning] = net.coordinator.tasks["t"].unused_rows
    assert "data.csv, line 202, column 'y'" in warning and (restart or warning in caplog.text)


def test_more_new_rows_than_old_ones_still_do_not_change_the_old(network, tmp_path):
    net = start(network, tmp_path, ["x", "y"], [(x, f"4.{x}") for x in range(100, 200)], thousandths)
    append(tmp_path / "data.csv", "".join(f'{x},"4,5"\n' for x in range(500, 900)))
    assert asked_after_change(net, restart=True) == []
    assert net.setup.tasks["t"].dataset.labels.max() == 4.199


@pytest.mark.parametrize(
    ("cell", "line", "asked"),
    [
        (lambda x: ["EU", "NA"][x % 2], b"EU,NA,1", [None]),
        (lambda x: f"1,{x + 100}", b'"1,5",100,0', []),
        (lambda x: f"{x % 12 + 13}/{x % 7 + 1}/2027", b"3/25/2027,100,0", []),
        (lambda x: f"2027-03-{x % 28 + 1:02}", b"03/04/2027,100,0", []),
        (lambda x: f"2027-03-{x % 28 + 1:02}", b"25 March 2027,100,0", [100]),
        (lambda x: x % 3 == 0, b"maybe,100,0", []),
        (lambda x: "São", b"S\xe3o,100,0", []),
        (lambda x: "Sao", b"S\xe3o,100,0", [100]),
        (lambda x: x, b'"2,5",100,0', []),
        (lambda x: x, b'"1,234",100,0', [100]),
        (lambda x: ["a", "b", "?"][x % 3], b"a,?,1", [None]),
    ],
    ids=[
        "NA",
        "comma",
        "month first",
        "ambiguous",
        "clear",
        "boolean",
        "encoding",
        "first accent",
        "first comma",
        "first thousands",
        "?",
    ],
)
@pytest.mark.long
def test_an_appended_row_makes_no_used_row_fresh(network, tmp_path, restart, cell, line, asked):
    rows = [(cell(x), x, x % 2) for x in range(100)]
    net = start(network, tmp_path, ["a", "x", "y"], rows, lambda batch: [0] * len(batch), **SMALL)
    with (tmp_path / "data.csv").open("ab") as file:
        file.write(line + b"\n")
    assert [None if x != x else x for x in asked_after_change(net, restart)] == asked
    assert bool(net.coordinator.tasks["t"].unused_rows) == (not asked)


def test_a_utf8_row_in_a_windows_file_is_left_out(network, tmp_path):
    (tmp_path / "data.csv").write_text("a,x,y\n" + "".join(f"São,{x},{x % 2}\n" for x in range(50)), "cp1252")
    net = network(folder=tmp_path, **ONCE | SMALL)
    net.task, net.batches = ONCE | SMALL, net.node("a", perfect).batches
    net.run_for(10)
    with (tmp_path / "data.csv").open("ab") as file:
        file.write("São,50,0\n".encode() + "São,51,1\n".encode("cp1252"))
    assert asked_after_change(net, restart=True, column="a") == ["São"]
    assert "line 52: it is in another encoding" in net.coordinator.tasks["t"].unused_rows[0]


@pytest.mark.parametrize("separator", ";\t")
def test_a_file_saved_again_in_another_way_keeps_its_values(network, tmp_path, restart, separator):
    rows = [(x, f"1,{x + 100}", f"{x % 9 + 1}/{x % 28 + 1}/2027", "São", f"4.{x:03}") for x in range(150)]
    net = start(network, tmp_path, ["x", "a", "day", "town", "y"], rows[:100], thousandths)
    german = [
        (x, a.replace(",", "."), "{1}/{0}/{2}".format(*day.split("/")), town, y.replace(".", ","))
        for x, a, day, town, y in rows
    ]
    with (tmp_path / "data.csv").open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["x", "a", "day", "town", "y"], *german])
    assert asked_after_change(net, restart) == list(range(100, 150))
    assert net.results[1]["nodes"][0]["metrics"]["mae"] == pytest.approx(0)


@pytest.mark.parametrize("name", ["data.csv", "in/a.csv"])
def test_new_missing_words_reach_the_nodes_and_used_rows_stay_used(network, tmp_path, name):
    rows = [(x, [-999, 5, "NA"][x % 3], ["EU", "NA"][x % 2], x % 2) for x in range(200)]
    net = start(
        network,
        tmp_path,
        ["x", "a", "region", "y"],
        rows,
        name=name,
        data=name.split("/")[0],
        rows=100,
        max_rounds=1,
    )
    rest = sorted(set(range(200)) - set(net.batches[0]["x"].tolist()))
    assert asked_after_change(net, restart=True, missing=["-999"], max_rounds=9) == rest
    assert np.nanmin(net.batches[1]["a"]) == 5 and set(net.batches[1]["region"]) == {"EU", "NA"}
    assert asked_after_change(net, restart=True, max_rounds=9) == []


def test_a_word_that_is_then_listed_as_missing_lets_its_row_in(network, tmp_path):
    net = start(network, tmp_path, ["x", "a", "y"], [(x, x, x % 2) for x in range(50)], **SMALL)
    append(tmp_path / "data.csv", "50,unknown,0\n")
    assert asked_after_change(net, restart=False) == []
    assert asked_after_change(net, restart=True, missing=["unknown"]) == [50]


def test_a_listed_class_may_join_numbers(network, tmp_path):
    net = start(network, tmp_path, ["x", "y"], [(x, x % 2) for x in range(50)], **SMALL)
    append(tmp_path / "data.csv", "50,many\n")
    assert asked_after_change(net, restart=True, classes=[0, 1, "many"]) == [50]


@pytest.mark.parametrize(
    ("first", "change"),
    [({}, {"decimal": ","}), ({"date_order": "dmy"}, {"date_order": "mdy"})],
)
def test_a_setting_that_would_change_what_was_read_is_refused(network, tmp_path, first, change):
    rows = [(x, f"{x % 5 + 1}/{x % 6 + 6}/2027" if first else "", f"4.{x}") for x in range(100, 200)]
    net = start(network, tmp_path, ["x", "day", "y"], rows, thousandths, **first)
    with pytest.raises(UsageError, match="would change values that have been read with"):
        net.restart(net.task | change)
    assert asked_after_change(net, restart=True, date_order=None) == []


def test_a_folders_new_file_is_read_like_the_first(network, tmp_path, restart):
    rows = [(x, f"4,{x}".rstrip("0")) for x in range(101, 200)]
    net = start(network, tmp_path, ["x", "y"], rows, thousandths, name="in/a.csv", data="in")
    write_csv(tmp_path / "in/b.csv", ["x", "y"], [(x, f"4,{x}") for x in range(200, 300)])
    assert asked_after_change(net, restart) == list(range(200, 300))
    assert net.results[1]["nodes"][0]["metrics"]["mae"] == pytest.approx(0)


@pytest.mark.parametrize("values", [1000, 7], ids=["distinct rows", "few values"])
@pytest.mark.parametrize("name", ["a (1).csv", "b.csv"])
@pytest.mark.long
def test_the_same_export_twice_adds_only_its_new_rows(network, tmp_path, restart, values, name):
    rows = [(x % values, x % values % 2) for x in range(160)]
    net = start(network, tmp_path, ["x", "y"], rows[:100], name="in/a.csv", data="in")
    shutil.copy(tmp_path / "in/a.csv", tmp_path / "in" / name)
    assert asked_after_change(net, restart) == []
    assert "repeats the 100 rows of a" in net.coordinator.tasks["t"].unused_rows[0]
    write_csv(tmp_path / "in/c.csv", ["x", "y"], rows)
    assert len(asked_after_change(net, restart)) == 60


def test_rows_that_are_appended_twice_are_left_out_unless_repeats_are_wanted(network, tmp_path):
    net = start(network, tmp_path, ["x", "y"], [(x, x % 2) for x in [*range(200), 7]], **SMALL)
    assert sum(map(len, net.batches)) == 201
    append(tmp_path / "data.csv", "".join(f"{x},{x % 2}\n" for x in range(150, 250)))
    assert asked_after_change(net, restart=False) == list(range(200, 250))
    assert asked_after_change(net, restart=True, keep_repeats=True) == list(range(150, 200))


def test_an_index_that_starts_again_is_still_no_feature(network, tmp_path):
    net = start(network, tmp_path, ["", "x", "y"], [(x, x, x % 2) for x in range(50)], **SMALL)
    append(tmp_path / "data.csv", "0,50,0\n1,51,1\n")
    assert asked_after_change(net, restart=True) == [50, 51] and list(net.batches[-1].columns) == ["x"]


@pytest.mark.parametrize(("first", "later"), [("a", "b"), (None, "a"), ("a", None)])
def test_a_change_of_id_is_refused(network, tmp_path, first, later):
    net = start(
        network, tmp_path, ["a", "b", "x", "y"], [(x, 99 - x, x, x % 2) for x in range(100)], id=first
    )
    with pytest.raises(UsageError, match="knows its used rows that way"):
        net.restart(net.task | {"id": later})


def test_replaced_work_gets_ids_of_its_own(network, tmp_path, restart):
    def rows(first):
        return [(x, x % 2 if x % 300 >= 100 else "") for x in range(first, first + 300)]

    net = start(network, tmp_path, ["x", "y"], rows(0), consensus_file="answers.csv", rows=300)
    write_csv(tmp_path / "data.csv", ["x", "y"], rows(300))
    assert asked_after_change(net, restart) == []
    asked_after_change(net, restart=True, removed_rows=len({x for one in net.batches for x in one["x"]}))
    with (tmp_path / "answers.csv").open(newline="") as file:
        ids = [line["id"] for line in csv.DictReader(file)]
    assert sorted(ids) == sorted(f"{number}{turn}" for number in range(1, 101) for turn in ("", "#2"))


@pytest.mark.parametrize("typo", ["2207-01-11", "2028-01-11"])
def test_a_date_far_ahead_is_held_back_and_the_series_goes_on(network, tmp_path, restart, typo):
    days = [(f"2027-01-{day:02}", day, day + 0.5) for day in range(1, 11)]
    net = start(network, tmp_path, ["date", "x", "y"], days, kind="regression", time="date", baseline="x")
    append(tmp_path / "data.csv", f"{typo},11,11.5\n")
    assert asked_after_change(net, restart) == []
    append(tmp_path / "data.csv", "2027-01-12,12,12.5\n2026-12-31,0,0.5\n")
    assert asked_after_change(net, restart) == [12]
    ahead, behind = net.coordinator.tasks["t"].unused_rows
    assert (
        "line 12, column 'date': its time is far after" in ahead
        and "line 14" in behind
        and "line 13)" in behind
    )


def test_a_series_goes_on_after_a_long_break_once_a_second_row_confirms_it(network, tmp_path):
    days = [(day, day, day + 0.5) for day in (1, 2, 3, 500)]
    net = start(network, tmp_path, ["day", "x", "y"], days, kind="regression", time="day", baseline="x")
    append(tmp_path / "data.csv", "501,501,501.5\n")
    assert asked_after_change(net, restart=False) == [500, 501]


def test_a_folders_new_file_may_prove_another_date_order(network, tmp_path):
    days = [date(2027, 1, 1) + timedelta(x) for x in range(200)]
    rows = [(x, f"{day:%d/%m/%Y}", x % 2) for x, day in enumerate(days)]
    net = start(network, tmp_path, ["x", "day", "y"], rows, name="in/a.csv", data="in")
    write_csv(
        tmp_path / "in/b.csv",
        ["x", "day", "y"],
        [(200 + x, f"{day:%m/%d/%Y}", x % 2) for x, day in enumerate(days[:70])],
    )
    assert asked_after_change(net, restart=False, column="day") == [
        datetime(*day.timetuple()[:3]) for day in days[:70]
    ]


def test_one_slip_among_whole_numbers_does_not_choose_the_decimal_mark(network, tmp_path):
    net = start(network, tmp_path, ["x", "y"], [(x * 1000, x + 4) for x in range(100)], thousandths)
    append(tmp_path / "data.csv", '1,"2,5"\n')
    net.refresh()
    append(tmp_path / "data.csv", "".join(f"{x},4.{x}\n" for x in range(101, 200)))
    assert asked_after_change(net, restart=True) == list(range(101, 200))
    assert net.results[1]["nodes"][0]["metrics"]["mae"] == pytest.approx(0)


@pytest.mark.parametrize(("values", "label"), [(150, 0), (10**6, 1)], ids=["many repeats", "other labels"])
def test_an_export_that_is_appended_again_is_left_out(network, tmp_path, restart, values, label):
    xs = np.random.default_rng(0).integers(0, values, 300).tolist()
    net = start(network, tmp_path, ["x", "y"], [(x, x % 2) for x in xs[:200]])
    append(tmp_path / "data.csv", "".join(f"{x},{(x + label) % 2}\n" for x in xs))
    assert asked_after_change(net, restart) == sorted(xs[200:])


def test_a_new_class_is_warned_of(network, tmp_path, caplog):
    net = start(network, tmp_path, ["id", "x", "y"], [(f"0{x}", x, x % 2) for x in range(50)], id="id")
    write_csv(tmp_path / "data.csv", ["id", "x", "y"], [(f"0{x}", x, x % 2 if x else 11) for x in range(50)])
    net.refresh()
    assert "it now has 3 classes" in caplog.text


def test_all_rows_are_never_cut_short(network, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROUND_ROWS", 1999)
    with pytest.raises(UsageError, match="would be 2,000 rows, and a round may have 1,999"):
        network(rows="all")

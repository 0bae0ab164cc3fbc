"""Consensus answers, live data and late labels, on the simulated network."""

import csv
import os

import numpy as np
import pytest

from meritnet.coordinator.ledger import Part, StorageError
from meritnet.coordinator.ledger.work import WorkStore
from meritnet.protocol.errors import UsageError
from tests.support.data import (
    MEMBERS,
    append,
    by_name,
    perfect,
    write_csv,
    write_members,
    write_task,
    wrong_on,
)
from tests.support.network import fail_to_store

JOB = {"id": "id", "drop": [], "rows": 200, "consensus_file": "answers.csv"}
LATE = {"id": "id", "drop": [], "rows": 50, "classes": [0, 1], "labels_file": "labels.csv", "share_ids": True}


@pytest.fixture
def labelling(network, tmp_path):
    """Makes a network whose task has so many rows with a label, and so many without."""

    def make(labelled=500, work=300, **task):
        rows = [(f"=r{x}", x, x % 2 if x < labelled else "") for x in range(labelled + work)]
        write_csv(tmp_path / "data.csv", ["id", "x", "y"], rows)
        return network(folder=tmp_path, **JOB | task)

    return make


def delivered(net):
    with (net.folder / "answers.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def refresh(net):
    net.refresh()
    net.run_for(5)


def test_work_is_hidden_among_labelled_rows_and_answered_once(labelling):
    net = labelling()
    node = net.node("good", perfect)
    net.node("liar", lambda batch: 1 - perfect(batch))
    net.run_to_end()
    rows = delivered(net)
    assert sorted(row["id"] for row in rows) == [f"'=r{x}" for x in range(500, 800)]
    assert all(row["answer"] == str(int(row["id"][3:]) % 2) and row["agreed"] == "true" for row in rows)
    assert net.results[0]["consensus"] == {"rows": 100, "agreed": 1, "voters": 2, "warning": False}
    assert 0.3 < np.mean(node.batches[0]["x"][:100] < 500) < 0.7
    assert not any(b"=r5" in packet.payload for packet in net.sent)


@pytest.mark.parametrize(("max_rounds", "last_round"), [(None, "3"), (2, "2")])
def test_a_row_without_agreement_is_asked_three_times_at_most(labelling, max_rounds, last_round):
    net = labelling(work=20, max_rounds=max_rounds)
    net.node("a", perfect)
    net.node("b", lambda batch: perfect(batch) ^ (batch["x"] == 505))
    net.run_to_end()
    assert [
        (row["id"], row["agreement"], row["round"]) for row in delivered(net) if row["agreed"] == "false"
    ] == [("'=r505", "0.5", last_round)]
    assert len(delivered(net)) == 20


def test_disputed_rows_raise_no_alarm_and_are_not_called_open_once_delivered(labelling):
    net = labelling(labelled=100, work=290, rows=400)
    net.node("a", lambda batch: perfect(batch) ^ (batch["x"] % 10 == 0))
    net.node("b", lambda batch: perfect(batch) ^ (batch["x"] % 10 == 1))
    net.run_to_end()
    assert [result["consensus"]["agreed"] for result in net.results] == [0.8, 0]
    assert not any(result["consensus"]["warning"] for result in net.results)
    assert len(delivered(net)) == 290
    assert net.coordinator.tasks["t"].ended == "every row without a label has its answer"


@pytest.mark.parametrize("lost_bytes", [0, 7, 10**6])
def test_answers_are_delivered_exactly_once_across_a_crash(labelling, tmp_path, monkeypatch, lost_bytes):
    net = labelling()
    net.node("a", perfect)
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="the disk is full"):
        patch.setattr(WorkStore, "end_delivery", fail_to_store)
        net.run_to_end()
    os.truncate(path := tmp_path / "answers.csv", max(0, path.stat().st_size - lost_bytes))
    net.restart()
    net.run_to_end()
    assert sorted(row["id"] for row in delivered(net)) == [f"'=r{x}" for x in range(500, 800)]


def test_a_file_that_cannot_be_written_holds_up_nothing_and_loses_nothing(labelling, tmp_path, caplog):
    (tmp_path / "answers.csv").mkdir()
    net = labelling()
    net.node("a", perfect)
    net.run_to_end()
    (tmp_path / "answers.csv").rmdir()
    net.run_for(10)
    assert len(delivered(net)) == 300 and "wait in the ledger" in caplog.text


@pytest.mark.parametrize("kind", [{"classes": [0, 1]}, {"kind": "regression"}])
def test_a_task_with_no_labels_among_members(network, tmp_path, kind):
    keys = write_members(tmp_path, stakes=[1] * 5)
    task = JOB | kind | {"label": None, "id": None, "drop": ["y", "z"], "max_rounds": 1}
    with pytest.raises(UsageError, match="needs `members`"):
        network(**task)
    net = network(folder=tmp_path, settings=MEMBERS, **task)
    for number, key in enumerate(keys):
        net.node(
            f"n{number}", wrong_on(10, number) if number else lambda batch: [0] * len(batch), identity=key
        )
    net.run_to_end()
    lines = by_name(net.results[0])
    assert [lines[f"n{number}"]["payout"] > 0 for number in range(5)] == [False] + [True] * 4
    assert len(delivered(net)) == 200


def test_appended_rows_are_picked_up_but_never_half_a_line(network, tmp_path):
    write_task(tmp_path / "data.csv", 100)
    net = network(folder=tmp_path, label="z", drop=["y"])
    node = net.node("a", perfect)
    net.run_to_end()
    append(tmp_path / "data.csv", "".join(f"{x},0,{x % 17 + 0.5}\n" for x in range(100, 150)) + "150,0,1")
    refresh(net)
    net.restart()
    append(tmp_path / "data.csv", "4.5\n" + "".join(f"{x},0,{x % 17 + 0.5}\n" for x in range(151, 190)))
    refresh(net)
    assert [len(batch) for batch in node.batches] == [100, 50, 40]
    assert [result["nodes"][0]["metrics"]["mae"] for result in net.results] == [0] * 3


def test_a_broken_new_file_is_reported_and_the_others_are_used(network, tmp_path, caplog):
    (tmp_path / "in").mkdir()
    write_task(tmp_path / "in" / "a.csv", 100)
    net = network(folder=tmp_path, data="in")
    net.node("a", perfect)
    net.run_to_end()
    (tmp_path / "in" / "b.csv").write_text("x,y,z\n1,2\n")
    write_csv(tmp_path / "in" / "c.csv", ["w", "y", "z"], [(1, 1, 1)])
    write_csv(tmp_path / "in" / "d.csv", ["Z", "Y", "X"], [(0, x % 2, x) for x in range(100, 200)])
    refresh(net)
    assert [result["nodes"][0]["metrics"]["accuracy"] for result in net.results] == [1, 1]
    assert "b.csv, line 2" in caplog.text and "c.csv has no column 'x'" in caplog.text


def label(net, batch, rows=slice(None)):
    path = net.folder / "labels.csv"
    append(
        path, "id,y\n" * (not path.exists()) + "".join(f"{key},{int(key) % 2}\n" for key in batch.ids[rows])
    )
    refresh(net)


def test_two_waiting_rounds_a_restart_and_labels_out_of_order(network, tmp_path, caplog):
    caplog.set_level("INFO")
    write_csv(tmp_path / "data.csv", ["id", "x"], [(x, x) for x in range(100)])
    net = network(folder=tmp_path, consensus_file="answers.csv", **LATE)
    node = net.node("a", perfect)
    net.run_for(10)
    assert (net.results, len(delivered(net))) == ([], 100)
    assert "t round 2: answered; the round is waiting for its labels" in caplog.text
    net.restart()
    label(net, node.batches[1])
    label(net, node.batches[0], slice(49))
    assert len(net.results) == 1
    net.restart()
    label(net, node.batches[0], slice(49, 50))
    net.restart()
    net.run_for(10)
    assert [
        (result["sequence"], result["round"], result["nodes"][0]["payout"]) for result in net.results
    ] == [(1, 2, 10**6), (2, 1, 10**6)]
    assert caplog.text.count("payout 1,000,000") == 2 and len(delivered(net)) == 100


def test_after_the_timeout_a_round_settles_on_what_it_has_or_is_void(network, tmp_path):
    write_csv(tmp_path / "data.csv", ["id", "x"], [(x, x) for x in range(100)])
    net = network(folder=tmp_path, labels_timeout="14d", **LATE)
    node = net.node("a", perfect)
    net.run_for(10)
    label(net, node.batches[0], slice(30))
    net.wall_offset = 14 * 86_400
    first, second = net.run_rounds(2)
    assert (first["rows"], first["void"], second["void"]) == (30, None, "none of its rows has a label")
    assert second["nodes"][0]["task_score"] == first["nodes"][0]["task_score"]


@pytest.mark.parametrize("id_column", [None, "date"])
def test_a_series_goes_out_a_day_at_a_time_and_never_backwards(network, tmp_path, id_column):
    days = [(f"2027-01-{day:02}", day - 1 if day > 2 else "", day + 0.5) for day in (5, 2, 4, 3)]
    write_csv(tmp_path / "data.csv", ["date", "yesterday", "y"], days)
    net = network(
        folder=tmp_path, drop=[], kind="regression", time="date", baseline="yesterday", id=id_column
    )
    node = net.node("a", lambda batch: batch["yesterday"] + 1.5)
    net.run_to_end()
    append(tmp_path / "data.csv", "2027-01-01,0,1.5\n2027-01-06,5,6.5\n")
    refresh(net)
    assert [batch["yesterday"].tolist() for batch in node.batches] == [[2], [3], [4], [5]]
    assert node.batches[0]["date"] == np.datetime64("2027-01-03")
    assert (net.results[0]["nodes"][0]["task_score"], net.results[0]["pay_threshold"]) == pytest.approx(
        (0.02, 0.01)
    )


@pytest.mark.parametrize(
    "begun", ["", "id,answer,agreement,agreed,round\r\n", "\ufeffid,answer,agreement,agreed,round\n"]
)
def test_a_consensus_file_that_was_begun_keeps_its_columns(labelling, tmp_path, begun):
    (tmp_path / "answers.csv").write_bytes(begun.encode())
    net = labelling()
    net.node("good", perfect)
    net.run_to_end()
    with (tmp_path / "answers.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[4:] == ["round"] + ["confidence"] * (not begun)
    assert len(rows) == 300 and {len(row) for row in rows} == {len(header)}


def test_what_the_joint_answer_learns_from_survives_a_restart_and_does_not_grow(network):
    net = network(rows=1000, reuse=True)
    net.node("a", wrong_on(5)), net.node("b", wrong_on(7))
    net.run_rounds(5)
    assert len(list(net.ledger.rounds.latest_parts("t", Part.LABELLED))) == 3
    net.restart()
    assert net.run_rounds(1)[0]["ensemble"]["mean_confidence"] > 0.5


def test_a_consensus_learns_from_the_first_labels_of_a_round_that_still_waits(network, tmp_path):
    write_csv(tmp_path / "data.csv", ["id", "x"], [(x, x) for x in range(100)])
    write_csv(tmp_path / "labels.csv", ["id", "y"], [])
    net = network(folder=tmp_path, **LATE | {"rows": 100, "consensus_file": "answers.csv", "min_nodes": 3})
    net.node("good", perfect)
    (
        net.node("ones", lambda batch: np.ones(len(batch), int)),
        net.node("mostly ones", lambda batch: batch["x"] != 0),
    )
    net.run_for(5)
    write_csv(tmp_path / "labels.csv", ["id", "y"], [(x, x % 2) for x in range(60)])
    write_csv(tmp_path / "data.csv", ["id", "x"], [(x, x) for x in range(200)])
    refresh(net)
    net.run_until(lambda: len(delivered(net)) == 200)
    right = [row["answer"] == str(int(row["id"]) % 2) for row in delivered(net)]
    assert not net.results and sum(right[:100]) < 55 and all(right[100:])

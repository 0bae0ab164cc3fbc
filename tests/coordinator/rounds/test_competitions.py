"""Opening and closing times, and revisions."""

import logging
from datetime import UTC, datetime

import numpy as np
import pytest

from meritnet.protocol.records.receipts import keep_receipts
from meritnet.protocol.wire.messages import Status
from tests.support.data import TASK, perfect, write_config, wrong_on
from tests.support.network import EPOCH

DAY = 86_400


def at(seconds):
    return datetime.fromtimestamp(EPOCH + seconds, UTC)


CONTEST = {"close_early": False, "deadline": None, "min_nodes": 0, "closes_at": at(14 * DAY), "smoothing": 1}


def skip_to(net, seconds):
    """The calendar moves on, without simulating every heartbeat in between."""
    net.wall_offset = seconds - net.now


def closed_after(result):
    return datetime.fromisoformat(result["closed_at"]).timestamp() - EPOCH - 14 * DAY


def enter(net, model, identity=None, **options):
    node = net.node("entrant", model, identity=identity, **options)
    net.run_for(5)
    net.remove(node)
    return node


def test_rounds_run_only_between_the_two_dates(network):
    net = network(opens_at=at(100), closes_at=at(125), interval=10)
    net.node("a", perfect)
    net.run_for(99)
    assert (
        not net.results
        and "it opens at 2027-01-15 08:01:40 UTC" in net.messages(Status)[-1].tasks["t"].waiting
    )
    net.run_for(100)
    net.restart()
    net.run_for(20)
    assert len(net.results) == 3 and "it closed at" in net.coordinator.tasks["t"].ended


def test_the_closing_time_survives_restarts_and_edits(network):
    net = network(CONTEST)
    enter(net, perfect)
    for day in (5, 13):
        skip_to(net, day * DAY)
        net.restart(CONTEST | {"closes_at": at(99 * DAY), "max_rounds": 1})
        net.run_for(100)
    skip_to(net, 14 * DAY - 20)
    assert not net.results
    [result] = net.run_rounds(1)
    assert 0 <= closed_after(result) <= 1 and result["unallocated"] == 0


@pytest.mark.parametrize("outage", ["coordinator", "broker", "freeze"])
def test_an_outage_across_the_closing_time_extends_it_by_the_grace(network, outage):
    net = network(CONTEST)
    net.run_for(5)
    skip_to(net, 14 * DAY - 5)
    net.run_for(1)
    usual, back_at = net.delays, net.now + 104
    if outage == "freeze":
        net.delays = lambda packet: [max(0, back_at - net.now) + 0.005]
    else:
        (net.stop if outage == "coordinator" else net.seat.disconnect)()
    net.run_for(104)
    net.delays = usual
    {"coordinator": net.start, "broker": net.seat.connect, "freeze": list}[outage]()
    net.run_for(20)
    net.node("just in time", perfect)
    [result] = net.run_rounds(1)
    assert 130 <= closed_after(result) <= 134 and result["nodes"][0]["payout"] == 10**6


def test_only_a_deliberate_higher_revision_replaces_an_answer(network, caplog):
    caplog.set_level(logging.INFO)
    net = network(CONTEST | {"revisions": 2})
    key = enter(net, wrong_on(2)).identity
    enter(net, wrong_on(3), key)
    assert "that answer stands; to replace it, add --revise (2 revisions left)" in caplog.text
    enter(net, wrong_on(4), key, revise=True)
    net.restart()
    net.run_for(3)
    last = enter(net, wrong_on(10), key, revise=True)
    enter(net, perfect, key, revise=True)
    assert "this round allows 2 revisions of an answer, so the earlier one stands" in caplog.text
    net.publish([packet for packet in net.sent if b"submit" in packet.payload][::-1])
    net.run_for(5)
    skip_to(net, 14 * DAY)
    [line] = net.run_rounds(1)[0]["nodes"]
    [batch] = last.batches
    assert (line["revision"], line["metrics"]["accuracy"]) == (
        2,
        np.mean(wrong_on(10)(batch) == perfect(batch)),
    )


@pytest.mark.parametrize(
    "wrong", [lambda batch: np.full(len(batch), 0.3), lambda batch: [0, 1]], ids=["scores", "length"]
)
def test_an_entry_of_the_wrong_shape_is_refused_and_uses_nothing_up(network, caplog, wrong):
    net = network(close_early=False, deadline=60, min_nodes=0, revisions=1)
    mended, given_up = enter(net, wrong), enter(net, wrong)
    assert mended.session.unanswered_round and "the answer was refused" in caplog.text
    enter(net, perfect, mended.identity)
    enter(net, wrong, mended.identity, revise=True)
    net.restart()
    lines = {line["id"]: line for line in net.run_rounds(1)[0]["nodes"]}
    assert (lines[mended.id]["revision"], lines[mended.id]["round_score"]) == (
        0,
        1,
    ) and given_up.id not in lines


def test_a_node_whose_entry_was_refused_is_not_called_late(network):
    net = network(close_early=False)
    net.node("scores", lambda batch: np.full(len(batch), 0.3))
    assert (
        "its answer was refused: the predictions look like probabilities"
        in net.run_rounds(1)[0]["nodes"][0]["reason"]
    )


@pytest.mark.parametrize("cheats", [False, True])
def test_receipts_still_prove_that_the_latest_revision_was_left_out(network, meritnet, tmp_path, cheats):
    task = {"close_early": False, "deadline": 60, "min_nodes": 0, "revisions": 1}
    write_config(tmp_path, TASK | task)
    net = network(task, folder=tmp_path)
    first = enter(net, wrong_on(2))
    earlier, _ = net.ledger.rounds.answer("t", 1, first.id)
    second = enter(net, perfect, first.identity, revise=True)
    if cheats:
        net.ledger.rounds.put_answer("t", 1, first.id, earlier, None, 0)
        net.open_round().scoring.evaluations.clear()
    net.run_rounds(1)
    keep_receipts(tmp_path / "receipts", "default", first.session.receipts + second.session.receipts)
    meritnet("export", "meritnet.toml", "b.zip")
    ran = meritnet("audit", "b.zip", "--receipts", "receipts")
    assert "left that answer out" in ran.err if cheats else "2 receipts honoured" in ran.out


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ("closes_at = 2030-01-31", "line 5: task t: `closes_at` must be a date and time with an offset"),
        ("opens_at = 2030-01-31T10:00:00", "must be a date and time with an offset"),
        (
            "opens_at = 2030-01-31T10:00:00Z\ncloses_at = 2030-01-31T10:00:00+01:00",
            "line 6: task t: `closes_at` must be after",
        ),
        ("\nrevisions = 1", "line 6: task t: `revisions` needs close_early = false"),
    ],
)
def test_wrong_dates_and_revisions_are_named_by_key_and_line(meritnet, tmp_path, lines, problem):
    (tmp_path / "c.toml").write_text(f'[[task]]\nname = "t"\ndata = "d.csv"\nlabel = "y"\n{lines}\n')
    assert problem in meritnet("coordinator", "c.toml", "--check").err

"""Whole rounds on the simulated network. Stories of who is heard when are in `transcripts/`."""

import json

import pytest

from meritnet.coordinator.rounds.opening import RoundOpener
from meritnet.protocol.records.signing import verify_record
from meritnet.protocol.wire import messages as m
from tests.support.data import (
    MEMBERS,
    NUMBERS,
    TASK,
    by_name,
    perfect,
    write_csv,
    write_members,
    write_task,
    wrong_on,
)


def asked(node):
    return [x for batch in node.batches for x in batch["x"].tolist()]


def test_rows_are_drawn_at_random_once_each_and_a_small_remainder_waits(network, tmp_path):
    write_task(tmp_path / "data.csv", 319)
    net = network(folder=tmp_path)
    node = net.node("a", perfect)
    net.run_to_end()
    assert [result["rows"] for result in net.results] == [100, 100, 100]
    assert len(set(asked(node))) == 300 and asked(node) != sorted(asked(node))
    assert node.batches[0].columns == ["x"]


@pytest.mark.parametrize(("rows", "sizes"), [(220, [100, 100, 20]), (12, [12])])
def test_a_fifth_of_a_round_or_a_tiny_file_is_still_asked(network, tmp_path, rows, sizes):
    write_task(tmp_path / "data.csv", rows)
    net = network(folder=tmp_path)
    net.node("a", perfect)
    net.run_to_end()
    assert [result["rows"] for result in net.results] == sizes


def test_reuse_reshuffles_says_so_and_raises_the_threshold(network, tmp_path):
    write_task(tmp_path / "data.csv", 100)
    net = network(folder=tmp_path, reuse=True)
    net.node("a", perfect)
    results = net.run_rounds(3)
    assert [result["reused"] for result in results] == [False, True, True]
    assert results[-1]["pay_threshold"] == pytest.approx(3 * (1 - 0.8**3) / 10)


def test_ids_are_opaque_and_new_unless_shared(network, tmp_path):
    write_csv(tmp_path / "data.csv", ["id", "x", "y", "z"], [(f"0{x}", x, x % 2, 0) for x in range(50)])
    net = network(
        {"id": "id", "reuse": True}, {"name": "open", "id": "id", "share_ids": True}, folder=tmp_path
    )
    hidden, shared = net.node("a", perfect, tasks=["t"]), net.node("b", perfect, tasks=["open"])
    net.run_until(lambda: len(hidden.batches) > 1 and shared.batches)
    assert not set(hidden.batches[0].ids) & set(hidden.batches[1].ids)
    assert shared.batches[0].ids == [f"0{x}" for x in shared.batches[0]["x"]]


def test_three_rounds_a_restart_and_a_fourth_equal_four_rounds(network, tmp_path_factory):
    def standings(restart):
        folder = tmp_path_factory.mktemp("run")
        write_task(folder / "data.csv", 200)
        net = network(folder=folder, rows="all", reuse=True, interval=5)
        for every in (4, 7, 11):
            net.node(f"n{every}", wrong_on(every))
        net.run_rounds(3)
        if restart:
            net.restart()
        last = net.run_rounds(1)[0]
        lines = [{key: value for key, value in line.items() if key != "answer"} for line in last["nodes"]]
        return last["sequence"], last["round"], last["pay_threshold"], lines

    assert standings(restart=True) == standings(restart=False)


def test_a_restart_keeps_the_open_round_its_answers_and_the_used_rows(network):
    net = network()
    quick, slow = net.node("quick", perfect), net.node("slow", wrong_on(5), delay=8)
    current = net.open_round()
    net.run_until(lambda: current.answers)
    net.remove(quick)
    net.stop()
    net.run_for(60)
    net.start()
    first = net.run_rounds(1)[0]
    assert (first["round"], [line["status"] for line in first["nodes"]]) == (1, ["scored", "scored"])
    net.run_to_end()
    assert sorted(asked(slow)) == list(range(2000))


def test_a_known_name_with_a_new_key_inherits_nothing(network):
    net = network(interval=5)
    old = net.node("forest", perfect)
    net.run_rounds(3)
    net.remove(old)
    new = net.node("forest", perfect)
    lines = {line["id"]: line for line in net.run_rounds(1)[0]["nodes"]}
    assert (lines[new.id]["task_score"], lines[old.id]["status"]) == (pytest.approx(0.2), "absent")


def test_a_node_that_serves_one_task_is_not_penalised_for_another(network):
    net = network(TASK | {"max_rounds": 2}, NUMBERS | {"max_rounds": 2, "reward": 3_000_000})
    one, both = net.node("one", perfect, tasks=["t"]), net.node("both", perfect)
    net.run_rounds(4)
    assert [list(by_name(result)) for result in net.results if result["task"] == "n"] == [["both"]] * 2
    line = by_name([result for result in net.results if result["task"] == "t"][-1])["one"]
    assert line["performance"] == line["task_score"] == pytest.approx(0.36)
    weights = json.loads(net.retained[net.topics.weights()].payload)
    verify_record(weights, "default")
    assert (weights["sequence"], weights["weights"]) == (4, pytest.approx({both.id: 0.875, one.id: 0.125}))


def test_one_tasks_failure_stops_no_other(network, monkeypatch):
    net = network(TASK, NUMBERS)
    net.node("a", perfect)
    works = RoundOpener.open

    def fails_for_t(opener, sampler, *rest):
        return 1 / 0 if sampler.task.name == "t" else works(opener, sampler, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(RoundOpener, "open", fails_for_t)
        assert {result["task"] for result in net.run_rounds(3)} == {"n"}
    net.run_until(lambda: net.results[-1]["task"] == "t")
    assert net.results[-1]["round"] == 1


def test_only_members_take_part_all_are_awaited_and_stakes_count(network, tmp_path, caplog):
    keys = write_members(tmp_path, stakes=[3, 1])
    net = network(folder=tmp_path, settings=MEMBERS)
    net.node("big", perfect, identity=keys[0])
    net.node("stranger", perfect)
    net.open_round()
    net.run_for(5)
    net.node("small", perfect, identity=keys[1])
    assert {name: line["payout"] for name, line in by_name(net.run_rounds(1)[0]).items()} == {
        "big": 750_000,
        "small": 250_000,
    }
    assert "refuses this node: its key is not a member" in caplog.text


def test_rows_answers_and_results_pass_a_small_packet_limit_despite_losses(network, tmp_path):
    write_task(tmp_path / "data.csv", 10_000)
    net = network(folder=tmp_path, rows="all", deadline=120, min_nodes=50, settings={"max_packet": 16_384})
    subscriber = net.subscriber()
    net.delays = lambda packet: [] if net.random.random() < 0.05 else [net.random.uniform(0.001, 0.05)]
    for number in range(50):
        net.node(f"n{number}", wrong_on(60, number))
    net.run_until(lambda: subscriber.results)
    assert max(len(packet.payload) for packet in net.sent) <= 16_384
    assert [line["status"] for line in subscriber.results[0]["nodes"]] == ["scored"] * 50
    excerpt = json.loads(net.retained[net.topics.results("t")].payload)
    verify_record(excerpt, "default")
    assert (
        excerpt["truncated"] and excerpt["nodes"] == subscriber.results[0]["nodes"][: len(excerpt["nodes"])]
    )


def test_a_node_that_lost_its_line_asks_for_it(network, caplog):
    caplog.set_level("INFO")
    net = network(max_rounds=1)
    node = net.node("a", perfect, rounds=1)
    net.delays = lambda packet: (
        [] if b"task_score" in packet.payload and not net.messages(m.LineRequest) else [0.01]
    )
    net.run_until(lambda: node.session.finished)
    assert net.messages(m.LineRequest)
    assert (
        caplog.text.count(
            "t round 1: accuracy 1, precision 1, recall 1, f1 1, macro_f1 1; "
            "task score 0.200, weight 1.000, payout 1,000,000"
        )
        == 1
    )

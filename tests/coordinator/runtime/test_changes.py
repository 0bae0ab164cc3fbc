"""What may change between runs, and what the ledger drops with time."""

import pytest

from meritnet.coordinator.ledger import PackedResult, Part
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire import messages as m
from tests.support.data import NUMBERS, TASK, perfect, write_csv, write_task, wrong_on


@pytest.mark.parametrize("id_column", [None, "id"])
def test_used_rows_stay_used_and_standings_carry_on_whatever_happens_to_the_file(
    network, tmp_path, id_column
):
    write_csv(tmp_path / "data.csv", ["id", "x", "y", "z"], [(f"r{x}", x, x % 2, 0) for x in range(300)])
    net = network(folder=tmp_path, id=id_column, max_rounds=1)
    node = net.node("a", perfect)
    net.run_rounds(1)
    used = set(node.batches[0]["x"].tolist())
    kept = [x for x in reversed(range(400)) if x % 10]
    write_csv(
        tmp_path / "data.csv",
        ["new", "Y", "x", "z", "id"],
        [(1, (x + (x in used)) % 2, x, 0, f"r{x}") for x in kept],
    )
    net.restart({"id": id_column, "rows": "all", "reward": 7, "removed_rows": len(used - set(kept))})
    line = net.run_rounds(1)[0]["nodes"][0]
    assert set(node.batches[1]["x"].tolist()) == set(kept) - used
    assert (line["task_score"], line["payout"]) == (pytest.approx(0.36), 7)


@pytest.mark.parametrize(
    "later", [TASK | {"reward": 5, "smoothing": 1, "deadline": 1}, NUMBERS], ids=["changed", "removed"]
)
def test_an_open_round_finishes_under_its_own_rules_and_labels(network, later):
    net = network()
    net.node("a", perfect, delay=6)
    net.open_round()
    net.run_for(1)
    write_csv(net.folder / "data.csv", ["x", "y", "z"], [(x, 1 - x % 2, x / 2) for x in range(2000)])
    net.restart(later)
    result = net.run_rounds(1)[0]
    assert (result["task"], result["nodes"][0]["task_score"], result["nodes"][0]["payout"]) == (
        "t",
        0.2,
        1_000_000,
    )


@pytest.mark.parametrize("change", [{"kind": "regression"}, {"label": "z", "drop": ["y"]}])
def test_a_new_kind_or_label_is_refused(network, change):
    net = network(max_rounds=1)
    net.node("a", perfect)
    net.run_rounds(1)
    with pytest.raises(UsageError, match="rename the task"):
        net.restart(change)


def test_old_answers_are_pruned_and_results_and_receipts_remain(network, tmp_path):
    write_task(tmp_path / "data.csv", 12_000)
    net = network(folder=tmp_path, rows=1000, interval=10, settings={"keep_answers": 35})
    node = net.node("a", perfect)
    results = net.run_rounds(12)
    store = net.ledger.rounds
    kept = [number for number in range(1, 13) if store.answerers("t", number)]
    assert kept == list(range(kept[0], 13)) and 4 <= len(kept) <= 5
    assert [number for number in range(1, 13) if store.find_part("t", number, Part.SAMPLE)] == list(
        range(kept[0] - 5, 13)
    )
    assert [net.ledger.results.get(sequence).to_record() for sequence in range(1, 13)] == results
    net.send_up(node.identity, net.messages(m.Submit)[0])
    net.run_for(1)
    assert net.messages(m.Receipt)[-1] == net.messages(m.Receipt)[0]


@pytest.mark.parametrize("fast_rounds", [1, 60])
@pytest.mark.long
def test_rounds_under_a_fast_clock_do_not_stop_pruning(network, fast_rounds):
    net = network(rows=10, interval=10, settings={"keep_answers": 35})
    net.node("a", perfect)
    net.wall_offset = 365 * 86_400
    net.run_rounds(fast_rounds)
    net.wall_offset = 0
    net.run_rounds(10)
    kept = [number for number in range(1, fast_rounds + 11) if net.ledger.rounds.answerers("t", number)]
    assert kept == list(range(kept[0], fast_rounds + 11)) and 4 <= len(kept) <= 5


def test_total_pay_stays_exact_past_the_largest_integer_of_the_database(network):
    net = network(reward=2**53 - 1, max_rounds=1)
    node = net.node("a", perfect)
    net.run_rounds(1)
    first = net.ledger.results.get(1)
    with net.ledger.transaction():
        for number in range(2, 1031):
            later = first.model_copy(update={"sequence": number, "round": number})
            net.ledger.results.add(PackedResult.of(later, later.to_record(), b""))
    paid = 1030 * (2**53 - 1)
    assert paid > 2**63 and net.ledger.results.totals() == {node.id: paid}
    assert net.ledger.results.total_of(node.id) == (paid, 1, 1030)


@pytest.mark.parametrize(("rows", "nodes"), [(50, 2), (500, 6)])
@pytest.mark.long
def test_what_stays_after_pruning_is_as_large_as_the_manual_says(network, tmp_path, rows, nodes):
    write_task(tmp_path / "data.csv", 125 * rows)
    net = network(folder=tmp_path, rows=rows, min_nodes=nodes, interval=1, settings={"keep_answers": 1})
    for number in range(nodes):
        net.node(f"n{number}", wrong_on(7, number))
    sizes = []
    # The samples of the latest 3,000 rows are kept too, and must have filled up first.
    for rounds in (65, 60):
        net.run_rounds(rounds)
        sizes.append(
            net.ledger.database.value(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )
        )
    assert (sizes[1] - sizes[0]) / 60 == pytest.approx(3500 + 300 * nodes + 32 * rows, rel=0.15)

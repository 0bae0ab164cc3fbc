import shutil

import pytest

from meritnet.coordinator.ledger import StorageError
from meritnet.coordinator.ledger.results import ResultStore
from meritnet.coordinator.privacy import noise
from meritnet.protocol.errors import UsageError
from tests.support.data import perfect, write_config, write_csv, write_task
from tests.support.network import fail_to_store

PLAN = {"epsilon": 2.0, "nodes": 2}
PRIVATE = {"classes": [0, 1], "rows": 1000, "private_scores": PLAN}


def finish(net):
    net.run_until(lambda: net.coordinator.finished)
    return len(net.results)


def test_rounds_on_different_rows_do_not_add_up_and_uses_of_one_row_do(network):
    net = network(**PRIVATE | {"private_scores": PLAN | {"rounds": 2}})
    net.node("a", perfect)
    assert finish(net) == 4
    spent = [result["privacy"]["epsilon"] for result in net.results]
    assert spent[0] == spent[1] < 1.5 and 1.999 < spent[2] == spent[3] <= 2
    assert "privacy budget" in net.coordinator.tasks["t"].ended


@pytest.mark.parametrize(
    "changes",
    [
        {"reuse": True},
        {"name": "renamed"},
        {"name": "renamed", "data": "copy.csv", "drop": []},
        {"name": "renamed", "id": "x", "drop": []},
        {"name": "renamed", "data": "relabelled.csv", "label": "target"},
    ],
)
def test_nothing_refills_the_budget(network, changes):
    net = network(**PRIVATE | {"max_rounds": 1})
    node = net.node("a", lambda batch: [0] * len(batch))
    assert finish(net) == 1
    shutil.copy(net.folder / "data.csv", net.folder / "copy.csv")
    write_csv(
        net.folder / "relabelled.csv",
        ["feature", "target", "z"],
        [(x, x % 2, 0) for x in reversed(range(2000))],
    )
    net.restart(PRIVATE | changes)
    assert finish(net) == 2 and len(node.batches) == 2
    net.restart(PRIVATE | {"name": "third"})
    assert finish(net) == 2


def test_two_tasks_on_the_same_labels_share_one_budget(network):
    net = network(PRIVATE, PRIVATE | {"name": "u"})
    node = net.node("a", perfect)
    assert finish(net) == 2
    assert len({x for batch in node.batches for x in batch["x"]}) == 2000


def test_unrelated_files_with_the_same_ids_do_not(network, tmp_path):
    for name, period in (("a.csv", 1), ("b.csv", 2)):
        write_csv(tmp_path / name, ["id", "x", "y", "z"], [(x, x, x // period % 2, 0) for x in range(1000)])
    net = network(
        *(PRIVATE | {"name": name, "data": f"{name}.csv", "id": "id"} for name in "ab"), folder=tmp_path
    )
    net.node("a", perfect)
    assert finish(net) == 2


def test_exact_scores_on_private_labels_are_refused_and_the_other_way_round(network):
    with pytest.raises(UsageError, match="labels that task t keeps private"):
        network(PRIVATE, {"name": "exact"})
    with pytest.raises(UsageError, match="the private label of task t, as a feature"):
        network(PRIVATE, {"name": "other", "label": "z", "drop": []})
    net = network(rows=1000, max_rounds=1)
    net.node("a", perfect)
    finish(net)
    net.restart(PRIVATE | {"name": "private"})
    assert finish(net) == 2
    with pytest.raises(UsageError, match="keeps private"):
        net.restart({"name": "later"})


def test_noise_is_drawn_once_across_a_crash_before_publishing(network, monkeypatch):
    net = network(**PRIVATE | {"max_rounds": 1})
    net.node("a", perfect)
    draws, draw = [], noise.add_gaussian
    monkeypatch.setattr(noise, "add_gaussian", lambda *arguments: draws.append(draw(*arguments)) or draws[-1])
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="the disk is full"):
        patch.setattr(ResultStore, "add", fail_to_store)
        finish(net)
    net.restart()
    assert finish(net) == len(draws) == 1


@pytest.mark.parametrize(
    ("changes", "status", "said"),
    [
        ({}, 0, "expect accuracy ± 0.0067"),
        (
            {"rows": 500, "private_scores": {"epsilon": 1.0, "rounds": 10}},
            2,
            "(accuracy ± 0.29); any one of these would do: 1,462 rows a round, nodes = 4, epsilon = 3.3",
        ),
        ({"classes": None}, 2, "need the task's `classes`"),
        ({"classes": None, "kind": "regression"}, 2, "`bounds` for a regression"),
        ({"private_scores": {"epsilon": -1}}, 2, "private_scores.epsilon"),
        ({"private_scores": {"epsilonn": 1}}, 2, "did you mean `epsilon`"),
    ],
)
def test_check_prints_the_noise_or_refuses(meritnet, tmp_path, changes, status, said):
    write_csv(tmp_path / "d.csv", ["x", "y"], [(x, x % 2) for x in range(2000)])
    write_config(tmp_path, {"name": "t", "data": "d.csv", "label": "y"} | PRIVATE | changes)
    ran = meritnet("coordinator", "meritnet.toml", "--check")
    assert ran.status == status and said in ran.out + ran.err


@pytest.mark.parametrize(
    ("prefix", "names"), [("r", ["no", "yes"]), ("new", [0, 1])], ids=["recoded", "new ids"]
)
def test_a_copy_with_other_codes_or_ids_has_the_same_budget(network, tmp_path, prefix, names):
    write_csv(tmp_path / "data.csv", ["id", "x", "y", "z"], [(f"r{x}", x, x % 2, x % 3) for x in range(1000)])
    write_csv(
        tmp_path / "copy.csv",
        ["id", "x", "y", "z"],
        [(f"{prefix}{x}", x, names[x % 2], 0) for x in range(1000)],
    )
    net = network(folder=tmp_path, id="id", **PRIVATE)
    net.node("a", perfect)
    finish(net)
    copy = {"name": "u", "data": "copy.csv", "id": "id"}
    net.restart(PRIVATE | copy | {"classes": names})
    assert finish(net) == 1
    with pytest.raises(UsageError, match="keeps private"):
        net.restart(copy)
    with pytest.raises(UsageError, match="as a feature"):
        net.restart({"name": "v", "label": "z", "drop": []})


@pytest.mark.parametrize("id_column", ["x", None])
def test_labels_that_were_all_rewritten_in_place_have_still_spent_their_budget(network, id_column):
    net = network(**PRIVATE | {"id": id_column, "drop": [], "rows": 2000})
    net.node("a", lambda batch: [0] * len(batch))
    assert finish(net) == 1
    write_csv(net.folder / "data.csv", ["x", "y", "z"], [(x, x // 2 % 2, x % 17 + 0.5) for x in range(2000)])
    net.restart(PRIVATE | {"name": "u", "id": id_column, "drop": []})
    assert finish(net) == 1


@pytest.mark.parametrize("label", ["y", "other"])
def test_a_chance_overlap_with_private_rows_is_left_out_at_every_start(network, tmp_path, label):
    write_csv(tmp_path / "exact.csv", ["x", label, "z"], [(x, x % 2, 0) for x in range(1990, 2310)])
    exact = {"name": "exact", "data": "exact.csv", "label": label}
    net = network(PRIVATE, exact | {"max_rounds": 1}, folder=tmp_path)
    node = net.node("a", perfect)
    finish(net)
    for tasks in ([PRIVATE, exact | {"max_rounds": 2}], [exact]):
        net.restart(*tasks)
        finish(net)
    asked = {x for batch in node.batches if batch.task == "exact" for x in batch["x"].tolist()}
    assert len(asked) == 300 and min(asked) >= 2000
    assert "10 rows left out" in net.coordinator.tasks["exact"].unused_rows[0]


def test_rows_that_a_private_task_gains_are_withheld_from_an_exact_one(network, tmp_path):
    write_csv(tmp_path / "exact.csv", ["x", "y", "z"], [(x, x % 2, 0) for x in range(2000, 2300)])
    net = network(PRIVATE, {"name": "exact", "data": "exact.csv", "rows": "all"}, folder=tmp_path)
    write_task(tmp_path / "data.csv", 2010)
    net.refresh()
    node = net.node("a", perfect, tasks=["exact"])
    net.run_rounds(1)
    assert sorted(node.batches[0]["x"].tolist()) == list(range(2010, 2300))

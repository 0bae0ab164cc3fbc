import copy

import numpy as np

from tests.support.data import perfect, write_csv

PRIVATE = {"classes": [0, 1], "rows": 500, "private_scores": {"epsilon": 5.0, "nodes": 2}}
WORK = {"name": "work", "data": "work.csv", "drop": [], "consensus_file": "answers.csv", "max_rounds": 1}


def test_a_snapshot_and_a_tasks_questions_touch_neither_the_ledger_nor_the_rows(
    network, tmp_path, monkeypatch
):
    write_csv(tmp_path / "work.csv", ["x", "w"], [(x, x % 2 if x < 9100 else "") for x in range(9000, 9200)])
    net = network(PRIVATE, PRIVATE | {"name": "u"}, WORK | {"label": "w"}, folder=tmp_path)
    net.node("a", perfect, delay=1)
    tasks, shares_left = net.coordinator.tasks.values(), set()
    while not net.coordinator.finished:
        net.run_for(0.4)
        pools = copy.deepcopy([vars(task.sampler.pool) for task in tasks])
        with monkeypatch.context() as patch:
            patch.setattr(net.ledger.database, "connection", None)
            shares_left.add(net.snapshot().tasks[0].budget.share_left)
            for task in tasks:
                task.may_open(net.coordinator.roster)
                _ = task.is_finished
                task.sampler.shortage()
        np.testing.assert_equal([vars(task.sampler.pool) for task in tasks], pools)
    # It is up to date all the same, also with what the other task has spent.
    assert shares_left == {1, 0.5, 0}

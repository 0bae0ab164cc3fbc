"""What a round that cannot settle, or a joint answer that cannot be computed, holds up."""

import numpy as np
import pytest

from meritnet.coordinator.rounds import settling
from meritnet.coordinator.scoring.kinds.parts.number_votes import NumberVoting, WeightedMean
from tests.support.data import NUMBERS, TASK, write_csv
from tests.support.requests import noisy, warmed_up


def fail(*_, **__):
    raise np.linalg.LinAlgError("the matrix is not positive definite")


@pytest.mark.parametrize(("owner", "name"), [(NumberVoting, "fit"), (WeightedMean, "bounded")])
def test_pay_by_skill_does_not_depend_on_the_joint_answer(
    network, tmp_path, monkeypatch, caplog, owner, name
):
    def payouts(folder):
        folder.mkdir()
        write_csv(
            folder / "data.csv", ["x", "y", "z"], [(x, 0, x % 17 + 0.5 if x % 9 else "") for x in range(900)]
        )
        net = warmed_up(network(NUMBERS | {"consensus_file": "out.csv", "min_nodes": 3}, folder=folder))
        return [[line["payout"] for line in result["nodes"]] for result in net.run_rounds(1)]

    usual = payouts(tmp_path / "usual")
    monkeypatch.setattr(owner, name, fail)
    assert [sum(one) for one in payouts(tmp_path / "failing")] == [sum(one) for one in usual] == [1_000_000]
    assert "the joint answer cannot be computed" in caplog.text


def test_a_round_that_cannot_settle_blocks_its_own_task_alone_until_it_can(network, monkeypatch):
    def settle_only_t(rules, truth, submissions, context):
        return (settle if context.task == "t" else fail)(rules, truth, submissions, context)

    settle = settling.settle
    monkeypatch.setattr(settling, "settle", settle_only_t)
    net = network(TASK | {"interval": 20}, NUMBERS)
    net.node("a", noisy(1))
    assert [result["task"] for result in net.run_rounds(5)] == ["t"] * 5
    assert [task.blocked for task in net.snapshot().tasks] == [None, "failed"]
    monkeypatch.setattr(settling, "settle", settle)
    net.run_until(lambda: net.results[-1]["task"] == "n")
    assert net.results[-1]["round"] == 1 and [task.blocked for task in net.snapshot().tasks] == [None, None]

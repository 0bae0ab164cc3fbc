"""A node that checks have suspended is scored as before, and earns no reward."""

import numpy as np
import pytest

from meritnet.coordinator.domain.routes import Suspension
from tests.support.data import by_name, wrong_on
from tests.support.scoring import Series, class_rules, with_accuracy


def suspend(net, node, until=1e12):
    record = Suspension(name="a", since=net.moment.wall, until=until, times=1, evidence="it guessed")
    with net.ledger.transaction():
        net.ledger.routes.put_suspension("t", node.id, record)


@pytest.mark.parametrize("pay_for", ["skill", "contribution"])
def test_from_the_open_round_until_it_returns(network, meritnet, pay_for):
    plain, net = (network(pay_for=pay_for, interval=10) for _ in range(2))
    for one in (plain, net):
        node, _ = one.node("a", wrong_on(9), delay=1), one.node("b", wrong_on(5))
        one.run_rounds(2)
    net.open_round()
    suspend(net, node)
    during = net.run_rounds(2)
    suspend(net, node, until=None)
    for result, usual in zip(during, plain.run_rounds(2), strict=True):
        a, b = by_name(result)["a"], by_name(result)["b"]
        assert (a["status"], a["suspended"], a["payout"], b["payout"]) == ("scored", True, 0, 10**6)
        assert "suspended" in a["reason"] and a["task_score"] == by_name(usual)["a"]["task_score"]
    assert [net.ledger.rounds.rules(net.ledger.rounds.get("t", n)).suspended for n in (3, 4)] == [
        None,
        [node.id],
    ]
    assert by_name(net.run_rounds(1)[0])["a"]["payout"] == by_name(plain.run_rounds(1)[0])["a"]["payout"] > 0
    net.audit()
    said = meritnet("audit", net.folder / "audited.zip").out
    assert "suspensions from before a round opened" in said and "suspensions from after a round" in said


def pay_with_a_copy(suspended, copy_joins):
    random, series = np.random.default_rng(0), Series(class_rules())
    for number in range(6):
        labels = random.integers(0, 2, 500)
        answers = {name: with_accuracy(random, labels, 0.85) for name in ("first", "other")}
        answers |= {"copy": answers["first"]} if number >= copy_joins else {}
        series.rules = class_rules(suspended=suspended if number == 5 else None)
        result = series.play(labels, answers)
    return {line["id"]: line["payout"] for line in result["nodes"]}, result


def test_a_second_key_does_not_take_over_the_pay():
    assert pay_with_a_copy(["first"], copy_joins=2)[0] == {"other": 10**6, "first": 0, "copy": 0}
    # Keys that tie have half a model's merit each, and the one that is left keeps only that.
    usual, _ = pay_with_a_copy(None, copy_joins=0)
    pay, _ = pay_with_a_copy(["first"], copy_joins=0)
    assert pay["first"] == 0 and pay["copy"] / pay["other"] == pytest.approx(
        usual["copy"] / usual["other"], 1e-4
    )


def test_a_suspended_copy_takes_nothing_from_the_original():
    assert pay_with_a_copy(["copy"], copy_joins=2)[0] == pay_with_a_copy(None, copy_joins=2)[0]


def test_nothing_is_paid_if_all_are_suspended():
    _, result = pay_with_a_copy(["copy", "first", "other"], copy_joins=0)
    assert result["unallocated"] == 10**6 and "are suspended" in result["reason"]

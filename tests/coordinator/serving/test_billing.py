"""Billed equals delivered, and a bill never changes."""

from datetime import date

import pytest

from meritnet.coordinator.audit.statement import used
from meritnet.coordinator.ledger import StorageError
from meritnet.protocol.clients import request_rows
from meritnet.protocol.crypto.identity import Identity
from tests.support.data import perfect, write_csv
from tests.support.network import fail_to_store
from tests.support.requests import OPEN, billed, rows

DAY = 86_400
FIRST, SECOND = date(2027, 1, 15), date(2027, 1, 16)


def lines(net, since=None, until=None):
    return [(one.account, one.rows, one.credited) for one in used(net.ledger, since, until)]


def disown(net, customer, request):
    customer.report_undelivered(request)
    net.run_until(lambda: not customer.requester.undelivered)


def test_a_repeat_gets_the_same_answer_and_is_billed_once_also_after_a_restart(ready):
    net = ready({"a": perfect})
    customer = net.customer()
    first = customer.ask(x=rows(3), salt=b"key")
    net.restart()
    net.nodes[0].model = lambda batch: 1 - perfect(batch)
    assert customer.ask(x=rows(3), salt=b"key").answer == first.answer and billed(net) == {customer.id: 3}
    assert customer.ask(x=rows(4), salt=b"key").answer and billed(net) == {customer.id: 7}


def test_copies_of_every_packet_bill_nothing_more(ready):
    net = ready({"a": perfect})
    net.delays, customer = lambda packet: [0.005, 0.006, 3], net.customer()
    customer.ask(x=rows(3))
    net.run_for(10)
    assert billed(net) == {customer.id: 3} and len(net.nodes[0].jobs) == 1


def test_a_request_outlives_a_restart_of_the_coordinator(ready):
    net = ready({"a": perfect})
    net.nodes[0].delay, customer = 0.3, net.customer()
    request = customer.send(x=rows(3))
    net.run_until(lambda: net.nodes[0].jobs)
    net.restart()
    net.run_until_done(request)
    assert request.answer.answers == [0, 1, 0] and billed(net) == {customer.id: 3}


def test_no_answer_leaves_before_it_is_stored(ready, monkeypatch):
    net = ready({"a": perfect})
    customer = net.customer()
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(net.ledger.requests, "add_to_bills", fail_to_store)
        net.run_until_done(request := customer.send(x=rows(3)))
    net.stop()
    net.run_for(1)
    assert not request.is_done and not billed(net)
    net.start()
    net.run_until_done(request)
    assert billed(net) == {customer.id: 3}


@pytest.mark.parametrize("held_up", ["request", "node"])
def test_an_answer_that_would_come_too_late_is_not_billed(ready, held_up):
    net = ready({"a": perfect})
    customer = net.customer()
    net.run_until(lambda: customer.requester.offer)
    if held_up == "request":  # as when the coordinator is frozen
        net.delays = lambda packet: [5 if packet.topic.endswith("/reader") else 0.005]
    net.nodes[0].delay = 5
    customer.send(x=rows(3), wait=2)
    net.run_for(20)
    assert not billed(net) and len(net.nodes[0].jobs) == (held_up == "node")


def test_an_undelivered_answer_is_credited_once_and_billed_again_when_it_is_fetched(ready):
    net = ready({"a": perfect})
    net.delays, customer = lambda packet: [0.005, 2], net.customer()
    disown(net, customer, customer.ask(x=rows(3), salt=b"key"))
    net.run_for(5)
    assert lines(net) == [(None, 0, 3)]
    customer.ask(x=rows(3), salt=b"key")
    disown(net, customer, customer.ask(x=rows(3), salt=b"key"))  # the caller before has got it
    assert lines(net) == [(None, 3, 3)]


def test_credits_stop_at_their_share_and_count_towards_the_quota(ready, caplog):
    net = ready({"a": perfect}, rows_per_day=30_000)
    customer = net.customer()
    for _ in range(5):
        disown(net, customer, customer.ask(x=rows(6000)))
    assert lines(net) == [(None, 18_000, 12_000)] and "claims more undelivered rows" in caplog.text
    assert customer.ask(x=rows(1)).cause == "quota"


def test_quotas_hold_for_rows_on_their_way_and_across_a_restart_and_end_at_midnight(ready, tmp_path):
    keys = [Identity(), Identity()]
    write_csv(tmp_path / "customers.csv", ["id", "rows_per_day"], [[keys[0].id, 5], [keys[1].id, ""]])
    net = ready({"a": perfect}, folder=tmp_path, customers="customers.csv", rows_per_day=8)
    first, second = map(net.customer, keys)
    net.nodes[0].delay = 0.2
    net.run_until_done(*(both := [first.send(x=rows(3)) for _ in range(2)]))
    assert [one.cause for one in both] == [None, "quota"] and "this customer's quota" in both[1].refusal
    net.restart()
    assert "for all its customers: 5 of 8" in second.ask(x=rows(6)).refusal
    net.wall_offset = DAY
    assert second.ask(x=rows(8)).answer


def test_a_changed_account_moves_no_earlier_row(ready, tmp_path):
    key, task = Identity(), OPEN | {"customers": "customers.csv"}
    write_csv(tmp_path / "customers.csv", ["id", "account"], [[key.id, "old"]])
    net = ready({"a": perfect}, folder=tmp_path, **task)
    customer = net.customer(key)
    customer.ask(x=rows(3))
    write_csv(tmp_path / "customers.csv", ["id", "account"], [[key.id, "a new one"]])
    net.reload(task)
    customer.ask(x=rows(2))
    assert lines(net) == [("old", 3, 0), ("a new one", 2, 0)]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_day_that_is_over_never_changes_by_a_credit_or_a_clock_that_goes_back(ready, restarts):
    net = ready({"a": perfect})
    customer = net.customer()
    request = customer.ask(x=rows(3))
    net.wall_offset = DAY
    net.run_for(5)
    net.wall_offset = 0
    if restarts:
        net.restart()
    customer.ask(x=rows(7))
    disown(net, customer, request)
    assert lines(net, FIRST, SECOND) == [(None, 3, 0)] and lines(net, SECOND) == [(None, 4, 3)]


def test_a_clock_that_was_years_ahead_does_not_hold_later_bills(ready):
    net = ready({"a": perfect})
    for net.wall_offset in (3650 * DAY, 0):
        net.run_for(5)
    net.customer().ask(x=rows(3))
    assert lines(net, FIRST, SECOND) == [(None, 3, 0)]


def test_after_keep_answers_only_sums_are_left(ready):
    net = ready({"a": perfect}, settings={"keep_answers": 5})
    customer = net.customer()
    request = customer.ask(x=rows(3), wait=20)
    net.run_for(15)
    assert net.ledger.requests.find(customer.id, "t", [request.id])  # a copy of the request could still come
    net.run_for(15)
    assert not net.ledger.requests.find(customer.id, "t", [request.id]) and billed(net) == {customer.id: 3}


def test_a_credit_goes_to_the_account_that_was_billed_and_a_former_customer_is_not_billed(ready, tmp_path):
    key, task = Identity(), OPEN | {"customers": "customers.csv"}
    write_csv(tmp_path / "customers.csv", ["id", "account"], [[key.id, "old"]])
    net = ready({"a": perfect}, folder=tmp_path, **task)
    customer = net.customer(key)
    lost, kept = customer.ask(x=rows(3), salt=b"lost"), customer.ask(x=rows(2), salt=b"kept")
    write_csv(tmp_path / "customers.csv", ["id", "account"], [[Identity().id, "another one"]])
    net.reload(task)
    disown(net, customer, lost)
    assert customer.ask(x=rows(3), salt=b"lost").cause == "not_a_customer"
    assert customer.ask(x=rows(2), salt=b"kept").answer == kept.answer
    assert lines(net) == [("old", 2, 3)]


def test_customers_that_choose_the_same_id_do_not_touch_each_others_answers(ready, monkeypatch):
    net = ready({"a": perfect})
    monkeypatch.setattr(request_rows, "id_of", lambda *_: "0" * 32)
    first, second = net.customer(), net.customer()
    for _ in range(2):
        assert first.ask(x=rows(1), salt=b"key").answer.answers == [0]
        assert second.ask(x=rows(2, 1), salt=b"key").answer.answers == [1, 0]
    assert billed(net) == {first.id: 1, second.id: 2}


def test_quotas_still_end_at_midnight_after_the_clock_was_a_month_ahead(ready):
    net = ready({"a": perfect}, rows_per_day=3)
    customer, net.wall_offset = net.customer(), 30 * DAY
    net.run_for(5)
    for net.wall_offset in (0, DAY, 2 * DAY):
        assert customer.ask(x=rows(3)).answer and customer.ask(x=rows(1)).cause == "quota"

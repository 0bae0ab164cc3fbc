"""Feedback from a customer to the ledger, through a network that may fail."""

import numpy as np
import pytest

from meritnet.coordinator.domain.routes import NETWORK
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.wire.serving import Verdict
from tests.support.data import perfect, write_csv
from tests.support.network import LATENCY
from tests.support.requests import rows, warmed_up

KEY = Identity(b"k" * 32)


@pytest.fixture
def believed(tmp_path):
    write_csv(tmp_path / "customers.csv", ["id", "feedback"], [[KEY.id, "true"]])
    return {"folder": tmp_path, "customers": "customers.csv"}


def quality(net):
    return net.ledger.routes.quality("t", "feedback", "")


def outcomes(reply):
    return [one.outcome for one in reply.by_row]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * ("multi_" in name)) for name in KINDS]
)
def test_every_kind_s_labels_judge_the_answers_that_were_given(of_kind, believed, name):
    kind, x, net = KINDS[name], np.arange(300), of_kind(name, customers="customers.csv")
    warmed_up(net, {"a": lambda batch: kind.example_answer(batch["x"], 0, np.random.default_rng(0))})
    customer, made = net.customer(KEY), net.setup.tasks["t"].dataset
    ids = customer.answer_ids(customer.ask(x=x[:20]))
    # Each row gets the label of the next, so that a row that is mixed up changes the loss.
    columns = kind.example_columns(x[1:21])
    sent = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    reply = customer.feedback(ids[::-1], (sent if len(columns) > 1 else columns["y"])[::-1])
    assert reply.by_row == [Verdict(outcome="accepted")] * 20
    answers = made.kind.answers.read(kind.example_answer(x[:20], 0, np.random.default_rng(0)), 20)
    # Among all rows, since several outputs count by the spread of the task's labels.
    answers = np.concatenate([answers[:1], answers, made.kind.answers.perfect(made.labels[21:])])
    loss = made.kind.metrics.row_losses(answers, made.labels)[1:21].sum()
    assert loss > 0 and quality(net)[net.nodes[0].id] == (20, pytest.approx(loss))


@pytest.mark.usefixtures("either_ledger")
def test_labels_count_once_through_lost_replies_restarts_and_repeats_and_change_no_pay(ready, believed):
    net = ready({"a": perfect}, check_share=0, **believed)
    customer = net.customer(KEY)
    ids = customer.answer_ids(customer.ask(x=rows(10), salt=b"once"))
    labels = np.where(np.arange(10) < 3, 1 - rows(10) % 2, rows(10) % 2)
    net.delays = lambda packet: [] if KEY.id in packet.topic else [LATENCY] * 2
    part = customer.send_feedback(ids, labels)
    net.run_for(3)
    assert part.reply is None and quality(net)[NETWORK] == (10, 3)
    net.restart()
    net.delays = lambda packet: [LATENCY]
    net.run_until(lambda: part.reply)
    assert outcomes(part.reply) == ["accepted"] * 10
    assert customer.answer_ids(customer.ask(x=rows(10), salt=b"once")) == ids
    assert outcomes(customer.feedback(ids, 1 - labels)) == ["repeated"] * 10
    assert quality(net) == {NETWORK: (10, 3), net.nodes[0].id: (10, 3)}
    assert net.snapshot().tasks[0].serving.quality["feedback"] == quality(net)
    assert len(net.results) == 1 and not net.ledger.routes.suspended("t")


def test_an_id_is_late_once_its_answer_is_no_longer_kept(ready, believed):
    net = ready({"a": perfect}, settings={"keep_answers": 100}, **believed)
    customer = net.customer(KEY)
    first, second = customer.answer_ids(customer.ask(x=rows(2)))
    net.wall_offset += 90
    assert outcomes(customer.feedback([first], [0])) == ["accepted"]
    net.wall_offset += 20
    assert outcomes(customer.feedback([second], [1])) == ["late"]


def test_nothing_is_kept_or_taken_where_anyone_may_ask(ready):
    net = ready({"a": perfect})
    request = (customer := net.customer()).ask(x=rows(1))
    assert net.ledger.requests.find(customer.id, "t", [request.id])[request.id].given is None
    assert "takes no feedback from this key" in customer.feedback(customer.answer_ids(request), [0]).refusal

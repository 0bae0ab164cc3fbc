"""The customer's side of the protocol, against scripted replies."""

import random

import numpy as np
import pytest

from meritnet.protocol import limits
from meritnet.protocol.clients.feedback import Labelled
from meritnet.protocol.clients.request_rows import id_of, salt_for
from meritnet.protocol.transport.packets import Link
from meritnet.protocol.wire.columns import File, decode_column
from meritnet.protocol.wire.serving import FeedbackReply, Reply, Verdict
from tests.support.scripted_coordinator import Script, answer_to


@pytest.fixture
def script():
    return Script()


def add(script, *x, wait=60, **options):
    return script.requester.add({"x": np.array(x)}, script.now, wait, **options)


def attempts(messages):
    return [one.attempt for message in messages for one in message.requests]


def reported(messages):
    return [one.attempt for message in messages for one in message.undelivered]


def test_all_that_wait_go_in_one_message_and_each_gets_its_own_reply(script):
    first, second, third = add(script, 1), add(script, 2, 3), add(script, 4)
    [message] = script.step()
    assert [one.rows for one in message.requests] == [1, 2, 1]
    assert decode_column(message.columns[0]).tolist() == [1, 2, 3, 4]
    script.reply(
        answer_to(second, ["a", None]),
        Reply(id=third.id, attempt=third.attempt, cause="busy", refusal="full"),
    )
    assert (first.is_done, second.answer.answers) == (False, ["a", None])
    assert (third.is_done, third.answer, third.cause, third.refusal) == (True, None, "busy", "full")
    assert attempts(script.run_for(1.5)) == [first.attempt]


def test_resending_backs_off_and_ends_before_the_caller_gives_up(script):
    script.now = started = 5.0
    add(script, 1, wait=30)
    messages = script.run_for(100)
    assert [at - started for at in script.sent_at] == [0, 1, 3, 7, 15, 23]
    assert {message.requests[0].expires for message in messages} == {script.UPTIME + started + 29}


def test_nothing_is_resent_while_the_link_is_slow(script):
    add(script, 1)
    script.step()
    for _ in range(10):
        script.now += 0.5
        assert script.step(Link.BUSY) == []
    assert len(script.run_for(1.1)) == 1


def test_a_new_run_gets_all_at_once_by_its_own_clock(script):
    request, gone = add(script, 1), add(script, 2)
    script.step()
    script.reply(answer_to(gone))
    script.requester.report_undelivered(gone)
    script.run_for(3.5)
    messages = script.step(script.status(run=b"next", uptime=0.0))
    assert (attempts(messages), reported(messages)) == ([request.attempt], [gone.attempt])
    assert (messages[0].run, messages[0].requests[0].expires) == (b"next", 59 - 3.5)


def test_a_large_request_goes_alone_and_again_as_the_same_parcels(script):
    _, large, _ = add(script, 1), add(script, *range(9000)), add(script, 2)
    assert sorted(len(message.requests) for message in script.step()) == [1, 2]
    first = [packet for packet in script.packets if packet.bulk]
    script.packets.clear()
    script.run_for(1.5)
    assert len(first) == 5 and [packet for packet in script.packets if packet.bulk] == first
    assert large.attempt in attempts(script.step(script.status(run=b"next")))


@pytest.mark.parametrize("seed", range(3))
def test_a_message_of_several_requests_fits_one_packet(script, seed):
    draw = random.Random(seed)
    makers = [
        lambda size: np.arange(size),
        lambda size: np.array(["ü" * size, None], object),
        lambda size: np.array([File(bytes(size), ".png")], object),
        lambda size: np.ones((1, size % 2 + 1)),
    ]
    rows = [{"x": draw.choice(makers)(draw.choice([1, 2, 900]))} for _ in range(700)]
    sent = {script.requester.add(one, 0, 60, salt=b"1").attempt: one["x"] for one in rows}
    messages = script.step()
    assert len(script.packets) == len(messages) < 100
    assert max(len(packet.payload) for packet in script.packets) <= limits.MIN_PACKET_BYTES
    assert sorted(attempts(messages)) == sorted(sent)
    for message in messages:
        own = np.concatenate([sent[one.attempt] for one in message.requests])
        assert decode_column(message.columns[0]).tolist() == own.tolist()


def test_callers_with_the_same_salt_and_rows_share_an_id_but_not_an_attempt(script):
    first, repeat, *others = (
        add(script, x, salt=salt)
        for x, salt in [(1, b"a"), (1, b"a"), (2, b"a"), (1, b"b"), (1, None), (1, None)]
    )
    assert first.id == repeat.id and first.attempt != repeat.attempt
    assert len({one.id for one in (first, *others)}) == 5


def test_a_request_id_leads_to_the_id_that_the_second_release_stored():
    columns = {"x": np.array([1, 2]), "size": np.array([0.5, np.nan]), "zip": np.array(["01", None], object)}
    assert (
        id_of(columns, salt_for("order 7", 0), "a" * 52, "t")
        == "60c405deff71de35237380e48ac0d8419d8fc1669aa890239730404c6293c0a7"
    )


def test_an_answer_that_was_not_delivered_is_reported_until_it_is_noted(script):
    request = add(script, 1)
    script.step()
    script.reply(answer_to(request))
    script.requester.report_undelivered(request)
    assert reported(script.run_for(4)) == [request.attempt] * 3
    script.note(request)
    assert script.run_for(100) == [] and not script.requester.undelivered


def test_a_caller_that_has_gone_is_reported_only_once_it_is_answered_or_has_expired(script):
    answered, silent = add(script, 1, wait=20), add(script, 2, wait=20)
    script.step()
    unsent = add(script, 3)
    for request in (answered, silent, unsent):
        script.requester.report_undelivered(request)
    assert script.run_for(10) == []
    assert reported(script.reply(answer_to(answered))) == [answered.attempt]
    script.note(answered)
    assert script.run_for(8.9) == []
    assert reported(script.run_for(0.5)) == [silent.attempt]


@pytest.mark.parametrize("resent", [False, True])
def test_a_refused_request_is_reported_if_another_copy_may_be_answered(script, resent):
    request = add(script, 1, wait=5)
    script.run_for(1.5 if resent else 0.5)
    script.reply(Reply(id=request.id, attempt=request.attempt, cause="busy", refusal="full"))
    assert bool(reported(script.run_for(5))) == resent
    if not resent:
        assert reported(script.reply(answer_to(request))) == [request.attempt]


def test_a_second_copy_of_a_delivered_answer_is_not_reported(script):
    request = add(script, 1)
    script.step()
    assert script.reply(answer_to(request), answer_to(request)) + script.run_for(100) == []


def test_an_answer_of_the_wrong_length_costs_only_itself(script):
    wrong, right = add(script, 1), add(script, 2)
    script.step()
    classes = {str(number): [0.001] for number in range(1000)}
    script.reply(answer_to(wrong, ["a", "b"]), answer_to(right, values=classes))
    assert not wrong.is_done and right.answer.values == classes


def test_feedback_is_sent_again_until_it_has_a_reply_for_each_row():
    script = Script()
    part = script.requester.add_feedback([Labelled("a", "yes"), Labelled("b", None)])
    assert script.run_for(4) == [part.message] * 3
    assert script.step(script.status(run=b"new")) == [part.message]
    verdict = Verdict(outcome="accepted")
    script.step(*script.private(FeedbackReply.of(part.message.id, [verdict])))
    assert part.reply is None
    script.step(*script.private(FeedbackReply.of(part.message.id, [verdict] * 2)))
    assert (part.reply.by_row, script.run_for(20)) == ([verdict] * 2, [])

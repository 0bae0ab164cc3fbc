"""The adapter for chat servers, against small servers on loopback. `test_replies` has how a reply is read."""

import asyncio
import logging
import math
import time

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from meritnet.node import Batch
from meritnet.node.models.adapters.chat import MOST_REFUSALS_AT_FIRST
from meritnet.node.models.adapters.http import CALLS_AT_ONCE
from meritnet.node.models.loading import ModelOptions, load_model
from meritnet.node.models.runner import ModelRunner
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import AnswerForm


@pytest.fixture
def bodies():
    return []


@pytest.fixture
def ask(tmp_path, bodies):
    async def ask(reply_to, texts, *parameters, prompt="{text}", seconds=60, classes=("no", "yes"), **form):
        """`reply_to` gets the prompt and the request. It gives a text, a choice, an error, or None to hang."""

        async def handler(request):
            bodies.append(body := await request.json())
            reply = reply_to(body["messages"][0]["content"], body)
            if reply is None:
                await asyncio.Event().wait()
            if isinstance(reply, tuple):
                return web.json_response({"error": {"message": reply[1]}}, status=reply[0])
            return web.json_response(
                {"choices": [{"message": {"content": reply}} if isinstance(reply, str) else reply]}
            )

        app = web.Application()
        app.router.add_post("/v1/chat/completions", handler)
        (tmp_path / "prompt.txt").write_text(prompt)
        options = ModelOptions(llm="small", prompt=tmp_path / "prompt.txt", parameters=parameters)
        batch = Batch({"text": np.array(texts, object)}, ids=list, task="t", kind="any", classes=classes)
        batch._form, batch._expires_at = AnswerForm(classes=batch.classes, **form), time.monotonic() + seconds
        async with Server(app, host="127.0.0.1") as server:
            runner = ModelRunner(load_model(str(server.make_url("/v1")), options), logging.getLogger("test"))
            return await runner.run(batch, "t", batch._form.shape)

    return ask


def echo(text, body):
    return text


async def test_each_row_gets_a_prompt_and_a_schema(ask, bodies):
    answer = await ask(lambda *_: '{"answer": "yes"}', ["a {text}"], prompt="{text}: {classes}")
    assert answer.values.tolist() == ["yes"] and answer.confidence is None
    [body] = bodies
    assert (body["model"], body["messages"][0]["content"]) == ("small", "a {text}: no, yes")
    assert body["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"] == ["no", "yes"]
    assert body["temperature"] == 0 and "max_tokens" not in body


async def test_a_prompt_that_names_no_column_of_the_task(ask, caplog):
    assert (await ask(echo, ["yes"], prompt="{review}")).status == "error"
    assert "{review}" in caplog.text and "has text" in caplog.text


async def test_one_line_of_the_log_counts_the_gaps_by_reason(ask, caplog):
    choices = {
        "thinks": {"message": {"content": None, "reasoning_content": "yes"}, "finish_reason": "length"},
        "refuses": {"message": {"content": None, "refusal": "No."}},
        "thought": {"message": {"content": "yes", "reasoning": "no"}},
        "parts": {
            "message": {"content": [{"type": "thinking", "thinking": "yes"}, {"type": "text", "text": "no"}]}
        },
    }
    answer = await ask(lambda text, _: choices.get(text, text), [*choices, "<think>yes", "", "yes or no"])
    assert answer.values.tolist() == [None, None, "yes", "no", None, None, None]
    [line] = caplog.messages
    for part in (
        "5 of 7 rows",
        "2 cut off by the token limit",
        "1 empty",
        "refused",
        "1 with more than one class",
    ):
        assert part in line


async def test_a_gap_among_numbers_is_not_filled_in(ask):
    answer = await ask(echo, ["1, 2", "unknown"], classes=None, quantiles=[0.1, 0.9])
    np.testing.assert_array_equal(answer.values, [[1, 2], [np.nan, np.nan]])
    np.testing.assert_array_equal((await ask(echo, ["20%", "unknown"], classes=None)).values, [0.2, np.nan])


async def test_replies_without_any_answer_are_a_failure(ask, caplog):
    assert (await ask(echo, ["Hello"] * 3)).status == "error"
    assert "3 with no clear class, such as 'Hello'" in caplog.text


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("temperature", 400, "Unsupported value: 'temperature' does not support 0 with this model."),
        ("logprobs", 403, "You are not allowed to request logprobs from this model"),
        ("response_format", 500, 'response_format type must be one of "text" or "json_object"'),
        ("response_format", 422, "Bad request"),
    ],
)
async def test_a_default_that_the_server_refuses_is_left_out_from_then_on(ask, bodies, name, status, said):
    answer = await ask(lambda text, body: (status, said) if name in body else text, ["yes"] * 20)
    assert answer.values.tolist() == ["yes"] * 20 and len(bodies) <= 20 + CALLS_AT_ONCE
    assert {"temperature", "logprobs", "response_format"} - bodies[-1].keys() == {name}


async def test_the_owners_parameters_are_sent_as_given(ask, bodies):
    given = "temperature=null", "logprobs=", "max_tokens=9000", "reasoning_effort=low", 'extra={"a": true}'
    await ask(echo, ["yes"], *given, "response_format=null")
    del bodies[0]["model"], bodies[0]["messages"]
    assert bodies == [{"max_tokens": 9000, "reasoning_effort": "low", "extra": {"a": True}}]


async def test_an_owners_parameter_is_never_left_out(ask, bodies, caplog):
    answer = await ask(lambda *_: (400, "temperature is not supported"), ["yes"] * 500, "temperature=0.5")
    assert answer.reason == "the model's server failed" and "temperature is not supported" in caplog.text
    assert all(body["temperature"] == 0.5 for body in bodies)
    assert len(bodies) <= 3 * (MOST_REFUSALS_AT_FIRST + CALLS_AT_ONCE)


@pytest.mark.parametrize("entry", ["temperature", "=1", "stream=true", "extra={a: 1}"])
def test_an_unusable_parameter(tmp_path, entry):
    with pytest.raises(UsageError, match="--param"):
        load_model("http://127.0.0.1:1/v1", ModelOptions(llm="small", prompt=tmp_path, parameters=[entry]))


@pytest.mark.parametrize("said", ["This model's maximum context length is 4096 tokens.", "Bad request"])
async def test_a_row_that_is_refused_costs_only_that_row(ask, bodies, caplog, said):
    texts = ["long", *["yes"] * 10, "long", "no"]
    answer = await ask(lambda text, _: (400, said) if text == "long" else text, texts)
    assert answer.values.tolist() == [None if text == "long" else text for text in texts]
    answered = [body for body in bodies if body["messages"][0]["content"] != "long"]
    assert len(answered) == 11 and all("response_format" in body for body in answered)
    assert len(bodies) <= len(texts) + 3 and said in caplog.text


@pytest.mark.long
async def test_a_reply_that_never_ends_costs_only_its_row(ask, caplog):
    answer = await ask(lambda text, _: None if text == "hangs" else text, ["hangs", "yes"], seconds=3)
    assert answer.values.tolist() == [None, "yes"] and "before the deadline" in caplog.text
    assert (await ask(lambda *_: None, ["hangs"], seconds=0.1)).reason == "the model's server failed"


async def test_log_probabilities_give_probabilities_and_a_confidence(ask):
    def reply_to(text, body):
        if body["top_logprobs"] > 5:
            return 400, "Invalid value for 'top_logprobs': must be less than or equal to 5."
        chances = {"Y": 0.4, " yes": 0.2, "No": 0.2, "I": 0.2}
        likeliest = [{"token": token, "logprob": math.log(p)} for token, p in chances.items()]
        logprobs = {"content": [likeliest[0] | {"top_logprobs": likeliest}]} if text == "Yes" else None
        return {"message": {"content": text}, "logprobs": logprobs}

    answer = await ask(reply_to, ["Yes", "No", "Hm"], type="probabilities")
    np.testing.assert_allclose(answer.values, [[0.25, 0.75], [1, 0], [np.nan, np.nan]])
    np.testing.assert_allclose((await ask(reply_to, ["Yes", "No"])).confidence, [0.75, np.nan])

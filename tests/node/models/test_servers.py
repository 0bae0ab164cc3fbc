"""The adapters for model servers, against small servers on loopback. `tests/models` has the real ones."""

import asyncio
import logging
import math
import time

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from meritnet.node import Batch
from meritnet.node.models.adapters import http
from meritnet.node.models.loading import ModelOptions, default_name, load_model
from meritnet.node.models.runner import ModelRunner
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.messages import Failure

TOKEN = "s3cret-t0ken"


def make_batch(rows=1000, classes=("no", "yes"), seconds=60, form=None, **columns):
    columns = columns or {"x": np.arange(rows), "note": np.array(["a {x}"] * rows, dtype=object)}
    kind = "classification" if classes else "regression"
    batch = Batch(columns, ids=lambda: list(map(str, range(rows))), task="t", kind=kind, classes=classes)
    batch._expires_at = time.monotonic() + seconds
    batch._form = AnswerForm(classes=batch.classes, **form or {})
    return batch


@pytest.fixture
async def ask(monkeypatch):
    monkeypatch.setenv("MERITNET_MODEL_TOKEN", TOKEN)

    async def ask(handler, path="/invocations", batch=None):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", handler)
        async with Server(app, host="127.0.0.1") as server:
            runner = ModelRunner(
                load_model(str(server.make_url(path)), ModelOptions()), logging.getLogger("test")
            )
            answer = await runner.run(batch := batch or make_batch(), "t", batch._form.shape)
        return answer if isinstance(answer, Failure) else answer.values.tolist()

    return ask


async def mlflow(request):
    assert request.headers["Authorization"] == f"Bearer {TOKEN}"
    frame = (await request.json())["dataframe_split"]
    place = frame["columns"].index("x")
    return web.json_response({"predictions": [["no", "yes"][row[place] % 2] for row in frame["data"]]})


async def test_rows_go_in_batches_with_a_bound_on_the_calls_in_flight(ask):
    flying, peaks, all_busy = set(), [], asyncio.Event()

    async def handler(request):
        flying.add(id(request))
        peaks.append(len(flying))
        if len(flying) == http.CALLS_AT_ONCE:
            all_busy.set()
        await all_busy.wait()
        reply = await mlflow(request)
        flying.remove(id(request))
        return reply

    assert await ask(handler, batch=make_batch(10 * http.ROWS_A_CALL)) == ["no", "yes"] * 5 * http.ROWS_A_CALL
    assert len(peaks) == 10 and max(peaks) == http.CALLS_AT_ONCE


async def test_a_busy_or_failing_server_is_tried_again(ask):
    statuses = [429, 503, 500]

    async def handler(request):
        return web.Response(status=statuses.pop()) if statuses else await mlflow(request)

    assert await ask(handler) == ["no", "yes"] * 500


async def test_a_batch_that_is_too_large_is_halved(ask):
    async def handler(request):
        too_many = len((await request.json())["dataframe_split"]["data"]) > 50
        return web.Response(status=413) if too_many else await mlflow(request)

    assert await ask(handler) == ["no", "yes"] * 500


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ({"status": 503, "headers": {"Retry-After": "3600"}, "text": TOKEN}, "no time is left"),
        ({"status": 400, "text": f"bad header Bearer {TOKEN}"}, "answered 400: bad header"),
        ({"status": 401}, "check MERITNET_MODEL_TOKEN"),
        ({"status": 307, "headers": {"Location": "/elsewhere"}}, "answered 307"),
        ({"text": "<html>"}, "not JSON"),
        ({"text": '{"outputs": 1}'}, "does not follow its protocol"),
        ({"text": '{"predictions": [1]}'}, "1 predictions for"),
    ],
)
async def test_a_failure_names_its_cause_and_never_the_token(ask, caplog, reply, said):
    async def handler(request):
        assert request.path == "/invocations"
        return web.Response(**reply)

    with caplog.at_level(logging.DEBUG):
        assert (await ask(handler)).reason == "the model's server failed"
    assert said in caplog.text and TOKEN not in caplog.text and "Traceback" not in caplog.text


@pytest.mark.parametrize("status", [400, 413, 422])
async def test_a_refused_row_costs_that_row_and_no_other_is_paid_for_twice(ask, caplog, status):
    calls, answered = [], []

    async def handler(request):
        calls.append(rows := [row[0] for row in (await request.json())["dataframe_split"]["data"]])
        if 700 in rows:
            return web.Response(status=status, text="bad row")
        answered.extend(rows)
        return await mlflow(request)

    answers = await ask(handler)
    assert answers == ["no", "yes"] * 350 + [None, "yes"] + ["no", "yes"] * 149
    assert len(answered) == 999 and len(calls) <= 4 + 16
    assert caplog.text.count("1 of 1,000 rows left out") == 1 and f"{status}: bad row" in caplog.text


@pytest.mark.parametrize(("status", "most_calls"), [(400, 13), (413, 13), (404, 4), (503, 4)])
async def test_a_server_that_answers_nothing_is_called_only_a_few_times(ask, status, most_calls):
    calls = []

    async def handler(request):
        calls.append(request)
        return web.Response(status=status, headers={"Retry-After": "3600"})

    assert (await ask(handler, batch=make_batch(100_000))).status == "error" and len(calls) <= most_calls


async def test_kserve_refuses_named_outputs_and_fails_on_a_row_with_500(ask):
    async def handler(request):
        if request.method == "GET":
            return web.json_response({"inputs": [], "outputs": []})
        body = await request.json()
        if 0 in (x := body["inputs"][0]["data"]):
            return web.json_response({"error": "Input X contains NaN"}, status=500)
        if "outputs" in body:
            return web.json_response({"error": "Unexpected inference output 'predict'"}, status=400)
        output = {"name": "output-0", "datatype": "FP64", "shape": [len(x), 2], "data": [0.25, 0.75] * len(x)}
        return web.json_response({"outputs": [output]})

    answers = await ask(
        handler, "/v2/models/m", make_batch(2, form={"type": "probabilities"}, x=np.array([1, 0]))
    )
    np.testing.assert_equal(answers, [[0.25, 0.75], [np.nan, np.nan]])


async def test_missing_numbers_are_null_in_json(ask):
    async def handler(request):
        assert (await request.json())["dataframe_split"]["data"] == [[1.5], [None]]
        return web.json_response({"predictions": [{"prediction": 1}, {"prediction": 2}]})

    assert await ask(handler, batch=make_batch(classes=None, x=np.array([1.5, np.nan]))) == [1, 2]


async def test_an_open_inference_server_gets_the_tensors_that_it_declares(ask):
    async def handler(request):
        if request.method == "GET":
            return web.json_response({"inputs": [{"name": "input__0", "datatype": "FP32", "shape": [-1, 2]}]})
        [tensor] = (await request.json())["inputs"]
        assert (request.path, tensor["name"], tensor["datatype"]) == (
            "/v2/models/m/infer",
            "input__0",
            "FP32",
        )
        return web.json_response({"outputs": [tensor]})  # as scores for the two classes

    batch = make_batch(a=np.array([1, 0, 5]), b=np.array([0.5, 2, 1]))
    assert await ask(handler, "/v2/models/m", batch) == ["no", "yes", "no"]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("http://127.0.0.1:1/predict", "must end with"),
        ("http://127.0.0.1:1/v1", "--llm NAME"),
        (f"http://me:{TOKEN}@127.0.0.1:1/invocations", "cannot hold a password"),
    ],
)
def test_an_unusable_url(url, said):
    with pytest.raises(UsageError, match=said) as raised:
        load_model(url, ModelOptions())
    assert TOKEN not in str(raised.value) + default_name(url, ModelOptions())


@pytest.mark.parametrize("row", [[0.25, 0.75], {"yes": 0.75, "no": 0.25}, [-math.log(3), 0.0]])
async def test_a_servers_scores_become_probabilities(ask, row):
    async def handler(request):
        return web.json_response({"predictions": [row]})

    [answer] = await ask(handler, batch=make_batch(1, form={"type": "probabilities"}))
    assert answer == pytest.approx([0.25, 0.75])

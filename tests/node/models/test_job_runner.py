import asyncio
import logging
import threading
import time

import numpy as np
import pandas as pd
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from meritnet.node import Batch
from meritnet.node.models import job_runner, threads
from meritnet.node.models.job_runner import JobRunner
from meritnet.node.models.loading import ModelOptions, load_model
from meritnet.node.models.runner import ModelRunner
from meritnet.protocol import limits


def batch_of(x, classes=None):
    kind = "classification" if classes else "regression"
    return Batch(
        {"x": np.asarray(x)}, ids=list(map(str, range(len(x)))), task="t", kind=kind, classes=classes
    )


async def serve(runner, x, seconds=20, classes=None):
    return await runner.run(batch_of(x, classes), time.monotonic() + seconds)


def raises(batch):
    if (batch["x"] < 0).any():
        logging.getLogger("meritnet.node").warning("an adapter quotes %s", batch["x"])
        raise ValueError(f"a customer's {batch['x']}")
    return batch["x"]


async def raises_later(batch):
    return raises(batch)


def talks_nonsense(batch):
    return [x if x >= 0 else object() for x in batch["x"]]


@pytest.mark.parametrize("model", [raises, raises_later, talks_nonsense])
@pytest.mark.parametrize("x", [[-1], [-1, -1], [1, -1], [-1] * 137 + [5] + [-1] * 62, [3, -1] * 20])
async def test_a_bad_row_fails_alone_and_stays_out_of_the_log(caplog, model, x):
    answer = await serve(JobRunner(model, 1), x)
    np.testing.assert_array_equal(answer.values, np.where(np.array(x) < 0, np.nan, x))
    assert answer.problem in ("the model raised ValueError", "the model's predictions were invalid")
    assert caplog.text == ""


async def test_one_thread_serves_job_after_job_and_ends_when_idle(monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.3)
    used = set()
    runner = JobRunner(lambda batch: used.add(threading.current_thread()) or batch["x"], 1)
    for _ in range(5):
        await serve(runner, [1])
    (thread,) = used
    await asyncio.to_thread(thread.join, 10)
    assert not thread.is_alive() and (await serve(runner, [2])).values.tolist() == [2]


class Blocking:
    def __init__(self):
        self.release, self.seen = threading.Event(), []

    def predict(self, batch):
        self.seen += batch["x"].tolist()
        if batch["x"][0] < 0:
            self.release.wait()
        return batch["x"]


async def test_a_call_that_outlasts_its_job_keeps_its_place():
    runner = JobRunner(model := Blocking(), 1)
    assert [await serve(runner, [-1], 0.1), await serve(runner, [2], 0.1)] == [None, None]
    model.release.set()
    assert (await serve(runner, [3])).values.tolist() == [3]
    assert model.seen == [-1, 3]


async def test_hung_jobs_are_capped_and_cost_no_round(monkeypatch):
    monkeypatch.setattr(job_runner, "OVERDUE_SECONDS", 0)
    runner = JobRunner(model := Blocking(), 1)
    rounds = ModelRunner(model, logging.getLogger("test"))
    while len(model.seen) < limits.MAX_HUNG_CALLS:
        await serve(runner, [-1], 0.03)
    assert "still hangs" in (await serve(runner, [1])).reason
    assert (await rounds.run(batch_of([1]), "t round 1")).values.tolist() == [1]
    model.release.set()


def test_a_fair_lock_lets_a_waiting_thread_in():
    lock, order = threads.FairLock(), []

    def wait():
        with lock:
            order.append("job")

    with lock:
        (waiting := threading.Thread(target=wait)).start()
        while not lock._turn.locked():
            time.sleep(0.001)
    with lock:
        order.append("round")
    waiting.join()
    assert order == ["job", "round"]


@pytest.mark.parametrize(
    "last",
    [
        CalibratedClassifierCV(LinearSVC(), cv=2),
        DecisionTreeClassifier(max_depth=2),
        ExtraTreesClassifier(4),
        HistGradientBoostingClassifier(max_iter=3),
        LogisticRegression(),
        RandomForestClassifier(4),
        LinearSVC(),
    ],
)
async def test_a_pipeline_transforms_once_and_answers_as_its_own_methods_do(last):
    random, calls = np.random.default_rng(0), []
    frame, labels = pd.DataFrame({"x": random.normal(size=90)}), random.choice(list("abc"), 90)
    counter = FunctionTransformer(lambda rows: calls.append(1) or rows)
    pipeline = make_pipeline(counter, "passthrough", make_pipeline(last)).fit(frame, labels)
    calls.clear()
    answer = await serve(JobRunner(pipeline, 1), frame["x"] + 0.1, classes=list("cab"))
    assert len(calls) == 1
    assert answer.values.tolist() == pipeline.predict(frame + 0.1).tolist()
    if hasattr(last, "predict_proba"):
        np.testing.assert_array_equal(answer.confidence, pipeline.predict_proba(frame + 0.1).max(axis=1))


async def test_one_rows_word_does_not_change_how_the_other_rows_are_read():
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    pipeline.fit(pd.DataFrame({"x": [10, 20] * 9}), list("ab") * 9)
    x = np.array(["10", "20", "word"], dtype=object)
    assert (await serve(JobRunner(pipeline, 1), x, classes=list("ab"))).values.tolist()[:2] == list("ab")


@pytest.fixture
async def chat(tmp_path):
    """It refuses a negative row. For the row 0 it blames `temperature`."""
    bodies = []

    async def complete(request):
        bodies.append(body := await request.json())
        x = int(body["messages"][0]["content"])
        if x < 0 or (x == 0 and "temperature" in body):
            return web.Response(status=400, text="unsupported temperature" if x == 0 else "content policy")
        return web.json_response({"choices": [{"message": {"content": str(x)}}]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    (tmp_path / "prompt").write_text("{x}")
    async with TestServer(app) as server:
        options = ModelOptions(llm="m", prompt=tmp_path / "prompt")
        yield load_model(str(server.make_url("/v1")), options), bodies


@pytest.mark.parametrize("x", [[-1], [-1] * 30 + [7]])
async def test_rows_that_a_server_refuses_fail_alone(chat, caplog, x):
    answer = await serve(JobRunner(chat[0], 1), x)
    np.testing.assert_array_equal(answer.values, np.where(np.array(x) < 0, np.nan, x))
    assert "meritnet" not in caplog.text


async def test_a_job_does_not_change_what_a_round_asks_a_server(chat):
    model, bodies = chat
    await serve(JobRunner(model, 1), [0])
    assert "temperature" not in bodies[-1]
    await ModelRunner(model, logging.getLogger("test")).run(batch_of([1]), "t round 1")
    assert bodies[-1]["temperature"] == 0

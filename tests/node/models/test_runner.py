import asyncio
import logging
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest

from meritnet.node import Batch
from meritnet.node.batch import decode_batch
from meritnet.node.models.predictions import read_predictions
from meritnet.node.models.runner import ModelRunner
from meritnet.protocol import limits
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import pack_rows

BATCH = Batch({"x": np.arange(2)}, ids=["a", "b"], task="t", kind="regression")


async def answer(model):
    return await ModelRunner(model, logging.getLogger("test")).run(BATCH, "t round 1")


@pytest.mark.parametrize(
    ("returned", "sent"),
    [
        ([1, 2], [1, 2]),
        ((True, False), [True, False]),
        (np.array([[1.5], [2]], dtype=">f4"), [1.5, 2]),
        (["a", 1], ["a", "1"]),
        (["a", float("nan")], ["a", None]),
        ([b"a", b"b"], ["a", "b"]),
        (iter([1, 2]), [1, 2]),
        (pd.Series(["a", "b"], index=[7, 3], dtype="category"), ["a", "b"]),
        (pd.Series(["a", None], dtype="string"), ["a", None]),
        (pd.DataFrame({"y": [1, 2]}), [1, 2]),
        (pl.Series(["a", "b"]), ["a", "b"]),
        (pl.Series([True, False]), [True, False]),
    ],
)
async def test_what_a_model_may_return(returned, sent):
    assert (await answer(lambda batch: returned)).values.tolist() == sent


@pytest.mark.parametrize(
    "returned",
    [None, 3, "ab", {"a": 1, "b": 2}, [[1], [1, 2]], [object(), object()], [1j, 2j], np.eye(2), []],
)
async def test_nonsense_is_invalid(returned):
    assert (await answer(lambda batch: returned)).status == "invalid"


@pytest.mark.parametrize(
    ("returned", "shape", "sent"),
    [
        (np.eye(2), [2], [2, 2]),
        (np.ones((2, 3, 2)), [3, 2], [2, 3, 2]),
        ([1, 2], [2], None),
        (np.eye(2), [3], None),
    ],
)
def test_an_answer_must_have_the_shape_that_its_round_announces(returned, shape, sent):
    encoded = read_predictions(returned, 2, AnswerForm(), shape)
    assert list(encoded.values.shape) == sent if sent else f"give the shape {(2, *shape)}" in encoded.reason


async def test_async_functions_and_objects_are_models_too():
    class Doubler:
        async def predict(self, batch):
            return batch["x"] * 2

    assert (await answer(Doubler())).values.tolist() == [0, 2]


async def fails_later(batch):
    raise KeyError("a secret")


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (lambda batch: {}["a secret"], "KeyError"),
        (fails_later, "KeyError"),
        (lambda batch: sys.exit("a secret"), "SystemExit"),
    ],
)
async def test_the_traceback_is_logged_and_only_its_type_is_sent(caplog, model, kind):
    failure = await answer(model)
    assert (failure.status, failure.reason) == ("error", f"the model raised {kind}")
    assert "Traceback" in caplog.text and "a secret" in caplog.text


async def test_hung_calls_are_shown_and_capped(caplog):
    release, entered = threading.Event(), threading.Semaphore(0)

    def stuck_here(batch):
        entered.release()
        release.wait()

    runner = ModelRunner(stuck_here, logging.getLogger("test"))
    for _ in range(limits.MAX_HUNG_CALLS):
        call = asyncio.create_task(runner.run(BATCH, "t round 1"))
        await asyncio.to_thread(entered.acquire)
        call.cancel()
        await asyncio.wait([call])
    assert "in stuck_here" in caplog.text
    assert "still hang" in (await runner.run(BATCH, "t round 9")).reason
    release.set()


def test_a_batch_keeps_its_types_across_the_wire():
    columns = {
        "n": np.array([1.5, np.nan]),
        "flag": np.array([True, None], dtype=object),
        "text": np.array([None, "é"], dtype=object),
        "day": np.array(["2027-01-05", "NaT"], dtype="M8[us]"),
        "image": np.arange(8, dtype=np.uint8).reshape(2, 2, 2),
    }
    batch = decode_batch(
        pack_rows(columns, None, AnswerForm(classes=["a", 1])),
        rows=2,
        task="t",
        kind="classification",
        id_prefix="p",
    )
    for name, values in columns.items():
        np.testing.assert_array_equal(batch[name], values, strict=True)
        assert batch[name].flags.writeable
    assert (batch.classes, len(batch), batch.to_numpy().shape) == (["a", 1], 2, (2, 8))
    assert batch.to_pandas().isna().sum().tolist() == [1, 1, 1, 1, 0]

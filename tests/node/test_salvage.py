"""A row that a model fails on costs that row, and not the batch."""

import asyncio
import logging
import time

import numpy as np
import pytest

from meritnet.node import Batch, try_model
from meritnet.node.models.runner import ModelRunner
from meritnet.node.privacy.meter import Meter
from meritnet.protocol.errors import UsageError


class Picky:
    def __init__(self, bad, answer=lambda batch: batch["x"]):
        self.bad, self.answer, self.calls = set(bad), answer, []

    def predict(self, batch):
        self.calls.append(len(batch))
        assert batch.ids == [f"id{x}" for x in batch["x"]]
        if self.bad & set(batch["x"].tolist()):
            batch["x"][:] = -1  # which no later call may see
            raise ValueError("a secret")
        return self.answer(batch)


async def run(model, rows=1000, seconds=None):
    batch = Batch({"x": np.arange(rows)}, ids=[f"id{x}" for x in range(rows)], task="t", kind="regression")
    batch._expires_at = seconds and time.monotonic() + seconds
    return await ModelRunner(model, logging.getLogger("test")).run(batch, "t round 1")


def without(bad, rows=1000):
    return np.where(np.isin(np.arange(rows), list(bad)), np.nan, np.arange(rows))


@pytest.mark.parametrize(
    ("bad", "most_calls"), [([0], 21), ([999], 21), ([83, 750], 42), (range(7, 1000, 50), 300)]
)
async def test_only_the_rows_that_it_raises_on_are_left_out(bad, most_calls, caplog):
    answer = await run(model := Picky(bad))
    np.testing.assert_equal(answer.values, without(bad))
    assert len(model.calls) <= most_calls
    [record] = caplog.records
    assert f"{len(bad)} of 1,000 rows left out; the model fails on id{bad[0]}" in record.message
    assert "a secret" in caplog.text


@pytest.mark.parametrize("rows", [1, 2, 3, 1000])
async def test_a_model_that_always_raises_is_an_error_after_a_few_calls(rows, caplog):
    failure = await run(model := Picky(range(rows)), rows)
    assert (failure.status, failure.reason) == ("error", "the model raised ValueError")
    assert len(model.calls) <= 9 and sum(model.calls) <= 2 * rows + 6 and len(caplog.records) == 1


async def test_extra_calls_are_bounded_and_what_was_answered_counts(caplog):
    bad = range(0, 1000, 7)
    answer = await run(model := Picky(bad))
    assert len(model.calls) <= 1 + 100 + 1000 // 4 + 8
    is_given = ~np.isnan(answer.values)
    assert is_given.any() and (answer.values[is_given] == without(bad)[is_given]).all()
    assert f"{answer.gaps} of 1,000 rows left out" in caplog.text and "no call or no time" in caplog.text


async def test_what_was_answered_is_handed_in_before_the_deadline():
    async def model(batch):
        if len(batch) == 1000:
            raise ValueError
        return batch["x"] if batch["x"][0] == 0 else await asyncio.Future()

    np.testing.assert_equal((await run(model, seconds=0.5)).values, without(range(500, 1000)))


async def test_a_model_that_cannot_take_a_lone_row_loses_only_its_neighbour():
    answer = await run(Picky([5], lambda batch: batch["x"].squeeze()), 16)
    np.testing.assert_equal(answer.values, without([4, 5], 16))


async def test_the_parts_may_answer_in_different_types():
    def answer(batch):
        return {0: {"prediction": ["a", "b"], "confidence": [1, 2]}, 2: [7]}[batch["x"][0]]

    joined = await run(Picky([3], answer), 4)
    np.testing.assert_equal(joined.values.tolist(), ["a", "b", "7", None])
    np.testing.assert_equal(joined.confidence, [1, 2, np.nan, np.nan])


class Silent:
    """A querier whose query is never sent."""

    def ask(self, query, now):
        raise ValueError


@pytest.mark.parametrize("fault", ["nonsense", "unfit", "spends privacy"])
async def test_some_failures_are_not_tried_again(fault):
    calls, meter = [], Meter.__new__(Meter)
    meter._querier, meter._task = Silent(), "t"

    async def model(batch):
        calls.append(batch)
        if fault == "unfit":
            raise UsageError("it needs another column")
        return [1] if fault == "nonsense" else await meter.count(epsilon=0.1)

    assert (await run(model)).reason and len(calls) == 1


async def test_a_trial_leaves_the_row_out_too():
    trial = await try_model(lambda batch: [1 / int(x) for x in batch["x"]], {"x": [1, 0, 2, 4]})
    np.testing.assert_equal(trial["predictions"], [1, np.nan, 0.5, 0.25])
    assert trial["answered"] == 0.75


async def test_unknown_tags_in_one_part_still_count():
    def model(batch):
        return [{0: ["a"], 1: None, 2: ["b", "other"]}[x] for x in batch["x"]]

    data = {"x": [0, 1, 2, 3], "y": ["a", "a;b", "b", "a"]}
    trial = await try_model(model, data, label="y", kind="multilabel")
    assert (trial["answered"], trial["metrics"]["micro_f1"]) == (0.5, pytest.approx(0.5))

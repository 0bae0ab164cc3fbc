"""Pretrained models that answer with text, on rows that are too long for them."""

import numpy as np
import pytest

from meritnet.node import Batch
from meritnet.node.models.loading import ModelOptions, load_model
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import AnswerForm


def make_batch(classes=None, **columns):
    columns = {name: np.array(values, object) for name, values in columns.items()}
    batch = Batch(columns, ids=list, task="t", kind="any", classes=classes)
    batch._form = AnswerForm(type="value" if classes else "text", classes=classes)
    return batch


def test_a_long_row_is_shortened_and_the_question_after_it_is_kept(tmp_path, caplog):
    (tmp_path / "prompt.txt").write_text("Review: {text}\nIs this review positive or negative?")
    model = load_model("hf:google/flan-t5-small", ModelOptions(prompt=tmp_path / "prompt.txt"))
    answer = model.predict(
        make_batch(["negative", "positive"], text=["I loved it. " * 2000, "It was awful."])
    )
    assert answer["prediction"] == ["positive", "negative"] and "1 of 2 rows are over" in caplog.text
    assert all(0.5 < confidence < 1 for confidence in answer["confidence"])


def test_the_owner_sets_the_token_limit():
    options = ModelOptions(parameters=["max_tokens=2"])
    model = load_model("hf:HuggingFaceTB/SmolLM2-135M-Instruct", options)
    with pytest.raises(UsageError, match="cut off by the token limit"):
        model.predict(make_batch(text=["Tell me a long story."]))
    with pytest.raises(UsageError, match="no generation setting"):
        load_model("hf:google/flan-t5-small", ModelOptions(parameters=["reasoning_effort=low"]))


def test_a_long_question_and_a_long_context():
    model = load_model("hf:distilbert/distilbert-base-cased-distilled-squad", ModelOptions())
    question, context = "Where does Anna live?", "Anna lives in Oslo."
    questions, contexts = ["字" * 400 + question, question], [context, "The sky is blue. " * 500 + context]
    assert model.predict(make_batch(question=questions, context=contexts)) == ["Oslo", "Oslo"]

"""Labels in files, HTTP bodies and frames, as they are sent to the coordinator."""

import json

import numpy as np
import pandas
import polars
import pytest

from meritnet.cli.customer_files import read_labels
from meritnet.cli.gateway.bodies import read_json_labels
from meritnet.protocol import limits
from meritnet.protocol.clients.feedback import Labelled, in_parts, labelled_rows
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.messages import TaskOffer


def offer(kind="classification", **form):
    return TaskOffer.model_construct(kind=kind, **form)


@pytest.mark.parametrize(
    ("task", "text", "labels"),
    [
        (offer(classes=["007", "NA"]), "id,Answer_ID,Label\n1,a,007\n2,b,NA\n3,c,\n", ["007", "NA", None]),
        (offer("text"), "answer_id,label\na,1.10\nb,007\n", ["1.10", "007"]),
        (offer("multilabel", classes=["p", "q"]), 'answer_id,label\na,[]\nb,"p,q"\n', ["[]", "p,q"]),
        (offer("regression"), "answer_id;label\na;1.234,5\nb;2,5\nc;soon\n", ["1234.5", "2.5", "soon"]),
        (offer("regression"), "answer_id,label\na,1.5\nb,inf\nc,1e999\nd,\n", ["1.5", "inf", "1e999", None]),
        (offer("regression", outputs=["p", "q"]), "q,answer_id,p\n2,a,1\n", ['{"p": "1", "q": "2"}']),
        (offer("regression", outputs=["p", "q"]), 'answer_id,label\na,"[1, 2]"\n', ["[1, 2]"]),
        (offer("multilabel", classes=["p", "q"]), '{"answer_id": "a", "label": ["p"]}\n', ['["p"]']),
    ],
)
def test_a_file_s_labels_keep_their_meaning_and_a_wrong_cell_stops_nothing(tmp_path, task, text, labels):
    (path := tmp_path / ("labels.jsonl" if text[0] == "{" else "labels.csv")).write_text(text)
    assert read_labels(path, task)[0] == list(zip("abcd", labels, strict=False))


def test_a_file_without_labels_is_told_what_it_lacks(tmp_path):
    (path := tmp_path / "answers.csv").write_text("id,answer,answer_id\n1,yes,a\n")
    with pytest.raises(
        UsageError, match="needs the columns answer_id and label; it has id, answer, answer_id"
    ):
        read_labels(path, offer(classes=["no", "yes"]))


def test_the_outputs_that_ask_wrote_are_not_taken_for_labels(tmp_path):
    (path := tmp_path / "answers.csv").write_text('answer,agreement,p,q,answer_id\n"[1, 2]",1.0,1,2,a\n')
    with pytest.raises(UsageError, match="may hold the network's own answers"):
        read_labels(path, offer("regression", outputs=["p", "q"]))


@pytest.mark.parametrize(
    "body",
    [
        {"answer_id": ["a"], "label": [["p"]]},
        {"answer_id": "a", "label": ["p"]},
        [{"answer_id": "a", "label": ["p"], "secret": 1}],
        {"dataframe_records": [{"answer_id": "a", "label": ["p"]}]},
        {"dataframe_split": {"columns": ["label", "answer_id"], "data": [[["p"], "a"]]}},
        {"instances": [["a", ["p"]]]},
        {"inputs": {"answer_id": ["a"], "label": [["p"]]}},
    ],
)
def test_every_form_of_body_gives_the_same_row(body):
    assert read_json_labels(json.dumps(body).encode(), offer()) == [("a", '["p"]')]


@pytest.mark.parametrize(
    "body",
    [
        "{",
        "3",
        "[1]",
        '{"label": [1]}',
        '{"answer_id": ["a"], "label": "x"}',
        '{"answer_id": [], "label": [1]}',
    ],
)
def test_a_wrong_body_is_the_caller_s_error(body):
    with pytest.raises(UsageError):
        read_json_labels(body.encode(), offer())


@pytest.mark.parametrize("frame", [dict, pandas.DataFrame, polars.DataFrame])
def test_frames_give_the_same_rows(frame):
    def sent(labels):
        return [
            row.label for row in labelled_rows(frame({"answer_id": ["a", "b"], "label": labels}), offer())
        ]

    assert sent([7, None]) == sent(np.array([7, np.nan])) == ["7", None]
    assert sent([["p"], []]) == ['["p"]', "[]"]


def test_parts_are_bounded_in_rows_and_in_text():
    rows = [Labelled("a", "x")] * (limits.MAX_FEEDBACK_ROWS + 1)
    assert list(map(len, in_parts(rows))) == [limits.MAX_FEEDBACK_ROWS, 1]
    rows = [Labelled("a", "x" * (limits.MAX_LABEL_CHARS + extra)) for extra in (1, 0, -1)]
    assert list(in_parts(rows)) == [[1], [2]]

"""What `take_feedback` makes of each row, for answers that the test itself has stored."""

import numpy as np
import pytest

from meritnet.coordinator.domain.requests import StoredAnswer
from meritnet.coordinator.domain.routes import NETWORK
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers
from meritnet.coordinator.serving.feedback import take_feedback
from meritnet.coordinator.serving.given import Given
from meritnet.protocol.clients.feedback import label_text
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.wire.answer_ids import id_prefix
from meritnet.protocol.wire.serving import Feedback

TRUSTED, OTHER, STRANGER = (Identity(bytes([seed]) * 32).id for seed in (1, 2, 3))
NOW, KEEP = 1_900_000_000.5, 3600


class Desk:
    """A task whose labels are `cells`, over and over, and a ledger."""

    def __init__(self, network, folder, cells, header="y", **task):
        lines = [f"{x},{cells[x % len(cells)]}" for x in range(600)]
        (folder / "own.csv").write_text("\n".join([f"x,{header}", *lines, ""]))
        (folder / "customers.csv").write_text(f"id,feedback\n{TRUSTED},true\n{OTHER},Yes\n{STRANGER},\n")
        net = network({"data": "own.csv", "customers": "customers.csv", "drop": None} | task, folder=folder)
        self.ledger, self.task, self.count = net.ledger, net.setup.tasks["t"], 0
        self.kind, self.labels = self.task.dataset.kind, self.task.dataset.labels

    def given(self, rows, node="a"):
        """The network is right. The node answers every second row, and is sure of the first."""
        right = self.kind.answers.perfect(self.labels[:rows]) if self.kind.name != "probability" else None
        right = np.full((rows, *self.kind.answers.shape), 0.5) if right is None else right
        answered = np.array([[True] * rows, np.arange(rows) % 2 == 0, [False] * rows])
        confidence = np.full((3, rows), np.nan)
        confidence[1, 0] = 0.7
        answers = NodeAnswers(np.stack([right] * 3), answered, confidence)
        return Given([NETWORK, node, "unasked"], answers, np.arange(rows) % 3)

    def answer(self, rows, customer=TRUSTED, task="t", at=NOW, given=None, is_kept=True):
        self.count += 1
        request, content = f"{self.count:032x}", (given or self.given(rows)).dump(self.kind)
        with self.ledger.transaction():
            self.ledger.requests.put(
                [
                    StoredAnswer(
                        request, customer, task, rows, {}, at, at, b"", given=content if is_kept else None
                    )
                ]
            )
        return [f"{id_prefix(int(at), request)}{row}" for row in range(rows)]

    def send(self, ids, labels, customer=TRUSTED, message_id=None):
        self.count += 1
        message_id = message_id or (2 * self.count).to_bytes(4) + bytes(4)
        message = Feedback(id=message_id, task="t", answer_ids=ids, labels=list(map(label_text, labels)))
        with self.ledger.transaction():
            self.reply, self.taken = take_feedback(self.ledger, customer, message, self.task, NOW, KEEP)
        return [one.outcome for one in self.reply.by_row]


@pytest.fixture
def desk(network, tmp_path):
    return lambda cells=("cat", "dog"), **task: Desk(network, tmp_path, cells, **task)


@pytest.mark.parametrize(
    ("task", "good", "bad"),
    [
        ({"cells": ["007", "12"], "kind": "classification"}, ["7", 12.0], ["8", None, ["7"]]),
        ({"cells": ["true", "false"]}, [True, "0"], ["maybe", ""]),
        ({"cells": ["a", "b"], "kind": "probability"}, ["A", " b "], [0.5]),
        ({"cells": ["007;7", "[]"], "kind": "multilabel"}, [["7", "007"], []], ["07", None]),
        (
            {"cells": ["1,0", "0,1"], "header": "p,q", "label": ["p", "q"]},
            [["p"], {"Q": True, "p": 0}],
            [{"p": 1}],
        ),
        ({"cells": ["007", "a|b"], "kind": "text", "separator": "|"}, ["007", ["a", "b"]], ["x" * 5001]),
        (
            {"cells": [1.5, -2], "kind": "regression"},
            ["1.5", -2],
            ["inf", 1e300, 1e9, "nan", "1_0", "x", True],
        ),
        ({"cells": [1.5, 3], "kind": "quantiles", "missing": ["-1"]}, [1.5, "3e0"], [[1, 2, 3], -1]),
        (
            {"cells": ["1.5,20", "2.5,30"], "header": "p,q", "label": ["p", "q"]},
            [[1.5, 20], {"q": 30, "p": "2.5"}],
            [1.5, [1], [1, None], {"p": 1}, {"p": 1, "q": None}, [1, 1e9], "{"],
        ),
    ],
)
def test_labels_are_read_as_the_task_s_own_and_a_wrong_one_is_refused_alone(desk, task, good, bad):
    desk = desk(**task)
    ids = desk.answer(2 + len(bad))
    assert desk.send(ids[2:] + ids[:2], bad + good) == ["bad_label"] * len(bad) + ["accepted"] * 2
    assert all(one.reason for one in desk.reply.by_row[:-2])
    (given, labels, _), stored = desk.taken, desk.given(2)
    assert (labels.tolist(), labels.dtype) == (desk.labels[:2].tolist(), desk.labels.dtype)
    assert (given.nodes, given.needed.tolist()) == ([NETWORK, "a"], [0, 1])
    assert given.answers.answered.tolist() == [[True, True], [True, False]]
    assert given.answers.values[0].tolist() == stored.answers.values[0].tolist()
    np.testing.assert_array_equal(given.answers.confidence, stored.answers.confidence[:2])
    assert np.isfinite(desk.kind.metrics.row_losses(given.answers.values[1], labels)).all()
    assert desk.send(ids[2:3], good[:1]) == ["accepted"], "a refused label can be corrected"


def test_each_wrong_id_gets_its_own_answer_and_the_good_rows_count(desk):
    desk = desk()
    gap = desk.given(2)
    gap.answers.answered[:, 1] = False
    good, unanswered = desk.answer(2, given=gap)
    cases = {
        good.upper(): "accepted",
        good: "repeated",
        unanswered: "unknown",
        good[:-1] + "2": "unknown",
        good.replace("-0000", "-1000"): "unknown",
        f"{id_prefix(int(NOW) - 1, good.split('-')[1])}0": "unknown",
        "=1+1": "unknown",
        desk.answer(1, at=NOW - KEEP - 2)[0]: "late",
        f"{id_prefix(int(NOW) - 2 * KEEP, 'f' * 32)}0": "late",
        desk.answer(1, customer=OTHER)[0]: "foreign",
        desk.answer(1, task="u")[0]: "foreign",
        desk.answer(1, is_kept=False)[0]: "outdated",
        desk.answer(1, at=NOW - KEEP + 2)[0]: "accepted",
    }
    assert desk.send(list(cases), ["dog"] * len(cases)) == list(cases.values())
    assert desk.taken.labels.tolist() == [1, 1]


def test_a_copy_of_a_message_gets_the_same_reply_and_counts_nothing(desk):
    desk = desk()
    first, second = desk.answer(2)
    for is_taken in (True, False):
        assert desk.send([first, first], ["cat", "dog"], message_id=b"12345678") == ["accepted", "repeated"]
        assert (desk.taken is not None) == is_taken
    with desk.ledger.transaction():  # as when the request is repeated
        desk.ledger.requests.put(desk.ledger.requests.find(TRUSTED, "t", [first.split("-")[1]]).values())
    assert desk.send([first, second], ["dog", "dog"]) == ["repeated", "accepted"]
    assert desk.taken.labels.tolist() == [1]


def test_rows_of_several_requests_keep_their_order_and_their_nodes(desk):
    desk = desk()
    ours, theirs = desk.answer(3), desk.answer(2, given=desk.given(2, node="b"))
    desk.send([theirs[0], ours[2], ours[1]], ["dog", "cat", "dog"])
    given, labels, _ = desk.taken
    answered = dict(zip(given.nodes, given.answers.answered.tolist(), strict=True))
    assert answered == {NETWORK: [True] * 3, "a": [False, True, False], "b": [True, False, False]}
    assert (given.answers.values[0].tolist(), labels.tolist()) == ([0, 0, 1], [1, 0, 1])


def test_an_answer_from_before_the_classes_changed_is_not_misread(desk):
    desk = desk()
    desk.kind = type(desk.kind)(classes=["ant", "cat", "dog"])
    assert desk.send(desk.answer(1), ["cat"]) == ["outdated"]
    assert "classes" in desk.reply.by_row[0].reason and not desk.taken


def test_only_a_customer_with_the_column_is_believed(desk):
    desk = desk()
    assert desk.send(desk.answer(1, customer=STRANGER), ["cat"], customer=STRANGER) == []
    assert f"set `feedback` to true for {STRANGER}" in desk.reply.refusal and not desk.taken
    assert desk.send(desk.answer(1, customer=OTHER), ["cat"], customer=OTHER) == ["accepted"]

"""A signed answer: checking it on arrival, and reading it for scoring."""

import math
from collections.abc import Iterator

from meritnet.coordinator.domain.privacy import Spend
from meritnet.coordinator.domain.rounds import StoredRound
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger, LedgerProxy
from meritnet.coordinator.scoring.evaluation import (
    LazySubmissions,
    Submission,
    Submissions,
    check_submission,
    read_confidence,
)
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.text import counted
from meritnet.protocol.wire.columns import decode_column
from meritnet.protocol.wire.encoding import digest
from meritnet.protocol.wire.envelope import Envelope
from meritnet.protocol.wire.messages import Announcement, Answer

READ_BYTES = 4 * limits.MB  # of answers, in one query


def check_answer(signed: bytes, announced: Announcement, announcement_hash: str) -> tuple[str, Answer]:
    """Its node and content, if it is authentic and made for this very round."""
    opened = Envelope.read(signed, announced.max_answer).open(announced.network, _max_items(announced))
    answer = opened.message
    if not isinstance(answer, Answer):
        raise BadMessage("it holds no answer")
    made_for = (opened.coordinator, answer.task, answer.round, answer.announcement)
    if made_for != (announced.coordinator, announced.task, announced.round, announcement_hash):
        raise BadMessage("its answer was made for another round", "misdirected")
    return opened.sender, answer


def read_submission(signed: bytes, announced: Announcement, spend: Spend | None = None) -> Submission:
    """For an answer that `check_answer` has passed."""
    opened = Envelope.read(signed, announced.max_answer).reopen(announced.network, _max_items(announced))
    assert isinstance(opened.message, Answer)
    return as_submission(opened.sender, opened.message, digest(signed), spend)


def as_submission(node: str, answer: Answer, hashed: str, spend: Spend | None = None) -> Submission:
    predictions, status, reason = None, "invalid", "the answer holds no predictions"
    if answer.failure is not None:
        status, reason = answer.failure.status, answer.failure.reason
    elif answer.predictions is not None and answer.predictions.type != "file":
        try:
            predictions = decode_column(answer.predictions)
        except BadMessage as error:
            reason = f"the answer cannot be read: {error}"
    revision = answer.revision or 0
    if predictions is not None:
        confidence = read_confidence(answer.confidence, len(predictions))
        return Submission(
            node, answer.name, hashed, predictions, spend=spend, revision=revision, confidence=confidence
        )
    return Submission(node, answer.name, hashed, None, status, reason, revision=revision)


def why_unusable(submission: Submission, rules: Rules, rows: int) -> str | None:
    """Why an entry is refused in a round that runs to its deadline. A model's error counts as a first answer."""
    if submission.revision > rules.revisions:
        allowed = counted(rules.revisions, "revision")
        return f"this round allows {allowed} of an answer, so the earlier one stands"
    found, answer = check_submission(kind_of(rules), rows, submission)
    return found.reason if answer is None and (found.status == "invalid" or submission.revision) else None


def answers_at_once(stored: StoredRound) -> int:
    return max(1, READ_BYTES // stored.announced.max_answer)


def stored_submissions(proxy: LedgerProxy, stored: StoredRound) -> Submissions:
    """Unless one query can read them all, each is read when it is needed: together they may not fit into memory."""
    task, number, at_once = stored.task, stored.number, answers_at_once(stored)

    def rows(ledger: Ledger) -> Iterator[tuple[str, bytes, Spend | None]]:
        return ledger.rounds.answers(task, number, at_once)

    def read(node: str) -> Submission:
        if (
            found := held.get(node) or proxy.call(lambda ledger: ledger.rounds.answer(task, number, node))
        ) is None:
            raise KeyError(node)
        return read_submission(found[0], stored.announced, found[1])

    def read_all() -> Iterator[Submission]:
        for _, signed, spend in proxy.iterate(rows, at_once):
            yield read_submission(signed, stored.announced, spend)

    nodes = proxy.call(lambda ledger: ledger.rounds.answerers(task, number))
    few = proxy.call(lambda ledger: list(rows(ledger))) if len(nodes) <= at_once else []
    held = {node: (signed, spend) for node, signed, spend in few}
    return LazySubmissions(nodes, read, None if held else read_all)


def _max_items(announced: Announcement) -> int:
    return 2 * announced.rows * math.prod(announced.answer_shape or ()) + limits.MAX_MESSAGE_ITEMS

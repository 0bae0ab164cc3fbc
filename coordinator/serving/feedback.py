"""True labels that a trusted customer sends for its answers. Each row counts once, and none changes pay."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from meritnet.coordinator.domain.feedback import KeptAnswers
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.serving.feedback_labels import read_labels
from meritnet.coordinator.serving.given import Given
from meritnet.coordinator.serving.signals import Observed
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.text import duration, printable
from meritnet.protocol.wire.answer_ids import AnswerId
from meritnet.protocol.wire.serving import Feedback, FeedbackReply, Verdict

ACCEPTED = Verdict(outcome="accepted")
REPEATED = Verdict(outcome="repeated", reason="this answer has a label already, and the first one stays")
NO_ID = Verdict(outcome="unknown", reason="this is not an answer_id, as `ask` and `serve` give them")
UNKNOWN = Verdict(outcome="unknown", reason="the coordinator has given no answer with this id")
OTHER_CUSTOMER = Verdict(
    outcome="foreign", reason="this answer went to another key; send its label with that key"
)
NOT_KEPT = Verdict(outcome="outdated", reason="this answer is from before this key could send feedback")
CHANGED = Verdict(outcome="outdated", reason="the task's classes or outputs have changed since this answer")


def take_feedback(
    ledger: Ledger,
    customer: str,
    message: Feedback,
    task: ResolvedTask | None,
    wall: float,
    keep_answers: float,
) -> tuple[FeedbackReply, Observed | None]:
    """The reply, and the rows that had no label before, with their labels. It belongs inside a transaction."""
    if refusal := _refusal(customer, message, task):
        return FeedbackReply(id=message.id, refusal=refusal), None
    assert task is not None
    late = Verdict(
        outcome="late", reason=f"answers are kept for {duration(keep_answers)}, and this one is older"
    )
    verdicts, asked = [UNKNOWN] * len(message.labels), defaultdict[str, dict[int, AnswerId]](dict)
    for place, answer in enumerate(map(AnswerId.parse, message.answer_ids)):
        if answer is None:
            verdicts[place] = NO_ID
        elif answer.answered_at + 1 <= wall - keep_answers:
            verdicts[place] = late
        else:
            asked[answer.request][place] = answer
    labels, problems = read_labels(task, message.labels)
    # A row is marked with the message that labelled it. So a copy of that message gets the same reply.
    mark, parts, taken = int.from_bytes(message.id[:4]) | 1, [], list[int]()
    for kept, ids in _stored(ledger, asked):
        is_own = (kept.customer, kept.task) == (customer, task.name)
        given = Given.load(kept.given, task.dataset.kind) if is_own and kept.given else None
        if given is None:
            for place in ids:
                if is_own or verdicts[place] is UNKNOWN:  # customers may choose the same request id
                    verdicts[place] = _why_unusable(kept, customer, task.name)
            continue
        before = np.frombuffer(kept.feedback or bytes(4 * len(given.needed)), "<u4")
        new, seen = dict[int, int](), set[int]()
        for place, (_, _, row) in ids.items():
            if row >= len(before) or not given.answers.answered[0, row]:
                verdicts[place] = UNKNOWN
            elif row in seen or before[row] not in (0, mark):
                verdicts[place] = REPEATED
            elif place in problems:
                verdicts[place] = Verdict(outcome="bad_label", reason=printable(problems[place]))
            else:
                verdicts[place] = ACCEPTED
                seen.add(row)
                if not before[row]:
                    new[place] = row
        if new:
            rows, marks = np.array(list(new.values())), before.copy()
            marks[rows] = mark
            ledger.requests.put_feedback(kept, marks.tobytes())
            parts.append(given.of_rows(rows))
            taken += new
    # In the order of the message, since a test for a change depends on the order.
    labelled = (
        Observed(Given.joined(parts).of_rows(np.argsort(taken)), labels[sorted(taken)]) if taken else None
    )
    return FeedbackReply.of(message.id, verdicts), labelled


def _refusal(customer: str, message: Feedback, task: ResolvedTask | None) -> str | None:
    if task is None:
        return f"there is no task {message.task}"
    if task.requests is None or not task.requests.takes_feedback(customer):
        way_out = f"ask the operator to set `feedback` to true for {customer} in the table of customers"
        return f"task {task.name} takes no feedback from this key; {way_out}"
    if not message.labels or len(message.labels) != len(message.answer_ids):
        return "it must have a label for each answer_id"
    return None


def _stored(
    ledger: Ledger, asked: Mapping[str, Mapping[int, AnswerId]]
) -> Iterator[tuple[KeptAnswers, dict[int, AnswerId]]]:
    """Each stored answer with the ids that mean it, by their places. A dropped request may have been asked again."""
    for kept in ledger.requests.kept_answers(list(asked)):
        ids = {
            place: one for place, one in asked[kept.id].items() if one.answered_at == int(kept.answered_at)
        }
        if ids:
            yield kept, ids


def _why_unusable(kept: KeptAnswers, customer: str, task: str) -> Verdict:
    if kept.customer != customer:
        return OTHER_CUSTOMER
    if kept.task != task:
        return Verdict(outcome="foreign", reason=f"this answer belongs to the task {kept.task}")
    return CHANGED if kept.given else NOT_KEPT

"""Making the joint answer to the requests in an open round, as soon as its voters are in."""

from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from meritnet.coordinator.domain.requests import RequestState, StoredRequest
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.ledger import Ledger, LedgerProxy
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.rounds.joint_errors import log_joint_error
from meritnet.coordinator.rounds.request_queue import RequestQueue
from meritnet.coordinator.rounds.schedule import OpenRound
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.scoring.evaluation import Evaluations, valid_answers
from meritnet.coordinator.scoring.joint.labelled import read_answers
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS, JointAnswers, Panel, fit_panel
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.protocol.crypto.identity import seal
from meritnet.protocol.text import printable
from meritnet.protocol.wire.columns import Array, encode_column
from meritnet.protocol.wire.messages import JointAnswer


class Answering(Enum):
    NOT_DUE = auto()  # voters are still to come, or no request waits
    FITTING = auto()  # the round must not close before its panel is fitted
    JUST_ENDED = auto()  # its requests have been answered, have failed, or will be asked again


def answer_requests(
    queue: RequestQueue, task: TaskState, current: OpenRound, moment: Moment, is_closing: bool
) -> Answering:
    settings, is_shared = current.settings, len(current.settings.requests) > 1
    requests = [task.requests[one] for one in settings.requests if one in task.requests]
    if not requests or (is_shared and requests[0].state is RequestState.ALONE):
        return Answering.NOT_DUE
    live = queue.roster.serving(task.name) if moment.now >= queue.roll_call_ends_at else settings.candidates
    coming = {node for node in settings.expected if node in live} - current.answers.keys()
    try:
        if (panel := _panel(queue, task, current, settings.candidates)) is None:
            return Answering.FITTING
        if not is_closing and not coming.isdisjoint(panel.nodes):
            return Answering.NOT_DUE
        answers = _valid_answers(queue.ledger, current, panel.nodes)
        if missing := set(panel.nodes) - answers.keys():
            # Any of the requests may be what made a voter fail, so none is answered without that voter.
            if is_shared and missing & (current.answers.keys() | coming):
                queue.ask_alone(task, requests)
                return Answering.JUST_ENDED
            if not is_closing and not coming.isdisjoint(settings.candidates):
                return Answering.NOT_DUE
            if not (answers := _valid_answers(queue.ledger, current, settings.candidates)):
                queue.fail(task, requests, _why_unanswered(queue.ledger, current), moment.wall)
                return Answering.JUST_ENDED
            if (panel := _panel(queue, task, current, list(answers))) is None:
                return Answering.FITTING
        kind, submissions = (
            kind_of(current.rules),
            stored_submissions(LedgerProxy(queue.ledger), current.stored),
        )
        votes = read_answers(kind, current.stored.announced.rows, submissions, panel.nodes, slice(None))
        joint = {one: panel.answer(votes.of_rows(np.array(settings.requests[one.id]))) for one in requests}
        sealed = {one: _seal(queue.outbox, current, one, vote) for one, vote in joint.items()}
        queue.finish(task, sealed, RequestState.ANSWERED, None, moment.wall)
    except NUMERIC_ERRORS as error:
        log_joint_error(task.name, current.number, error)
        queue.fail(task, requests, "the nodes' answers could not be combined", moment.wall)
    return Answering.JUST_ENDED


def _panel(queue: RequestQueue, task: TaskState, current: OpenRound, nodes: list[str]) -> Panel | None:
    """None while it is being fitted."""
    if (job := current.panels.get(tuple(nodes))) is None:
        rounds, rules = task.history.labelled, current.rules
        job = current.panels[tuple(nodes)] = queue.jobs.start(
            lambda _: fit_panel(rules, nodes, rounds, fewest=True)
        )
    return job.result() if job.is_done else None


def _valid_answers(
    ledger: Ledger, current: OpenRound, nodes: Iterable[str], seen: Evaluations | None = None
) -> dict[str, Array]:
    submissions = stored_submissions(LedgerProxy(ledger), current.stored)
    given = (submissions[node] for node in nodes if node in submissions)
    return dict(valid_answers(kind_of(current.rules), current.stored.announced.rows, given, seen))


def _why_unanswered(ledger: Ledger, current: OpenRound) -> str:
    _valid_answers(ledger, current, current.settings.candidates, seen := Evaluations())
    cause = next((f"node {one.name}: {one.reason}" for one in seen.values()), "none answered in time")
    return printable(f"no voter gave a valid answer to these rows ({cause})")


def _seal(outbox: Outbox, current: OpenRound, request: StoredRequest, joint: JointAnswers) -> bytes:
    kind, vote = kind_of(current.rules), joint.vote
    names = (name for name in kind.form.column_names if name in vote.extras)
    answer = JointAnswer(
        task=request.task,
        round=current.number,
        request=request.id,
        answers=[
            kind.answers.spell(one) if is_answered else None
            for one, is_answered in zip(vote.answers.tolist(), joint.answered, strict=True)
        ],
        agreement=encode_column(vote.agreement),
        columns=[encode_column(np.where(joint.answered, vote.extras[name], np.nan), name) for name in names],
    )
    return seal(request.customer, outbox.sign(answer, to=request.customer))

"""Making the joint answer to the requests in an open round, as soon as its voters are in."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from meritnet.coordinator.domain.requests import RequestState, StoredRequest
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.ledger import LedgerProxy
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.rounds.jobs import JobQueue
from meritnet.coordinator.rounds.joint_errors import log_joint_error
from meritnet.coordinator.rounds.request_queue import RequestQueue
from meritnet.coordinator.rounds.schedule import OpenRound
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.scoring.evaluation import Evaluations, valid_answers
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.voting import Vote
from meritnet.coordinator.scoring.panel import NUMERIC_ERRORS, Panel
from meritnet.protocol.crypto.identity import seal
from meritnet.protocol.text import printable
from meritnet.protocol.wire.columns import Array, encode_column
from meritnet.protocol.wire.envelope import wrap
from meritnet.protocol.wire.messages import JointAnswer


class Answering(Enum):
    NOT_DUE = auto()  # voters are still to come, or no request waits
    FITTING = auto()  # the round must not close before its panel is fitted
    JUST_ENDED = auto()  # its requests have been answered, have failed, or will be asked again


@dataclass
class RequestAnswerer:
    queue: RequestQueue
    jobs: JobQueue

    def answer(self, task: TaskState, current: OpenRound, moment: Moment, is_closing: bool) -> Answering:
        settings, is_shared = current.settings, len(current.settings.requests) > 1
        requests = [task.requests[one] for one in settings.requests if one in task.requests]
        if not requests or (is_shared and requests[0].state is RequestState.ALONE):
            return Answering.NOT_DUE
        try:
            return self._answer(task, current, requests, moment, is_closing)
        except NUMERIC_ERRORS as error:
            log_joint_error(task.name, current.number, error)
            self.queue.fail(task, requests, "the nodes' answers could not be combined", moment.wall)
            return Answering.JUST_ENDED

    def _answer(
        self,
        task: TaskState,
        current: OpenRound,
        requests: list[StoredRequest],
        moment: Moment,
        is_closing: bool,
    ) -> Answering:
        settings, is_shared = current.settings, len(current.settings.requests) > 1
        live = (
            self.queue.roster.serving(task.name)
            if moment.now >= self.queue.roll_call_ends_at
            else settings.candidates
        )
        coming = {node for node in settings.expected if node in live} - current.answers.keys()
        if (panel := self._panel(task, current, settings.candidates)) is None:
            return Answering.FITTING
        if not is_closing and not coming.isdisjoint(panel.nodes):
            return Answering.NOT_DUE
        answers = self._valid_answers(current, panel.nodes)
        if len(answers) < len(panel.nodes):
            # Any of the requests may be what made a voter fail, so none is answered without that voter.
            if is_shared and any(
                node in current.answers or node in coming for node in panel.nodes if node not in answers
            ):
                self.queue.ask_alone(task, requests)
                return Answering.JUST_ENDED
            if not is_closing and not coming.isdisjoint(settings.candidates):
                return Answering.NOT_DUE
            if not (answers := self._valid_answers(current, settings.candidates)):
                self.queue.fail(task, requests, self._why_unanswered(current), moment.wall)
                return Answering.JUST_ENDED
            if (panel := self._panel(task, current, list(answers))) is None:
                return Answering.FITTING
        kind = kind_of(current.rules)
        votes = np.array([answers[node] for node in panel.nodes], kind.answers.dtype)
        sealed = {
            one: self._seal(current, one, kind, panel.vote(votes[:, settings.requests[one.id]]))
            for one in requests
        }
        self.queue.finish(task, sealed, RequestState.ANSWERED, None, moment.wall)
        return Answering.JUST_ENDED

    def _panel(self, task: TaskState, current: OpenRound, nodes: list[str]) -> Panel | None:
        """None while it is being fitted."""
        if (job := current.panels.get(tuple(nodes))) is None:
            panels, rules = task.history.panels, current.rules
            job = current.panels[tuple(nodes)] = self.jobs.start(lambda _: panels.of(rules, nodes))
        return job.result() if job.is_done else None

    def _valid_answers(
        self, current: OpenRound, nodes: Iterable[str], seen: Evaluations | None = None
    ) -> dict[str, Array]:
        submissions = stored_submissions(LedgerProxy(self.queue.ledger), current.stored)
        given = (submissions[node] for node in nodes if node in submissions)
        return dict(valid_answers(kind_of(current.rules), current.stored.announced.rows, given, seen))

    def _why_unanswered(self, current: OpenRound) -> str:
        self._valid_answers(current, current.settings.candidates, seen := Evaluations())
        cause = next((f"node {one.name}: {one.reason}" for one in seen.values()), "none answered in time")
        return printable(f"no voter gave a valid answer to these rows ({cause})")

    def _seal(self, current: OpenRound, request: StoredRequest, kind: Kind, vote: Vote) -> bytes:
        answer = JointAnswer(
            task=request.task,
            round=current.number,
            request=request.id,
            answers=list(map(kind.answers.spell, vote.answers.tolist())),
            agreement=encode_column(vote.agreement),
            columns=[
                encode_column(vote.extras[name], name)
                for name in kind.form.column_names
                if name in vote.extras
            ],
        )
        identity = self.queue.outbox.identity
        return seal(
            request.customer, wrap(identity, self.queue.outbox.network, identity.id, answer, request.customer)
        )

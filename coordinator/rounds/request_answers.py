"""Making the joint answer to the requests in an open round, as soon as its voters are in."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from meritnet.coordinator.domain.requests import RequestState, StoredRequest
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.rounds.joint_errors import log_joint_error
from meritnet.coordinator.rounds.request_queue import RequestQueue
from meritnet.coordinator.rounds.schedule import OpenRound
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.scoring.evaluation import Evaluations, valid_answers
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.voting import Vote
from meritnet.coordinator.scoring.panel import NUMERIC_ERRORS
from meritnet.protocol.crypto.identity import seal
from meritnet.protocol.text import printable
from meritnet.protocol.wire.columns import Array, encode_column
from meritnet.protocol.wire.envelope import wrap
from meritnet.protocol.wire.messages import JointAnswer


@dataclass
class RequestAnswerer:
    queue: RequestQueue

    def answer(self, task: TaskState, current: OpenRound, moment: Moment, is_closing: bool) -> bool:
        """Settles the fate of the round's requests, if it is time to. Returns whether it has done so now."""
        settings, is_shared = current.settings, len(current.settings.requests) > 1
        requests = [task.requests[one] for one in settings.requests if one in task.requests]
        if not requests or (is_shared and requests[0].state is RequestState.ALONE):
            return False
        try:
            return self._answer(task, current, requests, moment, is_closing)
        except NUMERIC_ERRORS as error:
            log_joint_error(task.name, current.number, error)
            self.queue.fail(task, requests, "the nodes' answers could not be combined", moment.wall)
            return True

    def _answer(
        self,
        task: TaskState,
        current: OpenRound,
        requests: list[StoredRequest],
        moment: Moment,
        is_closing: bool,
    ) -> bool:
        settings, is_shared = current.settings, len(current.settings.requests) > 1
        live = (
            self.queue.roster.serving(task.name)
            if moment.now >= self.queue.knows_nodes_at
            else settings.candidates
        )
        coming = {node for node in settings.expected if node in live} - current.answers.keys()
        panels = self.queue.settler.histories[task.name].panels
        panel = panels.of(current.rules, settings.candidates)
        if not is_closing and not coming.isdisjoint(panel.nodes):
            return False
        answers = self._valid_answers(current, panel.nodes)
        if len(answers) < len(panel.nodes):
            # Any of the requests may be what made a voter fail, so none is answered without that voter.
            if is_shared and any(
                node in current.answers or node in coming for node in panel.nodes if node not in answers
            ):
                self.queue.ask_alone(task, requests)
                return True
            if not is_closing and not coming.isdisjoint(settings.candidates):
                return False
            if not (answers := self._valid_answers(current, settings.candidates)):
                self.queue.fail(task, requests, self._why_unanswered(current), moment.wall)
                return True
            panel = panels.of(current.rules, list(answers))
        kind = kind_of(current.rules)
        votes = np.array([answers[node] for node in panel.nodes], kind.answers.dtype)
        sealed = {
            one: self._seal(current, one, kind, panel.vote(votes[:, settings.requests[one.id]]))
            for one in requests
        }
        self.queue.finish(task, sealed, RequestState.ANSWERED, None, moment.wall)
        return True

    def _valid_answers(
        self, current: OpenRound, nodes: Iterable[str], seen: Evaluations | None = None
    ) -> dict[str, Array]:
        submissions, rows = (
            stored_submissions(self.queue.ledger, current.stored),
            current.stored.announced.rows,
        )
        given = (submissions[node] for node in nodes if node in submissions)
        return dict(valid_answers(kind_of(current.rules), rows, given, seen))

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

"""Taking closed rounds through their jobs, into the chain of signed results.

    closed ──consensus, if it has work──► ──labels──► ──score──► ──sign──► stored and published

A task has one of these jobs at a time, and tasks do not wait for each other until they sign. There they take turns,
since a result names the one before it, and its `performance` takes in the other tasks' standings.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from meritnet.coordinator.domain.jobs import Job, JobQueue, Pace
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger, LedgerProxy, Part
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.rounds.closing import ClosedRound
from meritnet.coordinator.rounds.fees import FeePayer
from meritnet.coordinator.rounds.history import History
from meritnet.coordinator.rounds.joint_errors import log_joint_error
from meritnet.coordinator.rounds.publisher import ResultPublisher
from meritnet.coordinator.rounds.settling import (
    ChainEnd,
    Scored,
    Signed,
    losses_to_try,
    score_round,
    sign_result,
)
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.rounds.work import VotedWork, record_work, vote_on_work
from meritnet.coordinator.scoring.ensemble import ensemble_panel
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.protocol.text import printable

FEW_LINES = 32
WAITING_ROUNDS = 12  # the latest, whose first labels a consensus learns from before they settle


@dataclass
class Settler:
    tasks: Mapping[str, TaskState]
    ledger: Ledger
    admission: Admission
    publisher: ResultPublisher
    jobs: JobQueue
    rewards: Mapping[str, int] = field(default_factory=dict)  # of the tasks that are configured
    _to_sign: deque[Scored] = field(default_factory=deque)
    _signing: Job[Signed] | None = None
    _to_prefit: dict[str, tuple[Rules, list[str]]] = field(default_factory=dict)  # by task

    def __post_init__(self) -> None:
        self.sequence = self.ledger.results.latest()
        self._fees = FeePayer(self.ledger, self.publisher)

    def restore(self, task: TaskState) -> None:
        if sequence := self.ledger.results.last_judged(task.name):
            task.standings = Standings.after(self.ledger.results.get(sequence))
        task.history = History.load(self.ledger, task.name)
        self.admission.earning[task.name] = task.standings.earning
        closed = [
            one for one in self.ledger.rounds.unsettled() if (one.task, one.state) == (task.name, "closed")
        ]
        task.closed = [ClosedRound.load(self.ledger, stored) for stored in closed]

    def start(self, task: TaskState) -> None:
        """The task's next job, if it has none and one is due."""
        if task.is_settling or (closed := task.next_to_settle) is None:
            return
        work: Callable[[LedgerProxy], object]
        if closed.needs_consensus:
            earlier = task.closed[: task.closed.index(closed)][::-1][:WAITING_ROUNDS]
            waiting = [
                (one, one.known_before(closed.moment, one.truth(self.ledger, task.resolved)))
                for one in earlier
            ]
            work = partial(vote_on_work, closed, waiting, task.history, task.standings)
        else:
            truth, excuses = closed.truth(self.ledger, task.resolved), self._excuses(task, closed)
            losses = losses_to_try(self.ledger, closed, task.resolved.loss if task.resolved else None)
            suspended = self._suspended_while_open(closed)
            work = partial(
                score_round, closed, truth, task.standings, task.history, excuses, suspended, losses
            )
        pace = Pace.MAY_HANG if closed.rules.loss else Pace.SLOW
        task.job = self.jobs.start(lambda between_steps: work(LedgerProxy(self.ledger, between_steps)), pace)

    def collect(self, task: TaskState, moment: Moment) -> None:
        """Take the value of the task's job, which is done. If this raises, the round starts again from the ledger."""
        job, task.job = task.job, None
        assert job is not None
        self._signing = None if job is self._signing else self._signing
        match value := job.result():
            case VotedWork():
                task.note_finished_work(record_work(self.ledger, value))
                value.closed.needs_consensus = False
            case Scored():
                self._to_sign.append(value)
                task.waits_to_sign = True
            case Signed():
                self._store(task, value)
                self.publisher.publish(value.packed, value.record, value.weights, moment.now)

    def pay_fees(self, moment: Moment) -> None:
        if not self._signing:
            self.sequence += self._fees.pay_due(self.rewards, moment)

    def pay_last_fees(self, moment: Moment) -> None:
        """Nothing may be settled after this, since a result that is being signed has lost its number."""
        self.sequence += self._fees.pay_due(self.rewards, moment, at_once=True)

    def sign_next(self, wall: float) -> None:
        if self._signing or not self._to_sign:
            return
        scored, identity = self._to_sign.popleft(), self.publisher.outbox.identity
        task, number = self.tasks[scored.closed.stored.task], scored.closed.stored.number
        standings = {name: one.standings for name, one in self.tasks.items()}
        end = ChainEnd(self.sequence, self.ledger.results.hash_of(self.sequence), self.rewards, standings)
        consensus = self.ledger.rounds.find_part(task.name, number, Part.CONSENSUS)
        pace = Pace.QUICK if len(scored.settlement.result.nodes) <= FEW_LINES else Pace.SLOW
        self._signing = self.jobs.start(lambda _: sign_result(identity, scored, end, consensus, wall), pace)
        task.job, task.waits_to_sign = self._signing, False

    def prefit_panel(self, task: TaskState) -> None:
        """The one that the next result needs if the same nodes answer again. If it fails, settling reports that."""
        if latest := self._to_prefit.pop(task.name, None):
            (rules, nodes), panels = latest, task.history.panels
            self.jobs.start(lambda _: ensemble_panel(rules, set(nodes), panels))

    def _suspended_while_open(self, closed: ClosedRound) -> frozenset[str]:
        """A round that only waited for its labels was answered before the suspension, and still pays."""
        stored, suspended = closed.stored, self.ledger.routes.suspended(closed.stored.task).items()
        return frozenset(node for node, one in suspended if one.since <= (stored.closed_at or 0))

    def _excuses(self, task: TaskState, closed: ClosedRound) -> dict[str, str]:
        excuses = {node: printable(f"its answer was refused: {why}") for node, why in closed.refusals.items()}
        listed = {*task.standings.nodes, *closed.settings.live_nodes}
        removed = (node for node in listed if not self.admission.admits(node))
        return excuses | dict.fromkeys(removed, "it has been removed from the members")

    def _store(self, task: TaskState, signed: Signed) -> None:
        scored, rounds = signed.scored, self.ledger.rounds
        stored, settlement = scored.closed.stored, scored.settlement
        if settlement.joint_error:
            log_joint_error(task.name, stored.number, settlement.joint_error)
        with self.ledger.transaction():
            self.ledger.results.add(signed.packed)
            rounds.put_parts(stored, scored.parts)
            if settlement.labelled:
                rounds.keep_latest_parts(task.name, Part.LABELLED, len(scored.history.labelled))
            rounds.update_state(replace(stored, state="settled"))
            for part in (Part.SETTINGS, Part.CONSENSUS, Part.LOSS, Part.FORECAST, Part.ARRIVED_LABELS):
                rounds.drop_part(task.name, stored.number, part)
        self.sequence += 1
        task.standings, task.history = signed.standings, scored.history
        task.closed.remove(scored.closed)
        task.counts.add_result(signed.result)
        self.admission.earning[task.name] = task.standings.earning
        if settlement.sample and not scored.closed.settings.forecasts:
            self._to_prefit[task.name] = scored.closed.rules, settlement.sample.nodes

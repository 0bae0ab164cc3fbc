"""Moving each task's rounds along. The schedule says what is due, and the runner carries it out."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.ledger import Ledger, StorageError
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.link_clock import LinkClock
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.rounds.backoff import Backoff, why_empty
from meritnet.coordinator.rounds.closing import ClosedRound
from meritnet.coordinator.rounds.earlier_requests import add_last_round, close_request_round, owes_checks
from meritnet.coordinator.rounds.opening import RoundOpener
from meritnet.coordinator.rounds.row_access import send_key
from meritnet.coordinator.rounds.schedule import Effect, OpenRound
from meritnet.coordinator.rounds.settler import Settler
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.rounds.work import finish_held_work
from meritnet.coordinator.tasks.readings import store_reading
from meritnet.coordinator.tasks.samplers import RowSampler
from meritnet.coordinator.tasks.summary import change_warnings
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.text import counted, listed, short
from meritnet.protocol.wire.messages import Line

log = logging.getLogger("meritnet.coordinator")

RETRY_SECONDS = 30.0


@dataclass
class RoundRunner:
    tasks: Mapping[str, TaskState]
    ledger: Ledger
    outbox: Outbox
    admission: Admission
    clock: LinkClock
    opener: RoundOpener
    settler: Settler
    remind: Callable[[float], None]  # tells all nodes which rounds are open
    running: bool = False  # whether deadlines have been started since the link came up

    def restore(self, task: TaskState, sampler: RowSampler | None, moment: Moment) -> None:
        """Take a task up where the ledger left it."""
        store, schedule, task.wall = self.ledger.rounds, task.schedule, moment.wall
        close_request_round(self.ledger, task.name, moment.wall)
        task.owes_checks = owes_checks(self.ledger, task.name)
        self.settler.restore(task)
        if sampler is not None:
            self.adopt(sampler, moment)
        if waiting := [closed.stored.number for closed in task.closed if closed.waits]:
            log.info("%s: still waiting for the labels of round %s", task.name, listed(waiting))
        if (latest := store.latest(task.name)) is None:
            return
        schedule.latest = latest.number
        task.backoff = Backoff.restore(self.ledger, task.name)
        for ordinary in store.latest_ordinary(task.name, 1):
            schedule.answered_last = frozenset(store.answerers(task.name, ordinary.number))
        if latest.state == "open":
            schedule.current = self.opener.resume(latest)
            answers = counted(len(schedule.current.answers), "answer")
            log.info("%s round %d: carrying on, with %s so far", task.name, latest.number, answers)

    def adopt(self, sampler: RowSampler, moment: Moment) -> None:
        """Take a task's changed data or settings. Its open and waiting rounds keep their own rules."""
        resolved, task = sampler.task, self.tasks[sampler.task.name]
        store_reading(self.ledger, resolved, task.resolved)
        if task.resolved is None or task.resolved.config.interval != resolved.config.interval:
            for ordinary in self.ledger.rounds.latest_ordinary(task.name, 1):
                task.schedule.set_interval(resolved.config.interval, ordinary.opened_at, moment)
        if task.sampler:
            sampler.catch_up(self.ledger, task.sampler)
        sampler.store_inventory(self.ledger)
        unused_rows = sampler.unused_rows()
        if task.sampler:  # the summary at the start has the first warnings
            new = [warning for warning in unused_rows if warning not in task.unused_rows]
            for warning in [*new, *change_warnings(task.sampler, sampler)]:
                log.warning("%s: %s", task.name, warning)
        task.sampler, task.unused_rows, task.retry_at = sampler, unused_rows, 0.0
        task.writer.due_at = 0.0
        task.count_rows_left()
        for closed in task.closed:
            closed.look_for_labels(self.ledger, resolved, moment.wall)

    def open_rounds(self) -> list[OpenRound]:
        return [task.schedule.current for task in self.tasks.values() if task.schedule.current]

    def start(self, moment: Moment) -> None:
        now, self.running = moment.now, True
        for current in self.open_rounds():
            current.start_clock(now, self.clock.estimate(now))
            current.extend_after_outage(self.clock.estimate(now), moment.wall)

    def extend_after_stall(self, moment: Moment) -> None:
        for current in self.open_rounds():
            current.extend_after_stall(self.clock.time, moment.wall)
            current.remind_at = moment.now

    def advance(self, task: TaskState, moment: Moment) -> float:
        """Take one step, and return when the next is due. A failure holds up this task alone."""
        task.wall = moment.wall
        if current := task.schedule.current:
            current.follow_calendar(self.clock.estimate(moment.now), moment.wall)
            current.scoring.collect()
        try:
            # Also while it waits to try again, since other tasks may wait for their turn to sign.
            if task.job and task.job.is_done:
                self.settler.collect(task, moment)
                wake_at = moment.now  # a result leaves before anything else is done
            elif moment.now < task.retry_at:
                return task.retry_at
            else:
                wake_at = self._step(task, moment)
        except StorageError:
            raise
        except Exception as error:
            task.failure, task.retry_at = str(error) or type(error).__name__, moment.now + RETRY_SECONDS
            unexpected = not isinstance(error, MeritnetError)
            log.error(
                "%s: %s; trying again in %d s", task.name, task.failure, RETRY_SECONDS, exc_info=unexpected
            )
            return task.retry_at
        if not task.is_settling and moment.now >= task.retry_at:  # a second try counts once it has worked
            task.failure = None
        return wake_at

    def _step(self, task: TaskState, moment: Moment) -> float:
        now, schedule, roster = moment.now, task.schedule, self.admission.roster
        if roster.arrivals[task.name] != task.backoff.arrivals:
            schedule.paused_until = 0.0
        if task.owes_checks and task.is_idle:
            add_last_round(self.ledger, task, moment.wall)
            task.owes_checks = False
        effect = schedule.due(now, self.clock.time, task.may_open(roster))
        if effect is Effect.OPEN:
            self._open(task, moment)
        elif effect is Effect.REMIND:
            schedule.reminded(now)
            self.remind(now)
        elif effect is Effect.CLOSE:
            self._close(task, moment)
        elif not task.is_settling:
            self.settler.prefit_panel(task)
        if schedule.current:
            schedule.current.scoring.start(self.settler.jobs)
        self.settler.start(task)
        if task.is_idle and task.waiting_for(roster) != task.logged_wait:
            self._finish_held_work(task)
            task.logged_wait = task.waiting_for(roster)
            if task.logged_wait:
                level = logging.WARNING if task.ended and task.blocked else logging.INFO
                log.log(level, "%s: %s", task.name, task.logged_wait)
        if task.running_low and not task.logged_low:
            log.warning("%s: %s", task.name, task.running_low)
        task.logged_low = bool(task.running_low)
        task.writer.write(self.ledger, task.resolved, now)
        # A timeout for labels, an opening time or the end of the first roll call needs no wake of its own.
        # The heartbeat comes often enough.
        return min(schedule.wake_at(task.may_open(roster)), task.writer.due_at)

    def _open(self, task: TaskState, moment: Moment) -> None:
        sampler, link_time = task.sampler, self.clock.estimate(moment.now)
        assert sampler is not None
        sampler.count_spends(self.ledger)
        task.shortage, task.logged_wait = sampler.shortage(), None
        task.backoff.arrivals = self.admission.roster.arrivals[task.name]
        if task.shortage:
            return
        rules = self.admission.with_members(sampler.task.rules, task.standings.nodes)
        if suspended := self.ledger.routes.suspended(task.name):
            rules = rules.model_copy(update={"suspended": sorted(suspended)})
        current = self.opener.open(sampler, rules, task.schedule, task.stragglers, moment.wall)
        task.rounds_left = sampler.rounds_left()
        task.schedule.opened(current, moment.now, link_time, sampler.task.config.interval)
        current.follow_calendar(link_time, moment.wall)
        call = current.call(link_time, self.outbox.max_packet, shared=True)
        self.outbox.broadcast(self.outbox.topics.task(task.name), call)
        for node in current.settings.live_nodes:
            send_key(self.outbox, self.admission, current, node)
        rows = counted(current.stored.announced.rows, "row")
        nodes = counted(len(current.settings.live_nodes), "node")
        log.info("%s round %d: %s sent to %s", task.name, current.number, rows, nodes)
        for other in self.tasks.values():
            if other.sampler:
                other.sampler.count_spends(self.ledger)

    def _close(self, task: TaskState, moment: Moment) -> None:
        current, wall = task.schedule.current, moment.wall
        assert current is not None
        closed = ClosedRound.close(self.ledger, current, wall)
        task.schedule.closed()
        task.closed.append(closed)
        task.counts.add_duration(max(0.0, wall - current.stored.opened_at))
        task.count_rows_left()
        self._note_answers(task, current, moment.now)
        closed.look_for_labels(self.ledger, task.resolved, wall)
        if closed.waits:
            log.info("%s round %d: closed, and waiting for its labels", task.name, current.number)
            for node in current.answers:
                self.outbox.direct(node, Line(task=task.name, round=current.number, waiting=True))

    def _note_answers(self, task: TaskState, closed: OpenRound, now: float) -> None:
        if nodes := task.stragglers.record(closed, self.admission.members):
            names = listed(closed.settings.live_nodes.get(node, short(node)) for node in nodes)
            log.info(
                "%s: no answer by two deadlines in a row from %s; most rounds will not wait", task.name, names
            )
        has_valid = any(one.status == "scored" for one in closed.scoring.evaluations.values())
        task.backoff.record(None if has_valid else why_empty(self.ledger, closed.stored))
        if task.backoff.pause:
            task.schedule.paused_until = now + task.backoff.pause
            log.warning("%s: %s", task.name, task.pause)

    def _finish_held_work(self, task: TaskState) -> None:
        """Rows that reached no agreement get their latest answer once they cannot be asked again."""
        config = task.resolved.config if task.resolved else None
        if config and config.mixes_work and (task.shortage or task.has_run_max_rounds or task.has_closed):
            finished = finish_held_work(self.ledger, task.name, write=config.consensus_file is not None)
            task.note_finished_work(finished)

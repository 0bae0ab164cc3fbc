"""Watching one task's route: it feeds the monitor, sends the checks that it wants, and suspends nodes."""

import logging
from typing import get_args

import numpy as np

from meritnet.coordinator.domain.requests import day_of
from meritnet.coordinator.domain.routes import NETWORK, QUALITY_SECONDS, Quality, Source, Suspension
from meritnet.coordinator.domain.serving_counts import Alert
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS
from meritnet.coordinator.scoring.samples import SAMPLE_ROWS
from meritnet.coordinator.serving.batch import Batch
from meritnet.coordinator.serving.checks import CheckSource
from meritnet.coordinator.serving.dispatch import Dispatcher
from meritnet.coordinator.serving.error_scale import ErrorScale
from meritnet.coordinator.serving.given import Given
from meritnet.coordinator.serving.monitor import FEEDBACK, MOST_CHECKS, Monitor, Rows, Suspicion
from meritnet.coordinator.serving.route import Route
from meritnet.coordinator.serving.signals import MISSES, Observed
from meritnet.coordinator.serving.task_view import TaskView
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.records.signing import in_utc
from meritnet.protocol.text import counted, short

log = logging.getLogger("meritnet.coordinator")

ROWS_AT_ONCE = 64  # of customers that are looked at together, unless a review comes first
QUIET_SECONDS, CHECKS_ALONE = 1.0, 10  # with no customer's job to hide in, so many checks go by themselves
FIRST_WAIT_SECONDS, MOST_DOUBLINGS = 600.0, 12
CHECKS_TO_RETURN = 40
MOST_LOSS = 1e200  # so that the stored sums stay finite


class Watch:
    def __init__(self, task: ResolvedTask, ledger: Ledger, checks: CheckSource) -> None:
        self._name, self._ledger, self._checks = task.name, ledger, checks
        self._errors = ErrorScale.like(task.dataset.kind, task.dataset.known_labels[:SAMPLE_ROWS])
        self._suspensions = ledger.routes.suspensions(task.name)
        self.suspended = _in_force(self._suspensions)
        self.quality: dict[Source, dict[str, Quality]] = {}  # of the last week
        self._quality_since = ""  # its first day
        self._monitor, self._logged = Monitor(), dict[str, bool]()  # whether each was logged as guilty
        self._unseen: list[Given] = []
        self._unseen_rows = 0

    @property
    def is_busy(self) -> bool:
        """Whether it needs reviews though no customer asks."""
        return bool(self._unseen or (self._monitor.suspicions and self._checks.is_available))

    def alerts(self, route: Route | None, view: TaskView) -> dict[str, Alert]:
        found = {
            node: Alert(name=_name_of(view, node), since=one.since, evidence=one.evidence)
            for node, one in self._monitor.feedback.items()
            if one.since is not None and route and node in route.on_route
        }
        for node, suspicion in self._monitor.suspicions.items():
            is_being_checked = self._checks.is_available and not suspicion.is_guilty
            if not (is_being_checked and node in found):  # or that alert would vanish for the burst
                found[node] = Alert(
                    name=_name_of(view, node),
                    since=suspicion.since,
                    evidence=suspicion.evidence,
                    is_being_checked=is_being_checked,
                )
        return {node: one for node, one in found.items() if node not in self.suspended}

    def take_batch(self, batch: Batch, wall: float) -> bool:
        """One that is settled, inside a transaction if it has checks. Returns whether a review is due."""
        given, own = batch.given, batch.customer_rows
        if given and own:
            self._unseen.append(given.of_rows(slice(own)) if batch.checks else given)
            self._unseen_rows += own
        if checks := batch.checks:
            for node in self._monitor.suspicions.keys() & batch.asked:
                self._monitor.suspicions[node].checks += len(checks.labels)
            if given:
                observed = Observed(given.of_rows(slice(own, None)), checks.labels, checks.to_stage)
                self._observe(batch.route, observed, "checks", wall)
                is_usual = not (checks.to_stage or batch.route.is_trial)
                self._add_quality(observed, "checks", wall, is_usual)
        return bool(checks) or self._unseen_rows >= ROWS_AT_ONCE

    def take_feedback(self, route: Route | None, observed: Observed, wall: float) -> None:
        """Inside a transaction."""
        self._add_quality(observed, "feedback", wall, True)
        if route:
            self._observe(route, observed, FEEDBACK, wall)

    def review(self, route: Route | None, view: TaskView, dispatcher: Dispatcher, wall: float) -> None:
        if (since := day_of(wall - QUALITY_SECONDS)) != self._quality_since:
            self.quality = {
                one: self._ledger.routes.quality(self._name, one, since) for one in get_args(Source)
            }
            self._quality_since = since
        if route is None:
            return
        if self._unseen:
            given, self._unseen, self._unseen_rows = Given.joined(self._unseen), [], 0
            self._observe(route, Observed(given), "customers' rows", wall)
        if not (self._monitor.suspicions or self.suspended):
            self._checks.burst_stage = None
            return
        usable = dispatcher.usable(route.prices)
        for node in list(self._monitor.suspicions):
            if node in self._monitor.suspicions and node not in self.suspended:
                others = (one for one in usable if one != node and one not in self.suspended)
                is_last = not any(route.prices[one] <= dispatcher.budget.per_row for one in others)
                self._judge(node, _name_of(view, node), node in route.on_route, is_last, wall)
        for node, suspension in list(self.suspended.items()):
            if wall >= (suspension.until or 0) or suspension.since > wall + FIRST_WAIT_SECONDS:
                self._judge_return(node, suspension, view.resolved.config.sends_checks, wall)
        stages = [
            route.on_route[node]
            for node, one in self._monitor.suspicions.items()
            if node in route.on_route and node in usable and node not in self.suspended and not one.is_guilty
        ]
        self._checks.burst_stage = max(stages, default=None)

    def send_checks(self, route: Route, dispatcher: Dispatcher, now: float) -> None:
        """Those that cannot go with customers' rows."""
        if not (self._monitor.suspicions and self._checks.is_available) or dispatcher.has_checks_out:
            return
        routes = [
            (alone, 0)
            for node, alone in route.of_suspended.items()
            if node in self._monitor.suspicions and node in self.suspended
        ]
        if self._checks.burst_stage is not None and now >= dispatcher.customers_at + QUIET_SECONDS:
            routes.append((route, self._checks.burst_stage))
        for one, stage in routes:
            if dispatcher.can_check(one) and (checks := self._checks.draw(CHECKS_ALONE, stage)):
                dispatcher.send_checks(one, checks, now)

    def _judge(self, node: str, name: str, is_on_route: bool, is_last: bool, wall: float) -> None:
        suspicion = self._monitor.suspicions[node]
        if suspicion.is_guilty and not is_last:
            self._suspend(node, name, suspicion.evidence, wall, wall)
        elif not is_on_route or self._monitor.is_cleared(node):
            self._monitor.clear(node, wall)
            if self._logged.pop(node, None) is not None and is_on_route:
                self._log_cleared(node, name, suspicion.checks)
        elif self._logged.get(node) != suspicion.is_guilty:
            self._logged[node] = suspicion.is_guilty
            self._log_suspicion(node, name, suspicion)

    def _log_cleared(self, node: str, name: str, checks: int) -> None:
        who = f"{self._name}: node {name} ({short(node)})"
        if (feedback := self._monitor.feedback[node]).since is None:
            after = f", after {counted(checks, 'check')}" * bool(checks)
            log.info("%s is no longer under suspicion%s", who, after)
        else:
            way_out = "add labelled rows like the customers' to the task, so that rounds see this too"
            log.warning("%s passes checks, but %s; %s", who, feedback.evidence, way_out)

    def _log_suspicion(self, node: str, name: str, suspicion: Suspicion) -> None:
        if suspicion.is_guilty:
            step = "it stays on the route, since no other node can take its place"
        elif self._checks.is_available:
            step = "it is being checked"
        else:
            step = "no check can be sent to settle that"
        who, since = f"{self._name}: node {name} ({short(node)})", in_utc(suspicion.since)
        log.warning("%s is under suspicion since %s: %s; %s", who, since, suspicion.evidence, step)

    def _judge_return(self, node: str, suspension: Suspension, sends_checks: bool, wall: float) -> None:
        trial = self._monitor.suspicions.setdefault(node, Suspicion(MISSES, wall, "", None))
        has_passed = trial.checks >= CHECKS_TO_RETURN and trial.score < 0 and self._monitor.is_cleared(node)
        if has_passed or not sends_checks:
            self._store(node, suspension.model_copy(update={"until": None}))
            log.info("%s: node %s (%s) is no longer suspended", self._name, suspension.name, short(node))
        elif trial.is_guilty or trial.checks >= (MOST_CHECKS if trial.score else CHECKS_TO_RETURN):
            evidence = trial.evidence or f"it did not pass {counted(trial.checks, 'check')}"
            self._suspend(node, suspension.name, evidence, suspension.since, wall)

    def _suspend(self, node: str, name: str, evidence: str, since: float, wall: float) -> None:
        times = 1 + (earlier.times if (earlier := self._suspensions.get(node)) else 0)
        until = wall + FIRST_WAIT_SECONDS * 2 ** min(times - 1, MOST_DOUBLINGS)
        since = min(since, wall)
        self._store(node, Suspension(name=name, since=since, until=until, times=times, evidence=evidence))
        log.warning(
            "%s: node %s (%s) is suspended since %s: %s. It gets no rows, fees or rewards, and is checked again at %s",
            *(self._name, name, short(node), in_utc(since), evidence, in_utc(until)),
        )

    def _store(self, node: str, suspension: Suspension) -> None:
        with self._ledger.transaction():
            self._ledger.routes.put_suspension(self._name, node, suspension)
        self._suspensions[node] = suspension
        self.suspended = _in_force(self._suspensions)
        self._monitor.forget(node)
        for other in [key for key in self._logged if key not in self._monitor.suspicions]:
            del self._logged[other]
            if other != node:
                log.info("%s: node %s is no longer under suspicion", self._name, short(other))

    def _observe(self, route: Route, observed: Observed, rows: Rows, wall: float) -> None:
        # An earlier route, and late feedback, still know a node that has been suspended.
        barred = set() if route.is_trial else self.suspended.keys()
        signals = [one for one in route.signals if barred.isdisjoint(one.nodes)] if barred else route.signals
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                self._monitor.observe(signals, observed, rows, wall)
        except NUMERIC_ERRORS as error:
            log.error("%s: the nodes' answers to %s cannot be compared: %r", self._name, rows, error)

    def _add_quality(self, seen: Observed, source: Source, wall: float, is_usual: bool) -> None:
        """The joint answer counts only on rows that took the usual way."""
        assert seen.labels is not None
        with np.errstate(over="ignore", invalid="ignore"):
            found = self._errors.quality(seen.given, seen.labels).items()
        sums = {node: one for node, one in found if one.loss < MOST_LOSS and (is_usual or node != NETWORK)}
        if sums:
            self._ledger.routes.add_quality(self._name, source, day_of(wall), sums)
            week = self.quality.setdefault(source, {})
            for node, one in sums.items():
                rows, loss = week.get(node, (0, 0.0))
                week[node] = Quality(rows + one.rows, loss + one.loss)


def _in_force(suspensions: dict[str, Suspension]) -> dict[str, Suspension]:
    return {node: one for node, one in suspensions.items() if one.until is not None}


def _name_of(view: TaskView, node: str) -> str:
    return standing.name if (standing := view.standings.nodes.get(node)) else short(node)

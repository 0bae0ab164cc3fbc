"""A copy of the coordinator's state, for the dashboard and `meritnet members`. Taking it changes nothing."""

import math

from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.domain.status import RoundSnapshot, StatusSnapshot, TaskSnapshot
from meritnet.coordinator.network.broker_probe import BrokerProbe
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.runtime.control import KnownKey
from meritnet.coordinator.runtime.core import CoordinatorCore
from meritnet.protocol.records.signing import in_utc, timestamp
from meritnet.protocol.text import short
from meritnet.protocol.transport.broker import Broker

SILENT_SECONDS = 10.0


def take_snapshot(
    core: CoordinatorCore | None,
    coordinator: str,
    network: str,
    moment: Moment,
    broker: Broker,
    problem: str | None,
) -> StatusSnapshot:
    """`core` is None if no rounds have run here. `problem` is that of the ledger."""
    now, online = moment.now, core.roster.online() if core else {}
    is_connecting = not problem and core is not None and _is_connecting(core.probe)
    problem = problem or (_link_problem(core.probe, now) if core else None)
    return StatusSnapshot(
        coordinator=coordinator,
        network=network,
        broker=str(broker),
        needs_login=any(address.username for address in broker.addresses),
        taken_at=moment.wall,
        problem=problem,
        problem_for=min(core.probe.clock.silent_for(now), now - core.started_at) if core and problem else 0.0,
        is_connecting=is_connecting,
        online=online,
        live_nodes=len(online),
        refusals=core.refusals.counts if core else {},
        tasks=[_of_task(task, core, now) for task in core.tasks.values()] if core else [],
    )


def known_keys(core: CoordinatorCore, moment: Moment) -> list[KnownKey]:
    keys = [KnownKey(id=node, name=name) for node, name in core.roster.online().items()]
    for node, applicant in reversed(core.admission.applicants.items()):
        keys.append(KnownKey(id=node, name=applicant.name, asked_ago=moment.now - applicant.asked_at))
    return keys


def _link_problem(probe: BrokerProbe, now: float) -> str | None:
    if not probe.up or probe.clock.silent_for(now) > SILENT_SECONDS:
        return "the broker is lost"
    return "the broker has not yet passed the coordinator's messages" if probe.ready_at == math.inf else None


def _is_connecting(probe: BrokerProbe) -> bool:
    return probe.ready_at == math.inf if probe.up else not probe.run


def _of_task(task: TaskState, core: CoordinatorCore, now: float) -> TaskSnapshot:
    current, open_round, note = task.schedule.current, None, None
    if current is not None:
        open_round = RoundSnapshot(
            remaining=current.remaining(core.probe.clock.estimate(now)),
            deadline=current.settings.deadline,
            answers=len(current.answers),
            expected=len(current.answers) + len(current.awaited),
        )
    if task.failure:
        note = "it has failed, and is being tried again"
    elif current is None:
        note = "see the warning below" if task.blocked else task.waiting_for(core.roster)
    is_last = task.has_run_max_rounds or task.has_closed
    finished = task.stopped if task.resolved is None or (is_last and current is None) else None
    config = task.resolved.config if task.resolved else None
    live_nodes = len(core.roster.serving(task.name))
    opens_in = None if current or task.ended or task.failure else task.next_round_in(now)
    # Nodes get a moment to say hello after each connection.
    is_due = opens_in == 0 and now >= core.probe.ready_at
    warnings = []
    if task.failure:  # the failure's own text may quote the data
        warnings.append("Its round cannot be finished; the coordinator's log says why.")
    elif task.blocked and task.shortage:
        warnings.append(f"It cannot go on: {task.shortage.text}. Add rows to its data.")
    elif task.blocked:
        warnings.append(f"It is paused: {task.ended or task.pause}.")
    if task.running_low and not finished:
        warnings.append(f"It will stop soon: {task.running_low}.")
    if task.unused_rows and not finished:  # their own text may quote the data
        warnings.append("Some of its rows are left out; the coordinator's log names them.")
    if serving := core.serving.counts(task.name):
        warnings += (
            f"Node {one.name} ({short(node)}) is suspended since {in_utc(one.since)}: {one.evidence}."
            for node, one in serving.suspended.items()
        )
        # Anyone may read these; see web/serving/public.py.
        warnings += (
            f"Node {one.name} ({short(node)}) is under suspicion since {in_utc(one.since)}."
            for node, one in serving.alerts.items()
            if not one.is_being_checked
        )
    return TaskSnapshot(
        name=task.name,
        kind=task.kind,
        description=config.description if config else None,
        reward=task.resolved.rules.reward if task.resolved else 0,
        round=task.schedule.latest,
        open=open_round,
        waiting_rounds=len(task.closed),
        note=note,
        opens_in=opens_in,
        closes_at=timestamp(config.closes_at.timestamp()) if config and config.closes_at else None,
        interval=config.interval if config else 0.0,
        members_only=bool(task.resolved and task.resolved.members_only),
        has_public_data=bool(config and config.public_data),
        takes_customers=bool(config and config.customers and not task.has_closed),
        blocked=task.blocked,
        finished=finished,
        lacks_nodes=bool(is_due and config and live_nodes < config.min_nodes),
        warnings=warnings,
        rounds_left=None if finished or is_last else task.rounds_left,
        live_nodes=live_nodes,
        fresh_rows=task.sampler.fresh_rows() if task.sampler else 0,
        budget=task.sampler.budget_state() if task.sampler else None,
        counts=task.counts.model_copy(deep=True),
        serving=serving,
    )

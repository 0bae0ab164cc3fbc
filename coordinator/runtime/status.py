"""A copy of the coordinator's state, for the dashboard. Taking it changes nothing."""

import math

from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.domain.status import RoundSnapshot, StatusSnapshot, TaskSnapshot
from meritnet.coordinator.network.roster import Roster
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.runtime.core import CoordinatorCore
from meritnet.protocol.records.signing import timestamp
from meritnet.protocol.transport.broker import Broker

SILENT_SECONDS = 10.0


def take_snapshot(
    coordinator: CoordinatorCore, moment: Moment, broker: Broker, storage_failure: str | None
) -> StatusSnapshot:
    probe, problem, now, online = coordinator.probe, None, moment.now, coordinator.roster.online()
    if storage_failure:
        problem = "the ledger cannot be written"
    elif not probe.up or probe.clock.silent_for(now) > SILENT_SECONDS:
        problem = "the broker is lost"
    elif probe.ready_at == math.inf:
        problem = "the broker has not yet passed the coordinator's messages"
    return StatusSnapshot(
        coordinator=coordinator.id,
        network=coordinator.setup.config.network,
        broker=str(broker),
        needs_login=any(address.username for address in broker.addresses),
        taken_at=moment.wall,
        problem=problem,
        problem_for=min(probe.clock.silent_for(now), now - coordinator.started_at) if problem else 0.0,
        online=frozenset(online),
        live_nodes=len(online),
        refusals=coordinator.refusals.counts,
        tasks=[
            _of_task(task, coordinator.roster, now, probe.clock.estimate(now))
            for task in coordinator.tasks.values()
        ],
    )


def _of_task(task: TaskState, roster: Roster, now: float, link_time: float) -> TaskSnapshot:
    current, open_round, note = task.schedule.current, None, None
    if current is not None:
        open_round = RoundSnapshot(
            remaining=current.remaining(link_time),
            deadline=current.settings.deadline,
            answers=len(current.answers),
            expected=len(current.answers) + len(current.awaited),
        )
    if task.failure:
        note = "it has failed, and is being tried again"  # the failure's own text may quote the data
    elif current is None:
        note = "see the warning below" if task.blocked else task.waiting_for(roster)
    warnings = []
    if task.blocked and task.shortage:
        warnings.append(f"It cannot go on: {task.shortage.text}. Add rows to its data.")
    elif task.blocked:
        warnings.append(f"It is paused: {task.ended or task.pause}.")
    if task.running_low:
        warnings.append(f"It will stop soon: {task.running_low}.")
    if task.unused_rows:  # their own text may quote the data
        warnings.append("Some of its rows are left out; the coordinator's log names them.")
    config = task.resolved.config if task.resolved else None
    return TaskSnapshot(
        name=task.name,
        kind=task.kind,
        description=task.resolved.config.description if task.resolved else None,
        reward=task.resolved.rules.reward if task.resolved else 0,
        round=task.schedule.latest,
        open=open_round,
        waiting_rounds=len(task.closed),
        note=note,
        opens_in=None if current or task.ended or task.failure else task.next_round_in(now),
        closes_at=timestamp(config.closes_at.timestamp()) if config and config.closes_at else None,
        interval=config.interval if config else 0.0,
        members_only=bool(task.resolved and task.resolved.members_only),
        has_public_data=bool(config and config.public_data),
        takes_customers=bool(config and config.customers),
        blocked=task.blocked,
        warnings=warnings,
        rounds_left=task.rounds_left,
        live_nodes=len(roster.serving(task.name)),
        fresh_rows=task.sampler.fresh_rows() if task.sampler else 0,
        budget=task.sampler.budget_state() if task.sampler else None,
        counts=task.counts.model_copy(deep=True),
    )

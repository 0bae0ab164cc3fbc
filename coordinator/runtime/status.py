"""Taking the coordinator's vitals, on its own thread."""

from meritnet.coordinator.domain.status import OpenState, TaskState, Vitals
from meritnet.coordinator.rounds.task_runner import Task
from meritnet.coordinator.runtime.coordinator import Coordinator

SILENT_SECONDS = 10.0


def take_vitals(coordinator: Coordinator, now: float, storage_failure: str | None) -> Vitals:
    link, problem = coordinator.link, None
    if storage_failure:
        problem = "the ledger cannot be written"
    elif not link.up or link.pulse.silent_for(now) > SILENT_SECONDS:
        problem = "the broker is lost"
    elif link.ready_at == float("inf"):
        problem = "the broker has not yet passed the coordinator's messages"
    return Vitals(
        coordinator=coordinator.id,
        network=coordinator.network,
        problem=problem,
        live_nodes=len(coordinator.roster.nodes),
        refusals=coordinator.complaints.counts,
        tasks=[_task_state(task, coordinator, now) for task in coordinator.tasks.values()],
    )


def _task_state(task: Task, coordinator: Coordinator, now: float) -> TaskState:
    current, state = task.rounds.current, None
    if current is not None:
        expected = len(current.answers) + len(current.awaited)
        state = OpenState(
            remaining=current.remaining(coordinator.link.pulse.estimate(now)),
            deadline=current.terms.deadline,
            answers=len(current.answers),
            expected=expected,
        )
    return TaskState(
        name=task.name,
        kind=task.kind,
        description=task.plan.config.description if task.plan else None,
        reward=task.plan.rules.reward if task.plan else 0,
        round=task.rounds.latest,
        open=state,
        waiting_rounds=len(task.closed),
        # A failure's own text may quote the data.
        note="it has failed, and is being tried again"
        if task.failure
        else None
        if current
        else task.waiting_for,
        live_nodes=len(coordinator.roster.serving(task.name)),
        fresh_rows=task.supply.fresh_rows() if task.supply else 0,
        budget=task.supply.budget_state() if task.supply else None,
        counts=task.counts,
    )

"""Refusing a task that would undo another task's private scores."""

from collections.abc import Iterable

from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.privacy.budget import Budget, LabelOverlap
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted


def refuse_leaks(task: ResolvedTask, others: Iterable[ResolvedTask], ledger: Ledger | None) -> None:
    """A private label must be neither sent as a feature nor scored exactly."""
    dataset = task.dataset
    private = {one.name: one.dataset for one in others if one.rules.private and one.name != task.name}
    known = ledger.fingerprints() if ledger else {}
    known |= {name: other.fingerprint for name, other in private.items()}
    for name, other in known.items():
        label = dataset.table.match(other.label)
        if other.private and other.source == dataset.fingerprint.source and label in dataset.features:
            secret = f"{quoted(label)}, the private label of task {name}"
            raise UsageError(f"task {task.name} would send {secret}, as a feature; list it under `drop`")
    if task.rules.private:
        return
    budget = Budget(task.config, dataset)
    if ledger:
        budget.count_new_rounds(ledger)
    user = budget.private_user
    for name, rival in private.items():
        if len(LabelOverlap(task.config, dataset, rival.fingerprint).shared_rows(rival.keys, rival.labels)):
            user = name
    if user:
        problem = f"task {task.name} would publish exact scores on labels that task {user} keeps private"
        raise UsageError(f"{problem}; give it [task.private_scores] too, or other data")

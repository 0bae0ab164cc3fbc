"""The privacy that each label has lost. It is worked out from the ledger's rounds, whichever task ran them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.commitment import Secret
from meritnet.coordinator.data.dataset import Dataset, Imprint, read_options
from meritnet.coordinator.data.keys import KeyIndex, row_keys
from meritnet.coordinator.data.reader import read_table
from meritnet.coordinator.data.table import fold, quoted
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.plan import Plan
from meritnet.coordinator.scoring.classes import ClassIndex
from meritnet.coordinator.scoring.luck import Keys
from meritnet.coordinator.scoring.marking import has_label
from meritnet.coordinator.scoring.rules import ClassName
from meritnet.protocol.errors import UsageError

SAME_LABELS = 0.9  # the agreement from which two columns are taken for one, corrections and all


class Kinship:
    """Finds the rows of one task whose labels another task has, under whatever names and settings."""

    def __init__(self, plan: Plan, other: Imprint) -> None:
        self._dataset = dataset = plan.dataset
        self._index = KeyIndex(_keys_as(plan, other))
        same_name = fold(other.label) == fold(dataset.imprint.label)
        # Ids such as 1, 2, 3 recur in unrelated files. Whole rows of features do not.
        self._certain = same_name and (not other.keyed_by_id or other.source == dataset.imprint.source)

    def shared_rows(
        self, keys: Keys, labels: NDArray[Any], classes: Sequence[ClassName] | None
    ) -> NDArray[np.intp]:
        places = self._index.find(keys)
        found = (places >= 0) & has_label(labels)
        rows = places[found]
        if self._certain or not len(rows):
            return rows
        agreement = np.mean(_comparable(labels[found], classes, self._dataset) == self._dataset.labels[rows])
        return rows if agreement >= SAME_LABELS else rows[:0]


class Budget:
    def __init__(self, plan: Plan, ledger: Ledger | None) -> None:
        self._plan = plan
        self._ledger = ledger
        self.spent = np.zeros(len(plan.dataset))  # in zCDP; infinite for a label that was scored exactly
        self.private_user: str | None = None  # a task that has scored some of these labels privately
        self._kinships: dict[str, Kinship] = {}
        self._counted: dict[str, int] = {}

    def affordable(self) -> NDArray[np.bool_]:
        """The rows that can pay for one more round."""
        rules = self._plan.rules.private
        assert rules is not None
        self.refresh()
        return self.spent + rules.rho <= rules.budget

    def most_spent(self, rows: NDArray[np.intp]) -> float:
        """By any label, once `rows` have been asked."""
        assert self._plan.rules.private is not None
        earlier = self.spent[np.isfinite(self.spent)].max(initial=0)
        return float(max(earlier, self.spent[rows].max() + self._plan.rules.private.rho))

    def refresh(self) -> None:
        if self._ledger is None:
            return
        store = self._ledger.rounds
        for task, imprint in self._ledger.imprints().items():
            if not (self._plan.rules.private or imprint.private):
                continue
            for stored in store.after(task, self._counted.get(task, 0)):
                rules = store.rules(stored.announced.rules_hash)
                if task not in self._kinships:
                    self._kinships[task] = Kinship(self._plan, imprint)
                secret = Secret.load(store.part(task, stored.number, "secret"))
                rows = self._kinships[task].shared_rows(secret.keys, secret.truth.labels, rules.classes)
                self.spent[rows] += rules.private.rho if rules.private else np.inf
                if rules.private and len(rows):
                    self.private_user = task
                self._counted[task] = stored.number


def refuse_leaks(plan: Plan, others: Sequence[Plan], ledger: Ledger | None) -> None:
    """Exact scores on labels that are under private scores would undo them; so would sending them as features."""
    private_user = None
    for other in others:
        if other.rules.private is None or other.name == plan.name:
            continue
        theirs = other.dataset
        if (
            theirs.imprint.source == plan.dataset.imprint.source
            and theirs.imprint.label in plan.dataset.features
        ):
            raise UsageError(
                f"task {plan.name} would send {quoted(theirs.imprint.label)}, the private label of task "
                f"{other.name}, "
                "as a feature; list it under `drop`"
            )
        if not plan.rules.private and len(
            Kinship(plan, theirs.imprint).shared_rows(theirs.keys, theirs.labels, theirs.classes)
        ):
            private_user = other.name
    if plan.rules.private is None:
        budget = Budget(plan, ledger)
        budget.refresh()
        if private_user := private_user or budget.private_user:
            raise UsageError(
                f"task {plan.name} would publish exact scores on labels that task {private_user} keeps "
                "private; "
                "give it [task.private_scores] too, or other data"
            )


def _keys_as(plan: Plan, other: Imprint) -> Keys:
    """The plan's rows under the other task's keys."""
    table = plan.dataset.table
    if not all(map(table.match, other.scheme)):
        return (
            plan.dataset.keys
        )  # keys ignore the columns' names, so these still match if they were only renamed
    try:
        return row_keys(table, other.scheme)
    except UsageError:  # this task reads one of those columns as another type
        text = [name for name, kind in other.scheme.items() if kind == "text"]
        options = replace(
            read_options(plan.config),
            text=[*text, *(name for name in table.columns if name not in other.scheme)],
        )
        try:
            return row_keys(read_table(table.path, options), other.scheme)[: len(table)]
        except UsageError:
            return plan.dataset.keys


def _comparable(labels: NDArray[Any], classes: Sequence[ClassName] | None, dataset: Dataset) -> NDArray[Any]:
    """Another task's labels, in the form of this dataset's."""
    if classes is None:
        return labels if dataset.classes is None else ClassIndex(dataset.classes).codes(labels)
    if dataset.classes is None:
        lookup = np.array([np.nan if isinstance(name, str) else float(name) for name in classes])
    else:
        lookup = np.array(list(map(ClassIndex(dataset.classes).code, classes)))
    translated: NDArray[Any] = lookup[labels]
    return translated

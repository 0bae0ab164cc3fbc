"""The privacy that each label has lost. It is worked out from the ledger's rounds, whichever task ran them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.datasets.dataset import Imprint, read_options
from meritnet.coordinator.datasets.row_keys import KeyIndex, Scheme, row_keys
from meritnet.coordinator.domain.rounds import Secret
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.ledger.rounds import load_keys
from meritnet.coordinator.scoring.evaluation import has_label
from meritnet.coordinator.scoring.pay.chance import Keys
from meritnet.coordinator.tasks.resolved import Plan
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.tables.reader import read_table
from meritnet.tables.table import fold

SAME_LABELS = 0.9  # how much of one column the other must explain for them to be taken for one


class Kinship:
    """Finds the rows of one task whose labels another task has, under whatever names and settings."""

    def __init__(self, plan: Plan, other: Imprint, *, by_features: bool = False) -> None:
        self._dataset = dataset = plan.dataset
        self._index = KeyIndex(_keys_as(plan, other.features if by_features else other.scheme))
        same_name = fold(other.label) == fold(dataset.imprint.label)
        # Ids such as 1, 2, 3 recur in unrelated files. Whole rows of features do not.
        self._certain = (
            same_name
            and not by_features
            and (not other.keyed_by_id or other.source == dataset.imprint.source)
        )

    def shared_rows(self, keys: Keys, labels: NDArray[Any]) -> NDArray[np.intp]:
        places = self._index.find(keys)
        found = (places >= 0) & has_label(labels)
        rows = places[found]
        if self._certain or not len(rows):
            return rows
        ours = self._dataset.labels[rows]
        both = has_label(ours)
        return rows if _tell_the_same(labels[found][both], ours[both]) else rows[:0]


class Budget:
    def __init__(self, plan: Plan, ledger: Ledger | None) -> None:
        self._plan = plan
        self._ledger = ledger
        self.spent = np.zeros(len(plan.dataset))  # in zCDP; infinite for a label that was scored exactly
        self.private_user: str | None = None  # a task that has scored some of these labels privately
        self._kinships: dict[tuple[str, bool], Kinship] = {}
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
                truth = Secret.load(store.part(task, stored.number, "secret")).truth
                rows = self._kinship(task, imprint, False).shared_rows(truth.row_keys, truth.labels)
                alike = store.find_part(task, stored.number, "likeness")
                if alike is not None and len(rows) < len(truth.labels):  # the ids may have been changed
                    rows = np.union1d(
                        rows, self._kinship(task, imprint, True).shared_rows(load_keys(alike), truth.labels)
                    )
                self.spent[rows] += rules.private.rho if rules.private else np.inf
                if rules.private and len(rows):
                    self.private_user = task
                self._counted[task] = stored.number

    def _kinship(self, task: str, imprint: Imprint, by_features: bool) -> Kinship:
        if (task, by_features) not in self._kinships:
            self._kinships[task, by_features] = Kinship(self._plan, imprint, by_features=by_features)
        return self._kinships[task, by_features]


def likeness(plan: Plan) -> Keys | None:
    """For a private task with ids, its rows' keys by their features too."""
    imprint = plan.dataset.imprint
    return _keys_as(plan, imprint.features) if plan.rules.private and imprint.keyed_by_id else None


def refuse_leaks(plan: Plan, others: Sequence[Plan], ledger: Ledger | None) -> None:
    """Exact scores on labels that are under private scores would undo them; so would sending them as features."""
    rivals = [other for other in others if other.rules.private and other.name != plan.name]
    imprints = (ledger.imprints() if ledger else {}) | {other.name: other.dataset.imprint for other in rivals}
    for task, imprint in imprints.items():
        label = plan.dataset.table.match(imprint.label)
        if (
            imprint.private
            and imprint.source == plan.dataset.imprint.source
            and label in plan.dataset.features
        ):
            raise UsageError(
                f"task {plan.name} would send {quoted(label)}, "
                f"the private label of task {task}, as a feature; list it under `drop`"
            )
    private_user = None
    for other in rivals if plan.rules.private is None else ():
        if len(Kinship(plan, other.dataset.imprint).shared_rows(other.dataset.keys, other.dataset.labels)):
            private_user = other.name
    if plan.rules.private is None:
        budget = Budget(plan, ledger)
        budget.refresh()
        if private_user := private_user or budget.private_user:
            raise UsageError(
                f"task {plan.name} would publish exact scores on labels that task "
                f"{private_user} keeps private; give it [task.private_scores] too, or other data"
            )


def _keys_as(plan: Plan, scheme: Scheme) -> Keys:
    """The plan's rows under the other task's keys."""
    table = plan.dataset.table
    if not all(map(table.match, scheme)):
        # Keys ignore the columns' names, so these still match if they were only renamed.
        return plan.dataset.keys
    try:
        return row_keys(table, scheme)
    except UsageError:  # this task reads one of those columns as another type
        text = [name for name, kind in scheme.items() if kind == "text"]
        options = replace(
            read_options(plan.config),
            text=[*text, *(name for name in table.columns if name not in scheme)],
        )
        try:
            return row_keys(read_table(table.path, options), scheme)[: len(table)]
        except UsageError:
            return plan.dataset.keys


def _tell_the_same(theirs: NDArray[Any], ours: NDArray[Any]) -> bool:
    """Whether one set of labels is the other, in whatever coding or unit, give or take some corrections."""
    if len(ours) < 2 or theirs.min() == theirs.max() or ours.min() == ours.max():
        return bool(len(ours)) and np.array_equal(theirs, ours)
    if "f" in (theirs.dtype.kind, ours.dtype.kind):
        return bool(
            np.mean(theirs == ours) >= SAME_LABELS or abs(np.corrcoef(theirs, ours)[0, 1]) >= SAME_LABELS
        )
    pairs, counts = np.unique(np.stack([theirs, ours]), axis=1, return_counts=True)
    likeliest = np.zeros(theirs.max() + 1)
    np.maximum.at(likeliest, pairs[0], counts)
    constant = np.bincount(ours).max()
    return bool(likeliest.sum() - constant >= SAME_LABELS * (len(ours) - constant))

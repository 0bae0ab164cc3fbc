"""The rows that a task can still ask, and drawing the next round from them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import KeyIndex, Keys, are_among
from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.domain.status import Blocker, BudgetSnapshot
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.privacy import noise
from meritnet.coordinator.privacy.budget import Budget, keys_from_columns
from meritnet.coordinator.privacy.scores import fewest_rows
from meritnet.coordinator.tasks.inventory import EditCheck, check_for_edits
from meritnet.coordinator.tasks.pool import Draw, Pool
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol import limits
from meritnet.protocol.text import counted
from meritnet.tables.table import BadRows

FEWEST_LABELLED = 50  # beside work, if a round has room for them
SPARE_FOR_REPEATS = 1.25
# Labelled rows for checks. The first is enough to suspend a node that guesses.
FEWEST_KEPT, MOST_KEPT = 50, 500


class Shortage(NamedTuple):
    """Why no round can be drawn."""

    cause: Blocker | None  # None if the task has done all its work
    text: str


def rows_to_keep(task: ResolvedTask) -> int:
    """For checks, without which no node can be suspended. Used rows count too, so that a restart changes nothing."""
    if not (task.config.customers and task.config.sends_checks) or task.config.reuse:
        return 0
    labelled = int(np.count_nonzero(task.askable & has_label(task.dataset.labels)))
    return min(MOST_KEPT, max(labelled // 10, min(FEWEST_KEPT, labelled // 4)))


def make_sampler(task: ResolvedTask, ledger: Ledger | None) -> "RowSampler":
    if task.rules.private:
        return PrivateSampler(task, ledger)
    if task.config.time:
        return SeriesSampler(task, ledger)
    return WorkSampler(task, ledger) if task.config.mixes_work else RowSampler(task, ledger)


class RowSampler:
    """Draws rows at random, each once. Only `catch_up`, `finish_work`, `count_spends` and its pool change it."""

    def __init__(self, task: ResolvedTask, ledger: Ledger | None) -> None:
        self.task = task
        self.feature_keys: Keys | None = None  # to be stored with each round, if the budget needs them
        latest = ledger.rounds.latest(task.name) if ledger else None
        self._made_after = latest.number if latest else 0
        history = ledger.rounds.draws(task.name) if ledger else ()
        size, reuse = task.round_size, task.config.reuses_rows
        fewest = fewest_rows(task.rules) if task.rules.private else 1
        self.pool = Pool(task.dataset.keys, task.askable, history, size=size, reuse=reuse, fewest=fewest)
        self._edit_check = EditCheck()
        self._doubted = np.zeros(len(task.dataset), bool)  # rows that may be used ones, edited
        self.most_kept = rows_to_keep(task)
        self._kept = np.empty(0, np.intp)  # for checks, and so not usable in the pool
        if ledger:
            self._mark_checks(ledger)
            self._check_for_edits(ledger)
        self._keep_rows()

    def catch_up(self, ledger: Ledger, previous: "RowSampler") -> None:
        """Take note of what `previous` has done since this sampler was made."""
        self.pool.usable[self._kept] = True
        has_lost_rows = self._mark_checks(ledger)
        for shuffles, drawn in ledger.rounds.draws(self.task.name, self._made_after):
            rows = np.flatnonzero(are_among(self.task.dataset.keys, drawn))
            self.pool.mark(Draw(rows, shuffles, reused=False))
            has_lost_rows |= len(rows) < len(drawn)
        if has_lost_rows:
            self._check_for_edits(ledger)
        self._keep_rows()
        self.finish_work(previous.finished_work())
        self.count_spends(ledger)

    def _keep_rows(self) -> None:
        """Which ones does not matter, as long as they are a fair sample: no node has seen any of them."""
        if self.most_kept:
            fresh = np.flatnonzero(self._labelled() & ~self.pool.seen)
            self._kept = np.random.default_rng(0).permutation(fresh)[: self.most_kept]
            self.pool.usable[self._kept] = False

    def _labelled(self) -> NDArray[np.bool_]:
        return self.pool.usable & has_label(self.task.dataset.labels)

    def _mark_checks(self, ledger: Ledger) -> bool:
        """Whether the data lacks any of their rows."""
        checked = ledger.routes.checked_keys(self.task.name)
        rows = KeyIndex(self.task.dataset.keys).find(checked) if len(checked) else np.empty(0, np.intp)
        self.pool.seen[rows[rows >= 0]] = True
        return bool((rows < 0).any())

    def _check_for_edits(self, ledger: Ledger) -> None:
        self._edit_check = check_for_edits(self.task, ledger)
        if doubted := self._edit_check.doubted:
            self._doubted[doubted.rows] = True
            self.pool.usable &= ~self._doubted

    def store_inventory(self, ledger: Ledger) -> None:
        """Before the first draw."""
        if inventory := self._edit_check.inventory:
            with ledger.transaction():
                ledger.rounds.put_large_part(self.task.name, Part.INVENTORY, inventory)
            self._edit_check = replace(self._edit_check, inventory=None)

    def shortage(self) -> Shortage | None:
        if not self.pool.exhausted:
            return None
        return self._no_rows("its data has too few fresh rows left" + self._besides_kept())

    def _besides_kept(self) -> str:
        return ", besides those that are kept for checks" if self.most_kept else ""

    def _no_rows(self, text: str, cause: Blocker | None = "no_rows") -> Shortage:
        if self._edit_check.doubted:
            cause, text = "no_rows", "its new rows may be used ones that were edited; its log says what to do"
        return Shortage(cause, text)

    @property
    def doubts_rows(self) -> bool:
        return bool(self._edit_check.doubted)

    def rounds_left(self) -> int | None:
        """About how many can be drawn before there is a shortage, or None if none is in sight."""
        return None if self.task.config.reuse else self.pool.rounds_left

    def unused_rows(self) -> list[str]:
        """Warnings about rows that will not be asked, though the operator may expect it. They may quote the data."""
        warnings = list(self.task.read_warnings)
        if doubted := self._edit_check.doubted:
            warnings.append(doubted.describe(self.task.dataset.table.origin))
        if rows := len(self.task.withheld):
            warnings.append(
                f"{counted(rows, 'row')} left out, since a task with private scores has the same labels"
            )
        return warnings

    def draw(self, random: np.random.Generator) -> Draw:
        return self.pool.draw(random)

    def draw_checks(self, random: np.random.Generator, count: int) -> NDArray[np.intp]:
        """Labelled rows that no node has seen, or with `reuse` any once those have run out. There may be too few."""
        labelled = self._labelled()
        rows = np.flatnonzero(labelled & ~self.pool.seen)
        rows = np.flatnonzero(labelled) if self.task.config.reuse and len(rows) < count else rows
        drawn = random.choice(rows, min(count, len(rows)), replace=False)
        return np.concatenate([drawn, self.kept_rows()[: count - len(drawn)]])

    def kept_rows(self) -> NDArray[np.intp]:
        """Those that rounds leave to checks. Checks take them last."""
        return self._kept[~self.pool.seen[self._kept]]

    def rows_for_checks(self) -> float:
        """How many are left. It is infinite if they are reused."""
        labelled = self._labelled()
        if self.task.config.reuse and labelled.any():
            return math.inf
        return int(np.count_nonzero(labelled & ~self.pool.seen)) + len(self.kept_rows())

    def scored_rows(self) -> int:
        """In a typical round."""
        return max(1, min(self.task.round_size, int(np.count_nonzero(self.task.askable)) - self.most_kept))

    def fresh_rows(self) -> int:
        return self.pool.fresh

    def labelled_left(self) -> int:
        """For a task whose labels are all known."""
        return int(np.count_nonzero(self.pool.usable)) if self.task.config.reuse else self.pool.fresh

    def epsilon_after(self, draw: Draw) -> float:
        return 0.0

    def budget_state(self) -> BudgetSnapshot | None:
        return None

    def finished_work(self) -> Keys:
        return np.empty(0, np.uint64)

    def finish_work(self, keys: Keys) -> None:
        """These rows need not be asked again."""

    def count_spends(self, ledger: Ledger) -> None:
        """Take note of the privacy budget that new rounds, of any task, have spent."""


class PrivateSampler(RowSampler):
    """Draws rows whose privacy budget can pay for the round. Other tasks may spend the same budget."""

    def __init__(self, task: ResolvedTask, ledger: Ledger | None) -> None:
        super().__init__(task, ledger)
        assert task.rules.private is not None
        self._private, self._budget = task.rules.private, Budget(task.config, task.dataset)
        if task.dataset.fingerprint.keyed_by_id:  # so that the rows are still known if their ids change
            known = task.dataset.fingerprint
            self.feature_keys = keys_from_columns(
                task.config, task.dataset, known.features, known.reader_version
            )
        if ledger:
            self.count_spends(ledger)

    def shortage(self) -> Shortage | None:
        if self.pool.exhausted:
            return Shortage("no_budget", "too few of its rows have privacy budget left")
        return None

    def rounds_left(self) -> int:
        if not self.task.config.reuses_rows:
            return self.pool.rounds_left
        uses = (self._private.budget - self._budget.spent[self.pool.usable]) // self._private.rho
        return math.ceil(float(uses.sum()) / self.task.round_size)

    def epsilon_after(self, draw: Draw) -> float:
        """The most that any label will have spent."""
        spent = self._budget.spent
        most = max(spent[np.isfinite(spent)].max(initial=0), spent[draw.rows].max() + self._private.rho)
        return noise.epsilon_of(float(most), self._private.delta)

    def budget_state(self) -> BudgetSnapshot:
        left = np.maximum(0, 1 - self._budget.spent[self.task.askable] / self._private.budget)
        rows, share = int(self.pool.usable.sum()), round(float(left.mean()), 6)
        return BudgetSnapshot(epsilon=self._private.epsilon, rows_left=rows, share_left=share)

    def count_spends(self, ledger: Ledger) -> None:
        self._budget.count_new_rounds(ledger)
        self.pool.usable &= self._budget.spent + self._private.rho <= self._private.budget


class SeriesSampler(RowSampler):
    """One time step a round, in order. A row from before an asked one is never asked, since its label may be known."""

    def __init__(self, task: ResolvedTask, ledger: Ledger | None) -> None:
        super().__init__(task, ledger)
        assert task.dataset.time_steps is not None
        self._ranks, self._far_ahead = task.dataset.time_steps.ranks, task.dataset.time_steps.far_ahead

    def shortage(self) -> Shortage | None:
        return None if self.coming().any() else self._no_rows("its data has no later rows")

    def rounds_left(self) -> int | None:
        is_live = self.task.config.labels_file is not None  # its rows come one step at a time
        return None if is_live else len(np.unique(self._ranks[self.coming()]))

    def unused_rows(self) -> list[str]:
        unasked, warnings = self.pool.usable & ~self.pool.seen, super().unused_rows()
        problems = {
            "its time is far after the others; correct it, or it waits until more such rows follow": self._far_ahead,
            f"its label may be known, since a later row has been asked ({self._latest_asked()})": ~self._is_later(),
        }
        for problem, mask in problems.items():
            if len(rows := np.flatnonzero(unasked & mask)):
                bad = BadRows(rows, self.task.config.time, problem)
                warnings.append(bad.describe(self.task.dataset.table.origin))
        return warnings

    def draw(self, random: np.random.Generator) -> Draw:
        coming = self.coming()
        rows = np.flatnonzero(coming & (self._ranks == self._ranks[coming].min()))
        return Draw(random.permutation(rows)[: limits.MAX_ROUND_ROWS], 0, reused=False)

    def scored_rows(self) -> int:
        return self.task.dataset.rows_per_step

    def fresh_rows(self) -> int:
        return int(np.count_nonzero(self.coming()))

    def coming(self) -> NDArray[np.bool_]:
        return self.pool.usable & ~self.pool.seen & ~self._far_ahead & self._is_later()

    def _latest_asked(self) -> str:
        ranks = np.where(self.pool.seen & ~self._far_ahead, self._ranks, -1)
        return self.task.dataset.table.origin.of(int(ranks.argmax()))

    def _is_later(self) -> NDArray[np.bool_]:
        latest = int(self._ranks[self.pool.seen & ~self._far_ahead].max(initial=0))
        return self._ranks >= latest


class WorkSampler(RowSampler):
    """Mixes rows without a label with labelled ones, so that the labelled rows last to the end of the work."""

    def __init__(self, task: ResolvedTask, ledger: Ledger | None) -> None:
        super().__init__(task, ledger)
        self._index = KeyIndex(task.dataset.keys)
        self._unfinished = ~has_label(task.dataset.labels)
        if ledger:
            self.finish_work(ledger.work.keys(task.name, finished=True))

    @property
    def pending(self) -> NDArray[np.bool_]:
        return self._unfinished & ~self._doubted

    def shortage(self) -> Shortage | None:
        if not self.pending.any():
            return self._no_rows("every row without a label has its answer", cause=None)
        if self.task.rules.peer_scored or self.labelled_left() >= max(2, self.scored_rows() // 5):
            return None
        waiting = counted(int(self.pending.sum()), "row")
        return Shortage(
            "no_labelled_rows",
            f"the work on {waiting} needs more labelled rows to score on{self._besides_kept()}",
        )

    def rounds_left(self) -> int | None:
        if self.task.rules.peer_scored or self.task.config.reuse:
            return None
        scored = self.scored_rows()
        rounds = math.ceil(self.labelled_left() / scored)
        return rounds if rounds * (self.task.round_size - scored) < self.pending.sum() else None

    def scored_rows(self) -> int:
        size, work = self.task.round_size, int(np.count_nonzero(self.pending))
        if self.task.rules.peer_scored:
            return max(1, min(size, work))
        labelled = self.labelled_left()
        in_proportion = math.floor(size * labelled / max(1, labelled + SPARE_FOR_REPEATS * work))
        # At most half, unless the work is too little to fill the rest and labels are plenty.
        wanted = min(max(in_proportion, FEWEST_LABELLED), max(size // 2, min(size - work, labelled // 4)))
        return max(1, min(wanted, labelled))

    def draw(self, random: np.random.Generator) -> Draw:
        scored = Draw(np.empty(0, np.intp), 0, reused=False)
        if not self.task.rules.peer_scored:
            scored = self.pool.draw(random, self.scored_rows())
        work = random.permutation(np.flatnonzero(self.pending))
        room = self.task.round_size - len(scored.rows)
        work = work[np.argsort(self.pool.seen[work], kind="stable")][:room]
        repeats = self.task.rules.peer_scored and bool(self.pool.seen[work].any())
        rows = random.permutation(np.concatenate([scored.rows, work]))
        return Draw(rows, scored.shuffles, scored.reused or repeats)

    def finished_work(self) -> Keys:
        return self.task.dataset.keys[~self._unfinished & ~has_label(self.task.dataset.labels)]

    def finish_work(self, keys: Keys) -> None:
        rows = self._index.find(keys)
        self._unfinished[rows[rows >= 0]] = False

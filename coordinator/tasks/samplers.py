"""The rows that a task can still ask, and drawing the next round from them."""

import math

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import KeyIndex, Keys
from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.domain.status import BudgetSnapshot
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.privacy import noise
from meritnet.coordinator.privacy.budget import Budget, keys_by
from meritnet.coordinator.privacy.scores import fewest_rows
from meritnet.coordinator.tasks.pool import Draw, Pool
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol import limits
from meritnet.protocol.text import counted

NO_FRESH_ROWS = "its data has too few fresh rows left"
FEWEST_LABELLED = 50  # beside work, if a round has room for them
SPARE_FOR_REPEATS = 1.25


def make_sampler(task: ResolvedTask, ledger: Ledger | None) -> "RowSampler":
    if task.rules.private:
        return PrivateSampler(task, ledger)
    if task.config.time:
        return SeriesSampler(task, ledger)
    return WorkSampler(task, ledger) if task.config.mixes_work else RowSampler(task, ledger)


class RowSampler:
    """Draws rows at random, each once. Only `finish_work`, `count_spends` and `pool.mark` change a sampler."""

    def __init__(self, task: ResolvedTask, ledger: Ledger | None) -> None:
        self.task = task
        self.feature_keys: Keys | None = None  # to be stored with each round, if the budget needs them
        history = ledger.rounds.draws(task.name) if ledger else ()
        size, reuse = task.round_size, task.config.reuses_rows
        fewest = fewest_rows(task.rules) if task.rules.private else 1
        self.pool = Pool(task.dataset.keys, task.askable, history, size=size, reuse=reuse, fewest=fewest)

    def shortage(self) -> str | None:
        """Why no round can be drawn, if none can."""
        return NO_FRESH_ROWS if self.pool.exhausted else None

    def draw(self, random: np.random.Generator) -> Draw:
        return self.pool.draw(random)

    def scored_rows(self) -> int:
        """In a typical round."""
        return max(1, min(self.task.round_size, int(np.count_nonzero(self.task.askable))))

    def fresh_rows(self) -> int:
        return self.pool.fresh

    def epsilon_after(self, draw: Draw) -> float:
        return 0.0

    def budget_state(self) -> BudgetSnapshot | None:
        return None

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
            self.feature_keys = keys_by(task.config, task.dataset, task.dataset.fingerprint.features)
        if ledger:
            self.count_spends(ledger)

    def shortage(self) -> str | None:
        return "too few of its rows have privacy budget left" if self.pool.exhausted else None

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

    def shortage(self) -> str | None:
        return None if self.coming().any() else "its data has no later rows"

    def draw(self, random: np.random.Generator) -> Draw:
        coming, time_steps = self.coming(), self._time_steps
        rows = np.flatnonzero(coming & (time_steps == time_steps[coming].min()))
        return Draw(random.permutation(rows)[: limits.MAX_ROUND_ROWS], 0, reused=False)

    def scored_rows(self) -> int:
        return self.task.dataset.rows_per_step

    def fresh_rows(self) -> int:
        return int(np.count_nonzero(self.coming()))

    def coming(self) -> NDArray[np.bool_]:
        seen = self.pool.seen
        later: NDArray[np.bool_] = self._time_steps >= self._time_steps[seen].max(initial=0)
        return self.pool.usable & ~seen & later

    @property
    def _time_steps(self) -> NDArray[np.intp]:
        assert self.task.dataset.time_steps is not None
        return self.task.dataset.time_steps


class WorkSampler(RowSampler):
    """Mixes rows without a label with labelled ones, so that the labelled rows last to the end of the work."""

    def __init__(self, task: ResolvedTask, ledger: Ledger | None) -> None:
        super().__init__(task, ledger)
        self._index = KeyIndex(task.dataset.keys)
        self.pending = ~has_label(task.dataset.labels)
        if ledger:
            self.finish_work(ledger.work.keys(task.name, finished=True))

    def shortage(self) -> str | None:
        if not self.pending.any():
            return "every row without a label has its answer"
        enough = self.task.rules.peer_scored or self.labelled_left() >= max(2, self.scored_rows() // 5)
        waiting = counted(int(self.pending.sum()), "row")
        return None if enough else f"the work on {waiting} needs more labelled rows to score on"

    def labelled_left(self) -> int:
        return int(np.count_nonzero(self.pool.usable)) if self.task.config.reuse else self.pool.fresh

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

    def finish_work(self, keys: Keys) -> None:
        rows = self._index.find(keys)
        self.pending[rows[rows >= 0]] = False

"""The rows that a task can still ask, and drawing the next round from them."""

import math

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.datasets.row_keys import KeyIndex
from meritnet.coordinator.domain.status import BudgetState
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.privacy import noise
from meritnet.coordinator.privacy.budget import Budget, likeness
from meritnet.coordinator.scoring.evaluation import has_label
from meritnet.coordinator.scoring.pay.chance import Keys
from meritnet.coordinator.tasks.pool import Draw
from meritnet.coordinator.tasks.resolved import Plan
from meritnet.protocol import limits
from meritnet.protocol.text import counted

NO_FRESH_ROWS = "its data has too few fresh rows left"
FEWEST_LABELLED = 50  # beside work, if a round has room for them
SPARE_FOR_REPEATS = 1.25


def make_supply(plan: Plan, ledger: Ledger | None) -> "Supply":
    if plan.rules.private:
        return PrivateSupply(plan, ledger)
    if plan.config.time:
        return SeriesSupply(plan, ledger)
    return WorkSupply(plan, ledger) if plan.config.mixes_work else Supply(plan, ledger)


class Supply:
    """Rows at random, each once."""

    def __init__(self, plan: Plan, ledger: Ledger | None) -> None:
        self.plan = plan
        self.likeness = likeness(plan)
        self.pool = plan.pool(ledger.rounds.draws(plan.name) if ledger else ())

    def lack(self) -> str | None:
        """Why no round can be drawn, if none can."""
        return NO_FRESH_ROWS if self.pool.exhausted else None

    def draw(self, random: np.random.Generator) -> Draw:
        return self.pool.draw(random)

    def scored_rows(self) -> int:
        """In a typical round."""
        return max(1, min(self.plan.round_size, int(np.count_nonzero(self.plan.askable))))

    def fresh_rows(self) -> int:
        return self.pool.fresh

    def epsilon_after(self, draw: Draw) -> float:
        return 0.0

    def budget_state(self) -> BudgetState | None:
        return None

    def finish_work(self, keys: Keys) -> None:
        """These rows need not be asked again."""


class PrivateSupply(Supply):
    """Rows that can pay for the round. Another task may be spending the same budget."""

    def __init__(self, plan: Plan, ledger: Ledger | None) -> None:
        super().__init__(plan, ledger)
        self._budget = Budget(plan, ledger)
        self.lack()

    def lack(self) -> str | None:
        self.pool.usable = self.pool.usable & self._budget.affordable()
        return "too few of its rows have privacy budget left" if self.pool.exhausted else None

    def epsilon_after(self, draw: Draw) -> float:
        assert self.plan.rules.private is not None
        return noise.epsilon_of(self._budget.most_spent(draw.rows), self.plan.rules.private.delta)

    def budget_state(self) -> BudgetState:
        private = self.plan.rules.private
        assert private is not None
        self.lack()
        left = np.maximum(0, 1 - self._budget.spent[self.plan.askable] / private.budget)
        return BudgetState(
            epsilon=private.epsilon,
            rows_left=int(self.pool.usable.sum()),
            share_left=round(float(left.mean()), 6),
        )


class SeriesSupply(Supply):
    """One moment's rows a round, in order. A row from before an asked one is never asked: its label is out."""

    def lack(self) -> str | None:
        return None if self.coming().any() else "its data has no later rows"

    def draw(self, random: np.random.Generator) -> Draw:
        coming, moments = self.coming(), self._moments
        rows = np.flatnonzero(coming & (moments == moments[coming].min()))
        return Draw(random.permutation(rows)[: limits.MAX_ROUND_ROWS], 0, reused=False)

    def scored_rows(self) -> int:
        return self.plan.dataset.rows_a_moment

    def fresh_rows(self) -> int:
        return int(np.count_nonzero(self.coming()))

    def coming(self) -> NDArray[np.bool_]:
        seen = self.pool.seen
        later: NDArray[np.bool_] = self._moments >= self._moments[seen].max(initial=0)
        return self.pool.usable & ~seen & later

    @property
    def _moments(self) -> NDArray[np.intp]:
        assert self.plan.dataset.moments is not None
        return self.plan.dataset.moments


class WorkSupply(Supply):
    """Rows without a label, shuffled together with as many labelled ones as will last to the end of the work."""

    def __init__(self, plan: Plan, ledger: Ledger | None) -> None:
        super().__init__(plan, ledger)
        self._index = KeyIndex(plan.dataset.keys)
        self.pending = ~has_label(plan.dataset.labels)
        if ledger:
            self.finish_work(ledger.work.keys(plan.name, finished=True))

    def lack(self) -> str | None:
        if not self.pending.any():
            return "every row without a label has its answer"
        enough = self.plan.rules.peer_scored or self.labelled_left() >= max(2, self.scored_rows() // 5)
        waiting = counted(int(self.pending.sum()), "row")
        return None if enough else f"the work on {waiting} needs more labelled rows to score on"

    def labelled_left(self) -> int:
        return int(np.count_nonzero(self.pool.usable)) if self.plan.config.reuse else self.pool.fresh

    def scored_rows(self) -> int:
        size, work = self.plan.round_size, int(np.count_nonzero(self.pending))
        if self.plan.rules.peer_scored:
            return max(1, min(size, work))
        labelled = self.labelled_left()
        in_proportion = math.floor(size * labelled / max(1, labelled + SPARE_FOR_REPEATS * work))
        # At most half, unless the work is too little to fill the rest and labels are plenty.
        wanted = min(max(in_proportion, FEWEST_LABELLED), max(size // 2, min(size - work, labelled // 4)))
        return max(1, min(wanted, labelled))

    def draw(self, random: np.random.Generator) -> Draw:
        scored = Draw(np.empty(0, np.intp), 0, reused=False)
        if not self.plan.rules.peer_scored:
            scored = self.pool.draw(random, self.scored_rows())
        work = random.permutation(np.flatnonzero(self.pending))
        work = work[np.argsort(self.pool.seen[work], kind="stable")][
            : self.plan.round_size - len(scored.rows)
        ]
        repeats = self.plan.rules.peer_scored and bool(self.pool.seen[work].any())
        return Draw(
            random.permutation(np.concatenate([scored.rows, work])), scored.lap, scored.reused or repeats
        )

    def finish_work(self, keys: Keys) -> None:
        rows = self._index.find(keys)
        self.pending[rows[rows >= 0]] = False

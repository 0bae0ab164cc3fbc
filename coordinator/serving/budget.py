"""The bound on fees. Each customer's row brings its budget, and what sure rows leave is saved for doubtful ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.protocol.wire.columns import Array

SAVED_ROWS = 18  # whose budget may be saved, so that any 1,000 rows cost under 2% more than theirs
RESERVE = 0.7  # of the savings that are possible; the less doubtful a row is, the more of it must stay


@dataclass
class Budget:
    per_row: float = 0.0
    dearest: int = 0  # the price of the dearest stage, which must be within reach however small the budget is
    savings: float = 0.0  # a restart begins with none, so all rows together never cost more than their budget

    @property
    def most_savings(self) -> float:
        return max(SAVED_ROWS * self.per_row, self.dearest) if self.per_row else 0.0

    def save(self, units: float) -> None:
        self.savings = min(self.savings + units, self.most_savings)


@dataclass
class Funds:
    """What one batch may spend."""

    budget: Budget
    rows: int
    left: float  # without the answers that are still awaited

    @classmethod
    def of(cls, budget: Budget, rows: int) -> "Funds":
        return cls(budget, rows, budget.per_row * rows)

    def cover(self, cost: float) -> bool:
        return not cost or cost <= self.left + self.budget.savings

    def affordable(self, ranks: Array, price: int) -> NDArray[np.intp]:
        """Which of some rows may go on, at that price each. Their ranks go from 0 for the least sure up to 1."""
        order, budget = np.argsort(ranks, kind="stable"), self.budget
        if not price:
            return order
        left = self.left - price * np.arange(1, len(ranks) + 1)
        reserve = RESERVE * max(0.0, budget.most_savings - price) * ranks[order]
        return order[: np.count_nonzero(left + budget.savings >= np.where(left >= 0, 0, reserve))]

    def set_aside(self, cost: float) -> None:
        """What it lacks comes from the savings now, so that no other batch counts on it."""
        lacking = max(0.0, cost - self.left) if cost else 0.0
        self.budget.savings -= lacking
        self.left += lacking

    def close(self, answered: int) -> None:
        """A row without an answer is not billed, and so brings no budget."""
        self.budget.save(self.left - self.budget.per_row * (self.rows - answered))

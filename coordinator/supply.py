"""The rows that a task can still ask, by freshness and by privacy budget."""

from meritnet.coordinator.data.pool import Draw
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.plan import Plan
from meritnet.coordinator.privacy import noise
from meritnet.coordinator.privacy.budget import Budget


class Supply:
    def __init__(self, plan: Plan, ledger: Ledger | None) -> None:
        self._private = plan.rules.private
        self._budget = Budget(plan, ledger) if self._private else None
        self.pool = plan.pool(ledger.rounds.draws(plan.name) if ledger else ())
        self.lack: str | None = None  # why no round can be drawn
        self.take_stock()

    def take_stock(self) -> None:
        """Call it before and after each draw: another task may be spending the same budget."""
        if self._budget:
            self.pool.usable = self.pool.usable & self._budget.affordable()
        lack = (
            "too few of its rows have privacy budget left"
            if self._budget
            else "its data has too few fresh rows left"
        )
        self.lack = lack if self.pool.exhausted else None

    def epsilon_after(self, draw: Draw) -> float:
        if self._budget is None or self._private is None:
            return 0.0
        return noise.epsilon_of(self._budget.most_spent(draw.rows), self._private.delta)

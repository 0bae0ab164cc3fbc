"""The coordinator's present state and running counts: what the dashboard cannot read from the ledger."""

import bisect
from collections import Counter
from typing import Literal

from pydantic import BaseModel

from meritnet.coordinator.domain.serving_counts import ServingCounts
from meritnet.protocol.records.result import Result

DURATION_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
Blocker = Literal[
    "no_rows", "no_labelled_rows", "no_budget", "no_valid_answers", "waiting_for_labels", "failed"
]


class Counts(BaseModel):
    """Of one task, since the coordinator started."""

    rounds: Counter[str] = Counter()
    answers: Counter[str] = Counter()
    durations: list[int] = [0] * (len(DURATION_BUCKETS) + 1)
    seconds: float = 0.0

    def add_result(self, result: Result) -> None:
        self.rounds["void" if result.void else "settled"] += 1
        self.answers.update(line.status for line in result.nodes)

    def add_duration(self, seconds: float) -> None:
        self.durations[bisect.bisect_left(DURATION_BUCKETS, seconds)] += 1
        self.seconds += seconds


class RoundSnapshot(BaseModel):
    remaining: float
    deadline: float
    answers: int
    expected: int


class BudgetSnapshot(BaseModel):
    epsilon: float
    rows_left: int  # that can still pay for a round
    share_left: float  # of all the labels' budgets together


class TaskSnapshot(BaseModel):
    name: str
    kind: str
    description: str | None
    reward: int
    round: int
    open: RoundSnapshot | None
    waiting_rounds: int
    note: str | None
    opens_in: float | None  # seconds until the next round, if only time is in its way
    closes_at: str | None
    blocked: Blocker | None  # why it cannot go on
    finished: str | None  # why it has run its last round
    lacks_nodes: bool  # whether its next round is due, and waits only for nodes
    warnings: list[str]
    rounds_left: int | None
    interval: float
    members_only: bool
    has_public_data: bool
    takes_customers: bool
    live_nodes: int
    fresh_rows: int
    budget: BudgetSnapshot | None
    counts: Counts
    serving: ServingCounts | None = None


class StatusSnapshot(BaseModel):
    coordinator: str
    network: str
    broker: str  # without any user or password
    needs_login: bool  # at that broker
    taken_at: float
    problem: str | None  # why it is not healthy
    problem_for: float  # seconds for which the broker has been silent
    is_connecting: bool  # whether the problem is only that a new connection to the broker is not ready yet
    online: dict[str, str]  # names by id
    live_nodes: int
    refusals: dict[str, int]
    tasks: list[TaskSnapshot]
    standby: bool = False
    differences: list[str] = []  # of a standby, from its leader

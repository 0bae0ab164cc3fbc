"""Running counts of a task's service to its customers."""

import bisect
from collections import Counter
from typing import Literal

from pydantic import BaseModel

from meritnet.coordinator.domain.routes import Quality, Source, Suspension

LATENCY_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Latencies(BaseModel):
    rows: int = 0
    latencies: list[int] = [0] * (len(LATENCY_BUCKETS) + 1)
    seconds: float = 0.0

    def add(self, rows: int, seconds: float) -> None:
        self.latencies[bisect.bisect_left(LATENCY_BUCKETS, seconds)] += 1
        self.rows += rows
        self.seconds += seconds


class NodeJobCounts(Latencies):
    late: int = 0
    fees: int = 0


class Alert(BaseModel):
    """A node seems to answer jobs worse than it answers rounds. It is not suspended."""

    name: str
    since: float
    evidence: str
    is_being_checked: bool = (
        False  # then the node must not learn of it, or it would behave until that is over
    )


class ServingCounts(Latencies):
    """Of one task's answered requests, since the coordinator started."""

    since: float = 0.0  # in Unix time
    outcomes: Counter[str] = Counter()  # of the others: why each was refused, or "expired"
    route: list[str] = []
    nodes: dict[str, NodeJobCounts] = {}  # those of the route, and its spares
    budget: float = 0.0  # for a row
    cost: int = 0  # of the answered rows
    held_back: int = 0  # doubtful rows that stopped early, because the budget was spent
    checks: int = 0
    checks_left: int | None = None  # today; None if the task sends none
    alerts: dict[str, Alert] = {}  # by node, as are the next two
    suspended: dict[str, Suspension] = {}
    quality: dict[
        Source | Literal["rounds"], dict[str, Quality]
    ] = {}  # that of checks and feedback is of a week

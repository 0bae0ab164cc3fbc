"""What the ledger holds about a task's route: the plan, the suspended nodes, and the quality that was seen."""

from typing import Literal, NamedTuple

from meritnet.protocol.records.schema import Stored

NETWORK = ""  # in place of a node, for the joint answer
QUALITY_SECONDS = 6 * 86_400  # before today, from which checks and feedback are shown
Source = Literal["checks", "feedback"]


class Quality(NamedTuple):
    """Sums over answers whose labels are known."""

    rows: int
    loss: float  # by the kind's `row_losses`

    def value(self, is_loss: bool) -> float:
        """Of the kind's `row_metric`, which is a loss or a share that is right."""
        return self.loss / self.rows if is_loss else 1 - self.loss / self.rows


class PlannedStage(Stored):
    nodes: list[str]  # that it asks, besides those of the stages before it
    share: float  # of the rows that reach it


class Plan(Stored):
    """A route without its fitted parts."""

    stages: list[PlannedStage]
    cost: float  # of a row, on average


class StoredRoute(Stored):
    """The route in use, and what it was chosen from."""

    version: Literal[1] = 1
    plan: Plan
    budget: float
    prices: dict[str, int]  # of each node that could be asked, best first, also if it is too dear
    names: dict[str, str]
    in_rounds: dict[str, Quality] = {}  # of its nodes and the network, on the rows that it was learnt from


class Suspension(Stored):
    version: Literal[1] = 1
    name: str
    since: float
    until: float | None  # when it may be checked again; None once it has returned
    times: int  # that it has been suspended, or has failed the checks to return
    evidence: str

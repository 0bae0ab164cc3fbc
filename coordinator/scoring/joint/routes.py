"""A route: which nodes are asked first, and which only about the rows that are still in doubt."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from meritnet.coordinator.domain.routes import Plan, PlannedStage
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.joint.labelled import LabelledRound
from meritnet.coordinator.scoring.joint.panel import choose_voters
from meritnet.coordinator.scoring.joint.route_search import RouteSearch
from meritnet.coordinator.scoring.joint.stages import StageFits
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.parts.uncertainty import FEWEST_ROWS
from meritnet.coordinator.scoring.kinds.parts.voting import Selection
from meritnet.protocol.wire.columns import Array

UNTESTED_NODES = 3  # that count alike while no labelled rows are remembered, as just after an upgrade


def choose_plan(
    rules: Rules, prices: Mapping[str, float], budget: float, rounds: Sequence[LabelledRound]
) -> Plan | None:
    """The best route whose mean cost is within the budget. `prices` have the best node first.

    The first stage's whole price is within the budget too. None if no node's is.
    """
    return Planner(rules, prices, rounds).plan(budget)


class Planner:
    """For several budgets, which share its fits."""

    def __init__(
        self,
        rules: Rules,
        prices: Mapping[str, float],
        rounds: Sequence[LabelledRound],
        rows: Selection = slice(None),
    ) -> None:
        """It learns only from these `rows` of the rounds' examples."""
        self._rules, self.prices, self._rounds, self._rows = rules, prices, rounds, rows

    @cached_property
    def fits(self) -> StageFits:
        return StageFits(self._rules, self.prices, self._rounds, self._rows)

    @property
    def compared_rows(self) -> Array:
        """Of the examples: those that the nodes which matter were all asked."""
        return np.flatnonzero(self._search.rows if self._search else [])

    def plan(self, budget: float) -> Plan | None:
        if not (within := [node for node, price in self.prices.items() if price <= budget]):
            return None
        if not budget or not any(self.prices.values()):
            return self._one_stage(self._free)
        if self._search and (plan := self._search.plan(budget, self._free)):
            return plan
        nodes: list[str] = []  # too few labels show what these nodes are worth
        for node in within:
            if sum(self.prices[one] for one in (*nodes, node)) <= budget:
                nodes.append(node)
        return self._one_stage(self._fewest(nodes[:UNTESTED_NODES]))

    @cached_property
    def _free(self) -> list[str]:
        nodes = [node for node, price in self.prices.items() if not price]
        return self._fewest(nodes) if nodes else []

    @cached_property
    def _search(self) -> RouteSearch | None:
        tested = {
            node: price for node, price in self.prices.items() if self.fits.answered[node] >= FEWEST_ROWS
        }
        return RouteSearch(self.fits, tested) if tested else None

    def _fewest(self, nodes: list[str]) -> list[str]:
        nodes = nodes if self._rounds else nodes[:UNTESTED_NODES]
        return choose_voters(kind_of(self._rules), self._rules, nodes, self._rounds, True, self._rows)[0]

    def _one_stage(self, nodes: list[str]) -> Plan:
        return Plan(
            stages=[PlannedStage(nodes=nodes, share=1)], cost=sum(map(self.prices.__getitem__, nodes))
        )

"""A route: which nodes are asked first, and which only about the rows that are still in doubt."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from meritnet.coordinator.domain.routes import Plan, PlannedStage
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.joint.labelled import LabelledRound
from meritnet.coordinator.scoring.joint.panel import Panel, fit_panel


@dataclass(frozen=True)
class Stage:
    nodes: list[str]  # that it asks, besides those of the stages before it
    panel: Panel  # of the answers so far
    # Those of the labelled rows that went on from here, at evenly spaced ranks, the least sure first. A row goes on
    # if its `sureness` is at most the last of them. The last stage has none.
    doubts: Sequence[float] = ()

    @property
    def threshold(self) -> float:
        return self.doubts[-1] if len(self.doubts) else -math.inf


def choose_plan(
    rules: Rules, prices: Mapping[str, float], budget: float, rounds: Sequence[LabelledRound]
) -> Plan | None:
    """The best route whose mean cost is within the budget. `prices` have the best node first."""
    nodes = [node for node, price in prices.items() if price <= budget / len(prices) or not price]
    if not nodes:
        return None
    nodes = fit_panel(rules, nodes if rounds else nodes[:3], rounds, fewest=len(nodes) > 1).nodes
    return Plan(stages=[PlannedStage(nodes=nodes, share=1)], cost=sum(prices[node] for node in nodes))


def fit_stages(rules: Rules, plan: Plan, rounds: Sequence[LabelledRound]) -> list[Stage]:
    nodes = plan.stages[0].nodes
    return [Stage(nodes, fit_panel(rules, nodes, rounds))]

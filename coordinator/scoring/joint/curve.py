"""What each budget buys, beside each node alone, on rows that did not choose the route."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.routes import PlannedStage
from meritnet.coordinator.scoring.evaluation import with_stand_ins
from meritnet.coordinator.scoring.joint.following import follow
from meritnet.coordinator.scoring.joint.routes import Planner
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol.records.schema import Stored
from meritnet.protocol.text import printable, rounded
from meritnet.protocol.wire.columns import Array

FOLDS = 5
FEWEST_LABELS = 50
BUDGETS = (0.1, 0.2, 0.35, 0.5, 0.75, 1)  # as shares of the best node's price
HALVINGS = 2  # of the step in which a route comes to match that node
WORTH_SAYING = 0.95  # of its price


class Offer(Stored):
    """The route for one budget."""

    budget: float
    cost: float
    metrics: dict[str, float | None]
    stages: list[PlannedStage]


class Single(Stored):
    node: str
    price: float
    metrics: dict[str, float | None]


class Curve(Stored):
    routes: list[Offer] = []  # the smallest budget first
    single_nodes: list[Single] = []  # the best first
    conclusion: str
    tested_rows: int = 0


TOO_FEW_LABELS = Curve(conclusion=f"It takes {FEWEST_LABELS} labelled rows with answers to compare routes.")


class Fold(NamedTuple):
    """Labelled rows, and a planner that has not seen them. Nodes are in the order of the prices."""

    planner: Planner
    truth: Truth
    answers: NodeAnswers
    asked: NDArray[np.bool_]


class _Measured(NamedTuple):
    metrics: dict[str, float | None]
    losses: Array  # by row; NaN where a node was absent
    cost: float


def draw_curve(
    scorer: Scorer, whole: Planner, folds: Sequence[Fold], budget: float | None, names: Mapping[str, str]
) -> Curve:
    """`whole` has seen all rows, and names the stages. `budget` is one that must be among those shown."""
    trials, prices = _Trials(scorer, whole.prices, folds), whole.prices
    if len(trials.truth.labels) < FEWEST_LABELS or not (alone := trials.singles()):
        return TOO_FEW_LABELS
    best, least, most = next(iter(alone)), min(prices.values()), sum(prices.values())
    wanted = {
        least,
        most,
        *(round_up(share * (prices[best] or most)) for share in BUDGETS[:-1]),
        prices[best],
    }
    found = {one: trials.route(one) for one in wanted | {budget or 0} if one >= least}

    def matches(budget: float) -> bool:
        return budget in found and bool(np.nanmean(found[budget].losses - alone[best].losses) <= 0)

    # From the largest budget that falls short, so that one lucky budget does not count.
    low = max((one for one in wanted if least <= one < prices[best] and not matches(one)), default=None)
    high = min(one for one in wanted if one >= least and (low is None or one > low))
    for _ in range(HALVINGS):
        if low is not None and matches(high) and (middle := round_up((low + high) / 2)) not in found:
            found[middle] = trials.route(middle)
            low, high = (low, middle) if matches(middle) else (middle, high)
    routes = [
        Offer(budget=one, cost=found[one].cost, metrics=found[one].metrics, stages=plan.stages)
        for one in sorted({*wanted, high, budget or 0} & set(found))
        if (plan := whole.plan(one))
    ]
    singles = [Single(node=node, price=prices[node], metrics=own.metrics) for node, own in alone.items()]
    shown, name = [found[one.budget] for one in routes], printable(names.get(best, best), 60)
    match = found[high] if matches(high) else None
    conclusion = _conclude(scorer.kind.metrics.row_metric, name, alone[best], match, shown)
    return Curve(
        routes=routes, single_nodes=singles, conclusion=conclusion, tested_rows=len(trials.truth.labels)
    )


def round_up(value: float) -> float:
    """To three digits."""
    digits = 2 - math.floor(math.log10(value or 1))
    near = round(value, digits)
    return near if near >= value * (1 - 1e-12) else round(near + 10.0**-digits, digits)


def _conclude(
    metric: str, name: str, best: _Measured, match: _Measured | None, routes: list[_Measured]
) -> str:
    def part(route: _Measured) -> str:
        share = 100 * route.cost / best.cost
        amount = f"{math.ceil(share - 1e-9)}%" if share >= 1 else "under 1%"
        return f"for {amount} of its price" if share else "at no cost"

    def both(route: _Measured) -> str:
        return " against ".join(rounded(one.metrics[metric] or 0) for one in (route, best))

    def behind(route: _Measured) -> Array:
        gaps: Array = (route.losses - best.losses)[~np.isnan(best.losses)]
        return gaps

    if not best.cost:
        return f"{name} has the best {metric} of the single nodes, and it is free."
    if match and match.cost < WORTH_SAYING * best.cost:
        return f"The same {metric} as {name}, {part(match)}."
    cheaper = [route for route in routes if route.metrics and route.cost < WORTH_SAYING * best.cost]
    for route in cheaper:
        if (gaps := behind(route)).mean() <= gaps.std() / math.sqrt(len(gaps)):
            return f"About the same {metric} as {name} ({both(route)}), {part(route)}."
    verdict = f"No route has the {metric} of {name} for much less than its price."
    if not cheaper:
        return verdict
    nearest = min(cheaper, key=lambda route: behind(route).mean())
    return f"{verdict} The nearest has {both(nearest)}, {part(nearest)}."


class _Trials:
    def __init__(self, scorer: Scorer, prices: Mapping[str, float], folds: Sequence[Fold]) -> None:
        self._scorer, self._prices, self._folds = scorer, prices, folds
        self.truth = Truth.joined([fold.truth for fold in folds])

    def singles(self) -> dict[str, _Measured]:
        """The best first. A node without any answer is left out."""
        found = {}
        for place, (node, price) in enumerate(self._prices.items()):
            parts = (
                (one.answers.values[place], one.answers.answered[place], one.asked[place])
                for one in self._folds
            )
            values, answered, asked = map(np.concatenate, zip(*parts, strict=True))
            if answered.any():
                cost = price * float(answered.mean())  # a gap is free here too, or it would pass for a saving
                found[node] = self._measure(values, answered, np.flatnonzero(asked), cost)
        rows = {node: int(np.count_nonzero(~np.isnan(own.losses))) for node, own in found.items()}

        def rank(node: str) -> tuple[bool, float, float]:
            """A newcomer's few lucky rows do not make it the best."""
            return (
                2 * rows[node] < max(rows.values()),
                float(np.nanmean(found[node].losses)),
                self._prices[node],
            )

        return {node: found[node] for node in sorted(found, key=rank)}

    def route(self, budget: float) -> _Measured:
        """Some node is within the budget."""
        parts = []
        for planner, _, answers, _ in self._folds:
            plan = planner.plan(budget)
            assert plan is not None
            joint, costs, _ = follow(
                planner.fits.stages(plan), self._prices, budget, list(self._prices), answers
            )
            parts.append((joint.vote.answers, joint.answered, costs))
        values, answered, costs = map(np.concatenate, zip(*parts, strict=True))
        return self._measure(
            values, answered, np.arange(len(costs)), min(budget, float(f"{costs.mean():.12g}"))
        )

    def _measure(self, values: Array, answered: NDArray[np.bool_], rows: Array, cost: float) -> _Measured:
        scorer, truth, losses = self._scorer, self.truth.take(rows), np.full(len(values), np.nan)
        if not answered.any():
            return _Measured({}, np.full(len(values), np.finfo(np.float32).max), cost)
        answers = with_stand_ins(scorer.kind, truth, values[rows], answered[rows])
        losses[rows] = scorer.kind.metrics.row_losses(answers, truth.labels)
        metrics = scorer.measure(scorer.summariser(truth.labels)(answers))
        return _Measured(
            {name: one if math.isfinite(one or 0) else None for name, one in metrics.items()}, losses, cost
        )

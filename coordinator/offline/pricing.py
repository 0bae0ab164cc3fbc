"""Prediction files with prices: what each budget would buy, and the answers that one budget buys."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import Submissions
from meritnet.coordinator.scoring.joint.consensus import Consensus, is_recognised
from meritnet.coordinator.scoring.joint.curve import (
    FEWEST_LABELS,
    FOLDS,
    TOO_FEW_LABELS,
    Curve,
    Fold,
    draw_curve,
)
from meritnet.coordinator.scoring.joint.following import follow
from meritnet.coordinator.scoring.joint.labelled import MOST_NODES, LabelledRound, read_answers
from meritnet.coordinator.scoring.joint.panel import MAX_VOTES
from meritnet.coordinator.scoring.joint.route_search import ALL_SETS_UP_TO
from meritnet.coordinator.scoring.joint.routes import Planner
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.samples import SAMPLE_ROWS
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol import limits
from meritnet.protocol.errors import BadOption
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.columns import Array

log = logging.getLogger("meritnet.score")

MOST_TESTED = 30_000  # labelled rows, on which routes are compared


@dataclass(frozen=True)
class Pricing:
    prices: Mapping[str, float]
    budget: float | None

    @classmethod
    def read(cls, prices: Any, budget: Any, models: list[str]) -> Self | None:
        """From a caller's arguments."""
        if prices is None:
            if budget is not None:
                raise BadOption("budget_per_row", "has no effect without the prices")
            return None
        if not isinstance(prices, Mapping):
            raise BadOption("prices", 'must give each model\'s price, as in {"forest": 2.5}')
        if len(models) > MOST_NODES:
            raise BadOption("prices", f"takes at most {MOST_NODES} models, not {len(models):,}")
        named = {str(name): price for name, price in prices.items()}
        if unknown := [name for name in named if name not in models]:
            raise BadOption("prices", f"has no model named {quoted(unknown[0])}; there are {listed(models)}")
        if missing := [name for name in models if name not in named]:
            raise BadOption("prices", f"lacks a price for {listed(missing)}; give 0 for a model that is free")
        amounts = {name: _amount(named[name], "prices", f"of {quoted(name)} ") for name in models}
        pricing = cls(amounts, None if budget is None else _amount(budget, "budget_per_row"))
        pricing._check_budget(models, "model")
        return pricing

    def curve(self, scorer: Scorer, truth: Truth, submissions: Submissions) -> Curve:
        kind, rows = scorer.kind, np.arange(len(truth.labels))[truth.scored]
        whole = self._planner(scorer.rules, truth, submissions) if len(rows) >= FEWEST_LABELS else None
        if whole is None:
            return TOO_FEW_LABELS
        nodes = list(whole.prices)
        if len(nodes) > ALL_SETS_UP_TO:
            log.info("comparing routes among %d models, which may take a minute", len(nodes))
        most = max(FEWEST_LABELS, min(MOST_TESTED, MAX_VOTES // (len(nodes) * kind.form.width)))

        def fold_of(planner: Planner, rows: Array) -> Fold:
            answers = read_answers(kind, len(truth.labels), submissions, nodes, rows)
            return Fold(planner, truth.take(rows), answers, np.ones_like(answers.answered))

        def without(rows: Array) -> Planner:
            labels = truth.labels.copy()
            labels[rows] = kind.labels.blank(len(rows))
            others = LabelledRound.unjudged(scorer.rules, replace(truth, labels=labels), submissions)
            assert others is not None
            return Planner(scorer.rules, whole.prices, [others])

        if len(rows) >= 2 * SAMPLE_ROWS:  # a route learns only from the first rows, so the others can test it
            folds = [fold_of(whole, rows[SAMPLE_ROWS:][:most])]
        else:
            folds = [fold_of(without(part := rows[start:most:FOLDS]), part) for start in range(FOLDS)]
        return draw_curve(scorer, whole, folds, self.budget, {})

    def consensus(
        self, rules: Rules, truth: Truth, work: Array, submissions: Submissions
    ) -> tuple[Consensus, Array]:
        """With each row's cost. Without a budget, there is enough for all models."""
        kind, budget = kind_of(rules), sum(self.prices.values()) if self.budget is None else self.budget
        planner = self._planner(rules, truth, submissions)
        if planner is None or (plan := planner.plan(budget)) is None:
            return Consensus.blank(kind, len(work)), np.zeros(len(work))
        nodes = [node for stage in plan.stages for node in stage.nodes]
        answers = read_answers(kind, len(truth.labels), submissions, nodes, work)
        joint, costs, _ = follow(planner.fits.stages(plan), self.prices, budget, nodes, answers)
        return Consensus(joint, len(nodes), is_recognised(kind, truth, submissions, None)), costs

    def _planner(self, rules: Rules, truth: Truth, submissions: Submissions) -> Planner | None:
        """None without a valid answer."""
        if (labelled := LabelledRound.unjudged(rules, truth, submissions)) is None:
            return None
        self._check_budget(nodes := labelled.sample.nodes, "model with a valid answer")
        return Planner(rules, {node: self.prices[node] for node in nodes}, [labelled])

    def _check_budget(self, models: list[str], what: str) -> None:
        cheapest = min(models, key=self.prices.__getitem__)
        if self.budget is not None and self.budget < (price := self.prices[cheapest]):
            raise BadOption(
                "budget_per_row", f"buys nothing: the cheapest {what}, {quoted(cheapest)}, costs {price:g}"
            )


def _amount(value: object, option: str, whose: str = "") -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) <= limits.MAX_PRICE_UNITS
    ):
        raise BadOption(
            option, f"{whose}must be a number from 0 to {limits.MAX_PRICE_UNITS:,}, not {quoted(value)}"
        )
    return abs(float(value))

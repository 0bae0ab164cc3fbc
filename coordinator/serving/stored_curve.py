"""The curve of price against quality for a task's stored route, as `meritnet routes` and the dashboard show it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.routes import StoredRoute
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.scoring.joint.curve import (
    FEWEST_LABELS,
    FOLDS,
    TOO_FEW_LABELS,
    Curve,
    Fold,
    draw_curve,
)
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, latest_rounds
from meritnet.coordinator.scoring.joint.routes import Planner
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol.text import short


class CurveSource(NamedTuple):
    """Reading it is quick. Drawing takes a while, and needs no ledger."""

    rules: Rules
    prices: dict[str, int]
    budget: float
    rounds: Sequence[LabelledRound]

    @classmethod
    def read(cls, ledger: Ledger, task: str, stored: StoredRoute, rules: Rules) -> "CurveSource":
        suspended = ledger.routes.suspended(task)
        prices = {node: price for node, price in stored.prices.items() if node not in suspended}
        rounds = latest_rounds(map(LabelledRound.load, ledger.rounds.latest_parts(task, Part.LABELLED)))
        return cls(rules, prices, stored.budget, rounds)

    def draw(self, names: Mapping[str, str]) -> Curve:
        """Each labelled row is answered by a route that the other folds chose."""
        whole = Planner(self.rules, self.prices, self.rounds)
        if not self.prices or len(rows := whole.compared_rows) < FEWEST_LABELS:
            return TOO_FEW_LABELS
        examples, folds = whole.fits.examples, []
        for fold in (rows[start::FOLDS] for start in range(FOLDS)):
            others, own = np.delete(np.arange(len(examples)), fold), examples.of_rows(fold)
            planner = Planner(self.rules, self.prices, self.rounds, others)
            folds.append(Fold(planner, Truth(own.labels), own.answers, own.asked))
        return draw_curve(Scorer(whole.fits.kind, self.rules), whole, folds, self.budget, names)


def distinct_names(names: Mapping[str, str]) -> dict[str, str]:
    """By node. A name that several have gets the start of the id."""
    times = Counter(names.values())
    return {node: name if times[name] == 1 else f"{short(node)} {name}" for node, name in names.items()}

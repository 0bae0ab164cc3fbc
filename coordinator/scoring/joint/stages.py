"""The fitted stages of a route: the joint answer of the nodes so far, and which rows go on."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meritnet.coordinator.domain.routes import Plan
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, usable_rounds
from meritnet.coordinator.scoring.joint.panel import (
    Panel,
    PanelFit,
    blind_losses,
    known_examples,
    no_examples,
)
from meritnet.coordinator.scoring.joint.sureness import Sureness
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.parts.skill_weights import Behind
from meritnet.coordinator.scoring.kinds.parts.uncertainty import FEWEST_ROWS
from meritnet.coordinator.scoring.kinds.parts.voting import Selection
from meritnet.protocol.wire.columns import Array

DOUBTS = 16
FEWEST_CALIBRATED = 200  # rows. If fewer reach a stage, those that nearly did are added
WORST_LOSS = 3  # times that of the worst node on the row, so that one wild answer does not decide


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


class StageFits:
    """The fits of sets of these nodes, on the same labelled rows. Each is made once."""

    def __init__(
        self,
        rules: Rules,
        nodes: Iterable[str],
        rounds: Sequence[LabelledRound],
        rows: Selection = slice(None),
    ) -> None:
        self.kind, self.nodes = kind_of(rules), list(nodes)
        self.examples = known_examples(
            self.kind, rules, self.nodes, usable_rounds(self.kind, rounds)
        ).of_rows(rows)
        self.answered = dict(
            zip(self.nodes, self.examples.answers.answered.sum(axis=1).tolist(), strict=True)
        )
        self._fits: dict[frozenset[str], PanelFit] = {}
        self._held_out: dict[frozenset[str], tuple[Array, Array]] = {}

    @cached_property
    def blind(self) -> Array:
        """The loss of each row if no node answers it."""
        return blind_losses(self.kind, self.examples.labels)

    def held_out(self, nodes: frozenset[str]) -> tuple[Array, Array]:
        """Each row's loss and sureness, by a vote that was not fitted on it."""
        if nodes not in self._held_out:
            fit, losses, sureness = self._fit(nodes), self.blind.copy(), np.full(len(self.blind), -np.inf)
            if len(fit.examples) >= FEWEST_ROWS:
                vote, answers = fit.held_out, fit.examples.answers
                losses[fit.answered] = self.kind.metrics.row_losses(vote.answers, fit.examples.labels)
                sureness[fit.answered] = Sureness(self.kind.voting, answers)(
                    answers, vote, fit.uncertainty()(vote)
                )
            if self.kind.metrics.is_unbounded:
                worst = self.examples.losses.max(axis=0)  # these have no outliers
                losses = np.fmin(losses, WORST_LOSS * np.maximum(worst, worst.mean()))
            self._held_out[nodes] = losses, sureness
        return self._held_out[nodes]

    def losses(self, plan: Plan) -> Array:
        """Of each row along that route, by votes that were not fitted on it."""
        losses, rows, asked = self.blind.copy(), np.arange(len(self.examples)), frozenset[str]()
        for planned, following in zip(plan.stages, [*plan.stages[1:], None], strict=True):
            own, sureness = self.held_out(asked := asked | set(planned.nodes))
            losses[rows] = own[rows]
            rows = _least_sure(rows, sureness, int(following.share * len(losses)) if following else 0)
        return losses

    def stages(self, plan: Plan) -> list[Stage]:
        """Their thresholds send on the plan's shares of rows like the labelled ones."""
        stages, asked = list[Stage](), frozenset[str]()
        # The rows that come to a stage: as the route sends them, and as it would if it had not learnt from them.
        arrived = unseen = np.arange(len(self.examples))
        for planned, following in zip(plan.stages, [*plan.stages[1:], None], strict=True):
            fit = self._fit(asked := asked | set(planned.nodes))
            panel = fit.panel(np.isin(np.flatnonzero(fit.answered), unseen) if stages else slice(None))
            doubts: list[float] = []
            if following and following.share and len(fit.examples) >= FEWEST_ROWS:
                share, arrived = following.share / planned.share, self._present(fit.nodes, arrived)
                sureness = np.full(len(self.examples), -np.inf)
                sureness[fit.answered] = panel.answer(fit.examples.answers).sureness
                arrived = _least_sure(arrived, sureness, int(share * len(arrived) + 1e-6))
                doubts = _evenly_spaced(sureness[arrived])
                unseen = self._present(fit.nodes, unseen)
                count = max(FEWEST_CALIBRATED, int(share * len(unseen)))
                unseen = _least_sure(unseen, self.held_out(asked)[1], count)
            stages.append(Stage(planned.nodes, panel, doubts))
        return stages

    def _fit(self, nodes: frozenset[str]) -> PanelFit:
        """A node that no labelled row shows has no vote, unless that is so for all."""
        if nodes not in self._fits:
            named = [node for node in self.nodes if node in nodes]
            if known := [node for node in named if self.answered[node]]:
                examples = self.examples.of_nodes(self._places(known))
                order = np.argsort(Behind.of(examples.losses, examples.answers.answered).mean, kind="stable")
                named, examples = [known[place] for place in order], examples.of_nodes(order)
            else:
                examples = no_examples(self.kind, len(named))
            self._fits[nodes] = PanelFit(self.kind, named, examples)
        return self._fits[nodes]

    def _present(self, nodes: Collection[str], rows: Array) -> Array:
        """Those of these rows that all these nodes were asked, if they are enough."""
        shared = rows[self.examples.asked[self._places(nodes)][:, rows].all(axis=0)]
        return shared if len(shared) >= FEWEST_ROWS else rows

    def _places(self, nodes: Collection[str]) -> Array:
        return np.array([self.nodes.index(node) for node in nodes])


def _least_sure(rows: Array, sureness: Array, count: int) -> Array:
    return np.asarray(rows[np.argsort(sureness[rows])[:count]])


def _evenly_spaced(sureness: Array) -> list[float]:
    """Of values in order. The rows without an answer go on anyway."""
    sureness = sureness[sureness > -np.inf]
    places = np.ceil(np.arange(1, DOUBTS + 1) * len(sureness) / DOUBTS).astype(np.intp) - 1
    return list(sureness[places].tolist()) if len(sureness) else []

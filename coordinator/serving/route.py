"""Which nodes get customers' rows, how their answers become one, and what is usual for each of them."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from meritnet.coordinator.domain.jobs import Job, JobQueue
from meritnet.coordinator.domain.routes import NETWORK, Plan, PlannedStage, Quality
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.joint.labelled import LabelledRound
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS, Panel, fit_panel
from meritnet.coordinator.scoring.joint.routes import choose_plan
from meritnet.coordinator.scoring.joint.stages import Stage, StageFits
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.parts.uncertainty import FEWEST_ROWS
from meritnet.coordinator.serving.error_scale import ErrorScale
from meritnet.coordinator.serving.given import Given
from meritnet.coordinator.serving.signals import Observed, Signal, find_signals

log = logging.getLogger("meritnet.coordinator")

SPARES = 4  # the best nodes within the budget, each of which can answer alone
SECOND_ANSWERS = 0.1  # the least share of a node's rows that another node answers too
REFIT_SECONDS = 1.0  # at least, between two fits


class Offer(NamedTuple):
    """All that a route is chosen from, besides the labelled rounds."""

    rules: Rules
    prices: dict[str, int]  # of the nodes that can be asked, best first
    budget: float
    second_opinions: bool
    suspended: list[str]


@dataclass(frozen=True)
class Route:
    plan: Plan
    stages: list[Stage]
    prices: dict[str, int]  # of the nodes of the stages, and the spares
    spares: Mapping[str, Panel] = field(default_factory=dict)  # by node, best first
    second_opinions: float = 0.0  # the share of the rows that go to the second stage though they are sure
    signals: Sequence[Signal] = ()
    in_rounds: dict[str, Quality] = field(default_factory=dict)
    of_suspended: Mapping[str, "Route"] = field(default_factory=dict)  # for each one's checks, which are free
    is_trial: bool = False  # whether it is one of those

    @cached_property
    def nodes(self) -> list[str]:
        return list(self.prices)

    @cached_property
    def on_route(self) -> dict[str, int]:
        """The stage of each node."""
        return {node: number for number, stage in enumerate(self.stages) for node in stage.nodes}

    def price_of(self, nodes: Sequence[str]) -> int:
        return sum(self.prices[node] for node in nodes)


def fit_route(offer: Offer, rounds: Sequence[LabelledRound], plan: Plan | None = None) -> Route:
    """Some node must be within the budget. If the arithmetic fails, the best such node answers alone."""
    try:
        plan = plan or choose_plan(offer.rules, offer.prices, offer.budget, rounds)
        assert plan is not None
        return _fit(offer, rounds, plan)
    except NUMERIC_ERRORS as error:
        log.error(
            "the joint answer for customers cannot be computed (%r), so the best node answers alone", error
        )
        best = next(node for node, price in offer.prices.items() if price <= offer.budget)
        return _fit(offer, (), _alone(best, offer.prices[best]))


def _alone(node: str, price: int) -> Plan:
    return Plan(stages=[PlannedStage(nodes=[node], share=1)], cost=price)


def _fit(offer: Offer, rounds: Sequence[LabelledRound], plan: Plan) -> Route:
    rules, prices, kind = offer.rules, offer.prices, kind_of(offer.rules)
    plan = plan.model_copy(update={"stages": [stage for stage in plan.stages if stage.share]})
    fits = StageFits(rules, (node for stage in plan.stages for node in stage.nodes), rounds)
    stages, share, planned = fits.stages(plan), 0.0, plan
    affordable = [node for node, price in prices.items() if price <= offer.budget]
    spares = {node: fit_panel(rules, [node], rounds) for node in affordable[:SPARES]}
    if offer.second_opinions and len(stages[0].nodes) == 1 and rounds:
        if len(stages) == 1 and (second := _second_opinion(offer, stages[0].nodes[0], rounds)):
            stages = [*stages, second]
            plan = plan.model_copy(
                update={"stages": [*plan.stages, PlannedStage(nodes=second.nodes, share=0)]}
            )
        share = max(0.0, SECOND_ANSWERS - plan.stages[1].share) if len(stages) > 1 else 0.0
    asked = {node: prices[node] for node in (*(node for stage in stages for node in stage.nodes), *spares)}
    route = Route(plan, stages, asked, spares, share)
    if not len(labels := fits.examples.labels):
        return route
    # A node that only gives second opinions is not among the plan's.
    everyone = fits if fits.nodes == list(route.on_route) else StageFits(rules, route.on_route, rounds)
    given = _replay(stages, everyone)
    errors = ErrorScale.like(kind, labels)
    trials = {
        node: replace(_fit(Offer(rules, {node: 0}, 0, False, []), rounds, _alone(node, 0)), is_trial=True)
        for node in offer.suspended
    }
    signals = find_signals(errors, Observed(given, labels), [stage.nodes for stage in stages])
    in_rounds = errors.quality(_as_asked(given, route), labels)
    if len(labels) >= FEWEST_ROWS:
        in_rounds[NETWORK] = Quality(len(labels), float(fits.losses(planned).sum()))
    return replace(route, signals=signals, in_rounds=in_rounds, of_suspended=trials)


def _second_opinion(offer: Offer, first: str, rounds: Sequence[LabelledRound]) -> Stage | None:
    """A stage for the best other node that the rest of the budget can pay. A copy would have no opinion of its own."""
    most = (offer.budget - offer.prices[first]) / SECOND_ANSWERS
    others = [node for node, price in offer.prices.items() if node != first and price <= most]
    panels = (fit_panel(offer.rules, [first, node], rounds) for node in others[:SPARES])
    return next(
        (Stage([node], one) for node, one in zip(others, panels, strict=False) if len(one.nodes) > 1), None
    )


def _replay(stages: list[Stage], fits: StageFits) -> Given:
    """The labelled rows, as if they had gone along the route, and every node had answered them all the same."""
    nodes, examples = fits.nodes, fits.examples
    answers = examples.answers.of_nodes(np.array([0, *range(len(nodes))]))
    answers.answered[0] = False  # the joint answer has learnt from these rows
    needed = np.zeros(len(examples), np.intp)
    for number, stage in enumerate(stages):
        if len(rows := np.flatnonzero(needed == number)):
            places = np.array([nodes.index(node) for node in stage.panel.nodes])
            joint = stage.panel.answer(examples.answers.of_nodes(places).of_rows(rows))
            needed[rows] += (joint.sureness <= stage.threshold) | ~joint.answered
    return Given([NETWORK, *nodes], answers, needed)


def _as_asked(given: Given, route: Route) -> Given:
    """Each node only on the rows that would reach it. One that gives second opinions gets rows of every sort."""
    stages = route.plan.stages
    first = [0, *(stage * bool(stages[stage].share) for stage in route.on_route.values())]
    answered = given.answers.answered & (given.needed >= np.array(first)[:, None])
    return replace(given, answers=given.answers._replace(answered=answered))


@dataclass
class RouteKeeper:
    """The route in use stays until the next is fitted, which is a job."""

    jobs: JobQueue
    route: Route | None = None
    offer: Offer | None = None  # of the latest fit, which may still be running
    _rounds: Sequence[LabelledRound] = ()
    _job: Job[Route] | None = None
    _next_at: float = -math.inf

    def is_for(self, offer: Offer, rounds: Sequence[LabelledRound]) -> bool:
        return self._job is None and self._rounds is rounds and self.offer == offer

    def collect(self) -> bool:
        """Whether there is a new route."""
        if self._job is None or not self._job.is_done:
            return False
        job, self._job = self._job, None
        self.route = job.result()
        return True

    def follow(
        self, offer: Offer, rounds: Sequence[LabelledRound], now: float, plan: Plan | None = None
    ) -> None:
        """With a `plan`, that one is fitted, and no other is sought."""
        if self._job is None and now >= self._next_at and not self.is_for(offer, rounds):
            self.offer, self._rounds, self._next_at = offer, rounds, now + REFIT_SECONDS
            self._job = self.jobs.start(lambda _: fit_route(offer, rounds, plan))

"""Which nodes get customers' rows, and how their answers become one."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from meritnet.coordinator.domain.jobs import Job, JobQueue
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.joint.labelled import LabelledRound
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS, Panel, fit_panel

log = logging.getLogger("meritnet.coordinator")

SPARES = 4  # the best nodes, each of which can answer alone
UNTESTED_NODES = 3  # that count alike while no labelled rows are remembered, as just after an upgrade
REFIT_SECONDS = 1.0  # at least, between two fits


@dataclass(frozen=True)
class Route:
    panel: Panel  # of the fewest nodes that are as good as all
    spares: Mapping[str, Panel]  # by node, best first

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys([*self.panel.nodes, *self.spares]))


def fit_route(rules: Rules, nodes: list[str], rounds: Sequence[LabelledRound]) -> Route:
    """`nodes` come best first. If the arithmetic fails, the best one answers alone."""
    try:
        spares = {node: fit_panel(rules, [node], rounds) for node in nodes[:SPARES]}
        if len(nodes) == 1:
            return Route(spares[nodes[0]], spares)
        return Route(
            fit_panel(rules, nodes if rounds else nodes[:UNTESTED_NODES], rounds, fewest=True), spares
        )
    except NUMERIC_ERRORS as error:
        log.error(
            "the joint answer for customers cannot be computed (%r), so the best node answers alone", error
        )
        spares = {node: fit_panel(rules, [node], ()) for node in nodes[:SPARES]}
        return Route(spares[nodes[0]], spares)


@dataclass
class RouteKeeper:
    """The route in use stays until the next is fitted, which is a job."""

    jobs: JobQueue
    route: Route | None = None
    _fitted_for: tuple[Rules, list[str], Sequence[LabelledRound]] | None = None
    _job: Job[Route] | None = None
    _next_at: float = field(default=-math.inf)

    def collect(self) -> bool:
        """Whether there is a new route."""
        if self._job is None or not self._job.is_done:
            return False
        job, self._job = self._job, None
        self.route = job.result()
        return True

    def follow(self, rules: Rules, nodes: list[str], rounds: Sequence[LabelledRound], now: float) -> None:
        known = self._fitted_for
        is_current = known and known[2] is rounds and known[:2] == (rules, nodes)
        if nodes and not is_current and self._job is None and now >= self._next_at:
            self._fitted_for, self._next_at = (rules, nodes, rounds), now + REFIT_SECONDS
            self._job = self.jobs.start(lambda _: fit_route(rules, nodes, rounds))

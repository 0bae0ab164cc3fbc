"""Each task's curve of price against quality. Drawing one takes seconds, so a page gets the latest that is ready."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from meritnet.coordinator.domain.routes import StoredRoute
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.scoring.joint.curve import Curve
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS
from meritnet.coordinator.serving.stored_curve import CurveSource
from meritnet.coordinator.web.charts import Line, Plot, Point, fitted
from meritnet.coordinator.web.formats import number, term
from meritnet.coordinator.web.paging import View

log = logging.getLogger("meritnet.web")

REDRAW_SECONDS = 60.0  # at least, unless the budget or the nodes have changed


class _Drawing(NamedTuple):
    offer: object
    round: int
    started_at: float
    curve: Future[Curve]


class Curves:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._thread = ledger, ThreadPoolExecutor(1)
        self._latest: dict[str, _Drawing] = {}
        self._ready: dict[str, View] = {}

    def get(self, task: str, stored: StoredRoute, rules: Rules, names: Mapping[str, str]) -> View | None:
        """`round` is the latest that it has learnt from."""
        latest, now = self._latest.get(task), time.monotonic()
        if latest and not latest.curve.done():
            return self._ready.get(task)
        if latest:
            self._ready[task] = latest.curve.result().model_dump() | {"round": latest.round}
        offer = stored.budget, stored.prices
        judged = next((number for _, number in self._ledger.results.judged(task)), 0)
        if (
            latest is None
            or latest.offer != offer
            or (latest.round != judged and now >= latest.started_at + REDRAW_SECONDS)
        ):
            source = CurveSource.read(self._ledger, task, stored, rules)
            self._latest[task] = _Drawing(offer, judged, now, self._thread.submit(_draw, source, names))
        return self._ready.get(task)


def _draw(source: CurveSource, names: Mapping[str, str]) -> Curve:
    try:
        return source.draw(names)
    except NUMERIC_ERRORS as error:
        log.error("the curve of price against quality cannot be computed: %r", error)
        return Curve(conclusion="The curve cannot be computed from these answers.")


def curve_plot(view: View) -> Plot | None:
    """From a task's page of serving. The first line is the routes', and the second marks today's budget."""
    curve, metric, budget, names = view["curve"], view["metric"], view["budget"], view["names"]

    def point(what: str, cost: float, metrics: Mapping[str, float | None]) -> Point | None:
        value = metrics.get(metric)
        return (
            None
            if value is None
            else Point(cost, value, f"{what}: {metric} {number(value)} for {term(cost)}")
        )

    routes = [
        point(f"a budget of {term(one['budget'])}", one["cost"], one["metrics"]) for one in curve["routes"]
    ]
    alone = [
        Line(name, [own])
        for one in curve["single_nodes"]
        if (own := point(name := names.get(one["node"], one["node"]), one["price"], one["metrics"]))
    ]
    points = [one for one in (*routes, *(line.points[0] for line in alone)) if one]
    if not any(routes) or not any(one.x for one in points):
        return None
    x, y = fitted([0, budget, *(one.x for one in points)]), fitted(one.y for one in points)
    marked = f"today's budget, {term(budget)}"
    lines = [
        Line("the best route for each budget", sorted(filter(None, routes))),
        Line(marked, [Point(budget, y.low, marked), Point(budget, y.high, marked)]),
    ]
    return Plot("The cost of a row", metric, x, y, lines, alone)

"""What `meritnet routes` shows. It only reads the ledger, so the coordinator may be running."""

import logging
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.domain.requests import day_of
from meritnet.coordinator.domain.routes import (
    NETWORK,
    QUALITY_SECONDS,
    Plan,
    Quality,
    StoredRoute,
    Suspension,
)
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.runtime.watermark import ledger_lag
from meritnet.coordinator.scoring.joint.curve import (
    Curve,
)
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.serving.stored_curve import CurveSource, distinct_names
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.schema import Stored
from meritnet.protocol.records.signing import timestamp
from meritnet.protocol.text import listed, quoted, short

log = logging.getLogger("meritnet.routes")

DAYS = 1 + QUALITY_SECONDS // 86_400  # of checks and feedback, today included


class Seen(Stored):
    rows: int
    value: float  # of the report's metric


class Suspended(Stored):
    node: str
    since: str
    until: str  # when it may be checked again
    evidence: str


class RouteReport(Curve):
    task: str
    budget: float
    route: Plan | None = None  # today's
    metric: str | None = None
    names: dict[str, str] = {}  # by id, as all nodes are given here. No two are the same
    prices: dict[str, int] = {}
    network: dict[str, Seen] = {}  # in "rounds", "checks" and "feedback", where there are any
    nodes: dict[str, dict[str, Seen]] = {}
    suspended: list[Suspended] = []


class _Found(NamedTuple):
    stored: StoredRoute
    curve: CurveSource
    quality: Mapping[str, Mapping[str, Quality]]  # by source and node
    suspended: Mapping[str, Suspension]


def route_reports(config: Config, name: str | None) -> Iterator[RouteReport]:
    """For that task, or for each that has customers."""
    if name is not None and name not in (names := [task.name for task in config.task]):
        raise UsageError(f"there is no task {quoted(name)}; the tasks are {listed(names)}")
    if not (tasks := [task for task in config.task if task.customers and name in (None, task.name)]):
        subject = "no task has" if name is None else f"the task {quoted(name)} has no"
        raise UsageError(f"{subject} `customers`, so there is no route")
    with config.ledger_location.read() as ledger:
        if lag := ledger_lag(config, ledger):
            log.warning("%s, so its routes may be old", lag)
        with ledger.transaction():
            found = [_read(ledger, task.name, time.time()) for task in tasks]
    for task, one in zip(tasks, found, strict=True):
        none_yet = "There is no route yet. It is chosen once a round has measured some nodes."
        yield (
            _report(task.name, one)
            if one
            else RouteReport(task=task.name, budget=task.budget_per_row, conclusion=none_yet)
        )


def _read(ledger: Ledger, task: str, now: float) -> _Found | None:
    if (stored := ledger.routes.get(task)) is None or (latest := ledger.rounds.latest(task)) is None:
        return None
    since = day_of(now - QUALITY_SECONDS)
    quality = {
        "rounds": stored.in_rounds,
        "checks": ledger.routes.quality(task, "checks", since),
        "feedback": ledger.routes.quality(task, "feedback", since),
    }
    curve = CurveSource.read(ledger, task, stored, ledger.rounds.rules(latest))
    return _Found(stored, curve, quality, ledger.routes.suspended(task))


def _report(task: str, found: _Found) -> RouteReport:
    stored, metrics = found.stored, kind_of(found.curve.rules).metrics
    on_route = [node for stage in stored.plan.stages for node in stage.nodes]
    seen: dict[str, dict[str, Seen]] = {node: {} for node in (NETWORK, *on_route)}
    for source, by_node in found.quality.items():
        for node, sums in by_node.items():
            if sums.rows:
                value = sums.value(metrics.table[metrics.row_metric].is_loss)
                seen.setdefault(node, {})[source] = Seen(rows=sums.rows, value=value)
    network = seen.pop(NETWORK)
    names = {node: short(node) for node in (*seen, *stored.prices)}
    names |= {node: one.name for node, one in found.suspended.items()} | stored.names
    names = distinct_names(names)
    suspended = [
        Suspended(
            node=node, since=timestamp(one.since), until=timestamp(one.until or 0), evidence=one.evidence
        )
        for node, one in found.suspended.items()
    ]
    return RouteReport(
        task=task,
        budget=stored.budget,
        route=stored.plan,
        metric=metrics.row_metric,
        names=names,
        prices=stored.prices,
        network=network,
        nodes=seen,
        suspended=suspended,
        **dict(found.curve.draw(names)),
    )

"""What `meritnet routes` shows. It only reads the ledger, so the coordinator may be running."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.requests import day_of
from meritnet.coordinator.domain.routes import NETWORK, Plan, Quality, StoredRoute, Suspension
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.rounds.history import History
from meritnet.coordinator.runtime.watermark import ledger_lag
from meritnet.coordinator.scoring.joint.curve import (
    FEWEST_LABELS,
    FOLDS,
    TOO_FEW_LABELS,
    Curve,
    Fold,
    draw_curve,
)
from meritnet.coordinator.scoring.joint.labelled import LabelledRound
from meritnet.coordinator.scoring.joint.routes import Planner
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.schema import Stored
from meritnet.protocol.records.signing import timestamp
from meritnet.protocol.text import listed, quoted, short

log = logging.getLogger("meritnet.routes")

DAYS = 7  # of checks and feedback, today included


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
    rules: Rules
    rounds: Sequence[LabelledRound]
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
    since = day_of(now - (DAYS - 1) * 86_400)
    quality = {
        "rounds": stored.in_rounds,
        "checks": ledger.routes.quality(task, "checks", since),
        "feedback": ledger.routes.quality(task, "feedback", since),
    }
    rounds = History.load(ledger, task).labelled
    return _Found(stored, ledger.rounds.rules(latest), rounds, quality, ledger.routes.suspended(task))


def _report(task: str, found: _Found) -> RouteReport:
    stored, metrics = found.stored, kind_of(found.rules).metrics
    on_route = [node for stage in stored.plan.stages for node in stage.nodes]
    seen: dict[str, dict[str, Seen]] = {node: {} for node in (NETWORK, *on_route)}
    for source, by_node in found.quality.items():
        for node, (rows, loss) in by_node.items():
            if rows:
                value = loss / rows if metrics.table[metrics.row_metric].is_loss else 1 - loss / rows
                seen.setdefault(node, {})[source] = Seen(rows=rows, value=value)
    network = seen.pop(NETWORK)
    names = {node: short(node) for node in (*seen, *stored.prices)}
    names |= {node: one.name for node, one in found.suspended.items()} | stored.names
    times = Counter(names.values())
    names = {node: name if times[name] == 1 else f"{short(node)} {name}" for node, name in names.items()}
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
        **dict(_curve(found, names)),
    )


def _curve(found: _Found, names: Mapping[str, str]) -> Curve:
    """Each labelled row is answered by a route that the other folds chose."""
    prices = {node: price for node, price in found.stored.prices.items() if node not in found.suspended}
    if (
        not prices
        or len(rows := (whole := Planner(found.rules, prices, found.rounds)).compared_rows) < FEWEST_LABELS
    ):
        return TOO_FEW_LABELS
    examples, folds = whole.fits.examples, []
    for fold in (rows[start::FOLDS] for start in range(FOLDS)):
        others, own = np.delete(np.arange(len(examples)), fold), examples.of_rows(fold)
        planner = Planner(found.rules, prices, found.rounds, others)
        folds.append(Fold(planner, Truth(own.labels), own.answers, own.asked))
    return draw_curve(Scorer(whole.fits.kind, found.rules), whole, folds, found.stored.budget, names)

"""A status snapshot in Prometheus' format. Only the ids and names of nodes that serve customers come from outside."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.registry import Collector

from meritnet.coordinator.domain.routes import NETWORK
from meritnet.coordinator.domain.serving_counts import LATENCY_BUCKETS, Latencies, ServingCounts
from meritnet.coordinator.domain.status import DURATION_BUCKETS, Blocker, StatusSnapshot
from meritnet.protocol.wire.serving import Cause

STATUSES = ("scored", "invalid", "error", "absent", "skipped")


def render_metrics(snapshot: StatusSnapshot, healthy: bool) -> bytes:
    return generate_latest(_Metrics(snapshot, healthy))


@dataclass
class _Metrics(Collector):
    snapshot: StatusSnapshot
    healthy: bool

    def collect(self) -> Iterator[Metric]:
        yield Gauge("meritnet_healthy", "Whether /healthz passes.", self.healthy)
        yield Gauge("meritnet_standby", "Whether another coordinator leads.", self.snapshot.standby)
        differences = len(self.snapshot.differences)
        yield Gauge(
            "meritnet_standby_differences",
            "The parts of a standby's data or settings that differ from the leader's.",
            differences,
        )
        yield Gauge("meritnet_live_nodes", "Nodes that answer the roll call.", self.snapshot.live_nodes)
        refusals = Counter("meritnet_refusals", "Messages that were dropped or refused.", labels=["reason"])
        for reason, count in self.snapshot.refusals.items():
            refusals.add_metric([reason], count)
        rounds = Counter("meritnet_rounds", "Rounds that have ended.", labels=["task", "outcome"])
        answers = Counter("meritnet_answers", "Nodes' lines in results.", labels=["task", "status"])
        durations = Histogram("meritnet_round_duration_seconds", "From opening to closing.", labels=["task"])
        fresh = Gauge("meritnet_fresh_rows", "Rows that have not been asked.", labels=["task"])
        waiting = Gauge("meritnet_waiting_rounds", "Rounds that await their labels.", labels=["task"])
        budget = Gauge("meritnet_privacy_budget_left_ratio", "Of all the labels' budgets.", labels=["task"])
        left = Gauge(
            "meritnet_rounds_left",
            "Before the rows or their budget run out. Left out if no end is in sight.",
            labels=["task"],
        )
        blocked = Gauge(
            "meritnet_task_blocked",
            "1 while the task cannot go on, for that reason.",
            labels=["task", "reason"],
        )
        limits = [*(str(float(limit)) for limit in DURATION_BUCKETS), "+Inf"]
        for task in self.snapshot.tasks:
            for outcome in ("settled", "void"):
                rounds.add_metric([task.name, outcome], task.counts.rounds[outcome])
            for status in STATUSES:
                answers.add_metric([task.name, status], task.counts.answers[status])
            buckets = list(zip(limits, itertools.accumulate(task.counts.durations), strict=True))
            durations.add_metric([task.name], buckets, task.counts.seconds)
            fresh.add_metric([task.name], task.fresh_rows)
            waiting.add_metric([task.name], task.waiting_rounds)
            for cause in get_args(Blocker):
                blocked.add_metric([task.name, cause], task.blocked == cause)
            if task.rounds_left is not None:
                left.add_metric([task.name], task.rounds_left)
            if task.budget:
                budget.add_metric([task.name], task.budget.share_left)
        yield from (refusals, rounds, answers, durations, fresh, waiting, budget, left, blocked)
        serving = {task.name: task.serving for task in self.snapshot.tasks if task.serving}
        for part in (_serving, _costs, _watching, _quality):
            yield from part(serving)


def _serving(tasks: Mapping[str, ServingCounts]) -> Iterator[Metric]:
    requests = Counter("meritnet_requests", "Customers' requests that were answered.", labels=["task"])
    rows = Counter("meritnet_request_rows", "Their rows that were answered.", labels=["task"])
    refused = Counter(
        "meritnet_request_refusals", "Requests that were refused or have expired.", labels=["task", "cause"]
    )
    seconds = Histogram("meritnet_request_duration_seconds", "From arrival to answer.", labels=["task"])
    on_route = Gauge("meritnet_node_on_route", "1 on the route, and 0 for a spare.", labels=["task", "node"])
    node_rows = Counter("meritnet_job_rows", "Rows of the jobs that it replied to.", labels=["task", "node"])
    late = Counter("meritnet_late_jobs", "Jobs that it was late with.", labels=["task", "node"])
    job_seconds = Histogram(
        "meritnet_job_duration_seconds", "From sending to reply.", labels=["task", "node"]
    )
    limits = [*(str(float(limit)) for limit in LATENCY_BUCKETS), "+Inf"]

    def add(histogram: Histogram, labels: list[str], counts: Latencies) -> None:
        histogram.add_metric(
            labels, list(zip(limits, itertools.accumulate(counts.latencies), strict=True)), counts.seconds
        )

    for task, counts in tasks.items():
        requests.add_metric([task], sum(counts.latencies))
        rows.add_metric([task], counts.rows)
        add(seconds, [task], counts)
        for cause in (*get_args(Cause), "expired"):
            refused.add_metric([task, cause], counts.outcomes[cause])
        for node, own in counts.nodes.items():
            on_route.add_metric([task, node], node in counts.route)
            node_rows.add_metric([task, node], own.rows)
            late.add_metric([task, node], own.late)
            add(job_seconds, [task, node], own)
    yield from (requests, rows, refused, seconds, on_route, node_rows, late, job_seconds)


def _costs(tasks: Mapping[str, ServingCounts]) -> Iterator[Metric]:
    budget = Gauge("meritnet_budget_per_row", "The most that a row may cost, on average.", labels=["task"])
    cost = Counter("meritnet_request_cost", "The fees for customers' answered rows.", labels=["task"])
    held_back = Counter(
        "meritnet_held_back_rows",
        "Doubtful rows that stopped early, because the budget was spent.",
        labels=["task"],
    )
    fees = Counter(
        "meritnet_fees",
        "What it has earned by jobs. Pay from statements, and not from this.",
        labels=["task", "node"],
    )
    for task, counts in tasks.items():
        budget.add_metric([task], counts.budget)
        cost.add_metric([task], counts.cost)
        held_back.add_metric([task], counts.held_back)
        for node, own in counts.nodes.items():
            fees.add_metric([task, node], own.fees)
    yield from (budget, cost, held_back, fees)


def _watching(tasks: Mapping[str, ServingCounts]) -> Iterator[Metric]:
    by_node, described = ["task", "node"], ["task", "node", "name", "evidence"]
    checks = Counter("meritnet_checks", "Labelled rows that were sent as jobs.", labels=["task"])
    left = Gauge(
        "meritnet_checks_left",
        "That may still be sent today. Left out if the task sends none.",
        labels=["task"],
    )
    suspect = Gauge(
        "meritnet_node_suspect", "1 while it seems to answer jobs worse than rounds.", labels=described
    )
    suspect_since = Gauge("meritnet_node_suspect_since_seconds", "In Unix time.", labels=by_node)
    suspended = Gauge(
        "meritnet_node_suspended",
        "1 while it is suspended, since it has failed its checks.",
        labels=described,
    )
    since = Gauge("meritnet_node_suspended_since_seconds", "In Unix time.", labels=by_node)
    until = Gauge(
        "meritnet_node_suspended_until_seconds", "When it may be checked again, in Unix time.", labels=by_node
    )
    for task, counts in tasks.items():
        checks.add_metric([task], counts.checks)
        if counts.checks_left is not None:
            left.add_metric([task], counts.checks_left)
        for node, alert in counts.alerts.items():
            suspect.add_metric([task, node, alert.name, alert.evidence], 1)
            suspect_since.add_metric([task, node], alert.since)
        for node, one in counts.suspended.items():
            suspended.add_metric([task, node, one.name, one.evidence], 1)
            since.add_metric([task, node], one.since)
            if one.until is not None:
                until.add_metric([task, node], one.until)
    yield from (checks, left, suspect, suspect_since, suspended, since, until)


def _quality(tasks: Mapping[str, ServingCounts]) -> Iterator[Metric]:
    labels = ["task", "source", "node"]
    rows = Gauge(
        "meritnet_labelled_rows",
        "Answers with labels, in rounds and a week's checks and feedback. `network` is the joint answer.",
        labels=labels,
    )
    loss = Gauge(
        "meritnet_mean_loss", "On those rows. For classes, 0.08 is an accuracy of 92%.", labels=labels
    )
    for task, counts in tasks.items():
        for source, by_node in counts.quality.items():
            for node, sums in by_node.items():
                rows.add_metric(values := [task, source, "network" if node == NETWORK else node], sums.rows)
                if sums.rows:
                    loss.add_metric(values, sums.loss / sums.rows)
    yield from (rows, loss)

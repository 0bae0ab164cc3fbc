"""A status snapshot in Prometheus' format. No label comes from outside, but the ids of the nodes on a route."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.registry import Collector

from meritnet.coordinator.domain.status import (
    DURATION_BUCKETS,
    LATENCY_BUCKETS,
    Blocker,
    Latencies,
    ServingCounts,
    StatusSnapshot,
)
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
        yield Gauge("meritnet_standby_differences", "Its data or settings that differ.", differences)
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
        left = Gauge("meritnet_rounds_left", "Before the rows or their budget run out.", labels=["task"])
        blocked = Gauge("meritnet_task_blocked", "Whether it cannot go on.", labels=["task", "reason"])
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
        yield from _serving({task.name: task.serving for task in self.snapshot.tasks if task.serving})


def _serving(tasks: Mapping[str, ServingCounts]) -> Iterator[Metric]:
    requests = Counter("meritnet_requests", "Customers' requests that were answered.", labels=["task"])
    rows = Counter("meritnet_request_rows", "Their rows that were answered.", labels=["task"])
    refused = Counter("meritnet_request_refusals", "The other requests.", labels=["task", "cause"])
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

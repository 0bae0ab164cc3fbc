"""A status snapshot in Prometheus' format. No label names a node, and none comes from outside."""

import itertools
from collections.abc import Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from meritnet.coordinator.domain.status import DURATION_BUCKETS, StatusSnapshot

STATUSES = ("scored", "invalid", "error", "absent", "skipped")


def render_metrics(snapshot: StatusSnapshot, healthy: bool) -> bytes:
    return generate_latest(_Metrics(snapshot, healthy))


class _Metrics(Collector):
    def __init__(self, snapshot: StatusSnapshot, healthy: bool) -> None:
        self._snapshot = snapshot
        self._healthy = healthy

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("meritnet_healthy", "Whether /healthz passes.", self._healthy)
        yield GaugeMetricFamily(
            "meritnet_live_nodes", "Nodes that answer the roll call.", self._snapshot.live_nodes
        )
        refusals = CounterMetricFamily(
            "meritnet_refusals", "Messages that were dropped or refused.", labels=["reason"]
        )
        for reason, count in self._snapshot.refusals.items():
            refusals.add_metric([reason], count)
        rounds = CounterMetricFamily("meritnet_rounds", "Rounds that have ended.", labels=["task", "outcome"])
        answers = CounterMetricFamily(
            "meritnet_answers", "Nodes' lines in results.", labels=["task", "status"]
        )
        durations = HistogramMetricFamily(
            "meritnet_round_duration_seconds", "From opening to closing.", labels=["task"]
        )
        fresh = GaugeMetricFamily("meritnet_fresh_rows", "Rows that have not been asked.", labels=["task"])
        waiting = GaugeMetricFamily(
            "meritnet_waiting_rounds", "Rounds that await their labels.", labels=["task"]
        )
        budget = GaugeMetricFamily(
            "meritnet_privacy_budget_left_ratio", "Of all the labels' budgets.", labels=["task"]
        )
        for task in self._snapshot.tasks:
            for outcome in ("settled", "void"):
                rounds.add_metric([task.name, outcome], task.counts.rounds[outcome])
            for status in STATUSES:
                answers.add_metric([task.name, status], task.counts.answers[status])
            limits = [*(str(float(limit)) for limit in DURATION_BUCKETS), "+Inf"]
            durations.add_metric(
                [task.name],
                list(zip(limits, itertools.accumulate(task.counts.durations), strict=True)),
                task.counts.seconds,
            )
            fresh.add_metric([task.name], task.fresh_rows)
            waiting.add_metric([task.name], task.waiting_rounds)
            if task.budget:
                budget.add_metric([task.name], task.budget.share_left)
        yield from (refusals, rounds, answers, durations, fresh, waiting, budget)

"""Adds the comparison of the models to the result of `score`."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from meritnet.coordinator.datasets.time_steps import read_time_steps
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.offline.options import ScoreOptions
from meritnet.coordinator.scoring.comparison.blocks import stretches
from meritnet.coordinator.scoring.comparison.models import Groups, compare
from meritnet.coordinator.scoring.evaluation import Submissions, check_submission
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol import limits
from meritnet.protocol.errors import BadOption
from meritnet.protocol.records.result import NodeResult, Result
from meritnet.protocol.text import counted, quoted
from meritnet.protocol.wire.columns import Array
from meritnet.tables.table import Table

log = logging.getLogger("meritnet.score")

NO_VALUE = "(empty)"


@dataclass(frozen=True)
class RowSets:
    """Which of the truth's rows belong together."""

    clusters: Array | None
    groups: Mapping[str, Groups]
    in_time: bool

    @classmethod
    def read(cls, table: Table, rows: Array, truth: Truth, options: ScoreOptions) -> Self:
        """`rows` are the truth's places in the table."""
        columns = dict.fromkeys(table.find(name, "groups") for name in options.by)
        groups = {name: _groups(name, _values(table, name, "by").gather(rows)) for name in columns}
        if (count := sum(map(len, groups.values()))) > limits.MAX_GROUPS:
            problem = f"gives {count:,} groups, and at most {limits.MAX_GROUPS} are allowed"
            raise BadOption("by", f"{problem}; name a column with fewer values")
        clusters = _clusters(table, rows, truth, options)
        return cls(clusters, groups, options.in_time and clusters is not None)


def _values(table: Table, column: str, option: str) -> pl.Series:
    values = table.series(column)
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object):
        raise BadOption(option, f"needs a column of plain values, and {quoted(column)} is not one")
    if values.dtype != pl.String:
        return values
    values = values.str.normalize("NFC")
    if values.str.to_lowercase().n_unique() < values.n_unique():
        log.warning(
            "some values of %s differ only in letter case, and count as different ones", quoted(column)
        )
    return values


def _groups(column: str, values: pl.Series) -> Groups:
    """In the order of the values."""
    if values.dtype.is_float() and (values.round() == values).all():  # whole numbers with gaps among them
        values = values.cast(pl.Int64, strict=False)
    if values.dtype == pl.Datetime and (values.dt.truncate("1d") == values).all():
        values = values.dt.date()
    frame = (
        pl.DataFrame({"value": values}).with_row_index().sort("value", nulls_last=True, maintain_order=True)
    )
    found = frame.group_by(pl.col("value").cast(pl.String).fill_null(NO_VALUE), maintain_order=True).agg(
        "index"
    )
    if len(found) > limits.MAX_GROUPS:
        problem = (
            f"{quoted(column)} has {len(found):,} values, and at most {limits.MAX_GROUPS} groups are allowed"
        )
        raise BadOption("by", f"{problem}; name a column with fewer values")
    return {value: np.array(rows, np.intp) for value, rows in found.iter_rows()}


def _clusters(table: Table, rows: Array, truth: Truth, options: ScoreOptions) -> Array | None:
    if options.cluster:
        column = table.find(options.cluster, "clusters")
        ranks = (
            _values(table, column, "cluster")
            .gather(rows)
            .rank("dense")
            .cast(pl.Int64)
            .fill_null(0)
            .to_numpy()
        )
        clusters = np.where(ranks > 0, ranks, -np.arange(len(ranks)))  # a row without a value stands alone
        if len(np.unique(ranks[truth.scored])) == 1:
            raise BadOption("cluster", f"needs two values or more, and {quoted(column)} has fewer")
        return clusters
    if not options.time:
        return None
    moments = read_time_steps(table, table.find(options.time, "time")).ranks[rows][truth.scored]
    if len(np.unique(moments)) < 2:
        return None
    clusters = np.zeros(len(rows), np.intp)
    clusters[truth.scored] = stretches(moments)
    log.info(
        "forecasts that are close in time err alike, so the intervals and tests take %s of %s as their clusters",
        counted(int(clusters.max()) + 1, "stretch", "stretches"),
        quoted(options.time),
    )
    return clusters


def with_comparison(
    result: Result, scorer: Scorer, truth: Truth, given: Submissions, sets: RowSets, baseline: str | None
) -> Result:
    """The best model comes first, whatever it earns."""

    def rank(line: NodeResult) -> tuple[bool, float, float]:
        # The metrics decide where the round is void, or two scores are at their floor.
        signed = (
            weight * ((line.metrics or {}).get(name) or 0.0) * (1 if scorer.metrics[name].is_loss else -1)
            for name, weight in scorer.rules.pay_by.items()
        )
        return line.metrics is None, -(line.round_score or 0.0), sum(signed)

    lines = sorted(result.nodes, key=rank)
    ranked = [given[line.id] for line in lines if line.metrics is not None]
    figures, comparison = compare(scorer, truth, ranked, sets.clusters, sets.groups, baseline, sets.in_time)
    nodes = [
        _with_answered_metrics(line, scorer, truth, given).model_copy(update=figures[line.id].to_record())
        if line.id in figures
        else line
        for line in lines
    ]
    return result.model_copy(update={"nodes": nodes, "comparison": comparison.to_record()})


def _with_answered_metrics(line: NodeResult, scorer: Scorer, truth: Truth, given: Submissions) -> NodeResult:
    if line.answered in (None, 0, 1):
        return line
    found, answer = check_submission(scorer.kind, len(truth.labels), given[line.id])
    assert answer is not None
    rows = found.rows_answered(len(answer)) & has_label(truth.labels)
    metrics = scorer.measure(scorer.summariser(truth.labels[rows])(answer[rows]))
    return line.model_copy(update={"answered_metrics": metrics})

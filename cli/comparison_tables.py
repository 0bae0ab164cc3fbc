"""The tables of `score`: the ranking with its uncertainty, the losses beside a baseline, and the groups."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from meritnet.cli.output import (
    align,
    describe_consensus,
    explain,
    joint_answer,
    metrics_to_show,
    number,
    share,
)
from meritnet.coordinator.domain.comparison import Comparison, ModelFigures
from meritnet.coordinator.web.report.content import more_needed
from meritnet.protocol.records.result import NodeResult, Result
from meritnet.protocol.text import counted, printable

NAME_WIDTH, GROUP_NAME_WIDTH = 32, 20
WIDTH = 120  # of a table of groups; the others go on in a further one
SHOWN_GROUPS = 60  # of one column
FEW_CLUSTERS = 10
TIED = "*"


class _Model(NamedTuple):
    name: str
    line: NodeResult
    figures: ModelFigures | None


def heading(result: Result, transform: str | None) -> str:
    text = f"{printable(result.task)}: {counted(len(result.nodes), 'model')} on {counted(result.rows, 'row')}"
    text += f", compared after the transform {transform}" * bool(transform)
    return text + describe_consensus(result) + f"; void: {printable(result.void)}" * bool(result.void)


def _pay(result: Result) -> str:
    paid = f"a task would have paid {result.reward - result.unallocated:,} of {result.reward:,} for these answers"
    reason = f"; {printable(result.reason)}" if result.reason else ""
    return f"  payout matters only if you pay the models: {paid}{reason}"


def comparison_tables(result: Result, in_time: bool = False) -> list[str]:
    """With `in_time`, the clusters are stretches of time."""
    comparison = Comparison.parse((result.model_extra or {})["comparison"])
    models = [
        _Model(
            printable(line.name, NAME_WIDTH),
            line,
            ModelFigures.parse(line.model_extra) if line.model_extra else None,
        )
        for line in result.nodes
    ]
    scored = [(one.name, one.line, one.figures) for one in models if one.figures]
    metrics, main = metrics_to_show(result, result.nodes, comparison.shown), comparison.main_metric
    if main and main not in result.rules.pay_by:  # it is the heaviest paid one in another unit
        metrics = [name for name in metrics if name in comparison.shown or len(result.rules.pay_by) > 1]
    metrics = [*metrics, main] if main and main not in metrics else metrics
    lines = [*_ranking(result, models, metrics, main), *joint_answer(result, [main] if main else [])]
    paid = list(result.rules.pay_by)
    if len(paid) > 1 and main in paid and not _is_sorted_by(main, result.nodes):
        order = f"the order is by round score, from {' and '.join(paid)}"
        lines.append(f"  {order}; --pay-by {main}=1 ranks by {main} alone")
    if scored:
        lines += _notes(
            [figures for *_, figures in scored],
            [name for name, *_ in scored],
            comparison,
            result.rows,
            in_time,
        )
    if not result.void:
        lines.append(_pay(result))
    if scored and comparison.baseline:
        lines += ["", *_beside_baseline(scored, metrics, comparison.baseline, result.rows)]
    for column, sizes in comparison.group_rows.items():
        lines += _groups(scored, column, sizes, main or metrics[0])
    return lines


def _is_sorted_by(metric: str, lines: Sequence[NodeResult]) -> bool:
    known = [value for line in lines if (value := (line.metrics or {}).get(metric)) is not None]
    return known in (sorted(known), sorted(known, reverse=True))


def _ranking(result: Result, models: Sequence[_Model], metrics: list[str], main: str | None) -> list[str]:
    lines, figures = result.nodes, [one.figures for one in models]
    columns = {"model": [one.name for one in models]}
    if any(line.answered not in (None, 1) for line in lines):
        columns["answered"] = [share(line.answered) for line in lines]
    columns |= {name: [number((line.metrics or {}).get(name)) for line in lines] for name in metrics}
    if main:
        ends = [one and one.intervals[main] for one in figures]
        columns[f"{main}, 95%"] = [" to ".join(map(number, own)) if own else "-" for own in ends]
    if len(scored := list(filter(None, figures))) > 1:
        has_ties = sum(one.rank_range[0] == 1 for one in scored) > 1
        columns["rank"] = [_ranks(one.rank_range, has_ties) if one else "-" for one in figures]
    columns["round score"] = [number(line.round_score) for line in lines]
    if result.rules.pay_for == "contribution":
        columns["contribution"] = [number(line.contribution) for line in lines]
    columns |= {"payout": [f"{line.payout:,}" for line in lines], "": list(map(explain, lines))}
    left = {place for place, name in enumerate(columns) if name in ("model", "rank", "")}
    return align([list(columns), *zip(*columns.values(), strict=True)], left)


def _ranks(ranks: list[int], has_ties: bool) -> str:
    return "-".join(map(str, dict.fromkeys(ranks))) + f" {TIED}" * (has_ties and ranks[0] == 1)


def _notes(
    figures: Sequence[ModelFigures], names: Sequence[str], comparison: Comparison, rows: int, in_time: bool
) -> Iterator[str]:
    if sum(one.rank_range[0] == 1 for one in figures) > 1:
        yield f"  {TIED} cannot be told from the best, with {len(figures)} models compared"
    if len(figures) > 1:
        p_value, more = figures[1].p_value or 0.0, comparison.rows_to_separate
        test = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        if more == 0:
            yield f"  {names[0]} is ahead of {names[1]} ({test}, for this pair alone)"
        elif more is None:
            yield f"  {names[0]} and {names[1]} cannot be told apart"
        else:
            needed = f"{more_needed(comparison, rows, in_time)} would separate them, if the gap is real"
            yield f"  {names[0]} and {names[1]} may be equal ({test}); {needed}"
    if comparison.clusters:
        few = ", which are few, so the intervals are wide" * (comparison.clusters < FEW_CLUSTERS)
        unit = ("stretch of time", "stretches of time") if in_time else ("cluster", "clusters")
        yield f"  the rows are taken as {counted(comparison.clusters, *unit)}{few}"


_Scored = Sequence[tuple[str, NodeResult, ModelFigures]]


def _beside_baseline(models: _Scored, metrics: list[str], baseline: str, rows: int) -> list[str]:
    """As forecast hubs rank teams that skip weeks."""
    ranked = sorted(models, key=lambda one: (one[2].relative_loss is None, one[2].relative_loss))
    table = [
        [
            name,
            f"{round((line.answered or 0) * rows):,}",
            number(figures.relative_loss),
            *(number((line.answered_metrics or line.metrics or {}).get(metric)) for metric in metrics),
        ]
        for name, line, figures in ranked
    ]
    heading = f"on the rows that each model answered, ranked by its loss relative to {printable(baseline, NAME_WIDTH)}"
    return [heading, *align([["model", "rows", "relative_loss", *metrics], *table], {0})]


def _groups(models: _Scored, column: str, sizes: dict[str, int], metric: str) -> Iterator[str]:
    names = ["model", "(rows)", *(name for name, *_ in models)]
    has_gaps = any(line.answered != 1 for _, line, _ in models)
    yield from (
        "",
        f"{metric} by {printable(column, NAME_WIDTH)}" + ", with gaps counted as in the ranking" * has_gaps,
    )
    panels, room = list[list[list[str]]](), 0
    for value, rows in list(sizes.items())[:SHOWN_GROUPS]:
        own = (number((figures.groups or {})[column][value][metric]) for *_, figures in models)
        cells = [printable(value, GROUP_NAME_WIDTH), f"{rows:,}", *own]
        if (width := 2 + max(map(cell_len, cells))) > room:
            panels.append([names])
            room = WIDTH - 2 - max(map(cell_len, names))
        panels[-1].append(cells)
        room -= width
    for place, panel in enumerate(panels):
        yield from [""] * bool(place) + align(list(zip(*panel, strict=True)), {0})
    if len(sizes) > SHOWN_GROUPS:
        yield f"  and {counted(len(sizes) - SHOWN_GROUPS, 'more group')}; --json lists all"

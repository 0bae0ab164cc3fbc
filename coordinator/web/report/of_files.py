"""The report on what `score` returns."""

from collections.abc import Iterator, Mapping, Sequence

from meritnet.coordinator.domain.comparison import Comparison, MetricValues, ModelFigures
from meritnet.coordinator.scoring.joint.curve import Curve
from meritnet.coordinator.web.report.content import (
    GAPS,
    NAME_CHARS,
    Breakdown,
    Entry,
    Joint,
    Matrix,
    Measures,
    Report,
    more_needed,
    renamed,
)
from meritnet.coordinator.web.report.paths import PathHider
from meritnet.protocol import limits
from meritnet.protocol.records.result import NodeResult, Result
from meritnet.protocol.records.signing import Record
from meritnet.protocol.text import counted, printable

REASON_CHARS = 400
MOST_WITH_CLASSES = 12  # models, for a table that nobody asked for


def report_on_files(
    record: Record,
    paths: PathHider,
    settings: Sequence[str] = (),
    left_out: Sequence[str] = (),
    in_time: bool = False,
) -> Report:
    """`settings` are sentences about the options that were given. With `in_time`, clusters are stretches of time."""
    result = Result.parse(record)
    names = {line.id: printable(paths.name(line.name), NAME_CHARS) for line in result.nodes}
    # The record's owner may have sorted its lines in another way.
    lines = sorted((line for line in result.nodes if line.metrics), key=lambda line: -(line.round_score or 0))
    pairs = Comparison.parse(record["comparison"])
    measures = Measures.of(result, lines[0].metrics or {} if lines else {}, pairs.main_metric)
    figures = [_figures(line) for line in lines]
    entries = [_entry(line, own, names) for line, own in zip(lines, figures, strict=True)]
    places = {name: place for place, name in enumerate(pairs.models)}
    order = [places.get(line.name) for line in lines]
    facts = {"Data": result.task, "Kind": result.kind.replace("_", " "), "Rows": f"{result.rows:,}"}
    if pairs.clusters:
        facts["Stretches of time" if in_time else "Clusters"] = f"{pairs.clusters:,}"
    values = [entry.metrics.get(measures.main) for entry in entries]
    notes = [printable(paths.message(note), REASON_CHARS) for note in left_out[: limits.MAX_REPORT_NOTES]]
    if unlisted := len(left_out) - len(notes):
        notes.append(f"The log names {unlisted:,} more.")
    needs_more = pairs.rows_to_separate and set(order[:2]) == {0, 1}
    return Report(
        title=f"{counted(len(result.nodes), 'model')} {'compared' if len(result.nodes) > 1 else 'scored'}",
        facts=facts | {"Scored on": (result.closed_at or "")[:10]},
        measures=measures,
        entries=entries,
        method=[" ".join(settings), *_method(entries, pairs)],
        unscored={
            names[line.id]: printable(paths.message(line.reason or line.status), REASON_CHARS)
            for line in result.nodes
            if not line.metrics
        },
        void=result.void,
        differences=_in_order(pairs.differences, order),
        p_values=_in_order(pairs.p_values, order),
        similarities=_in_order(pairs.similarities, order),
        metric_differences=[[None if a is None or b is None else a - b for b in values] for a in values],
        more_needed=more_needed(pairs, result.rows, in_time) if needs_more else None,
        left_out=notes,
        baseline=names.get(pairs.baseline, printable(pairs.baseline)) if pairs.baseline else None,
        breakdowns=list(_breakdowns(lines, figures, pairs, measures)),
        joint=_joint(result, entries, measures.main),
        curve=_curve(record, names) if "routes" in record else None,
    )


def _figures(line: NodeResult) -> ModelFigures:
    record = line.to_record()
    blank: Record = {"intervals": {}, "p_value": None, "rank_range": [], "most_like": None}
    return ModelFigures.parse(
        blank | {key: record[key] for key in ModelFigures.model_fields if record.get(key)}
    )


def _entry(line: NodeResult, figures: ModelFigures, names: Mapping[str, str]) -> Entry:
    return Entry(
        name=names[line.id],
        metrics=line.metrics or {},
        intervals=figures.intervals,
        score=line.round_score or 0.0,
        answered=1.0 if line.answered is None else line.answered,
        rank_range=figures.rank_range,
        own_metrics=line.answered_metrics,
        relative_loss=line.to_record().get("relative_loss"),
        copy_of=names[line.group] if line.group and line.group != line.id else None,
        calibration=line.calibration,
    )


def _in_order(matrix: Matrix, order: Sequence[int | None]) -> Matrix:
    return (
        [[None if a is None or b is None else matrix[a][b] for b in order] for a in order] if matrix else ()
    )


def _breakdowns(
    lines: Sequence[NodeResult], figures: Sequence[ModelFigures], pairs: Comparison, measures: Measures
) -> Iterator[Breakdown]:
    main, is_loss = measures.main, measures.is_loss
    has_gaps = any(one.answered_groups for one in figures)
    for column, rows in pairs.group_rows.items():
        title, note = f"By {printable(column, NAME_CHARS)}", "Gaps count as in the ranking." * has_gaps
        values = [_of_groups(one.groups, column, main) for one in figures]
        yield Breakdown(title, main, is_loss, rows, values, note)
        if has_gaps:
            values = [_of_groups(one.answered_groups or one.groups, column, main) for one in figures]
            note = "Each model has its own rows here, which may be easier or harder than another's."
            yield Breakdown(
                f"{title}, on the rows that each model answered", main, is_loss, rows, values, note, False
            )
    if lines and (outputs := lines[0].outputs):
        values = [{part: metrics.get(main) for part, metrics in (one.outputs or {}).items()} for one in lines]
        yield Breakdown("By output", main, is_loss, dict.fromkeys(outputs), values)
    has_room = 0 < len(lines) <= MOST_WITH_CLASSES and not pairs.group_rows
    if has_room and (classes := lines[0].classes):
        values = [{part: recall for part, (_, recall) in (one.classes or {}).items()} for one in lines]
        yield Breakdown("By true class", "recall", False, dict.fromkeys(classes), values)


def _of_groups(
    groups: Mapping[str, Mapping[str, MetricValues]] | None, column: str, metric: str
) -> dict[str, float | None]:
    return {part: metrics.get(metric) for part, metrics in (groups or {}).get(column, {}).items()}


def _joint(result: Result, entries: Sequence[Entry], metric: str) -> Joint | None:
    if (joint := result.ensemble) is None or joint.nodes < 2 or not entries:
        return None
    value, best = joint.metrics.get(metric), entries[0].metrics.get(metric)
    if value is None or best is None:
        return None
    return Joint(value, best, joint.nodes, joint.confidence_gap, joint.coverage)


def _curve(record: Record, names: Mapping[str, str]) -> Curve:
    curve = Curve.model_validate({name: record[name] for name in Curve.model_fields})
    if curve.single_nodes and names[best := curve.single_nodes[0].node] != best:
        # Its name is a path, which the sentence may have cut short.
        conclusion = curve.conclusion.replace(best, names[best]) if best in curve.conclusion else ""
        curve = curve.model_copy(update={"conclusion": conclusion})
    return renamed(curve, names)


def _method(entries: Sequence[Entry], pairs: Comparison) -> Iterator[str]:
    unit = "whole clusters of rows" if pairs.clusters else "the rows"
    yield (
        f"An interval shows how far a figure could move on other rows like these, at 95%. It treats {unit} as "
        "independent, and does not cover another prompt, another training run or other kinds of data."
    )
    if len(entries) > 1:
        yield (
            "Tests are paired: two models are compared on the same rows. So they can differ clearly although their "
            "intervals overlap. The p-values are two-sided and not adjusted, so about one pair of equal models in 20 "
            "seems to differ. The possible ranks are adjusted for the number of models."
        )
    if any(entry.answered < 1 for entry in entries):
        yield GAPS
    if any(entry.relative_loss is not None for entry in entries):
        yield (
            "The relative loss compares each pair of models on the rows that both answered. The baseline has 1, and "
            "less is better."
        )

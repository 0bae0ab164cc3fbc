"""A report's shaded tables. Each has a row for each of the best models."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from meritnet.coordinator.scoring.comparison.intervals import ALPHA
from meritnet.coordinator.web.charts import shade
from meritnet.coordinator.web.formats import number, p_value, percent
from meritnet.coordinator.web.report.content import NAME_CHARS, Breakdown, Entry, Report
from meritnet.protocol.text import counted, printable

MOST_ROWS = 30
MOST_WITH_NUMBERS = 10  # models in a grid of pairs, beyond which a cell has no room for one
MOST_COLUMNS, MOST_PARTS = 15, 60  # of one table, and of all that show one breakdown
WORST_COVERAGE = 0.4  # the miss that gets the darkest shade


class Cell(NamedTuple):
    text: str = ""
    hover: str = ""
    style: str = ""


class Grid(NamedTuple):
    columns: Sequence[Cell]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    style: str = ""
    foot: Sequence[str] = ()  # each column's number of rows


def paired_grid(report: Report) -> Grid | None:
    def cell(row: int, column: int, has_room: bool) -> Cell:
        difference, p = report.differences[row][column], report.p_values[row][column]
        if difference is None:
            return Cell("", "no rounds in common")
        what, gap = report.measures.main, report.metric_differences[row][column]
        if not report.main_agrees_with_tests:
            what, gap = "round score", difference
        amount = "+" * ((gap or 0) > 0) + number(gap)
        said = f"{what} {amount}"
        if p is None or p >= ALPHA:
            test = "too little to test" if p is None else p_value(p)
            return Cell(amount if has_room else "?" if p is None else "·", f"{said}, {test}", "level")
        style = shade((0.8 if p < 0.001 else 0.4) * (1 if difference > 0 else -1))
        return Cell(amount if has_room else "+" if difference > 0 else "−", f"{said}, {p_value(p)}", style)

    return _of_pairs(report, cell) if report.p_values else None


def likeness_grid(report: Report) -> Grid | None:
    shown = [row[:MOST_ROWS] for row in report.similarities[:MOST_ROWS]]
    known = [one for a, row in enumerate(shown) for b, one in enumerate(row) if a != b and one is not None]
    darkest = max([0.5, *known])

    def cell(row: int, column: int, has_room: bool) -> Cell:
        if (value := shown[row][column]) is None:
            return Cell("", "unknown")
        return Cell(f"{value:.2f}".replace("-", "−") * has_room, number(value), shade(value / darkest))

    return _of_pairs(report, cell) if known else None


def _of_pairs(report: Report, cell: Callable[[int, int, bool], Cell]) -> Grid | None:
    names = [entry.name for entry in report.entries[:MOST_ROWS]]
    has_room = len(names) <= MOST_WITH_NUMBERS

    def named(row: int, column: int) -> Cell:
        if row == column:
            return Cell(style="self")
        own = cell(row, column, has_room)
        return own._replace(hover=f"{names[row]} against {names[column]}: {own.hover}")

    columns = [Cell(str(place), name) for place, name in enumerate(names, 1)]
    rows = [(name, [named(row, column) for column in range(len(names))]) for row, name in enumerate(names)]
    return Grid(columns, rows, "" if has_room else "dense") if len(names) > 1 else None


def breakdown_grids(report: Report, breakdown: Breakdown) -> Iterator[Grid]:
    """The parts with the most rows, in as many tables as they need."""
    parts = sorted(sorted(breakdown.rows, key=lambda part: -(breakdown.rows[part] or 0))[:MOST_PARTS])
    with suppress(ValueError):
        parts = sorted(parts, key=float)
    tables, names = -(-len(parts) // MOST_COLUMNS), [entry.name for entry in report.entries[:MOST_ROWS]]
    for table in range(tables):
        own = parts[table * len(parts) // tables : (table + 1) * len(parts) // tables]
        cells = zip(*(_column(report.entries, breakdown, part) for part in own), strict=True)
        columns = [Cell(printable(part, 24) or "(empty)", printable(part, NAME_CHARS)) for part in own]
        foot = [
            number(rows)
            for part in own
            if (rows := breakdown.rows[part]) is not None and breakdown.has_all_rows
        ]
        is_crowded = len(own) > 7 and any(len(column.text) > 6 for column in columns)
        yield Grid(columns, list(zip(names, cells, strict=False)), "upright" * is_crowded, foot)


def _column(entries: Sequence[Entry], breakdown: Breakdown, part: str) -> list[Cell]:
    sign, values = -1 if breakdown.is_loss else 1, [own.get(part) for own in breakdown.values[:MOST_ROWS]]
    merits = [sign * value for value in values if value is not None]
    worst, best, rows = min(merits, default=0), max(merits, default=0), breakdown.rows[part]
    where = printable(part, NAME_CHARS) + (
        f" ({counted(rows, 'row')})" if rows and breakdown.has_all_rows else ""
    )

    def cell(entry: Entry, value: float | None) -> Cell:
        hover = f"{entry.name}, {where}: {breakdown.metric} {number(value)}"
        if value is None or worst == best:
            return Cell(number(value), hover)
        style = shade(0.8 * (sign * value - worst) / (best - worst)) + " best" * (
            number(value) == number(sign * best)
        )
        return Cell(number(value), hover, style)

    return list(map(cell, entries, values))


def coverages(entry: Entry) -> dict[float, float]:
    """The share of the labels that its intervals held, by the share that they should hold."""
    return {
        int(level[1]) / 100: value
        for name, value in (entry.own_metrics or entry.metrics).items()
        if (level := re.fullmatch(r"coverage_(\d+)", name)) and value is not None
    }


def coverage_grid(report: Report) -> Grid | None:
    entries = report.entries[:MOST_ROWS]
    if not (levels := sorted({level for entry in entries for level in coverages(entry)})):
        return None

    def cell(entry: Entry, level: float) -> Cell:
        if (held := coverages(entry).get(level)) is None:
            return Cell("–")
        hover = f"{entry.name}: its {level:.0%} intervals held {percent(held)} of the labels"
        return Cell(f"{held:.0%}", hover, shade((held - level) / WORST_COVERAGE))

    rows = [(entry.name, [cell(entry, level) for level in levels]) for entry in entries]
    return Grid([Cell(f"{level:.0%}") for level in levels], rows)

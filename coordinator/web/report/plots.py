"""A report's charts."""

from collections.abc import Iterable, Sequence
from statistics import fmean, median_low

from meritnet.coordinator.domain.routes import PlannedStage
from meritnet.coordinator.scoring.joint.curve import Curve, Offer
from meritnet.coordinator.web.charts import COLOURS, Line, Plot, Point, Scale, fitted
from meritnet.coordinator.web.formats import number, term
from meritnet.coordinator.web.report.content import Entry, Report
from meritnet.coordinator.web.report.grids import coverages

MOST_STEPS = 60  # of a line over the rounds
FAR = 10  # times the median loss


def ranking_axis(report: Report) -> Scale:
    """One wild model must not squeeze the others into a dot, so it is left off the axis."""
    metric, entries = report.measures.main, report.entries
    values = [value for entry in entries if (value := entry.metrics.get(metric)) is not None]
    typical = median_low(values) if values else 0
    near = [one for one in entries if not 0 < FAR * typical < (one.metrics.get(metric) or 0)]
    shown = near if report.measures.is_loss else entries
    return fitted(x for one in shown for x in (one.metrics.get(metric), *(one.intervals.get(metric) or ())))


def calibration_plot(report: Report) -> Plot | None:
    pairs = [(entry.name, entry.calibration) for entry in report.entries if entry.calibration]
    return _against_diagonal("The probability that it gave", "How often that happened", pairs)


def coverage_plot(report: Report) -> Plot | None:
    pairs = [(entry.name, sorted(own.items())) for entry in report.entries if (own := coverages(entry))]
    return _against_diagonal("The share that an interval should hold", "The share that it held", pairs)


def _against_diagonal(
    x_label: str, y_label: str, models: Sequence[tuple[str, Iterable[Sequence[float]]]]
) -> Plot | None:
    lines = [
        Line(name, [Point(x, y, f"{name}: said {x:.1%}, and it was {y:.1%}") for x, y in pairs])
        for name, pairs in models[:COLOURS]
    ]
    return Plot(x_label, y_label, fitted([0, 1]), fitted([0, 1]), lines, has_diagonal=True) if lines else None


def history_plot(report: Report) -> Plot | None:
    if len(rounds := report.rounds) < 2 or not report.entries:
        return None
    size, metric = -(-len(rounds) // MOST_STEPS), report.measures.main

    def point(entry: Entry, start: int) -> Point | None:
        own, values = rounds[start:][:size], [x for x in entry.history[start:][:size] if x is not None]
        when = f"round {own[0]:,}" if len(own) == 1 else f"rounds {own[0]:,} to {own[-1]:,}"
        if not values:
            return None
        return Point(fmean(own), fmean(values), f"{entry.name}, {when}: {metric} {number(fmean(values))}")

    lines = [
        Line(entry.name, [point(entry, start) for start in range(0, len(rounds), size)])
        for entry in report.entries[:COLOURS]
    ]
    y = fitted(point.y for line in lines for point in line.points if point)
    return Plot("Round", metric, fitted(rounds, least_step=1), y, lines)


def price_plot(report: Report, curve: Curve) -> Plot | None:
    metric, places = report.measures.main, {entry.name: place for place, entry in enumerate(report.entries)}
    routes = [
        Point(
            one.cost, value, f"{describe_stages(one.stages)}: {metric} {number(value)} for {term(one.cost)}"
        )
        for one in offers(curve)
        if (value := one.metrics.get(metric)) is not None
    ]
    alone = [
        Line(
            one.node, [Point(one.price, value, f"{one.node}: {metric} {number(value)} for {term(one.price)}")]
        )
        for one in sorted(curve.single_nodes, key=lambda one: places.get(one.node, len(places)))
        if (value := one.metrics.get(metric)) is not None
    ]
    points = [*routes, *(point for line in alone for point in line.points if point)]
    x, y = fitted([0, *(point.x for point in points)]), fitted(point.y for point in points)
    line = Line("the best route for each budget", sorted(routes))
    return Plot("The cost of a row", metric, x, y, [line], alone) if routes else None


def offers(curve: Curve) -> list[Offer]:
    """Without those that only repeat a smaller budget's."""
    different: dict[tuple[str, str], Offer] = {}
    for offer in curve.routes:
        different.setdefault((term(offer.cost), describe_stages(offer.stages)), offer)
    return list(different.values())


def describe_stages(stages: Sequence[PlannedStage]) -> str:
    first, *later = (" + ".join(stage.nodes) for stage in stages)
    shares = (f"{stage.share:.0%}" if stage.share >= 0.0095 else "under 1%" for stage in stages[1:])
    return first + "".join(f", then {nodes} ({share})" for nodes, share in zip(later, shares, strict=True))

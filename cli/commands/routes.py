"""`meritnet routes`: a task's route, how good it has been, and what other budgets would buy."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from meritnet.cli.output import align, number, print_json
from meritnet.cli.route_tables import amount, curve_table, describe_share, name_of
from meritnet.coordinator.api.routes import DAYS, RouteReport, Seen, route_reports
from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.domain.routes import Plan
from meritnet.protocol.text import counted, printable, short

SOURCES = ("rounds", "checks", "feedback")


def run_routes(config: Path, task: str | None, as_json: bool) -> None:
    for place, report in enumerate(route_reports(load_config(config), task)):
        if as_json:
            print_json(report.model_dump())
        else:
            print("\n" * bool(place) + "\n\n".join("\n".join(lines) for lines in _paragraphs(report)))


def _paragraphs(report: RouteReport) -> Iterator[list[str]]:
    if report.route is None or report.metric is None:
        yield [f"{report.task}: {report.conclusion}"]
        return
    yield _todays_route(report, report.route)
    yield _quality(report, report.route)
    if report.suspended:
        yield ["Suspended:"] + [
            f"  {name_of(one.node, report.names)} ({short(one.node)}), since {one.since}, "
            f"at least until {one.until}: {printable(one.evidence)}"
            for one in report.suspended
        ]
    yield curve_table(report, report.metric, report.names, report.budget)


def _todays_route(report: RouteReport, plan: Plan) -> list[str]:
    rows = [["stage", "node", "id", "price", "is asked about"]]
    for place, stage in enumerate(plan.stages, 1):
        asked = f"{describe_share(stage.share)} of the rows" if stage.share else "second opinions only"
        rows += [
            [str(place), name_of(node, report.names), short(node), amount(report.prices.get(node, 0)), asked]
            for node in stage.nodes
        ]
    costs = f"costs about {amount(plan.cost)} a row, of a budget of {amount(report.budget)}"
    return [f"{report.task}: today's route {costs}", *align(rows, {1, 2, 4})]


def _quality(report: RouteReport, plan: Plan) -> list[str]:
    def cells(seen: Mapping[str, Seen]) -> Iterator[str]:
        for one in map(seen.get, SOURCES):
            yield f"{number(one.value)} ({counted(one.rows, 'row')})" if one else "-"

    rows = [["", *SOURCES], ["the network", *cells(report.network)]]
    rows += [[name_of(node, report.names), *cells(seen)] for node, seen in report.nodes.items()]
    heading = f"The {report.metric} in rounds, and in the checks and feedback of the last {DAYS} days:"
    note = "  A node of a later stage is measured mostly on the harder rows, so it looks worse than it is."
    return [heading, *align(rows, {0, 1, 2, 3}), *[note] * (len(plan.stages) > 1)]

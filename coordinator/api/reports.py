"""What `meritnet report` reads. It only reads the ledger, so the coordinator may be running."""

import logging

from meritnet.coordinator.api.routes import route_reports
from meritnet.coordinator.api.statements import When, as_period
from meritnet.coordinator.audit.statement import results_in_period
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.runtime.watermark import ledger_lag
from meritnet.coordinator.scoring.joint.curve import Curve
from meritnet.coordinator.web.report.content import Report, renamed
from meritnet.coordinator.web.report.of_rounds import report_on_rounds
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.result import Result
from meritnet.protocol.text import counted, listed, printable, quoted

log = logging.getLogger("meritnet.report")


def report_on_task(config: Config, task: str, since: When, until: When) -> Report:
    first, last = as_period(since, until)
    with config.ledger_location.read() as ledger:
        if lag := ledger_lag(config, ledger):
            log.warning("%s, so a report from it may lack later rounds", lag)
        with ledger.transaction():
            names = list(dict.fromkeys([*(one.name for one in config.task), *ledger.results.tasks()]))
            if task not in names:
                raise UsageError(f"there is no task {quoted(task)}; the tasks are {listed(names)}")
            results, warnings = _read(ledger, task, results_in_period(ledger, first, last))
            is_current = bool(results) and results[-1].sequence == ledger.results.last_judged(task)
            transform = _transform(ledger, results[-1]) if results else None
    if not results:
        when = "in this period" if first or last else "yet"
        raise UsageError(f"the task {quoted(task)} has no scored round {when}, so there is nothing to report")
    if any(one.name == task and not one.label for one in config.task):
        warnings.append(
            "This task has no labels. A figure says how near a node is to the others, not to the truth."
        )
    # The curve is made from the latest labels themselves, with no noise.
    may_have_curve = is_current and not any(result.privacy for result in results)
    curve = _curve(config, task) if may_have_curve else None
    # Rounds overlap if labels come later. Of a task that is no longer configured, that is not known.
    in_time = all(one.time or one.labels_file for one in config.task if one.name == task)
    return report_on_rounds(results, warnings, curve, in_time, transform)


def _read(ledger: Ledger, task: str, period: range) -> tuple[list[Result], list[str]]:
    """Oldest first, and why earlier ones were left out."""
    results: list[Result] = []
    lines, why, first = 0, None, None
    for sequence, _ in ledger.results.judged(task, period.stop):
        if sequence not in period:
            break
        result = ledger.results.get(sequence)
        measured_by = _measured_by(ledger, result)
        if measured_by != (first := first or measured_by):
            why = "earlier ones were scored in another way"
        elif len(results) >= limits.MAX_REPORT_ROUNDS or lines >= limits.MAX_REPORT_LINES:
            why = "one report has no room for more"
        if why:
            return results[::-1], [f"This covers only the last {counted(len(results), 'round')}: {why}."]
        results.append(result)
        lines += len(result.nodes)
    return results[::-1], []


def _measured_by(ledger: Ledger, result: Result) -> tuple[object, ...]:
    return result.kind, result.rules.pay_by, result.rules.skill, result.loss, _transform(ledger, result)


def _transform(ledger: Ledger, result: Result) -> str | None:
    stored = ledger.rounds.find(result.task, result.round)
    return (ledger.rounds.rules(stored).model_extra or {}).get("transform") if stored else None


def _curve(config: Config, task: str) -> Curve | None:
    if not any(one.name == task and one.customers and not one.private_scores for one in config.task):
        return None
    [routes] = route_reports(config, task)
    names = {node: printable(name) for node, name in routes.names.items()}
    return renamed(routes, names) if routes.routes and any(routes.prices.values()) else None

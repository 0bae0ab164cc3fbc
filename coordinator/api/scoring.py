"""`score`."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.offline.annotators import with_annotators_split
from meritnet.coordinator.offline.left_out import collecting_left_out
from meritnet.coordinator.offline.level_columns import unstacked, with_levels_of_columns
from meritnet.coordinator.offline.logged_tables import Inputs, with_logs_read
from meritnet.coordinator.offline.models import find_models, name_files
from meritnet.coordinator.offline.options import (
    SCORE_KEYS,
    ScoreOptions,
    refuse_unused_keys,
    task_from_options,
)
from meritnet.coordinator.offline.pricing import Pricing
from meritnet.coordinator.offline.scoring import score_predictions
from meritnet.coordinator.web.report.file import check_report_file, write_report
from meritnet.coordinator.web.report.of_files import report_on_files
from meritnet.coordinator.web.report.page import notebook_table
from meritnet.coordinator.web.report.paths import PathHider
from meritnet.protocol.errors import BadOption, MeritnetError, UsageError
from meritnet.protocol.files import as_path, refuse_if_taken, write_new
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.transport.broker import PathLike
from meritnet.tables.labelled_files import usual_label
from meritnet.tables.source import as_source
from meritnet.tables.suffixes import is_other_than_csv

log = logging.getLogger("meritnet.score")


class Scores(dict[str, Any]):
    """A plain dict, which a notebook shows as a table."""

    def _repr_html_(self) -> str | None:
        try:
            return notebook_table(report_on_files(self, PathHider([])))
        except (MeritnetError, LookupError):  # its owner has changed it
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # so that a pickle opens without meritnet


def score(
    truth: Any,
    predictions: Mapping[str, Any] | Sequence[PathLike] = (),
    *,
    label: str | Sequence[str] | None = None,
    id: str | Sequence[str] | None = None,
    prediction: str | Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    cluster: str | None = None,
    time: str | None = None,
    known_at: str | None = None,
    consensus: PathLike | None = None,
    prices: Mapping[str, float] | None = None,
    budget_per_row: float | None = None,
    report: PathLike | None = None,
    **keys: Any,
) -> dict[str, Any]:
    """Rank predictions as one round would, with no broker. Returns what `meritnet score --json` prints.

    `truth` is a table: a path, a data frame or a dict of columns. `predictions` has a table or an array for each
    model's name, or is a list of paths. Tables are joined by the column or columns that `id` names, or by one named
    "id", and otherwise by position. `prediction` names the column to score, or one for each value of an answer.
    A folder is one model. Without `predictions`, the models are columns of `truth`.
    The logs of lm-evaluation-harness and Inspect hold their own labels, so `truth` may be the first of them.
    None, NaN and an absent id leave a row unanswered.
    `keys` are those of a task that bear on one round's scores and pay, such as `kind`, `baseline` or
    `pay_by`; any other is refused. With `consensus`, the joint answer to the rows without a label is written to that
    CSV file, which must be new. Predictions that cannot be scored get the status `invalid`.

    `prices` has each model's price for a row. The result then has `routes`, which say what several budgets buy,
    and `consensus` follows the best route whose mean cost is within `budget_per_row`, if that is given.

    `report` is a new HTML file, for a page that compares the models. In a notebook, the result shows as a table.
    """
    refuse_unused_keys(keys, SCORE_KEYS, "on the scores of ready predictions")
    source = as_source(truth, "truth")
    if not isinstance(predictions, Mapping):
        if not isinstance(predictions, list | tuple) or not all(
            isinstance(one, str | os.PathLike) for one in predictions
        ):
            raise UsageError('name each model\'s predictions, as in {"forest": predictions}')
        predictions = name_files(map(as_path, predictions))
    out = None if consensus is None else as_path(consensus)
    if out:
        refuse_if_taken(out)
    if out and is_other_than_csv(out):
        raise BadOption("consensus", f"writes CSV, so name it {out.with_suffix('.csv')}")
    if page := None if report is None else as_path(report):
        check_report_file(page, "report")
        if out and out.resolve() == page.resolve():
            raise BadOption("report", "must not be the file of the consensus")
    given = {key: value for key, value in keys.items() if value is not None}
    given["label"] = list(label) if isinstance(label, tuple) else label
    options = ScoreOptions(
        _columns(id, "id"),
        _columns(prediction, "prediction"),
        {str(column): _texts(values) for column, values in (where or {}).items()},
        _columns(by, "by"),
        cluster,
        time,
        known_at,
    )
    named = {str(name): one for name, one in predictions.items()}
    source, named, options, given = with_logs_read(Inputs(source, named, options, given))
    given["label"] = given["label"] or usual_label(source)
    if not given["label"]:
        raise BadOption("label", "is missing; name the truth's column of labels")
    if isinstance(given.get("baseline"), str):
        given["baseline"] = _encodable(given["baseline"])
    task = task_from_options(source, **{"smoothing": 1} | given)
    task, tables = (task, named) if options.columns else unstacked(task, named)
    task = with_levels_of_columns(task, tables, options)
    tables = with_annotators_split(task, tables, options)
    models = {_encodable(name): one for name, one in find_models(task, tables, options).items()}
    if isinstance(prices, Mapping):
        prices = {_encodable(name): price for name, price in prices.items()}
    pricing = Pricing.read(prices, budget_per_row, list(models))
    with collecting_left_out() as left_out:
        result, answers = score_predictions(task, models, options, out is not None, pricing)
    if out and not (result.consensus and result.consensus.voters):
        log.warning("%s is not written, since no model has a valid answer", out)
    elif out:
        write_new(out, answers.encode())
    record = Scores(result.to_record())
    if page:
        paths = [Path(one) for one in (truth, *predictions.values()) if isinstance(one, str | os.PathLike)]
        paths += [Path(name) for name in models if Path(name).is_absolute()]  # as a log may name its model
        settings = list(_settings(task, options))
        write_report(page, report_on_files(record, PathHider(paths), settings, left_out, options.in_time))
        log.info("the report is in %s", page)
    return record


def _settings(task: TaskConfig, options: ScoreOptions) -> Iterator[str]:
    """What a report's reader must know about the options."""
    yield f"The true values are in the {'columns' if task.label[1:] else 'column'} {listed(map(quoted, task.label))}."
    for column, values in options.where.items():
        yield f"Only rows whose {quoted(column)} is {'one of ' * (len(values) > 1)}{listed(values)} are scored."
    if transform := task.kind_settings.keys.get("transform"):
        yield f"Labels and answers are compared after the transform {transform}."
    if options.cluster:
        yield f"Rows with the same {quoted(options.cluster)} are one cluster."
    elif options.time:
        yield "Forecasts that are close in time err alike, so a stretch of time is one cluster."
    if options.time:
        known = f"labels that were known ({quoted(options.known_at)})" if options.known_at else "rows from"
        yield f"The joint answer learns only from {known} before each {quoted(options.time)}."


def _encodable(name: object) -> str:
    """A file's name need not be valid Unicode, and a model's must."""
    return str(name).encode(errors="backslashreplace").decode()


def _texts(values: object) -> list[str]:
    many = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return list(map(str, many))


def _columns(given: object, key: str) -> list[str]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str | int) for name in names):
        raise BadOption(key, "must be the name of a column, or a list of names")
    return list(map(str, names))

"""Evaluation tools' logs, sorted by model, with the tool's verdict on each question."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from meritnet.coordinator.offline.forecasts import read_each
from meritnet.coordinator.offline.models import name_files
from meritnet.coordinator.offline.options import ScoreOptions
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.tables.eval_logs import EvalLog, Judged, Sample, read_eval_log
from meritnet.tables.source import Source

log = logging.getLogger("meritnet.score")

TASK, FILTER = "task", "filter"


class Question(NamedTuple):
    task: str
    id: str
    epoch: int


@dataclass(frozen=True)
class Answered:
    sample: Sample
    judged: Judged | None  # None if the tool could not score it


Run = dict[Question, Answered]


def logs_by_model(
    files: Mapping[str, list[Path]], sources: Mapping[str, Any]
) -> dict[str, list[EvalLog] | UsageError]:
    """Named as the logs say, unless the caller has chosen a name, or two runs of one model are compared."""
    found: dict[str, list[EvalLog] | UsageError] = {}
    named: list[tuple[str, str, EvalLog]] = []
    for name, own in files.items():
        if isinstance(logs := read_each(own, lambda path: read_eval_log(Path(str(path)))), UsageError):
            found[name] = logs
            continue
        is_chosen = name not in (*name_files([sources[name]]), str(sources[name]))
        is_one = len({one.model for one in logs.values()}) == 1
        keeps_name = is_one and (
            is_chosen or (sources[name].is_dir() and not any(map(_says_model, logs.values())))
        )
        latest: dict[tuple[str, str], EvalLog] = {}
        for one in sorted(logs.values(), key=lambda one: one.created):
            model = name if keeps_name else one.model or (name if len(own) == 1 else one.path.stem)
            if earlier := latest.get((model, one.task)):
                log.warning("%s is left out, since %s is a later run", earlier.path, one.path.name)
            latest[model, one.task] = one
        named += [(name, model, one) for (model, _), one in latest.items()]
    times = Counter((model, one.task) for _, model, one in named)
    repeated = {model for (model, _), count in times.items() if count > 1}
    grouped: dict[str, list[EvalLog]] = {}
    for name, model, one in named:
        is_alone = len({other for given, other, _ in named if given == name}) == 1
        grouped.setdefault(
            (name if is_alone else f"{name}/{model}") if model in repeated else model, []
        ).append(one)
    return {**grouped, **found}


def _says_model(one: EvalLog) -> bool:
    return one.model != one.path.absolute().parent.name


def runs_of(
    logs: Mapping[str, list[EvalLog] | UsageError], options: ScoreOptions
) -> dict[str, Run | UsageError]:
    every = [one for own in logs.values() if isinstance(own, list) for one in own]
    tasks = {one.task for one in every} - {""}
    metrics: dict[str, str] = {}  # by task, so that all models are judged alike
    runs: dict[str, Run | UsageError] = {}
    for name, own in logs.items():
        if isinstance(own, UsageError):
            runs[name] = own
            continue
        # A file that was renamed no longer says its task.
        by_path: dict[Source, EvalLog] = {
            one.path: replace(one, task=one.task or (min(tasks) if len(tasks) == 1 else "log")) for one in own
        }
        wanted = [path for path, one in by_path.items() if one.task in options.where.get(TASK, [one.task])]
        parts = read_each(wanted, lambda path, known=by_path: _run(known[path], options, metrics))  # type: ignore[misc]
        if not wanted:
            parts = UsageError(f"its tasks are {listed(one.task for one in own)}")
        runs[name] = (
            parts
            if isinstance(parts, UsageError)
            else {key: one for part in parts.values() for key, one in part.items()}
        )
    return runs


def _run(one: EvalLog, options: ScoreOptions, metrics: dict[str, str]) -> Run:
    samples = one.samples
    if (
        len(filters := list(dict.fromkeys(str(sample.fields.get(FILTER)) for sample in samples))) > 1
        and "doc_id" in samples[0].fields
    ):
        if len(kept := [name for name in filters if name in options.where.get(FILTER, ())]) != 1:
            way_out = f"choose one, as with --where {quoted(f'{FILTER}={filters[0]}')}"
            raise UsageError(f"{one.path} has the filters {listed(filters)}; {way_out}")
        samples = [sample for sample in samples if sample.fields[FILTER] == kept[0]]
    names = list(dict.fromkeys(name for sample in samples for name in sample.judged))
    usable = [
        name
        for name in names
        if all(sample.judged[name].score in (0, 1) for sample in samples if name in sample.judged)
    ]
    if not usable:
        raise UsageError(
            f"{one.path} has no score that is only right or wrong" + f", among {listed(names)}" * bool(names)
        )
    if (
        one.task not in metrics
        and not options.columns
        and len(usable) > 1
        and usable[0] not in metrics.values()
    ):
        log.info("%s: %s is scored; for %s, use --prediction", one.path, usable[0], listed(usable[1:]))
    if (metric := metrics.setdefault(one.task, [*options.columns, *usable][0])) not in usable:
        raise UsageError(
            f"{one.path} has no score {quoted(metric)} that is only right or wrong; it has {listed(usable)}"
        )
    run = {
        Question(one.task, sample.id, sample.epoch): Answered(sample, sample.judged.get(metric))
        for sample in samples
    }
    if len(run) < len(samples):
        raise UsageError(
            f"{one.path} has a sample twice, so it may hold several runs; give each its own file"
        )
    scores = [found.judged.score == 1 for found in run.values() if found.judged]
    if abs((stated := one.accuracy.get(metric, own := sum(scores) / len(scores))) - own) > 1e-9:
        log.warning(
            "%s states an accuracy of %.4f, but the mean over its samples, %.4f, is used",
            one.path,
            stated,
            own,
        )
    return run

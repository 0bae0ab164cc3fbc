"""Evaluation tools' logs as a truth and predictions. An answer is right just where the tool says that it is."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from meritnet.coordinator.offline.forecasts import source_of
from meritnet.coordinator.offline.logged_runs import (
    FILTER,
    TASK,
    Answered,
    Question,
    Run,
    logs_by_model,
    runs_of,
)
from meritnet.coordinator.offline.models import name_files
from meritnet.coordinator.offline.options import ScoreOptions
from meritnet.coordinator.scoring.kinds.inference import keys_for_targets
from meritnet.protocol import limits
from meritnet.protocol.errors import BadOption, UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.classes import class_key
from meritnet.tables.eval_logs import Sample, logs_in
from meritnet.tables.prediction_columns import PREDICTION
from meritnet.tables.source import Frame, Source, is_same_source

TARGET, ID, EPOCH, QUESTION = "target", "id", "epoch", "question_of_task"
MOST_RESPELT = 0.05  # of the questions; on more, a joint answer would gain from the tool's verdicts
Models = dict[str, Any]


class Inputs(NamedTuple):
    truth: Source
    predictions: Models
    options: ScoreOptions
    keys: dict[str, Any]  # of the task


def with_logs_read(given: Inputs) -> Inputs:
    """Unchanged, if there is no log. A log in the truth's place is a model too, and the targets are the labels."""
    truth, models, options, keys = given
    holds_truth = isinstance(truth, Path) and bool(logs_in(truth))
    sources = {name: source_of(name, one) for name, one in models.items()}
    if holds_truth and not any(source and is_same_source(source, truth) for source in sources.values()):
        sources = (
            name_files([truth]) if name_files([truth]).keys().isdisjoint(models) else {str(truth): truth}
        ) | sources
    files = {name: logs_in(one) if isinstance(one, Path) else [] for name, one in sources.items()}
    if not any(files.values()):
        return given
    logs = logs_by_model({name: own for name, own in files.items() if own}, sources)
    others = {name: one for name, one in models.items() if not files[name]}
    if not others and len(options.columns) > 1:
        raise BadOption("prediction", "takes one metric or scorer of a log")
    runs = runs_of(logs, options)
    if not holds_truth:
        frames = {
            name: run if isinstance(run, UsageError) else _as_answered(name, run, options)
            for name, run in runs.items()
        }
        return Inputs(truth, frames | others, options if others else replace(options, columns=()), keys)
    if keys["label"] not in (None, TARGET, [TARGET]):
        raise BadOption("label", "has no effect, since a log holds its own targets; leave it out")
    found = _with_own_truth(truth, runs, options)
    return found._replace(
        predictions=found.predictions | others,
        keys=keys | found.keys | {key: one for key, one in keys.items() if one is not None},
    )


def _cell(key: Question, sample: Sample, name: str) -> str | None:
    own = {TASK: key.task, ID: key.id, EPOCH: key.epoch, QUESTION: f"{key.task}|{key.id}"}
    value = own.get(name, sample.fields.get(name))
    return None if value is None else str(value)


def _as_answered(name: str, run: Run, options: ScoreOptions) -> Frame | UsageError:
    """For a truth of the user's own, which the tool's verdicts do not bear on."""
    ids = [one.rpartition("=")[2] for one in options.ids] or [ID]
    columns = {
        column: [_cell(key, one.sample, column) for key, one in run.items()]
        for column in [*ids, *options.describing]
    }
    columns = {column: cells for column, cells in columns.items() if any(cells)}
    if lacking := [column for column in ids if column not in columns]:
        return UsageError(f"its samples have no field {quoted(lacking[0])}")
    return Frame(
        name, columns | {PREDICTION: [one.judged and (one.judged.answer or None) for one in run.values()]}
    )


def _with_own_truth(source: Source, runs: dict[str, Run | UsageError], options: ScoreOptions) -> Inputs:
    questions: dict[Question, Sample] = {}
    for name, run in runs.items():
        if isinstance(run, UsageError):
            continue
        if other := next(
            (key for key, one in run.items() if questions.get(key, one.sample).target != one.sample.target),
            None,
        ):
            problem = f"its sample {quoted(other.id)} has another target than in the logs before it"
            runs[name] = UsageError(
                f"{problem}, so it was asked other questions, or its choices were shuffled"
            )
        else:
            questions |= {key: one.sample for key, one in run.items() if key not in questions}
    if not questions:
        raise next(error for error in runs.values() if isinstance(error, UsageError))
    labels = {key: _short(sample.label) or "(right)" for key, sample in questions.items()}
    where = {name: values for name, values in options.where.items() if name != FILTER}
    if options.cluster is None and any(key.epoch > 1 for key in questions):
        options = replace(options, cluster=QUESTION)  # the tries of one question are not independent
    if _respelt(run for run in runs.values() if isinstance(run, dict)) > MOST_RESPELT * len(questions):
        reason = "the logs' right answers differ or are not recorded, so only the verdicts show which agree"
        options = replace(options, no_joint_answer=reason)
    ids = [TASK, ID, EPOCH]
    columns = {
        name: [_cell(key, sample, name) for key, sample in questions.items()]
        for name in [*ids, *options.describing, *where]
    }
    if lacking := [name for name, cells in columns.items() if not any(cells) and name != TARGET]:
        fields = listed([*ids, *next(iter(questions.values())).fields], 15)
        raise UsageError(f"the logs' samples have no field {quoted(lacking[0])}; they have {fields}")
    models: Models = {
        name: run
        if isinstance(run, UsageError)
        else Frame(
            name,
            {column: columns[column] for column in ids}
            | {PREDICTION: [_prediction(run.get(key), labels[key]) for key in questions]},
        )
        for name, run in runs.items()
    }
    tasks = {key.task for key in questions}
    truth = Frame(min(tasks) if len(tasks) == 1 else source.name, columns | {TARGET: list(labels.values())})
    keys = {"label": TARGET, **keys_for_targets(labels.values())}
    return Inputs(truth, models, replace(options, ids=ids, columns=(), where=where), keys)


def _respelt(runs: Iterable[Run]) -> int:
    """On how many questions the right answers agree only because `_prediction` spells them as the target."""
    spellings = defaultdict[Question, set[str]](set)
    for key, one in (item for run in runs for item in run.items()):
        if one.judged and one.judged.score:
            spellings[key].add(_letters(answer := _short(one.judged.answer)) or answer)
    return sum(len(own) > 1 or "" in own for own in spellings.values())


def _prediction(found: Answered | None, label: str) -> str | None:
    """A tool has its own rules for what matches, so the answer is respelt until ours agree with them."""
    if not (found and found.judged):
        return None
    if found.judged.score:
        return label
    answer = _short(found.judged.answer)
    return f"(wrong) {answer}" if _letters(answer) in ("", _letters(label)) else answer


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, class_key(unicodedata.normalize("NFKC", text))))


def _short(text: str) -> str:
    return text.encode(errors="replace").decode().strip()[: limits.MAX_TEXT_CHARS // 2]

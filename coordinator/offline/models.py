"""Which models there are, and what they are called. One file may hold several."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.offline.forecasts import is_folder, source_of
from meritnet.coordinator.offline.loading import load_truth
from meritnet.coordinator.offline.options import ScoreOptions
from meritnet.coordinator.offline.wide import model_columns
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, share_a_name
from meritnet.tables.hub_files import is_hub_file, split_by_model
from meritnet.tables.prediction_columns import PREDICTION
from meritnet.tables.source import Source, is_same_source


def find_models(task: TaskConfig, given: Mapping[str, Any], options: ScoreOptions) -> dict[str, Any]:
    """By name. With nothing given, they are columns of the truth."""
    sources = {name: source for name, one in given.items() if (source := source_of(name, one))}
    own = [name for name, source in sources.items() if is_same_source(source, task.data)]
    if given and not (len(options.columns) > 1 or (own and not options.columns)):
        return _with_hubs_split(given, sources)
    if any(is_folder(name, source) or is_hub_file(source) for name, source in sources.items()):
        return _with_hubs_split(given, sources)
    task = task.model_copy(update={"baseline": []})  # it may be one of the models
    joiner = load_truth(task, options)
    table, form = joiner.dataset.table, joiner.dataset.kind.form
    # Several columns may as well be the parts of one answer.
    names_parts = len(options.columns) in (0, form.width) or {*form.find_columns(options.columns)} != {None}
    is_one = form.shape and names_parts
    if is_one or (not options.columns and table.match(PREDICTION)):
        return dict(given) or name_files([task.data])
    if not (columns := list(options.columns)):
        # On the few rows that a filter leaves, a good model would look like a copy of the truth.
        whole = load_truth(task, replace(options, ids=(), where={})) if options.where else joiner
        columns = model_columns(whole, options, 2 if given else 1)
    if share_a_name(columns, task.label) and (own or not given):
        raise UsageError(f"--prediction names the label, {listed(task.label)}, which is no model")
    if not given:
        if not columns:
            others = listed(name for name in joiner.dataset.features if joiner.may_be_answers(name))
            way_out = (
                f"say which of {others} are models, each with --prediction" if others else "name their files"
            )
            raise UsageError(f"there are no predictions to score; {way_out}")
        return dict(joiner.read_columns(task.data, columns))
    models: dict[str, Any] = {}
    for name, value in given.items():
        found = {name: value}
        if columns and name in (sources if options.columns else own):
            with suppress(UsageError):  # it is reported as one invalid model
                files = joiner.read_columns(sources[name], columns)
                found = {f"{name}/{column}" if len(given) > 1 else column: files[column] for column in files}
        models |= found
    return models


def _with_hubs_split(given: Mapping[str, Any], sources: Mapping[str, Source]) -> dict[str, Any]:
    models: dict[str, Any] = {}
    for name, value in given.items():
        parts: Mapping[str, Any] = {}
        with suppress(UsageError):  # it is reported when it is read as one model
            parts = split_by_model(sources[name]) if name in sources else {}
        is_clear = parts.keys().isdisjoint([*given, *models])
        models |= {one if is_clear else f"{name}/{one}": parts[one] for one in parts} or {name: value}
    return models


def name_files(paths: Iterable[Source]) -> dict[str, Any]:
    """By their stems, where those differ. A folder keeps its whole name."""
    paths = list(paths)
    if any(is_folder("", path) for path in paths):  # as `model-output/*` gives
        paths = [path for path in paths if path.name.lower() != "readme.md"]
    stems = {
        path: path.resolve().name
        if is_folder("", path)
        else path.name.removesuffix(".gz").rpartition(".")[0] or path.name
        for path in paths
    }
    times = Counter(stems.values())
    return {stem if times[stem] == 1 else str(path): path for path, stem in stems.items()}

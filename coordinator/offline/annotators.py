"""An export of Label Studio with several annotators, as one model for each of them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.offline.forecasts import source_of
from meritnet.coordinator.offline.loading import load_truth
from meritnet.coordinator.offline.options import ScoreOptions
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, share_a_name
from meritnet.tables.label_studio_table import GROUND_TRUTH
from meritnet.tables.labelled_files import annotators_in
from meritnet.tables.source import is_same_source


def with_annotators_split(
    task: TaskConfig, given: Mapping[str, Any], options: ScoreOptions
) -> dict[str, Any]:
    """With nothing given, the truth's own annotators are scored, against one of them or against the stars."""
    models, joiner = dict[str, Any](), None
    for name, value in (given or {"": task.data}).items():
        path = source_of(name, value)
        people = annotators_in(path) if isinstance(path, Path) and not options.columns else []
        is_truth = bool(path and people and is_same_source(path, task.data))
        if is_truth and not share_a_name(task.label, [*people, GROUND_TRUTH]):
            # Where they agree, all would be right, and the other rows have no label.
            columns = listed([GROUND_TRUTH, *people])
            raise UsageError(
                f"{path} needs a truth to score its annotators against; set --label to one of {columns}"
            )
        people = [one for one in people if not (is_truth and share_a_name([one], task.label))]
        found = {name: value} if given else {}
        if path and len(people) > (not is_truth):
            joiner = joiner or load_truth(task.model_copy(update={"baseline": []}), options)
            with suppress(UsageError):  # it is reported as one invalid model
                files = joiner.read_columns(path, people)
                found = {f"{name}/{one}" if len(given) > 1 else one: files[one] for one in files}
        models |= found
    return models

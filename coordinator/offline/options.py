"""What the commands that work on tables alone have in common."""

import logging
import re
from collections.abc import Mapping, Set
from typing import Any

import pydantic

from meritnet.coordinator.config.file import describe_problem
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.protocol.errors import BadOption, UsageError
from meritnet.tables.source import Source

log = logging.getLogger("meritnet.data")

# The keys of a task that take effect without a coordinator. Any other is refused, also one that is added later.
_TABLE_KEYS = {"name", "label", "id", "drop", "text", "missing", "decimal"}
_ANSWER_KEYS = {"kind", "classes", "positive", "quantiles", "separator"}
METRIC_KEYS = {"average", "loss", "baseline", "pay_by", "skill"}
_PAY_KEYS = {
    "reward",
    "pay_for",
    "smoothing",
    "luck_sigmas",
    "power",
    "top",
    "max_weight",
    "discount_duplicates",
}
SCORE_KEYS = _TABLE_KEYS | _ANSWER_KEYS | METRIC_KEYS | _PAY_KEYS
TRIAL_KEYS = _TABLE_KEYS | _ANSWER_KEYS | METRIC_KEYS | {"files", "date_order", "share_ids"}


def refuse_idle_keys(keys: Mapping[str, Any], used: Set[str], where: str) -> None:
    for key, value in keys.items():
        if value is not None and key in TaskConfig.model_fields and key not in used:
            raise BadOption(key, f"has no effect {where}; leave it out")


def task_name(source: Source) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", source.name.split(".")[0]).strip("-")[:64] or "task"


def task_from_options(data: Source, /, **keys: Any) -> TaskConfig:
    """A task as if these options stood in a configuration."""
    given = {key: value for key, value in keys.items() if value is not None}
    try:
        return TaskConfig.model_validate({"name": task_name(data), "data": data, **given})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        problem = "is no key of a task" if first["type"] == "extra_forbidden" else describe_problem(first)
        raise (BadOption(str(first["loc"][0]), problem) if first["loc"] else UsageError(problem)) from None


def as_one_round(task: TaskConfig) -> TaskConfig:
    """A baseline is judged in another way on few rows, so the rules must know how many there are."""
    return task.model_copy(update={"rows": "all"}) if task.baseline else task


def log_notes(source: Source, notes: list[str]) -> None:
    for note in notes:
        log.info("%s: %s", source, note)

"""What the commands that work on tables alone have in common."""

import logging
import re
from typing import Any

import pydantic

from meritnet.coordinator.config.file import describe_problem
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.protocol.errors import BadOption, UsageError
from meritnet.tables.source import Source

log = logging.getLogger("meritnet.data")


def task_name(source: Source) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", source.name.split(".")[0]).strip("-")[:64] or "task"


def task_from_options(data: Source, **keys: Any) -> TaskConfig:
    """A task as if these options stood in a configuration."""
    given = {key: value for key, value in keys.items() if value is not None}
    try:
        return TaskConfig.model_validate({"name": task_name(data), "data": data, **given})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        problem = "is no key of a task" if first["type"] == "extra_forbidden" else describe_problem(first)
        raise (BadOption(str(first["loc"][0]), problem) if first["loc"] else UsageError(problem)) from None


def log_notes(source: Source, notes: list[str]) -> None:
    for note in notes:
        log.info("%s: %s", source, note)

"""What the commands that work on files alone have in common."""

import logging
import re
from pathlib import Path
from typing import Any

import pydantic

from meritnet.coordinator.config.file import describe_problem
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.protocol.errors import UsageError

log = logging.getLogger("meritnet.data")


def task_name(path: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", path.name.split(".")[0]).strip("-")[:64] or "task"


def task_from_options(data: Path, **keys: Any) -> TaskConfig:
    """A task as if these options stood in a configuration."""
    given = {key: value for key, value in keys.items() if value is not None}
    try:
        return TaskConfig.model_validate({"name": task_name(data), "data": data, **given})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        flag = f"--{str(first['loc'][0]).replace('_', '-')} " if first["loc"] else ""
        raise UsageError(flag + describe_problem(first)) from None


def log_notes(path: Path, notes: list[str]) -> None:
    for note in notes:
        log.info("%s: %s", path, note)

"""What the commands that work on tables alone have in common."""

import logging
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import pydantic

from meritnet.coordinator.config.file import describe_problem
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.scoring.kinds import SETTING_TYPES
from meritnet.coordinator.tasks.rules import PAY_KEYS
from meritnet.protocol.errors import BadOption, UsageError
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.tables.source import Source

log = logging.getLogger("meritnet.data")

# The keys of a task that take effect without a coordinator. Any other is refused, also one that is added later.
_TABLE_KEYS = {"name", "label", "id", "drop", "text", "missing", "decimal"}
_ANSWER_KEYS = {"kind", *SETTING_TYPES}
# A kind's setting that does not shape the answers can only bear on how they are measured.
METRIC_KEYS = {"loss", "baseline", "pay_by", "skill", *SETTING_TYPES.keys() - AnswerForm.model_fields.keys()}
SCORE_KEYS = _TABLE_KEYS | _ANSWER_KEYS | METRIC_KEYS | PAY_KEYS
TRIAL_KEYS = _TABLE_KEYS | _ANSWER_KEYS | METRIC_KEYS | {"files", "date_order", "share_ids"}


@dataclass(frozen=True)
class ScoreOptions:
    """Those of `score` that are no keys of a task."""

    ids: Sequence[str] = ()  # to join by; `ours=theirs` if the predictions have another name for one
    columns: Sequence[str] = ()  # to score
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the values of the rows to keep
    by: Sequence[str] = ()
    cluster: str | None = None
    time: str | None = None
    known_at: str | None = None
    no_joint_answer: str | None = None  # why these models' answers cannot be combined

    @property
    def in_time(self) -> bool:
        """Whether the clusters are stretches of time."""
        return bool(self.time and not self.cluster)

    @property
    def describing(self) -> list[str]:
        """The columns that say something about a row, in the truth or in the predictions."""
        return list(dict.fromkeys(filter(None, [*self.by, self.cluster, self.time, self.known_at])))


def refuse_unused_keys(keys: Mapping[str, Any], used: Set[str], where: str) -> None:
    for key, value in keys.items():
        if value is not None and key in TaskConfig.model_fields and key not in used:
            raise BadOption(key, f"has no effect {where}; leave it out")


def task_from_options(data: Source, /, **keys: Any) -> TaskConfig:
    """A task as if these options stood in a configuration."""
    given = {key: value for key, value in keys.items() if value is not None}
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", data.name.split(".")[0]).strip("-")[:64] or "task"
    try:
        return TaskConfig.model_validate({"name": name, "data": data, **given})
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

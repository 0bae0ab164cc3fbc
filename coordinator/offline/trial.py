"""Local rows as a round would send them, and what a round would make of a model's answer to them."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from meritnet.coordinator.datasets.dataset import build_dataset, read_options
from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.offline.inspection import find_files_columns
from meritnet.coordinator.offline.options import (
    METRIC_KEYS,
    TRIAL_KEYS,
    as_one_round,
    log_notes,
    refuse_unused_keys,
    task_from_options,
)
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.kinds import SETTING_TYPES, UNLABELLED_KIND
from meritnet.coordinator.scoring.settlement import settle
from meritnet.coordinator.tasks.loss import loss_of
from meritnet.coordinator.tasks.rules import make_rules
from meritnet.protocol import limits
from meritnet.protocol.clients.public_data import settings_beside
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.result import Result
from meritnet.protocol.wire.columns import Array
from meritnet.tables.reader import read_table
from meritnet.tables.source import as_source

log = logging.getLogger("meritnet.node")


class Trial:
    def __init__(self, table_or_path: Any, keys: Mapping[str, Any]) -> None:
        refuse_unused_keys(keys, TRIAL_KEYS, "in a trial of one model")
        data = as_source(table_or_path, "data")
        given = {key: value for key, value in keys.items() if value is not None}
        if downloaded := settings_beside(data) if isinstance(data, Path) else None:
            log.info("%s is read and scored by the settings of the task that it came from", data)
            # A coordinator must not be able to set any other key here, such as a `loss` to run.
            known = {*type(downloaded).model_fields, *SETTING_TYPES}
            given = {key: value for key, value in downloaded.fields().items() if key in known} | given
            if given.pop("pays_by_own_loss") and "loss" not in given:
                log.warning(
                    "that task pays by its operator's own loss, so its round scores will differ from this one; "
                    "ask the operator for the function, and give it with --loss"
                )
        task = as_one_round(task_from_options(data, **{"smoothing": 1} | given))
        self.shares_ids: bool = given.get("share_ids", True)
        if not task.label:
            refuse_unused_keys(keys, TRIAL_KEYS - METRIC_KEYS, "without a label to score against")
        if not task.label and task.stated_kind is None:
            task = task.model_copy(update={"kind": UNLABELLED_KIND})
        table = read_table(data, read_options(task))
        files = task.files if downloaded else task.files or find_files_columns(table, table.columns)
        self.task, self._loss = task, loss_of(task)
        self.dataset = build_dataset(task.model_copy(update={"files": files}), table)
        log_notes(data, self.dataset.notes)
        rows = np.flatnonzero((has_label(self.dataset.labels) | (not task.label)) & self.dataset.has_baseline)
        if not len(rows):
            raise UsageError(f"{data} has no row with both a label and a baseline")
        self.rows = rows[: limits.MAX_ROUND_ROWS]
        if len(self.rows) < len(rows):
            most = f"the first {len(self.rows):,} of its {len(rows):,} rows"
            log.warning("%s: only %s are tried, since a round may have no more", data, most)

    def score(self, predictions: Array) -> Result:
        rules = make_rules(self.task, self.dataset, loss=self._loss)
        submissions = {"model": Submission("model", "model", predictions=predictions)}
        return settle(rules, self.dataset.truth(self.rows), submissions, Context(loss=self._loss)).result

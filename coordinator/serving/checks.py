"""Labelled rows that are sent as jobs: a few as a routine, and a burst while a node is under suspicion."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from meritnet.coordinator.domain.requests import day_of
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.serving.monitor import MOST_CHECKS
from meritnet.coordinator.tasks.samplers import RowSampler
from meritnet.protocol import limits
from meritnet.protocol.clients.request_rows import size_of
from meritnet.protocol.wire.columns import Array

log = logging.getLogger("meritnet.coordinator")

MOST_AT_ONCE = 50
MOST_OWED = 20  # routine checks that may be saved up, or that a burst takes the place of
HEAD_START = 0.2  # of the day's routine checks may be sent ahead of the clock


@dataclass(frozen=True)
class Checks:
    columns: dict[str, Array]
    labels: Array
    size: int  # in bytes
    to_stage: int  # the last that all of them go to, however sure the stages before it are


class CheckSource:
    def __init__(self, ledger: Ledger, random: np.random.Generator) -> None:
        self.burst_stage: int | None = None  # of the last node that is under suspicion, if any is
        self.most_cost = self.last_stage = 0  # of a check on the present route
        self._ledger, self._random = ledger, random
        self._sampler: RowSampler | None = None
        self._day, self._day_share = "", 0.0
        self._today = self._routine_today = 0
        self._owed = 0.0
        self._rows_left = 0.0  # when they were last counted. Rounds may have taken some since

    @property
    def left_today(self) -> int | None:
        """None if the task sends no checks."""
        if self._sampler is None or not (config := self._sampler.task.config).sends_checks:
            return None
        return max(0, config.checks_per_day - self._today) // self._weight if self._rows_left else 0

    @property
    def _weight(self) -> int:
        """A dear check counts as several, so that what a day's checks can cost is known beforehand."""
        most = limits.CHECK_BUDGETS * self._sampler.task.config.budget_per_row if self._sampler else 0
        return max(1, math.ceil(self.most_cost / most)) if most else 1

    @property
    def is_available(self) -> bool:
        return bool(self.left_today)

    def follow(self, sampler: RowSampler, wall: float) -> None:
        if sampler is not self._sampler:
            self._rows_left = sampler.rows_for_checks()
        self._sampler, self._day_share = sampler, wall % 86_400 / 86_400
        if (day := day_of(wall)) != self._day:
            self._day = day
            self._today, self._routine_today = self._ledger.routes.checks_since(sampler.task.name, day)

    def count_customers_rows(self, rows: int) -> None:
        if self._sampler:
            self._owed = min(self._owed, MOST_OWED) + self._sampler.task.config.check_share * rows

    def among(self, rows: int) -> Checks | None:
        """Those for a job of so many rows. Chance decides, or a node could count its way to the next."""
        if (self.burst_stage is None and self._owed < 1) or not self.is_available:
            return None
        assert self._sampler is not None
        config = self._sampler.task.config
        if self.burst_stage is not None:
            return self.draw(self._random.binomial(rows, 1 / 2), self.burst_stage)
        so_far = config.checks_per_day / 2 * min(1, self._day_share + HEAD_START)
        count = int(min(self._owed, (so_far - self._routine_today) / self._weight, (rows + 1) // 2))
        is_due = self._random.random() < 2 * config.check_share * rows
        # Half of them go to the end of the route, since few would reach a late stage by themselves.
        return self.draw(count * is_due, self.last_stage * int(self._random.integers(2)), is_routine=True)

    def draw(self, count: int, to_stage: int = 0, is_routine: bool = False) -> Checks | None:
        """They are stored as used before it returns. Routine ones leave enough of the kept rows for a burst."""
        if (count := min(count, MOST_AT_ONCE, self.left_today or 0)) < 1 or self._sampler is None:
            return None
        for_bursts = min(self._sampler.most_kept, MOST_CHECKS) * is_routine
        if self._rows_left > for_bursts:
            self._rows_left = self._sampler.rows_for_checks()
        if (count := int(min(count, self._rows_left - for_bursts))) < 1:
            return None
        dataset, rows = self._sampler.task.dataset, self._sampler.draw_checks(self._random, count)
        while len(rows):
            columns = {name: dataset.take(name, rows) for name in dataset.features}
            if (size := size_of(columns)) <= limits.MAX_REQUEST_BYTES:
                break
            rows = rows[: len(rows) // 2]
        else:
            return None
        name, counted = self._sampler.task.name, len(rows) * self._weight
        with self._ledger.transaction():
            self._ledger.routes.add_checks(name, self._day, dataset.keys[rows], is_routine, counted)
        self._sampler.pool.seen[rows] = True
        self._rows_left -= len(rows)
        if not self._rows_left:
            log.warning("%s: no labelled row is left for checks, so no node can be suspended; add some", name)
        self._today += counted
        self._routine_today += counted * is_routine
        self._owed = max(-MOST_OWED, self._owed - len(rows))
        return Checks(columns, dataset.labels[rows], size, to_stage)

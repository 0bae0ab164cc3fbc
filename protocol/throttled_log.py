"""Reporting dropped messages without letting a flood fill the log."""

import logging
from collections import Counter

from meritnet.protocol.errors import BadMessage

QUIET_SECONDS = 10.0
REASONS_PER_PERIOD = 12


class ThrottledLog:
    def __init__(self, log: logging.Logger) -> None:
        self.counts: Counter[str] = Counter()
        self._log = log
        self._period_end = 0.0
        self._logged: set[str] = set()
        self._suppressed = 0

    def add(self, now: float, what: str, reason: BadMessage) -> None:
        self.counts[reason.kind] += 1
        if now >= self._period_end:
            if self._suppressed:
                self._log.warning("%d more messages were dropped or refused", self._suppressed)
            self._period_end, self._logged, self._suppressed = now + QUIET_SECONDS, set(), 0
        if str(reason) in self._logged or len(self._logged) >= REASONS_PER_PERIOD:
            self._suppressed += 1
        else:
            self._logged.add(str(reason))
            self._log.warning("%s: %s", what, reason)

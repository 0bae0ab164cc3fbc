"""Weighing the evidence against each node of a route.

    A node is       when                                            it becomes
    trusted         customers' rows or feedback raise an alarm,     suspect, which starts a burst of checks
                    or routine checks come near to one
    suspect         checks speak for it, or the burst is over       trusted
    either          checks raise an alarm                           guilty, and the caller suspends it if it can

Only checks can prove anything, since customers' rows may simply be harder, and a customer may be a rival.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

import numpy as np

from meritnet.coordinator.serving.signals import MEANING, MISSES, Cusum, Observed, Signal
from meritnet.protocol.wire.columns import Array

ALARM, OTHER_ALARM = (
    math.log(1e4),
    math.log(1e5),
)  # the second is for the many other tests of a confidence, so that they add few false alarms
NEAR_ALARM = math.log(100)  # below it
CLEARED, CALM = -math.log(10), 3.0  # the sum of a burst's scores, and the level that no test may be at
MOST_CHECKS = 200  # for one suspicion
LEARNT_ROWS, LEARNT_SECONDS = 300, 86_400  # for what is usual among customers' rows, after a false alarm

Rows = Literal["checks", "rows with feedback", "customers' rows"]
FEEDBACK: Rows = "rows with feedback"


@dataclass
class Test:
    """Of one signal on one sort of rows. It outlasts the route, which is fitted anew after each round."""

    nodes: tuple[str, ...]
    is_on_checks: bool
    cusum: Cusum = field(default_factory=Cusum)
    usual: Array | None = None  # in place of the signal's own, until the next field
    usual_until: float = -math.inf


@dataclass
class BadFeedback:
    """Unlike a `Test`, it never gets used to anything. Real labels are bad news, whatever their cause is."""

    cusum: Cusum = field(default_factory=Cusum)
    since: float | None = None
    evidence: str = ""

    def add(self, signal: Signal, cells: Array, wall: float) -> None:
        assert signal.scores is not None
        self.cusum.add(signal.scores, cells)
        self.cusum.level = min(self.cusum.level, 2 * ALARM)
        if self.cusum.level >= ALARM:
            self.since, self.evidence = self.since or wall, self.cusum.describe(signal, FEEDBACK)
        elif not self.cusum.level:
            self.since = None


@dataclass
class Suspicion:
    topic: str
    since: float
    evidence: str
    test: Test | None  # that raised it; None for a node that wants to return from a suspension
    score: float = 0.0  # of the checks since then
    checks: int = 0  # that were sent since then
    is_guilty: bool = False


class Monitor:
    def __init__(self) -> None:
        self.suspicions: dict[str, Suspicion] = {}  # by node
        self.feedback = defaultdict[str, BadFeedback](BadFeedback)  # by node
        self._tests: dict[Hashable, Test] = {}

    def observe(self, signals: Iterable[Signal], observed: Observed, rows: Rows, wall: float) -> None:
        alarms = defaultdict[str, list[tuple[float, Signal, Test]]](list)
        misses: dict[str, str] = {}
        scores = defaultdict[str, list[float]](list)  # of the tests that bear on each node's suspicion
        for signal in signals:
            counts = (
                signal.proves if rows == "checks" else signal.needs_labels == (observed.labels is not None)
            )
            if not counts or not len(cells := signal.read(observed)):
                continue
            if rows == FEEDBACK and signal.topic == MISSES:
                self.feedback[signal.nodes[0]].add(signal, cells, wall)
            test = self._tests.setdefault((rows, signal.key), Test(signal.nodes, rows == "checks"))
            if test.usual is not None and wall < test.usual_until:
                if test.usual.sum() < LEARNT_ROWS:
                    test.usual = test.usual + np.bincount(cells, minlength=len(test.usual))
                    continue
                signal = signal.used_to(test.usual)
            if signal.scores is None:
                continue
            is_main = signal.topic in (MISSES, MEANING) and not (signal.follows and test.is_on_checks)
            alarm = ALARM if is_main else OTHER_ALARM
            score = test.cusum.add(signal.scores, cells)
            excess, test.cusum.level = test.cusum.level - alarm, min(test.cusum.level, 2 * alarm)
            for node in signal.nodes[: signal.suspects]:
                if test.is_on_checks and (known := self.suspicions.get(node)) and known.topic == signal.topic:
                    scores[node].append(score)
                if signal.topic == MISSES and signal.needs_labels and test.cusum.level >= CALM:
                    misses[node] = test.cusum.describe(signal, rows)
                if excess >= -NEAR_ALARM * test.is_on_checks:
                    alarms[node].append((excess, signal, test))
        for node, own in scores.items():  # they read the same checks, so a sum would count each several times
            self.suspicions[node].score += fmean(own)
        for node, raised in alarms.items():
            excess, signal, test = max(raised, key=lambda one: one[0])
            # A node that guesses fails several tests, and its misses say best what has happened.
            evidence = misses.get(node) or test.cusum.describe(signal, rows)
            found = Suspicion(signal.topic, wall, evidence, test)
            known = self.suspicions.setdefault(node, found)
            if test.is_on_checks and excess >= 0:
                known.is_guilty, known.evidence, known.test = True, found.evidence, test

    def is_cleared(self, node: str) -> bool:
        suspicion = self.suspicions[node]
        if (
            suspicion.test
            and not suspicion.test.cusum.level
            and (suspicion.is_guilty or not suspicion.checks)
        ):
            return True
        is_calm = all(one.cusum.level < CALM for one in self._tests_of(node) if one.is_on_checks)
        is_over = suspicion.checks >= MOST_CHECKS or (is_calm and suspicion.score <= CLEARED)
        return is_over and not suspicion.is_guilty

    def clear(self, node: str, wall: float) -> None:
        """Customers' rows differ from the task's, then. What they are like now raises no alarm for a while."""
        del self.suspicions[node]
        for test in self._tests_of(node):
            if test.cusum.level >= CALM:
                if not test.is_on_checks:
                    test.usual, test.usual_until = test.cusum.counts, wall + LEARNT_SECONDS
                test.cusum = Cusum()

    def forget(self, node: str) -> None:
        """Also what it has brought on others, by disagreeing with them."""
        self.feedback.pop(node, None)
        self._tests = {key: test for key, test in self._tests.items() if node not in test.nodes}
        self.suspicions = {
            other: one
            for other, one in self.suspicions.items()
            if other != node and not (one.test and node in one.test.nodes)
        }

    def _tests_of(self, node: str) -> list[Test]:
        return [test for test in self._tests.values() if node in test.nodes]

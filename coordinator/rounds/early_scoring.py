"""Evaluating answers as they arrive, so that a round's result follows soon after its last answer.

This only saves time. Settling evaluates whatever is missing here, such as the answers from before a restart.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import NEWEST_VERSION, Rules
from meritnet.coordinator.scoring.evaluation import Evaluations, NodeEvaluation, Submission, evaluator
from meritnet.coordinator.scoring.scorer import scorer_of


class EarlyScoring:
    def __init__(self, rules: Rules, truth: Truth) -> None:
        self.evaluations = Evaluations()
        self._rules, self._truth = rules, truth
        self._waiting: dict[str, Submission] = {}
        # With these, the labels or the loss that count are known only when the round settles.
        waits = rules.delayed_labels or rules.peer_scored or rules.pool_rows or rules.loss
        self._is_possible = not waits and rules.version == NEWEST_VERSION

    def add(self, submission: Submission) -> None:
        self.evaluations.pop(submission.node, None)
        if self._is_possible:
            self._waiting[submission.node] = submission

    def catch_up(self) -> None:
        """Apart from `add`, so that no receipt waits for it."""
        waiting, self._waiting = self._waiting, {}
        with suppress(Exception):  # settling meets it again, and there it holds up this task alone
            for node, submission in waiting.items():
                self.evaluations[node] = self._evaluate(submission)

    @cached_property
    def _evaluate(self) -> Callable[[Submission], NodeEvaluation]:
        return evaluator(scorer_of(self._rules), self._truth)

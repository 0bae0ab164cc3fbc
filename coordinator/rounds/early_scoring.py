"""Evaluating answers as they arrive, so that a round's result follows soon after its last answer.

This only saves time. Settling evaluates whatever is missing here, such as the answers from before a restart.
"""

from collections.abc import Callable
from contextlib import suppress

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import Evaluations, NodeEvaluation, Submission, evaluator
from meritnet.coordinator.scoring.scorer import scorer_of


class EarlyScoring:
    def __init__(self, rules: Rules) -> None:
        self.evaluations = Evaluations()
        self._rules = rules
        self._evaluate: Callable[[Submission], NodeEvaluation] | None = None
        # With these, the labels or the loss that count are known only when the round settles.
        self._is_possible = not (rules.delayed_labels or rules.peer_scored or rules.pool_rows or rules.loss)

    def add(self, submission: Submission, load_truth: Callable[[], Truth]) -> None:
        self.evaluations.pop(submission.node, None)
        if not self._is_possible:
            return
        truth = None if self._evaluate else load_truth()
        with suppress(Exception):  # settling meets it again, and there it holds up this task alone
            if truth is not None:
                self._evaluate = evaluator(scorer_of(self._rules), truth)
            if self._evaluate:
                self.evaluations[submission.node] = self._evaluate(submission)

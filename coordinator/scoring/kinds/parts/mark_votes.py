"""A vote on spans or boxes. Each is kept or dropped by itself, so the joint answer may be one that no node gave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.mark_groups import Groups, Nearness
from meritnet.coordinator.scoring.kinds.parts.marks import MarkReader, MarkTable
from meritnet.coordinator.scoring.kinds.parts.skill_weights import SkillWeights
from meritnet.coordinator.scoring.kinds.parts.softmax_fit import fit_softmax, softmax
from meritnet.coordinator.scoring.kinds.parts.voting import Combine, Examples, NodeAnswers, Vote, Voting
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.marks import Mark, as_json

MOST_GROUPS = 20_000  # that a fit learns from
MOST_COMPARED = 100  # groups of a row's class, for the disagreement, in which any node takes part
STEEPNESS, PENALTY = 8, 1.0  # before any label, a mark that all nodes give has the log odds 4
TYPICAL_MARKS = 20  # that are added to the labelled ones, so that a few do not decide
RANKS = np.linspace(0, 1, 33)
TIE = 1e-5


@dataclass
class MarkVoting(Voting):
    most_nodes = 20

    reader: MarkReader
    nearness: Nearness
    make_mark: Callable[[Sequence[float], str, float], Mark]  # from its place, its class and its chance

    def fit(self, examples: Examples) -> Combine:
        return _Fit(self, examples).vote

    def disagreement(self, answers: Array) -> Array:
        """The chance that another node lacks one of a node's marks. For two nodes that is 1 - F1."""
        answers = answers[:: -(-len(answers) // self.most_nodes)]
        groups = self.groups(answers, np.ones(answers.shape, bool), MOST_COMPARED)
        (nodes, rows) = answers.shape
        sizes = np.bincount(groups.group)
        lacking, given = (np.bincount(groups.row, one, rows) for one in (sizes * (nodes - sizes), sizes))
        return np.asarray(lacking / np.maximum(1, given * (nodes - 1)))

    def groups(self, texts: Array, answered: Array, most: int = limits.MAX_MARKS) -> Groups:
        """Both are by node and row. A mark that cannot be right, such as an empty one, is left out."""
        marks, (node, row) = self.reader.table(texts[answered]), np.nonzero(answered)
        marks = marks.take((marks.code >= 0) & (self.nearness.overlaps(marks.place, marks.place) > 0))
        return self.nearness.groups(marks._replace(row=row[marks.row]), node[marks.row], most)

    def text(self, marks: MarkTable) -> str:
        """Of one row. The likeliest marks come first, and as many stay as an answer may have."""
        names = (str(self.reader.classes[code]) for code in marks.code.tolist())
        made = list(map(self.make_mark, marks.place.tolist(), names, marks.score.tolist()))
        while len((text := as_json(sorted(made))).encode()) > limits.MAX_MARKS_BYTES:
            made.pop()
        return text


class _Fit:
    """The chance that a group is a true mark, by logistic regression on who gave it, and how sure they were."""

    def __init__(self, voting: MarkVoting, examples: Examples) -> None:
        self._voting, self._skill, self._nodes = voting, SkillWeights(examples), len(examples.asked)
        answers, true = examples.answers, voting.reader.table(examples.labels)
        groups = voting.groups(answers.values, answers.answered)
        scores = (groups.marks.score[groups.node == node] for node in range(self._nodes))
        self._usual_scores = [np.quantile(own, RANKS, method="lower") if len(own) else own for own in scores]
        ranks = self._ranks(groups)
        self._learn_habits(groups, true, answers.answered[:, true.row].sum(axis=1))
        self._weights, self._enough = np.r_[STEEPNESS, np.zeros(2 + 3 * self._nodes)], 0.5
        if len(groups):
            is_true = voting.nearness.partners(self._fused(groups, ranks), true) >= 0
            self._learn_chances(self._features(groups, answers, ranks), is_true, len(true.row))

    def vote(self, answers: NodeAnswers) -> Vote:
        groups, rows = self._voting.groups(answers.values, answers.answered), answers.values.shape[1]
        ranks, gave = self._ranks(groups), groups.by_node(1, self._nodes) > 0
        chances = self._chances(self._features(groups, answers, ranks))
        fused = self._fused(groups, ranks)._replace(score=chances)
        order = np.lexsort((-chances, fused.row))
        order = order[chances[order] >= self._enough]
        kept, texts = np.zeros(len(groups), bool), np.empty(rows, object)
        for row, (start, end) in enumerate(pairwise(np.searchsorted(fused.row[order], np.arange(rows + 1)))):
            own = order[start:end][: limits.MAX_MARKS]
            own = own[self._voting.nearness.without_rivals(fused.place[own], fused.code[own], gave[own])]
            kept[own], texts[row] = True, self._voting.text(fused.take(own))

        agree, (group, node) = answers.answered.copy(), np.nonzero(gave != kept[:, None])
        agree[node, fused.row[group]] = False
        # The row is right if each choice is, and it has no mark that all nodes missed.
        choices = np.bincount(fused.row, np.log(np.where(kept, chances, 1 - chances).clip(1e-9)), rows)
        unseen = np.exp(self._misses @ answers.answered) * (1 + np.bincount(fused.row, kept, rows)) / 2
        return Vote(texts, agree.mean(axis=0), np.exp(choices - unseen))

    def _learn_habits(self, groups: Groups, true: MarkTable, asked: Array) -> None:
        """How exactly each node draws a mark, and how often it misses one of the true marks that it was `asked`."""
        nearness = self._voting.nearness
        partners = nearness.partners(groups.fused(np.ones(len(groups.node))), true)
        has_partner = partners[groups.group] >= 0
        node, aims = groups.node[has_partner], true.place[partners[groups.group[has_partner]]]
        errors = np.square(1 - nearness.overlaps(groups.marks.place[has_partner], aims)) + 1e-6
        found, typical = np.bincount(node, minlength=self._nodes), errors.mean() if len(errors) else 1
        self._exactness = (found + TYPICAL_MARKS) / (
            np.bincount(node, errors, self._nodes) + TYPICAL_MARKS * typical
        )
        # Nodes miss the same marks, so the logarithms of their chances are scaled to the share that all missed.
        misses = np.log1p(-(found + 1) / (asked + 2))
        by_all = np.log1p(-(np.count_nonzero(partners >= 0) + 1) / (len(true.row) + 2))
        self._misses = misses * by_all * (len(true.row) + 1) / (misses @ (asked + 1))

    def _learn_chances(self, features: Array, is_true: Array, true_marks: int) -> None:
        some = slice(None, None, 1 + len(features) // MOST_GROUPS)
        choices = np.stack([np.zeros_like(features[some]), features[some]], axis=1, dtype=np.float32)
        self._weights = fit_softmax(choices, is_true[some].astype(np.intp), self._weights, PENALTY)
        # One more mark raises the expected F1 if its chance is over half of that F1.
        kept = self._chances(features) >= 0.5
        self._enough = ((kept & is_true).sum() + TYPICAL_MARKS) / (
            kept.sum() + true_marks + 2 * TYPICAL_MARKS
        )

    def _ranks(self, groups: Groups) -> Array:
        """Each score among its node's usual ones, from -0.5 to 0.5, since every model has a range of its own."""
        ranks = np.zeros(len(groups.node))
        for node, usual in enumerate(self._usual_scores):
            scores = groups.marks.score[own := groups.node == node]
            below, up_to = usual.searchsorted(scores, "left"), usual.searchsorted(scores, "right")
            ranks[own] = (below + up_to - len(usual)) / (2 * len(RANKS))
        return ranks

    def _fused(self, groups: Groups, ranks: Array) -> MarkTable:
        return groups.fused(self._exactness[groups.node] * (1 + ranks))

    def _features(self, groups: Groups, answers: NodeAnswers, ranks: Array) -> Array:
        """By group. No weight is below 0, so the intercept is there with both signs."""
        gave, sure = groups.by_node(1, self._nodes), groups.by_node(2 * ranks, self._nodes)
        weights = self._skill.of(answers) + TIE * answers.answered * 0.5 ** np.arange(self._nodes)[:, None]
        lead, ones = (weights.T[groups.row] * (gave - 0.5)).sum(axis=1), np.ones(len(groups))
        return np.column_stack([lead, ones, -ones, gave, gave - answers.answered.T[groups.row], sure])

    def _chances(self, features: Array) -> Array:
        return softmax((features @ self._weights)[:, None] * [0, 1])[:, 1]

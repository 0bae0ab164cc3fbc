"""The best nodes' answers to the latest labelled rows, from which the joint answer is learnt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import Evaluations, Submissions, check_submission, valid_answers
from meritnet.coordinator.scoring.joint.changes import rounds_in_this_scale, since_last_change
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.voting import Examples, NodeAnswers, Selection
from meritnet.coordinator.scoring.samples import (
    MOST_ROUNDS,
    SAMPLE_ROWS,
    AnswerSample,
    answer_sampler,
    clip_outliers,
    distinct_rows,
    gather,
    make_sample,
    sampled_rows,
    without_wild_rounds,
)
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol import limits
from meritnet.protocol.wire.classes import UNKNOWN
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack

MOST_NODES = 50
ROUND_BYTES, MOST_BYTES = 16 * limits.MB, 64 * limits.MB  # very wide answers are kept for fewer rows
FEWEST_TO_CHOOSE = 30  # labelled rows
FORMAT = 1


@dataclass(frozen=True)
class LabelledRound:
    sample: AnswerSample  # of the same nodes and rows
    labels: Array
    answers: NodeAnswers
    size: int  # in bytes, roughly
    known_at: float | None = None  # the moment of its last label, if the task tells it

    @classmethod
    def of(
        cls, scorer: Scorer, truth: Truth, submissions: Submissions, sample: AnswerSample, nodes: list[str]
    ) -> Self:
        """`sample` is that of the round, and `nodes` are some of its nodes."""
        rows = np.arange(len(truth.labels))[truth.scored][sampled_rows(scorer, truth.scored_labels)]
        answers = read_answers(scorer.kind, len(truth.labels), submissions, nodes, rows)
        if (size := _size(answers)) > ROUND_BYTES:
            rows = rows[: len(rows) * ROUND_BYTES // size]
            answers = NodeAnswers(*(one[:, : len(rows)].copy() for one in answers))
        places = [sample.nodes.index(node) for node in nodes]
        part = replace(
            sample,
            keys=sample.keys[: len(rows)],
            nodes=nodes,
            answers=sample.answers[places, : len(rows)],
            present=None if sample.present is None else sample.present[places, : len(rows)],
            seniority=None,
        )
        return cls(part, truth.labels[rows], answers, _size(answers))

    @classmethod
    def unjudged(
        cls,
        rules: Rules,
        truth: Truth,
        submissions: Submissions,
        most: int = MOST_NODES,
        known: Sequence[str] = (),
    ) -> Self | None:
        """Of the nodes with the least loss, or on too few labels the `known` ones. None without a valid answer."""
        scorer, found = Scorer(kind_of(rules), rules), Evaluations()
        sample = answer_sampler(scorer, truth.scored_labels)
        valid = valid_answers(scorer.kind, len(truth.labels), submissions.values(), found)
        if not (sampled := {node: sample(answer[truth.scored]) for node, answer in valid}):
            return None
        answered = {
            node: rows[truth.scored] for node in sampled if (rows := found[node].answered) is not None
        }
        # Exact copies come last, or enough of them would leave no place for other models.
        firsts = set({sampled[node].tobytes(): node for node in sorted(sampled, reverse=True)}.values())
        losses = {node: float(scorer.kind.sampler.losses(own).sum()) for node, own in sampled.items()}
        nodes = sorted(sampled, key=lambda node: (node not in firsts, losses[node], node))
        if len(truth.scored_labels) < FEWEST_TO_CHOOSE:
            known = [node for node in known if node in sampled]
            nodes = list(dict.fromkeys([*known, *nodes] if len(truth.scored_labels) else known or nodes))
        return cls.of(scorer, truth, submissions, make_sample(scorer, truth, sampled, answered), nodes[:most])

    def dump(self) -> bytes:
        arrays = {"labels": self.labels, "values": self.answers.values}
        if not self.answers.answered.all():
            arrays["answered"] = self.answers.answered
        if not np.isnan(self.answers.confidence).all():
            arrays["confidence"] = self.answers.confidence
        fields = {name: to_fields(values) for name, values in arrays.items()}
        return pack({"format": FORMAT, "sample": self.sample.dump(), "known_at": self.known_at, **fields})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, len(content))
        values = from_fields(fields["values"])
        answered, confidence = (
            from_fields(fields[name]) if name in fields else np.full(values.shape[:2], default)
            for name, default in (("answered", True), ("confidence", np.nan))
        )
        answers = NodeAnswers(values, answered, confidence)
        sample, labels = AnswerSample.load(fields["sample"]), from_fields(fields["labels"])
        return cls(sample, labels, answers, _size(answers), fields.get("known_at"))


def _size(answers: NodeAnswers) -> int:
    texts = sum(map(len, answers.values.ravel())) if answers.values.dtype == object else 0
    return sum(one.nbytes for one in answers) + texts


def read_answers(
    kind: Kind, rows: int, submissions: Submissions, nodes: Sequence[str], wanted: Selection
) -> NodeAnswers:
    """The `wanted` ones of a round's rows. These nodes have valid answers."""
    shape = len(nodes), len(np.arange(rows)[wanted])
    values = np.empty((*shape, *kind.answers.shape), kind.answers.dtype)
    answers = NodeAnswers(values, np.zeros(shape, bool), np.full(shape, np.nan))
    for place, node in enumerate(nodes):
        submission = submissions[node]
        found, answer = check_submission(kind, rows, submission)
        assert answer is not None
        values[place], answers.answered[place] = answer[wanted], found.rows_answered(rows)[wanted]
        if submission.confidence is not None:
            answers.confidence[place] = submission.confidence[wanted]
    return unknown_as_gaps(kind, answers)


def unknown_as_gaps(kind: Kind, answers: NodeAnswers) -> NodeAnswers:
    """In place. An answer that is no class says no more than a gap."""
    if kind.answers.gap == UNKNOWN:
        answers.answered[...] &= answers.values != UNKNOWN
        answers.values[~answers.answered] = UNKNOWN
    return answers


def latest_rounds(rounds: Iterable[LabelledRound]) -> list[LabelledRound]:
    """The first of `rounds`, which come newest first, until they hold enough rows."""
    kept: list[LabelledRound] = []
    rows = size = 0
    for one in rounds:
        kept.append(one)
        rows, size = rows + len(one.labels), size + one.size
        if rows >= SAMPLE_ROWS or size >= MOST_BYTES or len(kept) == MOST_ROUNDS:
            break
    return kept


def usable_rounds(kind: Kind, rounds: Sequence[LabelledRound]) -> list[LabelledRound]:
    """Without those from before the task's classes or scale changed, and those that are mostly outliers."""
    rounds = [one for one in rounds if one.sample.layout == kind.layout and len(one.labels)]
    if kind.metrics.is_unbounded:
        sizes = np.array([one.sample.sizes for one in rounds])
        rows = np.array([len(one.labels) for one in rounds])
        rounds = rounds[: rounds_in_this_scale(sizes, rows)]
    samples = without_wild_rounds(kind, [one.sample for one in rounds])
    return list(compress(rounds, (len(sample.keys) for sample in samples)))


def examples_of(kind: Kind, rounds: Sequence[LabelledRound], nodes: list[str]) -> Examples:
    """From usable rounds, newest first, of which there is at least one."""
    samples, ends = [one.sample for one in rounds], np.cumsum([len(one.labels) for one in rounds])
    shape = len(nodes), int(ends[-1])
    values = np.empty((*shape, *kind.answers.shape), kind.answers.dtype)
    answers, asked = NodeAnswers(values, np.zeros(shape, bool), np.full(shape, np.nan)), np.zeros(shape, bool)
    for one, end in zip(rounds, ends.tolist(), strict=True):
        rows = slice(end - len(one.labels), end)
        places = {node: at for at, node in enumerate(one.sample.nodes)}
        theirs = np.array([places.get(node, -1) for node in nodes])  # an absent node gets any valid answer
        for ours, given in zip(answers, one.answers, strict=True):
            ours[:, rows] = given[theirs]
        asked[:, rows] = (theirs >= 0)[:, None]
    chosen = distinct_rows(samples, SAMPLE_ROWS)
    answers, asked = answers.of_rows(chosen), asked[:, chosen]
    losses = clip_outliers(kind, gather(kind, samples, nodes, SAMPLE_ROWS)).losses.astype(np.float64)
    starts = np.searchsorted(np.arange(shape[1])[chosen], ends[:-1])
    asked &= since_last_change(losses, answers.answered & asked, starts, kind.metrics.is_unbounded)
    answered = answers.answered & asked
    values = answers.values if kind.answers.gap != UNKNOWN else np.where(answered, answers.values, UNKNOWN)
    labels = np.concatenate([one.labels for one in rounds])[chosen]
    have_trend = bool(len(samples[0].baseline_losses))
    return Examples(
        NodeAnswers(values, answered, answers.confidence), labels, asked, losses * answered, True, have_trend
    )

"""What a judged round leaves for later rounds, which look for copies and a baseline's usual error."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import Keys, dump_keys, has_repeats, load_keys
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.outliers import clip_errors, label_shrinkage, round_limit
from meritnet.coordinator.scoring.kinds.parts.similarity import AnswerMatrix
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack

SAMPLE_ROWS = 3_000  # the first of a round, whose rows are in random order
BASELINE_ROWS = 200
RECENT_ROUNDS = 5
MOST_ROUNDS = 400
_ARRAYS = ("answers", "baseline_losses", "present", "units")  # these names are stored


@dataclass(frozen=True)
class AnswerSample:
    keys: Keys  # of the sampled rows
    nodes: list[str]
    answers: Array  # a row for each node, in the form that `Kind.sampler` gives
    baseline_losses: NDArray[np.float64]
    present: NDArray[np.bool_] | None = None  # by node and row, if some nodes missed some rows
    layout: str | None = None  # that of the kind, which says what the labels' codes mean
    units: Array | None = None  # of the losses, if there are several outputs
    seniority: bytes | None = None  # the order among copies, as `Seniority.dump` gives it

    @cached_property
    def sizes(self) -> Array:
        """Of the best node's errors, unless it is perfect, and of each output's unit."""
        errors = (
            np.abs(self.answers).reshape(len(self.nodes), -1).mean(axis=1)
            if self.answers.size
            else np.zeros(0)
        )
        return np.append(
            errors[errors > 0].min() if errors.any() else 0, [] if self.units is None else self.units
        )

    def without_rows(self) -> "AnswerSample":
        return replace(self, keys=self.keys[:0], answers=self.answers[:, :0], present=None)

    def dump(self) -> bytes:
        arrays = {name: to_fields(values) for name in _ARRAYS if (values := getattr(self, name)) is not None}
        plain = {"nodes": self.nodes, "layout": self.layout, "seniority": self.seniority}
        return pack({"keys": dump_keys(self.keys), **plain, **arrays})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, 2 * limits.MAX_NODES)
        arrays = {name: from_fields(fields[name]) for name in _ARRAYS if name in fields}
        keys, layout, seniority = load_keys(fields["keys"]), fields.get("layout"), fields.get("seniority")
        return cls(keys, fields["nodes"], layout=layout, seniority=seniority, **arrays)


def sampled_rows(scorer: Scorer, labels: Array) -> NDArray[np.intp] | slice:
    """Without the rows whose label is an outlier, since all nodes would seem to make that mistake together."""
    if not (scorer.limits_outliers and len(labels)):
        return slice(SAMPLE_ROWS)
    is_ordinary = label_shrinkage(scorer.kind.metrics.on_scale(labels[:SAMPLE_ROWS])) == 1
    if is_ordinary.all():  # a slice spares a copy of every node's answer
        return slice(SAMPLE_ROWS)
    return np.flatnonzero(is_ordinary.reshape(len(is_ordinary), -1).all(axis=1))


def answer_sampler(scorer: Scorer, labels: Array) -> Callable[[Array], Array]:
    rows = sampled_rows(scorer, labels)
    sample = scorer.kind.sampler.for_labels(None if scorer.rules.private else labels[rows])
    return lambda answer: sample(answer[rows])


def make_sample(
    scorer: Scorer, truth: Truth, answers: Mapping[str, Array], answered: Mapping[str, Array] | None = None
) -> AnswerSample:
    """`answers` have passed through `answer_sampler`. `answered` has the rows of the nodes that missed some."""
    kind, labels = scorer.kind, truth.scored_labels
    rows = sampled_rows(scorer, labels)
    if answers:
        stacked = np.array(list(answers.values()))
    else:
        stacked = answer_sampler(scorer, labels)(kind.answers.perfect(labels))[None][:0]
    naive = truth.baseline
    losses = (
        np.empty(0) if naive is None else scorer.row_errors(kind.answers.perfect(naive[truth.scored]), labels)
    )
    present = None
    if answered:
        present = np.array([answered.get(node, np.ones(len(labels), bool))[rows] for node in answers])
        stacked[~present] = 0
    keys, units = truth.scored_keys[rows], kind.metrics.output_units(labels[rows])
    return AnswerSample(keys, list(answers), stacked, losses[:BASELINE_ROWS], present, kind.layout, units)


def latest(
    samples: Iterable[AnswerSample], rows: int = SAMPLE_ROWS, rounds: int = RECENT_ROUNDS
) -> list[AnswerSample]:
    """The first of `samples`, which come newest first, until they hold both this many rows and rounds."""
    kept = []
    for sample in samples:
        kept.append(sample)
        rows -= len(sample.keys)
        if (rows <= 0 and len(kept) >= rounds) or len(kept) == MOST_ROUNDS:
            break
    return kept


def gather(kind: Kind, samples: Sequence[AnswerSample], nodes: Sequence[str], most_rows: int) -> AnswerMatrix:
    """A row that was asked again counts once, so that one error is not taken for several."""
    dtype = np.result_type(*{sample.answers.dtype for sample in samples})
    present = np.zeros((len(nodes), sum(len(sample.keys) for sample in samples)), bool)
    answers = np.zeros((*present.shape, *samples[0].answers.shape[2:]), dtype)
    wanted, start = {node: place for place, node in enumerate(nodes)}, 0
    for listed, run in groupby(samples, lambda sample: sample.nodes):  # rounds mostly have the same nodes
        theirs = np.array([place for place, node in enumerate(listed) if node in wanted], np.intp)
        ours = np.array([wanted[node] for node in listed if node in wanted], np.intp)
        for sample in run:
            columns = slice(start, start + len(sample.keys))
            answers[ours, columns] = sample.answers.take(theirs, axis=0)
            present[ours, columns] = True if sample.present is None else sample.present[theirs]
            start = columns.stop
    chosen = distinct_rows(samples, most_rows)
    answers, present = answers[:, chosen], present[:, chosen]
    return AnswerMatrix(answers, present, kind.sampler.losses)


def without_wild_rounds(kind: Kind, samples: Sequence[AnswerSample]) -> Sequence[AnswerSample]:
    """A round with too many outliers to find them among its own rows loses all its rows."""
    if not kind.metrics.is_unbounded or len(samples) < 2:
        return samples
    sizes = np.array([one.sizes for one in samples])
    is_wild = (sizes > np.apply_along_axis(round_limit, 0, sizes)).any(axis=1)
    return [
        one.without_rows() if wild else one for one, wild in zip(samples, np.asarray(is_wild), strict=True)
    ]


def clip_outliers(kind: Kind, sample: AnswerMatrix) -> AnswerMatrix:
    """In place, so that a node's few largest errors do not outweigh all its others."""
    if kind.metrics.is_unbounded:
        for errors in np.moveaxis(np.atleast_3d(sample.answers), 2, 0):
            clip_errors(errors)
    return sample


def distinct_rows(samples: Sequence[AnswerSample], most_rows: int) -> NDArray[np.intp] | slice:
    """Selects them from the samples' rows, one after another."""
    keys = np.concatenate([sample.keys for sample in samples])
    if not has_repeats(keys):
        return slice(min(len(keys), most_rows))
    first = np.sort(np.unique(keys, return_index=True)[1])[:most_rows]
    return slice(len(first)) if not len(first) or first[-1] == len(first) - 1 else first

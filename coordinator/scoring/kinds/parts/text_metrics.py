"""The metrics of texts: SQuAD's two, and the error rates of speech recognition."""

import functools
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.metrics import Metric, Metrics
from meritnet.coordinator.scoring.kinds.parts.words import Normaliser
from meritnet.protocol.wire.columns import Array

JOINER = "\x1e"  # between the accepted texts of one label
COMMON_LABELS = 10
WORD_COUNTS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 30, 50)  # of the commonest words, in a constant answer
TRIAL_ROWS = 500  # on which the constant answers are compared


class Normalised(NamedTuple):
    tokens: list[str]
    bag: Counter[str]
    words: list[str]
    characters: str

    @classmethod
    def of(cls, normaliser: Normaliser, text: str) -> "Normalised":
        tokens, words, characters = normaliser(text)
        return cls(tokens, Counter(tokens), words, characters)

    def f1(self, other: "Normalised") -> float:
        if not self.tokens or not other.tokens:
            return float(self.tokens == other.tokens)
        shared = sum(min(self.bag[token], other.bag[token]) for token in self.bag.keys() & other.bag.keys())
        return 2 * shared / (len(self.tokens) + len(other.tokens))


class TextErrors(NamedTuple):
    """Each metric's distance from a perfect answer."""

    exact_match: float
    token_f1: float
    wer: float
    cer: float


class References:
    """A round's labels. Each row has one or more accepted texts, and an answer counts against the best of them."""

    def __init__(self, accepted: Sequence[Sequence[str]], normaliser: Normaliser) -> None:
        self._accepted, self._normaliser = accepted, normaliser
        self._normalise = functools.partial(Normalised.of, normaliser)
        normalise = functools.cache(self._normalise)
        self._rows = [list(map(normalise, texts)) for texts in accepted]
        # By each row's first text, so that all nodes have the same denominator.
        self._words = max(1, sum(len(row[0].words) for row in self._rows))
        self._characters = max(1, sum(len(row[0].characters) for row in self._rows))

    def row_losses(self, answers: Iterable[str]) -> list[float]:
        return [1 - max(map(own.f1, row)) for own, row in self._pairs(answers)]

    def errors(self, answers: Iterable[str]) -> TextErrors:
        # Imported here, since most processes never score a text.
        from rapidfuzz.distance.Levenshtein import distance

        wrong, losses, word_edits, edits = 0, [], 0, 0
        for own, row in self._pairs(answers):
            wrong += all(own.tokens != text.tokens for text in row)
            losses.append(1 - max(map(own.f1, row)))
            word_edits += min(distance(own.words, text.words) for text in row)
            edits += min(distance(own.characters, text.characters) for text in row)
        rows = len(self._rows)
        return TextErrors(
            wrong / rows, math.fsum(losses) / rows, word_edits / self._words, edits / self._characters
        )

    def constants(self) -> list[str]:
        """The empty text, the commonest labels, and the commonest words, which match a part of most sentences."""
        labels = Counter(text for row in self._rows for text in {one.characters for one in row})
        spelt = {
            one.characters: text
            for texts, row in self._by_text()
            for text, one in zip(texts, row, strict=True)
        }
        words = _commonest(Counter(word for row in self._rows for word in row[0].words), WORD_COUNTS[-1])
        common = [spelt[label] for label in _commonest(labels, COMMON_LABELS)]
        return list(dict.fromkeys(["", *common, *(" ".join(words[:count]) for count in WORD_COUNTS)]))

    @cached_property
    def constant_errors(self) -> TextErrors:
        """By metric, those of its best constant answer."""
        candidates = self.constants()
        if len(self._rows) > 2 * TRIAL_ROWS:
            some = self._by_text()[:: len(self._rows) // TRIAL_ROWS]
            trial = References([texts for texts, _ in some], self._normaliser)
            errors = np.array([trial.errors(itertools.repeat(text)) for text in candidates])
            candidates = [
                candidates[place] for place in {0, 1, *errors.argmin(axis=0).tolist()} if place < len(errors)
            ]
        return TextErrors(
            *np.min([self.errors(itertools.repeat(text)) for text in candidates], axis=0).tolist()
        )

    def _by_text(self) -> list[tuple[Sequence[str], list[Normalised]]]:
        """The rows in an order that does not depend on the round's."""
        return sorted(zip(self._accepted, self._rows, strict=True), key=lambda row: list(row[0]))

    def _pairs(self, answers: Iterable[str]) -> Iterator[tuple[Normalised, list[Normalised]]]:
        return zip(map(functools.lru_cache(256)(self._normalise), answers), self._rows, strict=False)


def _commonest(counts: Counter[str], most: int) -> list[str]:
    return heapq.nsmallest(most, counts, key=lambda text: (-counts[text], text))


class TextSums(NamedTuple):
    errors: TextErrors
    references: References


def _metric(name: str, is_loss: bool) -> Metric:
    def error(sums: TextSums) -> float:
        return float(getattr(sums.errors, name))

    def constant_error(sums: TextSums) -> float:
        return float(getattr(sums.references.constant_errors, name))

    return Metric(error if is_loss else lambda sums: 1 - error(sums), error, constant_error, is_loss)


@dataclass(frozen=True)
class TextMetrics(Metrics):
    table = {name: _metric(name, is_loss=name in ("wer", "cer")) for name in TextErrors._fields}
    row_metric = "token_f1"
    least_typical_loss = 0.1

    normaliser: Normaliser

    def summariser(self, labels: Array) -> Callable[[Array], TextSums]:
        references = self._references(labels)
        return lambda answer: TextSums(references.errors(answer), references)

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return np.array(self._references(labels).row_losses(answer))

    def constants(self, labels: Array) -> Iterable[Any]:
        return self._references(labels).constants()

    def _references(self, labels: Array) -> References:
        return References([label.split(JOINER) for label in labels], self.normaliser)

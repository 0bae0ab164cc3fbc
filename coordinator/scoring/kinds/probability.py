"""Probability: the label is a class, and the answer to a row is a probability for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from meritnet.coordinator.scoring.kinds.classification import Classification
from meritnet.coordinator.scoring.kinds.parts.answers import Answers, InvalidAnswer, numbers_in_shape
from meritnet.coordinator.scoring.kinds.parts.class_labels import ClassLabels
from meritnet.coordinator.scoring.kinds.parts.number_votes import ProbabilityVoting
from meritnet.coordinator.scoring.kinds.parts.probability_metrics import ProbabilityMetrics, one_hot
from meritnet.coordinator.scoring.kinds.parts.probability_noise import NoisedBrier
from meritnet.coordinator.scoring.kinds.parts.samplers import NEGLIGIBLE, Signatures, with_signatures
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Confidence
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.answer_form import PROBABILITIES, AnswerForm
from meritnet.protocol.wire.columns import Array, ClassName

ROUNDING = 0.005  # what each probability may add to the error of a row's sum, as two decimals do
MOST_ROUNDING = 0.05
EXACT = 1e-5  # a sum this close to 1 is left as it is, since scaling could break ties


@dataclass(frozen=True)
class ProbabilityAnswers(Answers):
    has_vectors = True

    classes: list[ClassName]

    def read(self, values: Array, rows: int) -> Array:
        classes, positive = len(self.classes), self.form.positive
        is_lone = values.size == len(values) and positive is not None
        advice = "give a probability for each class, in the order of batch.classes"
        if classes == 2 and positive is None:
            advice += ", since the task names no positive class"
        numbers = numbers_in_shape(values, rows, (1 if is_lone else classes,), advice)
        low, high = numbers.min(initial=0), numbers.max(initial=0)
        if low < -EXACT:
            raise InvalidAnswer(
                "some probabilities are negative; if they are logits, apply softmax or sigmoid"
            )
        if high > 1 + EXACT:
            raise InvalidAnswer(
                "some probabilities are above 1; divide percentages by 100, or apply softmax to logits"
            )
        numbers = numbers.clip(0, 1) if low < 0 or high > 1 else numbers
        if is_lone:
            return np.hstack([1 - numbers, numbers] if positive else [numbers, 1 - numbers])
        sums = np.einsum("ij->i", numbers)
        gaps = np.abs(sums - 1)
        if wrong := np.count_nonzero(gaps > min(ROUNDING * classes, MOST_ROUNDING) + EXACT):
            raise InvalidAnswer(f"the probabilities of {counted(int(wrong), 'row')} do not sum to about 1")
        return numbers / np.where(gaps > EXACT, sums, 1)[:, None] if gaps.max(initial=0) > EXACT else numbers

    def describe(self) -> str:
        positive = self.form.positive
        lone = "" if positive is None else f", or only that of {quoted(self.classes[positive])}"
        return f"a probability for each of {listed(self.classes, 30)}{lone}"

    def spell(self, answer: Any) -> object:
        return self.classes[int(np.argmax(answer))]

    def perfect(self, labels: Array) -> Array:
        return one_hot(labels, len(self.classes))


class WrongProbability(Signatures):
    def for_labels(self, labels: Array | None) -> Callable[[Array], Array]:
        """The signature is the probability of the wrong classes."""
        if labels is None:
            return lambda answer: with_signatures(answer[:, 0], answer.argmax(axis=1) + answer.max(axis=1))

        def sample(answer: Array) -> Array:
            wrong = 1 - answer[np.arange(len(labels)), labels]
            return (
                with_signatures(self.metrics.row_losses(answer, labels), wrong)
                * (wrong > NEGLIGIBLE)[:, None]
            )

        return sample


@dataclass
class Probability(Classification):
    name = "probability"
    takes_baseline = False
    noise_model = NoisedBrier
    starter = Classification.starter._replace(
        predictions="pd.DataFrame(model.predict_proba(x), columns=model.classes_)"
    )

    def __post_init__(self) -> None:
        self.labels = ClassLabels(self.classes)
        positive = self.positive if len(self.classes) == 2 else None
        self.answers = ProbabilityAnswers(
            AnswerForm(type=PROBABILITIES, classes=self.classes, positive=positive), self.classes
        )
        self.metrics = ProbabilityMetrics(self.classes, self.positive, self.average)
        self.sampler = WrongProbability(self.metrics)
        self.voting = ProbabilityVoting(self.form)
        self.uncertainty = Confidence(lambda answers, labels: answers.argmax(axis=1) == labels)

    def proposed_keys(self, labels: Array) -> dict[str, Any]:
        """Of two classes, the rarer one is the one that is sought."""
        keys = super().proposed_keys(labels)
        is_open = len(self.classes) == 2 and self.positive is None
        return keys | {"positive": self.classes[int(labels.mean() <= 0.5)]} if is_open else keys

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        return np.abs(cls.example_labels(x) - random.random(len(x)) * 2.5 * error).clip(0, 1)

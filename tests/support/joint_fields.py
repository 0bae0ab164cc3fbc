"""Real scikit-learn models, and the trials of the joint answer and of pay for contribution."""

import itertools
from functools import cached_property

import numpy as np
from sklearn import datasets, ensemble
from sklearn.preprocessing import scale
from sklearn.utils import shuffle

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from meritnet.coordinator.scoring.kinds import kind_of
from tests.support.fields import CLASSIFIERS, REGRESSORS, fit
from tests.support.scoring import Series, number_rules, submissions_of

ROWS, TRAINING = 300, 600


def _classes(classes, **shape):
    return lambda rows, seed: datasets.make_classification(
        rows, 14, n_classes=classes, random_state=seed, **shape
    )


def _digits(rows, seed):
    x, y = shuffle(*datasets.load_digits(return_X_y=True), random_state=seed)
    return x / 16, y


DATA_SETS = {
    "two classes": ("probability", _classes(2, n_informative=8, n_clusters_per_class=3)),
    "four classes": ("probability", _classes(4, n_informative=9, class_sep=1.3)),
    "a rare class": ("probability", _classes(2, n_informative=6, weights=[0.9, 0.1])),
    "digits": ("probability", _digits),
    "Friedman 1": (
        "regression",
        lambda rows, seed: datasets.make_friedman1(rows, noise=1, random_state=seed),
    ),
    "Friedman 2": (
        "regression",
        lambda rows, seed: datasets.make_friedman2(rows, noise=60, random_state=seed),
    ),
    "Friedman 3": (
        "regression",
        lambda rows, seed: datasets.make_friedman3(rows, noise=0.1, random_state=seed),
    ),
}
FAMILIES = {
    "probability": {name: make for name, make in CLASSIFIERS.items() if name not in ("kernel", "quadratic")},
    "regression": REGRESSORS | {"extra": lambda: ensemble.ExtraTreesRegressor(30, min_samples_leaf=3)},
}


class Field:
    """Each model has its own random part of the training rows."""

    def __init__(self, name, seed, rows, count=20):
        self.kind, make = DATA_SETS[name]
        self.random = np.random.default_rng(seed)
        x, y = make(rows + 10 * TRAINING, seed)
        x, rows = scale(x), min(rows, len(y) - 400)
        self._features, self.labels, self._training = x[:rows], y[:rows], (x[rows:], y[rows:])
        families = itertools.islice(itertools.cycle(FAMILIES[self.kind]), count)
        self.models = {f"{family}-{number}": self.train(family) for number, family in enumerate(families)}

    def train(self, family):
        x, y = self._training
        own = self.random.choice(len(y), min(TRAINING, 2 * len(y) // 3), replace=False)
        model = fit(FAMILIES[self.kind][family], x[own], y[own], int(self.random.integers(2**31)))
        return (model.predict_proba if self.kind == "probability" else model.predict)(self._features)

    def rules(self, **more):
        is_number = self.kind == "regression"
        own = (
            {"pay_by": {"r2": 1}}
            if is_number
            else {"pay_by": {"brier": 1}, "classes": np.unique(self.labels).tolist()}
        )
        return Rules(kind=self.kind, **own, **more)

    def play(self, answers_of, **rules):
        """Each round's weights by node. `answers_of(round)` gives whole columns of answers."""
        series, weights = Series(self.rules(**rules)), []
        for number in range(len(self.labels) // ROWS):
            rows = slice(number * ROWS, (number + 1) * ROWS)
            result = series.play(
                self.labels[rows], {name: one[rows] for name, one in answers_of(number).items()}
            )
            weights.append({line["id"]: line["weight"] for line in result["nodes"]})
        return weights

    @cached_property
    def lasting_weights(self):
        return self.play(lambda _: self.models, pay_for="contribution")

    @cached_property
    def best_paid(self):
        return max(self.models, key=lambda name: sum(one[name] for one in self.lasting_weights))

    @property
    def others(self):
        return {name: answers for name, answers in self.models.items() if name != self.best_paid}

    def share(self, answers, first_round=10):
        """What keys with these answers earn together, in the place of the best paid node."""
        own = {f"key-{number}": one for number, one in enumerate(answers)}
        weights = self.play(lambda _: self.others | own, pay_for="contribution")[first_round:]
        return np.mean([sum(one[name] for name in own) for one in weights])

    def bent(self, answers, change):
        if self.kind == "regression":
            return answers + change * self.labels.std()
        moved = (answers + change).clip(1e-6)
        return moved / moved.sum(axis=1, keepdims=True)

    def noise(self, size):
        return self.random.normal(0, size, next(iter(self.models.values())).shape)

    def guess(self):
        if self.kind == "regression":
            return self.labels.mean() + self.noise(10 ** self.random.uniform(-2, 0)) * self.labels.std()
        shares = np.bincount(self.labels) / len(self.labels)
        return self.random.dirichlet(shares * 10 ** self.random.uniform(0.5, 4), len(self.labels))


def loss_against_the_best_node(name, seed, labelled=1000):
    """The squared error of the consensus on rows without a label, over that of the best node on those rows."""
    field = Field(name, seed, labelled + 5000)
    rules, work = field.rules(), np.arange(labelled, len(field.labels))
    kind = kind_of(rules)
    known = np.concatenate([field.labels[:labelled], kind.labels.blank(len(work))])
    joint = find_consensus(rules, Truth(known), work, submissions_of(field.models)).joint.vote.answers
    errors = [
        np.square(one - kind.answers.perfect(field.labels[work])).sum()
        for one in (joint, *(one[work] for one in field.models.values()))
    ]
    return errors[0] / min(errors[1:])


def gains_of_ten_keys(field):
    """For the best paid model. A ratio means little for one that earns almost nothing."""
    original, shift = field.models[field.best_paid], field.noise(0.05)
    retrained = [original, *(field.train(field.best_paid.split("-")[0]) for _ in range(9))]
    alone, ten = field.share([original]), field.share(retrained)
    return {
        "exact": field.share([original] * 10) / alone,
        "noisy": field.share([original, *(field.bent(original, field.noise(0.02)) for _ in range(9))])
        / alone,
        "a pair": field.share([field.bent(original, shift), field.bent(original, -shift)]) / alone,
        "retrained": ten / alone,
        "retrained, over their average": ten / field.share([np.mean(retrained, axis=0)]),
    }


def pay_of_near_equals(seed, noises):
    """The weights in the tenth to twentieth rounds, of nodes that know the same but add these amounts of noise.

    Each amount is a share of the squared error that they would have without it.
    """
    random, series, weights = np.random.default_rng(seed), Series(number_rules(pay_for="contribution")), []
    for _ in range(20):
        known = random.normal(size=ROWS)
        answers = {str(node): known + random.normal(0, one**0.5, ROWS) for node, one in enumerate(noises)}
        lines = series.play(known + random.normal(size=ROWS), answers)["nodes"]
        weights.append([line["weight"] for line in sorted(lines, key=lambda line: line["id"])])
    return np.array(weights[9:])


def share_of_guessers(field, guessers=100):
    """Under pay for contribution. Half of them take a new key in every round."""
    blind = [field.guess() for _ in range(guessers)]
    weights = field.play(
        lambda number: field.models | {f"blind {n} {number * (n % 2)}": one for n, one in enumerate(blind)},
        pay_for="contribution",
    )
    return _blind_share(weights)


def _blind_share(weights):
    total = sum(sum(one.values()) for one in weights)
    return sum(weight for one in weights for name, weight in one.items() if name.startswith("blind")) / total


def newcomers_progress(field, joins_at=15):
    """The best paid node's share in its tenth round, had it joined late, over its share had it always been there."""
    late = field.play(
        lambda number: field.models if number >= joins_at else field.others, pay_for="contribution"
    )
    return late[joins_at + 9][field.best_paid] / field.lasting_weights[joins_at + 9][field.best_paid]

"""For each kind of task: labels, the answers of real models, and ways to answer without the features."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pydoc_data.topics import topics

import numpy as np
from rapidfuzz import fuzz, process
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds import kind_of
from tests.support import mark_fields
from tests.support.scoring import Series, score, with_gaps

ROWS, ROUNDS, TRAINING = 500, 12, 6000
TOTAL = ROWS * ROUNDS
LEVELS = [0.1, 0.5, 0.9]


@dataclass
class Field:
    rules: dict
    labels: np.ndarray
    models: dict
    guess: object  # (random, rows) gives one guesser's answer, in a style of its own each time
    constants: list
    context: dict = field(default_factory=dict)

    def rules_for(self, metric, **more):
        return Rules(**self.rules, pay_by={metric: 1}, **more)

    def play(self, metric, answers_of, rounds=ROUNDS, **rules):
        """What each key was paid. `answers_of(round, rows)` gives that round's answers."""
        series = Series(self.rules_for(metric, **rules))
        for number in range(rounds):
            rows = slice(number * ROWS, (number + 1) * ROWS)
            series.play(self.labels[rows], answers_of(number, rows), **self.context)
        return series.paid

    def share_of_guessers(self, metric, seed, guessers=100, rounds=ROUNDS):
        """Half of the guessers take a new key in every round, and a third leave out many rows."""
        random = np.random.default_rng(seed)

        def answers_of(number, rows):
            keys = (f"blind {one}" + f" {number}" * (one % 2) for one in range(guessers))
            blind = {key: self.guess(random, ROWS) for key in keys}
            blind |= {
                key: with_gaps(blind[key], random.random(ROWS) < random.random()) for key in list(blind)[::3]
            }
            blind |= {f"blind constant {n}": np.array([row] * ROWS) for n, row in enumerate(self.constants)}
            return blind | {name: answers[rows] for name, answers in self.models.items()}

        paid = self.play(metric, answers_of, rounds)
        return sum(units for key, units in paid.items() if key.startswith("blind")) / sum(paid.values())

    def gain_of_gaps(self, metric, seed):
        """The most that a model's round score rises if it leaves out rows, over answering them as well as it can.

        It leaves out random rows, or those that it gets most wrong, which no real model knows so well.
        """
        rules, random, gains = self.rules_for(metric), np.random.default_rng(seed), []
        kind = kind_of(rules)
        for answer in self.models.values():
            read = kind.answers.read(answer, TOTAL)
            ranks = np.lexsort([random.random(TOTAL), -kind.metrics.row_losses(read, self.labels)]).argsort()
            for gaps in (random.random(TOTAL) < 0.2, ranks < 0.05 * TOTAL, ranks < 0.5 * TOTAL):
                blind = [*self.constants, self.guess(random, TOTAL)[gaps]]
                if kind.answers.gap is None:
                    blind.append(kind.answers.stand_in(read[~gaps]))
                answers = {"gaps": with_gaps(answer, gaps), "whole": answer}
                for number, filling in enumerate(blind):
                    answers[str(number)] = filled = answer.astype(answers["gaps"].dtype)
                    filled[gaps] = filling
                lines = score(rules, self.labels, answers, **self.context)["nodes"]
                scores = {line["id"]: line["round_score"] for line in lines}
                gains.append(scores.pop("gaps") - max(scores.values()))
        return max(gains)


def _classes(seed, shares):
    shape = {"n_informative": 6, "n_clusters_per_class": 1, "flip_y": 0.002, "n_classes": len(shares)}
    x, y = make_classification(TRAINING + TOTAL, 12, weights=shares, random_state=seed, **shape)
    forest = RandomForestClassifier(40, min_samples_leaf=2, random_state=seed)
    models = {"linear": LogisticRegression(max_iter=500), "forest": forest, "bayes": GaussianNB()}
    scores = {
        name: one.fit(x[:TRAINING], y[:TRAINING]).predict_proba(x[TRAINING:]) for name, one in models.items()
    }
    return y[TRAINING:], scores


def probability(seed, shares):
    labels, models = _classes(seed, shares)
    rules = {
        "kind": "probability",
        "classes": list(range(len(shares))),
        "positive": 1 if len(shares) == 2 else None,
    }

    def guess(random, rows):
        return random.dirichlet(np.multiply(shares, 10 ** random.uniform(0.5, 4)), rows)

    return Field(rules, labels, models, guess, [shares, *np.eye(len(shares))])


def classification(seed, shares):
    labels, scores = _classes(seed, shares)
    rules = {"kind": "classification", "classes": list(range(len(shares)))}
    rules |= {"positive": 1, "average": "binary"} if len(shares) == 2 else {}

    def guess(random, rows):
        odds = np.power(shares, random.uniform(0, 1.3))
        return random.choice(len(shares), rows, p=odds / odds.sum())

    return Field(
        rules, labels, {name: one.argmax(axis=1) for name, one in scores.items()}, guess, rules["classes"]
    )


def missed_frauds(seed):
    def cost(labels, answers):
        return (labels != answers) * np.where(labels == 1, 100, 1)

    cost.hash = "0" * 64
    made = classification(seed, [0.99, 0.01])
    models = {
        name: (scores[:, 1] > 0.01).astype(int) for name, scores in _classes(seed, [0.99, 0.01])[1].items()
    }
    return Field(made.rules | {"loss": cost.hash}, made.labels, models, made.guess, [0, 1], {"loss": cost})


def multilabel(seed, shares):
    tags = [_classes(seed + place, [1 - share, share]) for place, share in enumerate(shares)]
    models = {name: np.column_stack([scores[name][:, 1] > 0.5 for _, scores in tags]) for name in tags[0][1]}

    def guess(random, rows):
        return random.random((rows, len(shares))) < np.power(shares, random.uniform(0, 1.3))

    constants = [np.arange(len(shares)) < size for size in range(len(shares) + 1)]
    rules = {"kind": "multilabel", "classes": list(range(len(shares)))}
    return Field(rules, np.column_stack([labels for labels, _ in tags]), models, guess, constants)


def numbers(seed, outputs=1, levels=None):
    x, y = make_friedman1(TRAINING + TOTAL, noise=2, random_state=seed)
    y = np.column_stack([y, np.exp(y / 8) * 1000 * x[:, 5]])[:, :outputs]
    past, models = y[:TRAINING], {}
    forest = RandomForestRegressor(20, min_samples_leaf=20, random_state=seed)
    for name, model in {"linear": LinearRegression(), "forest": forest}.items():
        fitted = [model.fit(x[:TRAINING], column).predict(x) for column in past.T]
        points = np.column_stack(fitted)
        spread = np.quantile(past - points[:TRAINING], levels, axis=0).T if levels else np.zeros((outputs, 1))
        models[name] = points[TRAINING:, :, None] + spread
    boosters = [
        HistGradientBoostingRegressor("quantile", quantile=level, max_iter=60) for level in levels or [0.5]
    ]
    boosted = [[one.fit(x[:TRAINING], column).predict(x[TRAINING:]) for one in boosters] for column in past.T]
    models["boosted"] = np.sort(np.moveaxis(boosted, 2, 0))
    usual = np.quantile(past, levels or [0.5], axis=0).T

    def guess(random, rows):
        return usual + random.normal(size=(rows, outputs, 1)) * past.std(axis=0)[
            :, None
        ] * 10 ** random.uniform(-2, 0)

    rules = {
        "kind": "multi_" * (outputs > 1) + ("quantiles" if levels else "regression"),
        "quantiles": levels,
    }
    rules["outputs"] = ["a", "b"] if outputs > 1 else None
    shape = (-1, *kind_of(Rules(**rules, pay_by={})).form.shape)
    constants = [np.reshape(row, shape)[0] for row in (usual, usual * 0 + past.mean(axis=0)[:, None])]
    models = {name: answers.reshape(shape) for name, answers in models.items()}
    labels = y[TRAINING:] if outputs > 1 else y[TRAINING:, 0]
    return Field(rules, labels, models, lambda random, rows: guess(random, rows).reshape(shape), constants)


def _text_field(labels, models, past):
    common = [word for word, _ in Counter(" ".join(past).split()).most_common(30)]

    def guess(random, rows):
        """Earlier labels, or some of the commonest words."""
        if random.random() < 0.3:
            return random.choice(past, rows)
        size = random.integers(1, len(past[0].split()) + 3)
        return np.array([" ".join(random.permutation(common[: size + 2])[:size]) for _ in range(rows)])

    constants = ["", past[0], *(" ".join(common[:size]) for size in (1, 3, 5, 8, 12))]
    return Field({"kind": "text"}, np.array(labels, object), models, guess, constants)


def _phrases(random, words):
    """From Python's own manual, which is English text that every installation has."""
    text = re.findall("[a-z]{2,}", " ".join(topics.values()).lower())
    return [text[start : start + words] for start in random.integers(0, len(text) - words, TRAINING + TOTAL)]


def sentences(seed):
    """Mending typing errors."""
    random = np.random.default_rng(seed)
    phrases = _phrases(random, 8)
    known = [
        word for word, _ in Counter(word for words in phrases[:TRAINING] for word in words).most_common()
    ]
    typed = [
        [word[:-1] + "x" if random.random() < 0.3 else word for word in words] for words in phrases[TRAINING:]
    ]
    models = {"as typed": np.array(list(map(" ".join, typed)))}
    for size in (300, 1500):
        nearest = {
            word: process.extractOne(word, known[:size], scorer=fuzz.ratio)[0] for word in set().union(*typed)
        }
        models[f"{size} words"] = np.array([" ".join(map(nearest.get, words)) for words in typed])
    texts = list(map(" ".join, phrases))
    return _text_field(texts[TRAINING:], models, texts[:TRAINING])


def short_answers(seed):
    """Completing a word from its first letters."""
    words, models = [word for (word,) in _phrases(np.random.default_rng(seed), 1)], {}
    for letters in (2, 3):
        seen = defaultdict(Counter)
        for word in words[:TRAINING]:
            seen[word[:letters]][word] += 1
        best = {start: counts.most_common(1)[0][0] for start, counts in seen.items()}
        models[f"{letters} letters"] = np.array([best.get(word[:letters], "") for word in words[TRAINING:]])
    return _text_field(words[TRAINING:], models, words[:TRAINING])


def marks(seed, shape):
    """The constants are no mark, the commonest span or a centred box, floods, and marks over all."""
    made = mark_fields.Marked(shape, seed, TOTAL)
    models = made.team(one.times(2) for one in mark_fields.APART[2:])
    constants = [*map(made.flood, (0, 1, 2, 4, 20)), made.flood(120, mark_fields.NAMES)]
    wide = ([made.item(place, "a") for place in shape.wide(count)] for count in (1, 2, 3))
    constants += mark_fields.as_texts(wide).tolist()
    return Field(
        {"kind": shape.kind, "classes": mark_fields.NAMES}, made.labels, models, made.guess, constants
    )


FIELDS = {
    "three classes": lambda seed: classification(seed, [0.5, 0.3, 0.2]),
    "classes, 1% positive": lambda seed: classification(seed, [0.99, 0.01]),
    "the cost of missed frauds, 1% positive": missed_frauds,
    "probabilities of three classes": lambda seed: probability(seed, [0.5, 0.3, 0.2]),
    "probabilities, 1% positive": lambda seed: probability(seed, [0.99, 0.01]),
    "tags": lambda seed: multilabel(seed, [0.5, 0.2, 0.05]),
    "tags, 1% positive": lambda seed: multilabel(seed, [0.01] * 3),
    "numbers": numbers,
    "quantiles": lambda seed: numbers(seed, levels=LEVELS),
    "two outputs": lambda seed: numbers(seed, 2),
    "quantiles of two outputs": lambda seed: numbers(seed, 2, LEVELS),
    "sentences": sentences,
    "short answers": short_answers,
    "spans": lambda seed: marks(seed, mark_fields.Spans()),
    "boxes": lambda seed: marks(seed, mark_fields.Boxes()),
}


def paid_metrics(made):
    kind = kind_of(made.rules_for("any"))
    return ["loss"] if made.context else [name for name in kind.metrics.table if kind.metrics.has_skill(name)]


def honest_and_bent_probabilities(seed):
    random = np.random.default_rng(seed)
    logits = random.normal(-1, 2, TOTAL)
    bent = {"honest": logits, "sharpened": 1.6 * logits, "flattened": 0.6 * logits, "shifted": logits + 0.7}
    models = {name: 1 / (1 + np.exp(-values)) for name, values in bent.items()}
    rules = {"kind": "probability", "classes": [0, 1], "positive": 1}
    return Field(rules, (random.random(TOTAL) < models["honest"]).astype(int), models, None, [])


def honest_and_bent_quantiles(seed):
    random = np.random.default_rng(seed)
    middles, own = random.normal(0, 2, TOTAL), np.array([-1.2816, 0, 1.2816])
    bent = {"honest": own, "sharpened": 0.6 * own, "flattened": 1.6 * own, "shifted": own + 0.4}
    models = {name: middles[:, None] + offsets for name, offsets in bent.items()}
    return Field({"kind": "quantiles", "quantiles": LEVELS}, random.normal(middles), models, None, [])


def pay_of_models(made, metric, **rules):
    return made.play(metric, lambda _, rows: {name: one[rows] for name, one in made.models.items()}, **rules)

"""Made-up texts and pictures with their spans and boxes, models that err on them in different ways, and guessers."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import orjson

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds import kind_of
from tests.support.scoring import consensus_after

NAMES, SHARES = ["a", "b", "c", "d"], [0.55, 0.25, 0.15, 0.05]
SIDE = 640


class Errors(NamedTuple):
    """Each is the chance for an item of usual difficulty."""

    missed: float
    false: float
    mislabelled: float
    moved: float

    def times(self, factor):
        return Errors(*(factor * one for one in self))


APART = [Errors(*one) for one in 0.03 + 0.12 * np.eye(4)] + [Errors(0.06, 0.06, 0.06, 0.06)]
TEAMS = {
    "equal": APART,
    "unequal": [one.times(factor) for one, factor in zip(APART, (1.3, 1.6, 2, 2.5, 0.8), strict=True)],
    "one far ahead": [APART[4].times(0.15), *(one.times(3) for one in APART[:4])],
}


def as_texts(rows):
    return np.array([orjson.dumps(row).decode() for row in rows], object)


def unscored(answers):
    """As a list. Joint boxes have scores and an order of their own, and nothing else may differ."""

    def plain(text):
        return str(sorted(re.findall("{.*?}", re.sub(',"score":[^}]*', "", text))))

    return [plain(one) if '"width":' in str(one) else one for one in answers.tolist()]


class Spans:
    """A text has 40 places for a name. Many texts begin with one, so a constant answer has some worth."""

    kind, metric, fields = "spans", "micro_f1", ("start", "end")

    def draw(self, random, count):
        odds = np.r_[15, np.ones(39)]
        starts = 12 * random.choice(40, min(count, 40), replace=False, p=odds / odds.sum())
        return [[start, start + 4 + int(random.poisson(0.7)) % 5] for start in starts.tolist()]

    def seen(self, random, place, is_moved, chance):
        return [place[0], place[1] + int(random.choice([-1, 1, 2]))] if is_moved else place

    def wide(self, count):
        """Over the whole text, so that each overlaps every name."""
        return [[0, 480 + n] for n in range(count)]

    def flood(self, count):
        return [[12 * (n // 4), 12 * (n // 4) + 4 + n % 4] for n in range(count)]


class Boxes:
    """Many pictures have their subject near the centre, so a constant answer has some worth."""

    kind, metric, fields = "boxes", "f1", ("x", "y", "width", "height")

    def draw(self, random, count):
        sizes = random.uniform(30, 160, (count, 2))
        boxes = np.column_stack([random.random((count, 2)) * (SIDE - sizes), sizes])
        if count and random.random() < 0.5:
            boxes[0] = random.normal([160, 160, 320, 320], 35)
        return boxes.round(1).tolist()

    def seen(self, random, place, is_moved, chance):
        size, noise = np.array(place[2:]), random.normal(0, 0.25 if is_moved else 0.03 + 0.3 * chance, 4)
        return np.r_[np.abs(place[:2] + size * noise[:2]), size * np.exp(noise[2:])].round(1).tolist()

    def wide(self, count):
        return [[50 * n, 50 * n, SIDE - 100 * n, SIDE - 100 * n] for n in range(count)]

    def flood(self, count):
        sizes = [(320, 60), (260, 80), (110, 55)]
        grids = (
            [x, y, size, size]
            for size, step in sizes
            for x in range(40, SIDE - size, step)
            for y in range(40, SIDE - size, step)
        )
        return [[160, 160, 320, 320], *grids][:count]


@dataclass
class Marked:
    """Some rows and items are hard for every model, and each row has a decoy that tempts them all."""

    shape: Spans | Boxes
    seed: int
    rows: int
    items: int | None = None  # in each row; else about two

    def __post_init__(self):
        self.random = random = np.random.default_rng(self.seed)
        counts = random.poisson(2, self.rows) if self.items is None else [self.items] * self.rows
        drawn = [self.draw(random, count + 1) for count in counts]
        self.true, self.decoys = [row[:-1] for row in drawn], [row[-1] for row in drawn]
        self.hardness = [random.gamma(4, 1 / 4) * random.gamma(3, 1 / 3, len(row)) for row in drawn]
        self.labels = as_texts([self.item(*one) for one in row] for row in self.true)
        self.rules = Rules(kind=self.shape.kind, classes=NAMES, pay_by={self.shape.metric: 1})

    def draw(self, random, count):
        places = self.shape.draw(random, count)
        return list(zip(places, random.choice(NAMES, len(places), p=SHARES).tolist(), strict=True))

    def item(self, place, name, score=None):
        scored = {"score": round(score, 4)} if score is not None and self.shape.kind == "boxes" else {}
        return dict(zip(self.shape.fields, place, strict=True), label=name, **scored)

    def model(self, errors):
        """Its scores lie in a range of its own, and are a little lower where it errs."""
        random, rows = self.random, []
        lowest, width = random.uniform(0.05, 0.5, 2).tolist()
        for true, decoy, hardness in zip(self.true, self.decoys, self.hardness, strict=True):
            found = []
            for (place, name), hard in zip(true, hardness, strict=False):
                missed, false, mislabelled, moved = random.random(4) < hard * np.array(errors)
                if not missed:
                    name = NAMES[NAMES.index(name) - random.integers(1, 3)] if mislabelled else name
                    found.append(
                        (self.shape.seen(random, place, moved, errors.moved), name, mislabelled or moved)
                    )
                if false:
                    place, name = decoy if random.random() < 0.4 else self.draw(random, 2)[1]
                    found.append((self.shape.seen(random, place, False, errors.moved), name, True))
            rows.append(
                [
                    self.item(place, name, lowest + width * random.beta(2 if wrong else 4, 2))
                    for place, name, wrong in found
                ]
            )
        return as_texts(rows)

    def team(self, errors):
        return {f"model {number}": self.model(one) for number, one in enumerate(errors)}

    def flood(self, count, names=NAMES[:1]):
        """One row's answer."""
        places = self.shape.flood(count // len(names))
        return as_texts(
            [[self.item(place, name, 1 / (2 + n)) for n, place in enumerate(places) for name in names]]
        )[0]

    def guess(self, random, rows):
        """Other rows' labels, or some of the likeliest places."""
        if random.random() < 0.5:
            return random.choice(self.labels, rows)
        return random.choice(self._floods[: random.choice([2, 3, 8, 30])], rows)

    @cached_property
    def _floods(self):
        return np.array([self.flood(count) for count in range(30)], object)

    def joint(self, answers, labelled):
        """On the rows after the first `labelled` ones."""
        return consensus_after(self.rules, self.labels, answers, labelled).joint

    def quality(self, answer, labelled, metric=None):
        """Of an answer to those rows."""
        metrics = kind_of(self.rules).metrics
        return metrics.summariser(self.labels[labelled:])(answer).values[metric or self.shape.metric]

    def gain_and_gap(self, answers, labelled, joint=None):
        """The joint answer's lead over the best model in points, and how far its confidence is off."""
        joint = joint or self.joint(answers, labelled)
        best = max(self.quality(one[labelled:], labelled) for one in answers.values())
        checked = kind_of(self.rules).uncertainty.check(
            joint.vote.answers, joint.uncertainty, self.labels[labelled:]
        )
        return 100 * (self.quality(joint.vote.answers, labelled) - best), checked["confidence_gap"]

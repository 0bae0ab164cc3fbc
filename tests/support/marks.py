"""Rows of spans and boxes, and what a round makes of them."""

import json

import numpy as np

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds import KINDS
from tests.support.data import by_name
from tests.support.scoring import score

CLASSES = ["a", "b", "c"]


def box(x, y, width, height, label="a", **more):
    return {"x": x, "y": y, "width": width, "height": height, "label": label, **more}


def as_texts(rows):
    return np.array([None if row is None else json.dumps(row) for row in rows], object)


def mark_rules(kind, classes=CLASSES, **rules):
    return Rules(kind=kind, classes=classes, **{"pay_by": KINDS[kind]().metrics.default_pay_by(None)} | rules)


def lines_of(kind, labels, answers, **rules):
    texts = {name: as_texts(rows) for name, rows in answers.items()}
    return by_name(score(mark_rules(kind, **rules), as_texts(labels), texts))

"""Everything that is particular to a kind of task. Code outside this folder never asks which kind it has."""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings, LabelColumn
from meritnet.coordinator.scoring.kinds.class_names import why_not_classes
from meritnet.coordinator.scoring.kinds.classification import Classification
from meritnet.coordinator.scoring.kinds.multilabel import Multilabel
from meritnet.coordinator.scoring.kinds.probability import Probability
from meritnet.coordinator.scoring.kinds.quantiles import Quantiles
from meritnet.coordinator.scoring.kinds.regression import Regression
from meritnet.coordinator.scoring.kinds.several_outputs import MultiQuantiles, MultiRegression
from meritnet.coordinator.scoring.kinds.text import JOINER, Text
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.columns import Array

# Where several kinds fit a task that names none, the first is taken.
KINDS: dict[str, type[Kind]] = {
    kind.name: kind
    for kind in (
        Classification,
        Regression,
        Multilabel,
        Text,
        Probability,
        Quantiles,
        MultiRegression,
        MultiQuantiles,
    )
}
UNLABELLED_KIND = Regression.name  # for trying a model on rows without labels, since it needs no settings
_PIECE = re.compile(r"[\[({][^\])}]*$")  # of a nested list that was split at its commas


def kind_of(rules: Rules) -> Kind:
    kind = KINDS[rules.kind]
    return kind(**{field.name: getattr(rules, field.name) for field in dataclasses.fields(kind)})


def stated_kind(name: str | None, settings: KindSettings) -> str | None:
    """The kind that a task's keys call for, if they do. `name` is its `kind` key."""
    # A multilabel task may have `classes` too.
    kinds: list[type[Kind]] = [Multilabel, *KINDS.values()]
    implied = (kind.name for kind in kinds if kind.is_implied_by(settings))
    name = name or next(implied, None)
    return (KINDS[name].for_several_labels or name) if name and settings.outputs else name


def infer_kind(labels: Sequence[LabelColumn]) -> str:
    if len(labels) > 1:
        return Multilabel.name if all(map(Multilabel.suits, labels)) else MultiRegression.name
    return Classification.name if Classification.suits(labels[0]) else Regression.name


class Advice(NamedTuple):
    kind: str
    reason: str
    is_needed: bool  # whether classes would be wrong, and not only less telling


def advise_kind(name: str, labels: LabelColumn) -> Advice | None:
    """A kind that fits better than the one that was inferred."""
    reasons = ((kind, kind.is_better_for(labels)) for kind in KINDS.values() if name == Classification.name)
    return next((Advice(kind.name, reason, kind.reads_text) for kind, reason in reasons if reason), None)


def kinds_in_doubt(labels: LabelColumn) -> list[str]:
    """The kinds between which a person has to choose, or none if the labels make it clear."""
    return [Classification.name, Regression.name] if Classification.is_close_call(labels) else []


def why_classes_reveal(kind: Kind, settings: KindSettings, labels: Array, is_stated: bool) -> str | None:
    """Classes are sent to nodes. Those that were found among the labels must not be single rows' labels."""
    if not kind.classes or settings.classes or settings.outputs:
        return None
    known = labels[has_label(labels)]
    rows = known.sum(axis=0) if known.ndim > 1 else np.bincount(known, minlength=len(kind.classes))
    if known.ndim > 1 and sum(bool(_PIECE.match(str(name))) for name in kind.classes) > 1:
        return "its labels are spans or JSON, and no lists of tags"
    return why_not_classes(kind.classes, rows, is_stated)


def label_texts(kind: Kind, labels: Array) -> list[list[str]]:
    """For each label, the texts that would give it away."""
    if labels.dtype == object:
        return [label.split(JOINER) for label in labels]
    spelt = map(kind.spell, kind.as_answer(labels).tolist())
    return [[" ".join(map(str, one)) if isinstance(one, list) else str(one)] for one in spelt]


def configure_kind(name: str, settings: KindSettings, labels: Sequence[LabelColumn]) -> Kind:
    if settings.outputs and KINDS[name].for_several_labels != name:
        raise UsageError(f"task {settings.task}: the kind {name} takes one column as its `label`, not a list")
    for other in KINDS.values():
        for key in other.setting_keys:
            if getattr(settings, key) is not None and key not in KINDS[name].setting_keys:
                problem = f"task {settings.task}: `{key}` is not for the kind {name}"
                raise UsageError(f'{problem}; remove it, or set kind = "{other.name}"')
    return KINDS[name].configure(settings, labels)

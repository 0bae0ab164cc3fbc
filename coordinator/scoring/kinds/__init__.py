"""Everything that is particular to a kind of task. Code outside this folder never asks which kind it has."""

import dataclasses
from collections.abc import Sequence

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings, LabelColumn
from meritnet.coordinator.scoring.kinds.classification import Classification
from meritnet.coordinator.scoring.kinds.regression import Regression
from meritnet.protocol.errors import UsageError

# Where a task names no kind, the first one that suits its labels is taken.
KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Classification, Regression)}
UNLABELLED_KIND = Regression.name  # for trying a model on rows without labels, since it needs no settings


def kind_of(rules: Rules) -> Kind:
    kind = KINDS[rules.kind]
    return kind(**{field.name: getattr(rules, field.name) for field in dataclasses.fields(kind)})


def implied_kind(settings: KindSettings) -> str | None:
    """The kind that a task's other keys call for, if they do."""
    return next((name for name, kind in KINDS.items() if kind.is_implied_by(settings)), None)


def infer_kind(labels: LabelColumn) -> str:
    return next(name for name, kind in KINDS.items() if kind.suits(labels))


def kinds_in_doubt(labels: LabelColumn) -> list[str]:
    """The kinds between which a person has to choose, or none if the labels make it clear."""
    return [Classification.name, Regression.name] if Classification.is_close_call(labels) else []


def configure_kind(name: str, settings: KindSettings, labels: Sequence[LabelColumn]) -> Kind:
    for other in KINDS.values():
        for key in other.setting_keys:
            if getattr(settings, key) is not None and key not in KINDS[name].setting_keys:
                problem = f"task {settings.task}: `{key}` is not for the kind {name}"
                raise UsageError(f'{problem}; remove it, or set kind = "{other.name}"')
    return KINDS[name].configure(settings, labels)

"""Everything that is particular to a kind of task. Code outside this folder never asks which kind it has."""

import dataclasses
from collections.abc import Sequence

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings
from meritnet.coordinator.scoring.kinds.boxes import Boxes
from meritnet.coordinator.scoring.kinds.classification import Classification
from meritnet.coordinator.scoring.kinds.multilabel import Multilabel
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn
from meritnet.coordinator.scoring.kinds.probability import Probability
from meritnet.coordinator.scoring.kinds.quantiles import Quantiles
from meritnet.coordinator.scoring.kinds.regression import Regression
from meritnet.coordinator.scoring.kinds.several_outputs import MultiQuantiles, MultiRegression
from meritnet.coordinator.scoring.kinds.spans import Spans
from meritnet.coordinator.scoring.kinds.text import Text
from meritnet.protocol.errors import UsageError

NAMED_KINDS: list[type[Kind]] = [
    Classification,
    Regression,
    Multilabel,
    Text,
    Probability,
    Quantiles,
    Spans,
    Boxes,
]
_FOR_SEVERAL_LABELS: list[type[Kind]] = [MultiRegression, MultiQuantiles]
KINDS = {kind.name: kind for kind in NAMED_KINDS + _FOR_SEVERAL_LABELS}
SETTING_TYPES = {key: accepts for kind in KINDS.values() for key, accepts in kind.setting_types().items()}
UNLABELLED_KIND = Regression.name  # for trying a model on rows without labels, since it needs no settings


def kind_of(rules: Rules) -> Kind:
    kind, stored = KINDS[rules.kind], rules.model_extra or {}
    fields = (field.name for field in dataclasses.fields(kind))
    return kind(**{name: stored[name] for name in fields if name in stored})


def configure_kind(name: str, settings: KindSettings, labels: Sequence[LabelColumn]) -> Kind:
    if settings.outputs and KINDS[name].for_several_labels != name:
        raise UsageError(f"task {settings.task}: the kind {name} takes one column as its `label`, not a list")
    for key in [key for key in settings.keys if key not in KINDS[name].setting_types()]:
        other = next(kind for kind in NAMED_KINDS if key in kind.setting_types())
        problem = f"task {settings.task}: `{key}` is not for the kind {name}"
        raise UsageError(f'{problem}; remove it, or set kind = "{other.name}"')
    if 0 < len(settings.keys.get("classes", ())) < (fewest := KINDS[name].fewest_classes):
        raise UsageError(f"task {settings.task}: `classes` must be {fewest} or more different classes")
    return KINDS[name].configure(settings, labels)

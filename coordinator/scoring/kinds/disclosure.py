"""Whether a task's classes, or a column of its features, would give its labels away."""

import re
from collections.abc import Sequence

import numpy as np

from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings
from meritnet.protocol.wire.columns import Array, ClassName

RARE_ROWS = 2  # the name of a class with no more rows says what those rows' labels are
FEWEST_RARE, RARE_SHARE = 5, 0.1
FEWEST_TEXTS = 10
_STRUCTURE = re.compile(r"""\s*(\{\s*["'][^"']*["']\s*:|[\[(]\s*(\{|\(|\[[^]]*[, ]|array\())""")
_FREE_TEXT = re.compile(rf"^{_STRUCTURE.pattern}|\S+(\s+\S+){{3}}|[^\0-\x7f]{{20}}")
_PIECE = re.compile(r"[\[({][^\])}]*$")  # of a nested list that was split at its commas


def why_classes_reveal(kind: Kind, settings: KindSettings, labels: Array, is_stated: bool) -> str | None:
    """Classes are sent to nodes. Those that were found among the labels must not be single rows' labels."""
    if not (classes := kind.form.classes) or "classes" in settings.keys or settings.outputs:
        return None
    known = labels[has_label(labels)]
    rows = kind.labels.class_rows(known, len(classes))
    if known.ndim > 1 and sum(bool(_PIECE.match(str(name))) for name in classes) > 1:
        return "its labels are spans or JSON, and no lists of tags"
    return why_not_classes(classes, rows, is_stated)


def label_texts(kind: Kind, labels: Array) -> list[list[str]]:
    """For each label, the texts that would give it away."""
    if labels.dtype == object:
        return list(map(kind.labels.telling_texts, labels))
    spelt = map(kind.answers.spell, kind.answers.perfect(labels).tolist())
    return [[" ".join(map(str, one)) if isinstance(one, list) else str(one)] for one in spelt]


def why_not_classes(classes: Sequence[ClassName], rows: Array, is_stated: bool) -> str | None:
    """Why publishing these classes would publish labels, if it would. `rows` has the number of each class's rows."""
    is_rare = (rows > 0) & (rows <= RARE_ROWS)
    is_text = np.array([bool(_FREE_TEXT.search(str(name))) for name in classes], bool)
    rare, others = int(is_rare.sum()), int(rows.sum() - rows.max(initial=0))  # one may stand for "nothing"
    is_long_tail = 2 * rare <= np.count_nonzero(rows) or rows[is_rare].sum() < RARE_SHARE * others
    if (rare >= FEWEST_RARE and not is_long_tail) or (len(classes) > 2 and rows.max() == 1):
        return "most of its labels are different"
    if np.count_nonzero(is_rare & is_text) >= FEWEST_RARE or (
        not is_stated and np.count_nonzero(is_text) > max(FEWEST_TEXTS, len(classes) / 2)
    ):
        return "its labels hold free text or JSON"
    return None


def is_structured(label: str) -> bool:
    """Objects, or lists of lists such as spans. Split at their commas, they would give no tags."""
    return bool(_STRUCTURE.match(label))

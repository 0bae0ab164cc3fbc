"""Finding a task's classes among its labels."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed, quoted
from meritnet.protocol.wire.classes import UNKNOWN, class_key
from meritnet.protocol.wire.columns import Array, ClassName

RARE_ROWS = 2  # the name of a class with no more rows says what those rows' labels are
FEWEST_RARE, RARE_SHARE = 5, 0.1
FEWEST_TEXTS = 10
_STRUCTURE = re.compile(r"""\s*(\{\s*["'][^"']*["']\s*:|[\[(]\s*(\{|\(|\[[^]]*[, ]|array\())""")
_FREE_TEXT = re.compile(rf"^{_STRUCTURE.pattern}|\S+(\s+\S+){{3}}|[^\0-\x7f]{{20}}")


def find_classes(
    counts: Iterable[tuple[Any, int]], place: str, most: int = limits.MAX_CLASSES
) -> list[ClassName]:
    """In order, each in its commonest spelling. `counts` has the commonest value first."""
    spellings: dict[str, ClassName] = {}
    for value, _ in counts:
        spellings.setdefault(class_key(value), _as_class_name(value))
    if len(spellings) > most or any(len(key) > limits.MAX_CLASS_CHARS for key in spellings):
        raise UsageError(
            f"{place} cannot be classes, of which there may be {most:,} with "
            f"{limits.MAX_CLASS_CHARS} characters each; is it the label, and is the kind right? "
            'Free text needs kind = "text"'
        )
    return sorted(spellings.values(), key=lambda x: (1, class_key(x)) if isinstance(x, str) else (0, x))


def describe_lookalikes(classes: Sequence[ClassName]) -> list[str]:
    """They are not merged, since that would change the meaning of labels that a ledger has already used."""
    first: dict[str, str] = {}
    lookalikes = [
        name
        for name in (fold(one) for one in classes if isinstance(one, str))
        if first.setdefault(unicodedata.normalize("NFC", name), name) != name
    ]
    note = (
        f"these labels have spellings that look alike but differ in their Unicode characters, and so count "
        f"as different labels: {listed(map(quoted, lookalikes))}; write each in one way"
    )
    return [note] if lookalikes else []


def names_of(codes: Array, classes: Sequence[ClassName]) -> Array:
    """With None for UNKNOWN."""
    is_plain = codes.min(initial=0) > UNKNOWN and len(set(map(type, classes))) == 1
    names: Array = (np.array(classes) if is_plain else np.array([*classes, None], object))[codes]
    return names


def _as_class_name(value: Any) -> ClassName:
    if isinstance(value, bool | str):
        return value
    if not isinstance(value, int | float) or abs(value) >= 2**53:
        return str(value)
    return int(value) if value == int(value) else value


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

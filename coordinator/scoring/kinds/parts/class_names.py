"""Finding a task's classes among its labels."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed, quoted
from meritnet.protocol.wire.classes import UNKNOWN, class_key, exact_key
from meritnet.protocol.wire.columns import Array, ClassName


def _distinct_classes(classes: list[ClassName]) -> list[ClassName]:
    keys = {name.strip() if isinstance(name, str) else exact_key(name) for name in classes}
    if len(keys) != len(classes) or not 1 <= len(keys) <= limits.MAX_CLASSES:
        raise ValueError(f"must be 1 to {limits.MAX_CLASSES:,} different classes")
    if any(not 0 < len(key) <= limits.MAX_CLASS_CHARS for key in keys):
        raise ValueError(f"must each have 1 to {limits.MAX_CLASS_CHARS} characters")
    return [name if isinstance(name, str) or abs(name) < 2**53 else str(name) for name in classes]


Classes = Annotated[list[ClassName], AfterValidator(_distinct_classes)]


def find_classes(
    counts: Iterable[tuple[Any, int]],
    place: str,
    most: int = limits.MAX_CLASSES,
    key_of: Callable[[Any], str] = class_key,
) -> list[ClassName]:
    """In order, each in its commonest spelling. `counts` has the commonest value first."""
    spellings: dict[str, ClassName] = {}
    for value, _ in counts:
        spellings.setdefault(key_of(value), _as_class_name(value))
    if len(spellings) > most or any(len(key) > limits.MAX_CLASS_CHARS for key in spellings):
        raise UsageError(
            f"{place} cannot be classes, of which there may be {most:,} with "
            f"{limits.MAX_CLASS_CHARS} characters each; is it the label, and is the kind right? "
            'Free text needs kind = "text"'
        )
    return sorted(spellings.values(), key=lambda x: (1, class_key(x), x) if isinstance(x, str) else (0, x))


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

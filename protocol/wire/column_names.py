"""Which class, quantile or output a column's name stands for."""

import re
from collections.abc import Iterator, Sequence

from meritnet.protocol.wire.classes import class_key

# What tools and people write around such a name, as in `prob_no`, `P(no)`, `.pred_no` or `q0.1`.
_WORD = (
    "probabilit(?:y|ies)|prob[as]?|predict(?:ion|ed)?|preds?|forecast|scores?|chance|class|label|tag|"
    "quantile|percentile|value|yhat|of|is|pr|[pqy]|(?-i:X)"
)
_BEFORE = re.compile(
    rf"[\s._]*(?i:{_WORD})(?:[\s_.:=@(\[]+|-(?!1\b)|(?=\d)|(?<=[a-z]{{4}})(?=[A-Z]))(.+?)[)\]]?", re.DOTALL
)
_AFTER = re.compile(rf"(.+)[\s_.:-](?i:{_WORD})", re.DOTALL)
_LEVEL = re.compile(r"(\d*[.,]?\d+(?:e-\d+)?)(?: ?%|th)?", re.ASCII | re.IGNORECASE)
_LEVEL_ROUNDING = 1e-6  # more than that of float32
_LONGEST = 500


def readings(name: str) -> Iterator[str]:
    """The name, and what is left of it as each of the usual words is taken away."""
    yield (name := name.strip())
    while len(name) <= _LONGEST and (found := _BEFORE.fullmatch(name) or _AFTER.fullmatch(name)):
        yield (name := found[1])


def find_names(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """For each wanted name, its place among `names`. None if no name fits, or if several fit alike."""
    exact, taken = {name: place for place, name in enumerate(names)}, set(wanted)
    keys, fits = set(map(_loosely, wanted)), dict[str, list[tuple[bool, int]]]()
    for place, name in enumerate(names):
        for steps, key in enumerate(() if name in taken else map(_loosely, readings(name))):
            if key in keys:
                fits.setdefault(key, []).append((steps > 0, place))
                break
    return [exact.get(name, _best(fits.get(_loosely(name), []))) for name in wanted]


def find_levels(levels: Sequence[float], outputs: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """The same for quantiles, by output. Levels are fractions, or else all in percent or all per mille."""
    given = [(place, *found) for place, name in enumerate(names) if (found := _level_in(name, outputs))]

    def places(scale: int) -> list[int | None]:
        return [
            _best(
                [
                    (False, place)
                    for place, own, number in given
                    if own == output
                    and abs((0.5 if number is None else number / scale) - level) < _LEVEL_ROUNDING
                ]
            )
            for output in outputs or [""]
            for level in levels
        ]

    return min(map(places, (1, 100, 1000)), key=lambda found: found.count(None))


def _level_in(name: str, outputs: Sequence[str]) -> tuple[str, float | None] | None:
    """Its output and its number, which is None for the median."""
    loose = _loosely(name)
    starts = [one for one in outputs if loose.startswith(f"{_loosely(one)}_")]
    if outputs and not starts:
        return None
    output = max(starts, key=len, default="")
    for rest in readings(loose[len(_loosely(output)) + 1 :] if output else name):
        if rest.casefold() == "median":
            return output, None
        if found := _LEVEL.fullmatch(rest):
            return output, float(found[1].replace(",", "."))
    return None


def _best(fits: list[tuple[bool, int]]) -> int | None:
    """A bare name goes before one with words around it."""
    places = [place for has_words, place in fits if not has_words] or [place for _, place in fits]
    return places[0] if len(places) == 1 else None


def _loosely(name: str) -> str:
    return "_".join(map(class_key, re.split(r"[\s_:@]+", name.strip())))

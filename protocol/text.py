"""Text from outside, made safe to show."""

import re
from collections.abc import Iterable

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, hide_passwords

NAME_PATTERN = r"[A-Za-z0-9_-]{1,64}"


def printable(text: object, limit: int = limits.MAX_REASON_CHARS) -> str:
    """One line of at most `limit` characters that can neither steer a terminal nor fake a log entry."""
    line = str(text)[: limit + 1]
    if not line.isprintable():
        line = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
    return line if len(line) <= limit else line[: limit - 1] + "…"


def short(party_id: str) -> str:
    return party_id[:8]


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def rounded(value: float) -> str:
    size = abs(value)
    if size == 0 or 0.001 <= size < 1000:
        return f"{value:.3f}"
    return f"{value:,.0f}" if 1000 <= size < 1e9 else f"{value:.3g}"


def check_name(name: str, what: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise UsageError(
            f"{what} name {printable(hide_passwords(name), 80)!r} must be 1 to 64 letters, digits, _ or -"
        )
    return name


def quoted(value: object) -> str:
    # Before it is cut short, which could leave the start of a password without the @ that marks it.
    return f"'{printable(hide_passwords(str(value)[:2000]), 60)}'"


def listed(values: Iterable[object], most: int = 8) -> str:
    entries = list(values)
    shown = ", ".join(printable(entry, 40) for entry in entries[:most])
    return shown + (f" and {len(entries) - most:,} more" if len(entries) > most else "")


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def fold(name: str) -> str:
    """The form in which names are compared: letter case and extra spaces do not count."""
    return " ".join(name.split()).casefold()


def share_a_name(names: Iterable[str], others: Iterable[str]) -> bool:
    return not set(map(fold, names)).isdisjoint(map(fold, others))

"""The id of one row's answer, by which a customer sends its label later. Nothing is stored for it."""

import re
from typing import NamedTuple, Self

# It begins with a letter, so that no spreadsheet takes it for a number, a date or a formula.
_PATTERN = re.compile(r"a([0-9a-f]{1,14})-([0-9a-f]{32,64})-([0-9]{1,7})")


class AnswerId(NamedTuple):
    answered_at: int  # as in `RowAnswers`. It shows that an id is late, also once its answer is dropped
    request: str
    row: int  # in that request, from 0

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = _PATTERN.fullmatch(text.strip().lower())
        return cls(int(found[1], 16), found[2], int(found[3])) if found else None


def id_prefix(answered_at: int, request: str) -> str:
    """The row's place follows it."""
    return f"a{answered_at:x}-{request}-"

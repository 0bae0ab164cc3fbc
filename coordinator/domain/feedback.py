"""What feedback needs of a stored answer."""

from typing import NamedTuple


class KeptAnswers(NamedTuple):
    id: str
    customer: str
    task: str
    answered_at: float
    given: bytes | None
    feedback: bytes | None  # which of its rows have a label

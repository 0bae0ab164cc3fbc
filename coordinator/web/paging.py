"""The parameters of a page, and cutting lists into pages."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlencode

from meritnet.coordinator.web.names import plain

PAGE_SIZE, MAX_PAGE_SIZE = 25, 200
MAX_SEARCH_CHARS = 64
SORTS = ("weight", "performance", "paid", "name")
YES, NO = ("", "1", "true"), ("0", "false")

View = dict[str, Any]


@dataclass(frozen=True)
class Paging:
    page: int = 1
    size: int = PAGE_SIZE
    sort: str = "weight"
    reverse: bool = False
    at: int | None = None  # a sequence to look back from, so that a page holds still while results arrive
    q: str = ""  # part of a node's name, or the start of its id
    whole: bool = False  # whether a task's charts show all its rounds
    explain: int | None = None  # the result that a node's page explains, if not the first in its history

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> "Paging":
        """Raises ValueError."""
        flags = {name: query.get(name, "0").lower() for name in ("reverse", "whole")}
        numbers = {name: int(query[name]) for name in ("page", "size", "at", "explain") if name in query}
        given: dict[str, Any] = numbers | {name: flag in YES for name, flag in flags.items()}
        paging = cls(
            sort=query.get("sort", "weight"), q=query.get("q", "").strip()[:MAX_SEARCH_CHARS], **given
        )
        in_range = paging.size <= MAX_PAGE_SIZE and all(0 < number < 2**53 for number in numbers.values())
        if paging.sort not in SORTS or not set(flags.values()) <= {*YES, *NO} or not in_range:
            raise ValueError
        return paging

    def matches(self, node: str, name: str) -> bool:
        return node.startswith(self.q.lower()) or plain(self.q) in plain(name)

    def link(self, **changes: Any) -> str:
        """The query that keeps all of this but `changes`."""
        changed, usual = asdict(self) | {"explain": None} | changes, asdict(Paging())
        query = {name: value for name, value in changed.items() if value != usual[name]}
        return "?" + urlencode({name: "true" if value is True else value for name, value in query.items()})

    def cut(self, items: Sequence[Any], show: Callable[[Any], View]) -> View:
        start = (self.page - 1) * self.size
        pages = max(1, math.ceil(len(items) / self.size))
        shown = list(map(show, items[start : start + self.size]))
        return {"total": len(items), "page": self.page, "pages": pages, "start": start, "items": shown}

    def looking_back(self, items: list[View], later: Sequence[int], first: Sequence[int]) -> View:
        """A page of a history. `items` has one more if there is one, and the other two are sequences, oldest first.

        `next`, `newer` and `first` are the `at` of the following, the preceding and the last page.
        """
        following = items[self.size]["sequence"] if len(items) > self.size else None
        newer = later[self.size - 1] if len(later) > self.size else None
        return {
            "items": items[: self.size],
            "next": following,
            "newer": newer,
            "first": first[: self.size][-1] if first else None,
        }

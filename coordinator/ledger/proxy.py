"""Using a ledger from another thread than its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from meritnet.coordinator.ledger.ledger import Ledger

T = TypeVar("T")


@dataclass(frozen=True)
class LedgerProxy:
    """Each call runs on the ledger's thread, while the caller waits. By default, that is the caller's own."""

    _ledger: Ledger
    _on_its_thread: Callable[[Callable[[], Any]], Any] = lambda call: call()

    def call(self, use: Callable[[Ledger], T]) -> T:
        value: T = self._on_its_thread(lambda: use(self._ledger))
        return value

    def iterate(self, use: Callable[[Ledger], Iterator[T]], at_once: int) -> Iterator[T]:
        items = self.call(use)
        while page := self.call(lambda _: list(islice(items, at_once))):
            yield from page

"""Putting items into batches that each fit one message."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batches(sized: Iterable[tuple[Item, float]], most_size: int, most_items: int) -> Iterator[list[Item]]:
    """Of items with their sizes. One that is over `most_size` by itself comes alone, and ahead of its turn."""
    batch, used = list[Item](), 0.0
    for item, size in sized:
        if size > most_size:
            yield [item]
            continue
        if used + size > most_size or len(batch) == most_items:
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += size
    if batch:
        yield batch

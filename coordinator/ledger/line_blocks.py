"""A result's lines are stored in compressed blocks, sorted by node. One line can be found without reading them all."""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from isal import isal_zlib

BLOCK_LINES = 96


class StoredLine(NamedTuple):
    node: str
    place: int  # in the result
    payout: int
    content: bytes  # its JSON, which has no tab and no line feed


def compress(content: bytes) -> bytes:
    return zlib.compress(content, 5)


def decompress(content: bytes) -> bytes:
    # Twice as fast as zlib, and a chart unpacks hundreds of blocks.
    return isal_zlib.decompress(content)


def pack_block(lines: Iterable[StoredLine]) -> bytes:
    return compress(
        b"".join(
            b"\n%b\t%d\t%d\t%b" % (one.node.encode(), one.place, one.payout, one.content) for one in lines
        )
    )


def pack_blocks(lines: Iterable[StoredLine]) -> Iterator[tuple[str, bytes]]:
    """Each with its first node."""
    ordered = sorted(lines)
    for start in range(0, len(ordered), BLOCK_LINES):
        yield ordered[start].node, pack_block(ordered[start : start + BLOCK_LINES])


def read_block(block: bytes) -> Iterator[StoredLine]:
    for line in decompress(block).split(b"\n")[1:]:
        node, place, payout, content = line.split(b"\t")
        yield StoredLine(node.decode(), int(place), int(payout), content)


def find_lines(block: bytes, nodes: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Each of these nodes that the block has, with its line."""
    lines = decompress(block)
    for node in nodes:
        _, found, rest = lines.partition(b"\n%b\t" % node.encode())
        if found:
            yield node, rest.partition(b"\n")[0].split(b"\t")[2]

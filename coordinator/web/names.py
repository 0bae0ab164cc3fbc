"""Finding and sorting nodes' names as people expect."""

import functools
import re
import unicodedata

from meritnet.protocol import limits
from meritnet.protocol.text import fold

# What a keyboard has for the characters that Unicode does not take apart.
APOSTROPHES, QUOTES, DASHES = "\u2018\u2019\u02bc\u00b4`", "\u201c\u201d", "\u2010\u2011\u2013\u2014"
TYPED_AS = str.maketrans(APOSTROPHES + QUOTES + DASHES + "øłđ\u0131", "'" * 5 + '"' * 2 + "-" * 4 + "oldi")


@functools.lru_cache(maxsize=2 * limits.MAX_NODES)
def plain(name: str) -> str:
    """Without what a person may not type: letter case, accents, curly quotes and extra spaces."""
    apart = unicodedata.normalize("NFKD", name.casefold().translate(TYPED_AS))
    return fold("".join(char for char in apart if not unicodedata.combining(char)))


def natural_order(name: str) -> list[str | int]:
    """By this, node 2 comes before node 10, and Émile before Zoe."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", plain(name)))]

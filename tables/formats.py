"""The decisions by which a file was read. Given back to the reader, they keep later rows from changing earlier ones."""

from typing import Annotated

from pydantic import Field

from meritnet.protocol.records.schema import Stored, key


class ColumnFormat(Stored):
    type: Annotated[str, key("type")]  # see `table.family`
    # The decimal mark, or "dmy" or "mdy". It is None while every cell reads the same either way.
    convention: Annotated[str | None, key("convention")] = None
    has_thousands_mark: Annotated[bool, key("has_thousands_mark")] = False
    # Values that the other convention would change. They show whether the whole file was saved in another way.
    examples: Annotated[list[float], key("examples")] = Field(default_factory=list)
    # Whether "NA" and the like are missing.
    missing_words: Annotated[dict[str, bool], key("missing_words")] = Field(default_factory=dict)


class TableFormat(Stored):
    columns: Annotated[dict[str, ColumnFormat], key("columns")] = {}  # by folded name
    separator: Annotated[str | None, key("separator")] = None
    encoding: Annotated[str | None, key("encoding")] = None  # None while the text is all ASCII
    index_column: Annotated[str | None, key("index_column")] = None

"""The decisions by which a file was read. Given back to the reader, they keep later rows from changing earlier ones."""

from pydantic import Field

from meritnet.protocol.records.schema import Stored


class ColumnFormat(Stored):
    type: str  # see `table.family`
    # The decimal mark, or "dmy" or "mdy". It is None while every cell reads the same either way.
    convention: str | None = None
    has_thousands_mark: bool = False
    # Values that the other convention would change. They show whether the whole file was saved in another way.
    examples: list[float] = Field(default_factory=list)
    # Whether "NA" and the like are missing.
    missing_words: dict[str, bool] = Field(default_factory=dict)


class TableFormat(Stored):
    columns: dict[str, ColumnFormat] = {}  # by folded name
    separator: str | None = None
    encoding: str | None = None  # None while the text is all ASCII
    index_column: str | None = None
